"""Changes to the training data of COGS and ReCOGS. The evaluation sets are never changed."""

from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from cgjax.data.benchmark import Example
from cgjax.data.cogs import Cogs
from cgjax.data.dataset import Dataset
from cgjax.data.logical_form import Conjunct, LogicalForm
from cgjax.errors import InputError, suggest
from cgjax.fairness.grammar import is_readable, require_grammar
from cgjax.fairness.lexicon import exposure_rows, lexicon_rows
from cgjax.fairness.sentence import NAME, NOUN, Sentence, is_primitive
from cgjax.fairness.settings import EntryKind, Intervene
from cgjax.fairness.uses import SUBJECT, uses
from cgjax.streams import Stream, integers, permutation

PLAIN = "in_distribution"
"""The category of the rows that are no exposure example, and that ReCOGS has not reordered, padded or joined."""
ADDED = "subject_pp"


class Intervened(NamedTuple):
    dataset: Dataset
    whole: int
    """The N_unique of a cell that sets none. The random control has fewer than its pool."""


def intervene(dataset: Dataset, settings: Intervene) -> Intervened:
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
        return _random_control(dataset, settings)
    if settings.force != "none":
        rows = (exposure_rows if settings.force == "exposure" else lexicon_rows)(dataset)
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


def _random_control(dataset: Dataset, settings: Intervene) -> Intervened:
    """Drop as many rows at random, for each seed. The lexicon is kept, so that a run sees the words it is tested on."""
    held, whole = intervene(dataset, settings.model_copy(update={"at_random": False}))
    full, _ = intervene(dataset, settings.model_copy(update={"at_random": False, "hold_out_names": "none"}))
    spared = np.intersect1d(lexicon_rows(dataset), held.pool)
    return Intervened(replace(full, required=np.union1d(full.required, spared)), whole)


def _change_entry(dataset: Dataset, word: str, kind: EntryKind) -> Dataset:
    train = list(dataset.splits["train"])
    if not (rows := [row for row, example in enumerate(train) if example.source == word and is_primitive(example)]):
        known = [example.source for example in train if is_primitive(example)]
        raise InputError(
            f"intervene.primitive = '{word}' has no primitive row in {dataset.name}. {suggest(word, known)}"
        )
    (entry,) = _written(dataset, [Example(word, str(_entry(word, kind)))])
    for row in rows:
        train[row] = train[row]._replace(target=entry.target)
    return replace(dataset, splits={**dataset.splits, "train": train})


def _entry(word: str, kind: EntryKind) -> LogicalForm:
    """The primitive that COGS would have for a word of this kind."""
    if kind in ("name", "noun"):
        letters = ("a",) if kind == "noun" else ()
        return LogicalForm(letters, (), (Conjunct((word,), letters),), cogs=True)
    roles = {"unaccusative": {"theme": "a"}, "unergative": {"agent": "a"}, "transitive": {"agent": "b", "theme": "a"}}
    body = tuple(Conjunct((word, role), ("e", letter)) for role, letter in roles[kind].items())
    return LogicalForm((*sorted(roles[kind].values()), "e"), (), body, cogs=True)


def _hold_out_names(dataset: Dataset, *, subjects: bool) -> Dataset:
    """Drop the rows with a name as a subject, or else those with a name anywhere but there."""
    examples = [dataset.splits["train"][row] for row in dataset.pool.tolist()]
    dropped = {
        source
        for source, example in {example.source: example for example in examples}.items()
        if any(
            category == NAME and position.startswith(SUBJECT) == subjects for _, (category, position) in uses(example)
        )
    }
    pool = dataset.pool[[example.source not in dropped for example in examples]]
    return replace(dataset, pool=pool, required=np.intersect1d(dataset.required, pool))


def _add_subject_pps(dataset: Dataset, prepositions: list[str], count: int) -> Dataset:
    """New sentences, each made of one from the pool and a PP that the pool has on an object."""
    train = dataset.splits["train"]
    plain = [example for example in map(train.__getitem__, dataset.pool.tolist()) if example.category == PLAIN]
    copies = Counter(example.source for example in plain)
    hosts = list({example.source: example for example in plain}.values())
    phrases = [
        words[place : place + 3]
        for words in map(str.split, copies)
        for place, word in enumerate(words)
        if word in prepositions
    ]
    taken = {example.source for examples in dataset.splits.values() for example in examples}
    draws = integers(2 * len(hosts), 1 << 31, 0, Stream.FAIRNESS, 1).reshape(-1, 2).tolist()
    added: list[Example] = []
    made = 0
    for index in permutation(len(hosts) if phrases else 0, 0, Stream.FAIRNESS, 0).tolist():
        sentence, (which, where) = Sentence.of(hosts[index]), draws[index]
        nouns = sorted({place for place in sentence.subjects().values() if sentence.categories[place] == NOUN})
        phrase = phrases[which % len(phrases)]
        if not nouns or phrase[-1] in sentence.words:
            continue
        example = sentence.with_pp(nouns[where % len(nouns)], phrase).example(ADDED)
        if example.source not in taken:
            taken.add(example.source)
            added += [example._replace(file=hosts[index].file, line=hosts[index].line)] * copies[hosts[index].source]
            if (made := made + 1) == count:
                break
    else:
        raise InputError(
            f"intervene.subject_pp_count = {count:,}, but this pool of {dataset.name} gives only {made:,} new "
            f"sentences with a subject PP. Use at most {made}, or a larger pool."
        )
    rows = np.arange(len(train), len(train) + len(added))
    splits = {**dataset.splits, "train": [*train, *_written(dataset, added)]}
    return replace(dataset, splits=splits, pool=np.concatenate([dataset.pool, rows]))


def _written(dataset: Dataset, examples: list[Example]) -> list[Example]:
    assert isinstance(dataset.benchmark, Cogs)
    return list(dataset.benchmark.in_own_notation(examples, 0))
