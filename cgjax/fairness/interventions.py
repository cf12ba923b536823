"""Changes to the training data of COGS and ReCOGS. The evaluation sets are never changed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from cgjax.data.benchmark import Example
from cgjax.data.cogs import Cogs
from cgjax.data.dataset import Dataset
from cgjax.data.logical_form import Conjunct, LogicalForm
from cgjax.errors import InputError, suggest
from cgjax.fairness.lexicon import find_exposure_rows, find_lexicon_rows
from cgjax.fairness.sentence import NAME, NOUN, Sentence, is_primitive
from cgjax.fairness.settings import EntryKind, Intervene
from cgjax.fairness.uses import SUBJECT, find_uses, is_readable, require_grammar
from cgjax.streams import Stream, integers, permutation

PLAIN = "in_distribution"
"""The category of the rows that are no exposure example, and that ReCOGS has not reordered, padded or joined."""
ADDED = "subject_pp"


class Intervened(NamedTuple):
    dataset: Dataset
    whole: int
    """The N_unique of a cell that sets none. The random control has fewer than its pool."""


def intervene(dataset: Dataset, settings: Intervene) -> Intervened:
    """Apply the interventions to the training data, in the order in which docs/fairness.md lists them."""
    if not settings.changed:
        return Intervened(dataset, dataset.n_unique)
    if not isinstance(dataset.benchmark, Cogs):
        raise InputError(
            f"intervene.{settings.changed[0]} works on the logical forms of COGS and ReCOGS, and the data is "
            f"{dataset.name}. Remove it, or set data.name to cogs or recogs."
        )
    if not is_readable(dataset):
        require_grammar(chain(*dataset.splits.values()))
    if settings.at_random:
        return _make_random_control(dataset, settings)
    if settings.force != "none":
        rows = find_exposure_rows(dataset) if settings.force == "exposure" else find_lexicon_rows(dataset)
        # At the pool's end they leave a seed's shuffle of the other rows as it is, so the manifests stay paired.
        pool = np.concatenate([dataset.pool, np.setdiff1d(rows, dataset.pool)])
        dataset = replace(dataset, pool=pool, required=rows)
    if settings.primitive is not None:
        dataset = _change_entry(dataset, settings.primitive, settings.primitive_as)
    if settings.hold_out_names != "none":
        dataset = _hold_out_names(dataset, subjects=settings.hold_out_names == "subjects")
    if settings.prepositions:
        dataset = _add_subject_pps(dataset, settings.prepositions, settings.subject_pp_count)
    return Intervened(dataset, dataset.n_unique)


def _make_random_control(dataset: Dataset, settings: Intervene) -> Intervened:
    """Drop as many rows at random, for each seed. The lexicon is kept, so that a run sees the words it is tested on."""
    held, whole = intervene(dataset, settings.model_copy(update={"at_random": False}))
    full, _ = intervene(dataset, settings.model_copy(update={"at_random": False, "hold_out_names": "none"}))
    spared = np.intersect1d(find_lexicon_rows(dataset), held.pool)
    return Intervened(replace(full, required=np.union1d(full.required, spared)), whole)


def _change_entry(dataset: Dataset, word: str, kind: EntryKind) -> Dataset:
    train = list(dataset.splits["train"])
    rows = [row for row, example in enumerate(train) if example.source == word and is_primitive(example)]
    if not rows:
        known = [example.source for example in train if is_primitive(example)]
        raise InputError(
            f"intervene.primitive = '{word}' has no primitive row in {dataset.name}. {suggest(word, known)}"
        )
    (entry,) = _rewrite_in_own_notation(dataset, [Example(word, str(_make_entry(word, kind)))])
    for row in rows:
        train[row] = train[row]._replace(target=entry.target)
    return replace(dataset, splits={**dataset.splits, "train": train})


def _make_entry(word: str, kind: EntryKind) -> LogicalForm:
    """Return the primitive that COGS would have for a word of this kind."""
    if kind in ("name", "noun"):
        letters = ("a",) if kind == "noun" else ()
        return LogicalForm(letters, (), (Conjunct((word,), letters),), cogs=True)
    roles = {"unaccusative": {"theme": "a"}, "unergative": {"agent": "a"}, "transitive": {"agent": "b", "theme": "a"}}
    body = tuple(Conjunct((word, role), ("e", letter)) for role, letter in roles[kind].items())
    return LogicalForm((*sorted(roles[kind].values()), "e"), (), body, cogs=True)


def _hold_out_names(dataset: Dataset, *, subjects: bool) -> Dataset:
    """Drop the rows with a name as a subject, or else those with a name anywhere but there."""
    examples = [dataset.splits["train"][row] for row in dataset.pool.tolist()]
    by_source = {example.source: example for example in examples}
    dropped = {source for source, example in by_source.items() if _has_name(example, as_subject=subjects)}
    pool = dataset.pool[[example.source not in dropped for example in examples]]
    return replace(dataset, pool=pool, required=np.intersect1d(dataset.required, pool))


def _has_name(example: Example, *, as_subject: bool) -> bool:
    contexts = [use.context for use in find_uses(example) if use.context.category == NAME]
    return any(context.position.startswith(SUBJECT) == as_subject for context in contexts)


def _add_subject_pps(dataset: Dataset, prepositions: list[str], count: int) -> Dataset:
    made = list(islice(_make_subject_pps(dataset, prepositions), count))
    if len(made) < count:
        raise InputError(
            f"intervene.subject_pp_count = {count:,}, but this pool of {dataset.name} gives only {len(made):,} new "
            f"sentences with a subject PP. Use at most {len(made)}, or a larger pool."
        )
    train, added = dataset.splits["train"], [example for copies in made for example in copies]
    rows = np.arange(len(train), len(train) + len(added))
    splits = {**dataset.splits, "train": [*train, *_rewrite_in_own_notation(dataset, added)]}
    return replace(dataset, splits=splits, pool=np.concatenate([dataset.pool, rows]))


def _make_subject_pps(dataset: Dataset, prepositions: list[str]) -> Iterator[list[Example]]:
    """Yield the copies of each new sentence, which is one from the pool with a PP that the pool has on an object."""
    pool = [dataset.splits["train"][row] for row in dataset.pool.tolist()]
    plain = [example for example in pool if example.category == PLAIN]
    copies = Counter(example.source for example in plain)
    hosts = list({example.source: example for example in plain}.values())
    phrases = []
    for source in copies:
        words = source.split()
        phrases += [words[place : place + 3] for place, word in enumerate(words) if word in prepositions]
    if not phrases:
        return
    taken = {example.source for examples in dataset.splits.values() for example in examples}
    draws = integers(2 * len(hosts), 2**31, 0, Stream.FAIRNESS, 1).reshape(-1, 2).tolist()
    for index in permutation(len(hosts), 0, Stream.FAIRNESS, 0).tolist():
        host, sentence = hosts[index], Sentence.of(hosts[index])
        phrase_draw, noun_draw = draws[index]
        nouns = sorted({place for place in sentence.find_subjects().values() if sentence.categories[place] == NOUN})
        phrase = phrases[phrase_draw % len(phrases)]
        if not nouns or phrase[-1] in sentence.words:
            continue
        example = sentence.with_pp(nouns[noun_draw % len(nouns)], phrase).to_example(ADDED)
        if example.source not in taken:
            taken.add(example.source)
            yield [example._replace(file=host.file, line=host.line)] * copies[host.source]


def _rewrite_in_own_notation(dataset: Dataset, examples: list[Example]) -> list[Example]:
    assert isinstance(dataset.benchmark, Cogs)
    return list(dataset.benchmark.in_own_notation(examples, 0))
