"""Which data this package can read. Outside COGS's grammar, words would be given the wrong categories."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from cgjax.data.benchmark import Example
from cgjax.data.cogs import Cogs
from cgjax.data.dataset import Dataset
from cgjax.data.logical_form import parse
from cgjax.errors import InputError
from cgjax.fairness.sentence import NAME, NOUN, VERB, Sentence, is_primitive
from cgjax.fairness.uses import uses


@lru_cache(maxsize=8)
def is_readable(dataset: Dataset) -> bool:
    """True of COGS and ReCOGS, and of a user's subclass of them whose rows all keep to their grammar."""
    if not isinstance(dataset.benchmark, Cogs):
        return False
    return not dataset.benchmark.fingerprint or _first_misfit(chain(*dataset.splits.values())) is None


def require_grammar(examples: Iterable[Example]) -> None:
    if example := _first_misfit(examples):
        place = f"{example.file}, line {example.line}: " if example.file else ""
        raise InputError(
            f"{place}'{example.source[:80]}' and its target are not a sentence and a logical form of COGS or ReCOGS, "
            "which are all that the fairness check and the interventions can read. Any nouns and verbs will do, but "
            "the grammar, the spacing and the prepositions must be theirs."
        )


def _first_misfit(examples: Iterable[Example]) -> Example | None:
    for example in examples:
        try:
            if not _fits(example):
                return example
        except (ValueError, LookupError):
            return example
    return None


def _fits(example: Example) -> bool:
    form = parse(example.target)
    if is_primitive(example):
        return form.body[0].predicate[0].lower() == example.source.lower()
    sentence = Sentence.of(example)
    related = {place for _, head, argument in sentence.relations for place in (head, argument)}
    content = {place for place, category in enumerate(sentence.categories) if category in (NAME, NOUN, VERB)}
    same_roles = Counter(parse(sentence.example("").target).roles()) == Counter(form.roles())
    return uses(example)[-1].word == "." and related == content and same_roles
