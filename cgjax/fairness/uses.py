"""What an example shows of each of its words: the word's category, and the position that it stands in.

Outside COGS's grammar, words would be given the wrong categories, so `is_readable` says which data can be read.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from cgjax.data.benchmark import Example
from cgjax.data.cogs import Cogs
from cgjax.data.dataset import Dataset
from cgjax.data.logical_form import parse
from cgjax.errors import InputError
from cgjax.fairness.sentence import MODIFIER, NAME, NOUN, PP, VERB, Sentence, is_primitive

ENTRY = "lexical entry"
SUBJECT = "as subject"
"""The start of a subject's position, which ends with its role."""


class Context(NamedTuple):
    category: str
    position: str
    """Words that follow the category's name: `as subject (agent)`, `in "theme was _"`. For an entry, its shape."""

    def __str__(self) -> str:
        return f"{self.category} {self.position}".strip()


class Use(NamedTuple):
    word: str
    context: Context


SUBJECT_PP = Context(PP, "on the subject")


def find_uses(example: Example) -> tuple[Use, ...]:
    """Return each word of an example with its context, in order."""
    return _find_uses(example.source, example.target)


@lru_cache(maxsize=8)
def is_readable(dataset: Dataset) -> bool:
    """True of COGS and ReCOGS, and of a user's subclass of them whose rows all keep to their grammar."""
    if not isinstance(dataset.benchmark, Cogs):
        return False
    is_built_in = not dataset.benchmark.fingerprint
    return is_built_in or all(_fits_grammar(example) for split in dataset.splits.values() for example in split)


def require_grammar(examples: Iterable[Example]) -> None:
    """Refuse the first example that is outside the grammar."""
    for example in examples:
        if not _fits_grammar(example):
            place = f"{example.file}, line {example.line}: " if example.file else ""
            raise InputError(
                f"{place}'{example.source[:80]}' and its target are not a sentence and a logical form of COGS or "
                "ReCOGS, which are all that the fairness check and the interventions can read. Any nouns and verbs "
                "will do, but the grammar, the spacing and the prepositions must be theirs."
            )


def _fits_grammar(example: Example) -> bool:
    """Whether every content word has a relation, and the sentence alone gives back the logical form's roles."""
    try:
        form = parse(example.target)
        if is_primitive(example):
            return form.body[0].predicate[0].lower() == example.source.lower()
        sentence = Sentence.of(example)
        related = {place for _, head, argument in sentence.relations for place in (head, argument)}
        content = {place for place, category in enumerate(sentence.categories) if category in (NAME, NOUN, VERB)}
        rewritten = parse(sentence.to_example("").target)
        ends_with_stop = find_uses(example)[-1].word == "."
        return ends_with_stop and related == content and Counter(rewritten.roles()) == Counter(form.roles())
    except (ValueError, LookupError):
        return False


@lru_cache(maxsize=2**18)
def _find_uses(source: str, target: str) -> tuple[Use, ...]:
    example = Example(source, target)
    if is_primitive(example):
        shape = " ".join("_" if token == source else token for token in target.split())
        return (_make_use(source, ENTRY, f'"{shape}"'),)
    sentence = Sentence.of(example)
    functions, frames = _find_functions_and_frames(sentence)
    positions = {noun: f"as {function}" for noun, function in functions.items()}
    positions |= {verb: f'in "{frame}"' for verb, frame in frames.items()}
    positions.update(_locate_pps(sentence, functions))
    positions.update(_locate_clauses(sentence))
    words = enumerate(zip(sentence.words, sentence.categories, strict=True))
    return tuple([_make_use(word, category, positions.get(place, "")) for place, (word, category) in words])


@cache
def _make_use(word: str, category: str, position: str) -> Use:
    """Equal uses are one object, which saves most of the memory of a parsed data set."""
    return Use(word, Context(category, position))


def _find_functions_and_frames(sentence: Sentence) -> tuple[dict[int, str], dict[int, str]]:
    """Return, by place, the grammatical function of each verb's nouns, and each verb's frame, as in `agent _ theme`."""
    words, subjects = sentence.words, sentence.find_subjects()
    functions: dict[int, str] = {}
    slots: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for role, verb, argument in sentence.relations:
        if role == MODIFIER:
            continue
        slot = role
        start = argument - 1 if sentence.categories[argument] == NOUN else argument  # A noun has a determiner.
        if argument in sentence.lemmas:
            slot = "that clause" if role == "ccomp" else "to verb"
        elif argument < verb:
            functions[argument] = f"subject ({role})" if argument == subjects[verb] else "fronted object"
        elif words[start - 1] in ("by", "to"):
            functions[argument] = f"{words[start - 1]}-phrase"
            slot = f"{words[start - 1]} {role}"
        else:
            functions[argument] = "indirect object" if role == "recipient" else "direct object"
        slots[verb].append((argument, slot))

    frames = {}
    for verb, own in slots.items():
        if words[verb - 1] == "to":
            frames[verb] = "to _"
        else:
            own.append((verb, "was _" if words[verb - 1] == "was" else "_"))
            frames[verb] = " ".join([slot for _, slot in sorted(own)])
    return functions, frames


def _locate_pps(sentence: Sentence, functions: dict[int, str]) -> Iterator[tuple[int, str]]:
    """Yield the place and the position of each PP's noun, and of its preposition, which stands for the phrase."""
    depths: dict[int, int] = {}
    for _, head, noun in sorted(each for each in sentence.relations if each.role == MODIFIER):
        depths[noun] = depths.get(head, 0) + 1
        yield noun, "in a PP"
        if head in depths:
            yield head + 1, f"nested {depths[noun]} deep"
        else:
            function_without_role = functions[head].partition(" (")[0]
            yield head + 1, f"on the {function_without_role}"


def _locate_clauses(sentence: Sentence) -> Iterator[tuple[int, str]]:
    """Yield the place and the position of each `that`, which stands for its clause."""
    depths: dict[int, int] = {}
    for _, head, verb in sorted(each for each in sentence.relations if each.role == "ccomp"):
        depths[verb] = depths.get(head, 0) + 1
        yield head + 1, f"nested {depths[verb]} deep"
