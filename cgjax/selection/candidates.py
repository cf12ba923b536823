"""The design of an attribution study: a fixed background, and candidates that a manifest may hold or lack.

A candidate is one training example or a group of them. docs/attribution.md describes the study.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

import numpy as np
from jaxtyping import Bool, Int
from scipy.sparse import csr_array

from cgjax.data.dataset import Dataset
from cgjax.errors import InputError, suggest
from cgjax.selection.greedy import cover_greedily
from cgjax.selection.settings import Select, make_name, split_names
from cgjax.streams import Stream, integers, permutation

MAX_SUGGESTED = 30
"""The most names that an error lists."""


@dataclass(frozen=True, eq=False)
class Candidates:
    dataset: Dataset
    unit: str
    names: list[str]
    members: csr_array
    """A row for each candidate, with a 1 for each of its rows of the training split."""
    background: Int[np.ndarray, " row"]
    """The rows that every manifest holds."""

    def __len__(self) -> int:
        return len(self.names)

    def find_rows(self, included: Bool[np.ndarray, " candidate"]) -> Int[np.ndarray, " row"]:
        """Return the sorted rows of a manifest. A row that is in several groups needs all of them."""
        left_out = self.members[np.flatnonzero(~included)].indices
        return np.union1d(self.background, np.setdiff1d(self.members.indices, left_out))

    def draw(self, settings: Select, seed: int, goal: Int[np.ndarray, " pair_type"]) -> Bool[np.ndarray, " candidate"]:
        """Return which candidates a seed's manifest holds. `goal` is the pair types that `greedy` aims at."""
        if settings.strategy == "halves":
            return self._toss_coins(seed)
        if settings.strategy == "fixed":
            return self._find_fixed(settings)
        order = permutation(len(self), seed, Stream.CANDIDATES)
        if settings.strategy == "greedy":
            pairs = self.dataset.measures("train").pairs
            missing = np.setdiff1d(goal, pairs[self.background].indices)
            picks = cover_greedily(self.members[order] @ pairs[:, missing], len(self))
            order = np.concatenate([order[picks], np.delete(order, picks)])
        return np.isin(np.arange(len(self)), order[: settings.n_candidates])

    def count_examples(self, settings: Select) -> int:
        """Return the number of distinct examples in a manifest, on average over the seeds."""
        if settings.strategy == "fixed":
            rows = self.find_rows(self._find_fixed(settings))
            return len({self.dataset.splits["train"][row][:2] for row in rows.tolist()})
        chance = 0.5 if settings.n_candidates is None else settings.n_candidates / len(self)
        rows, groups = np.unique(self.members.indices, return_counts=True)
        train = self.dataset.splits["train"]
        # A row that is in several groups needs all of them.
        chances = {train[row][:2]: chance**needed for row, needed in zip(rows.tolist(), groups.tolist(), strict=True)}
        chances |= {train[row][:2]: 1.0 for row in self.background.tolist()}
        return max(round(sum(chances.values())), 1)

    @cached_property
    def texts(self) -> list[tuple[str, str, str, str, str]]:
        """What a store keeps of each: its name, source, target, category and number of rows."""
        train, starts = self.dataset.splits["train"], self.members.indptr
        texts = []
        for name, start, size in zip(self.names, starts.tolist(), np.diff(starts).tolist(), strict=False):
            if self.unit == "row":
                first = train[self.members.indices[start]]
                texts.append((name, first.source, first.target, first.category, str(size)))
            else:
                texts.append((name, name, "", "", str(size)))
        return texts

    def _toss_coins(self, seed: int) -> Bool[np.ndarray, " candidate"]:
        """Toss a coin for each candidate. Without a background, a toss that would leave no row is repeated."""
        attempt = 1
        while True:
            included = integers(len(self), 2, seed, Stream.CANDIDATES, attempt) == 1
            if len(self.background) or len(self.find_rows(included)):
                return included
            attempt += 1

    def _find_fixed(self, settings: Select) -> Bool[np.ndarray, " candidate"]:
        kept = self._find_named("keep", settings.keep) if settings.keep else np.ones(len(self), bool)
        return kept & ~self._find_named("leave_out", settings.leave_out)

    def _find_named(self, key: str, listed: str | None) -> Bool[np.ndarray, " candidate"]:
        return np.isin(self.names, _match(split_names(listed), self.names, f"select.{key}", "candidate"))


def find_candidates(dataset: Dataset, settings: Select) -> Candidates:
    """Return the candidates and the background. They are the same for every seed and strategy."""
    return _find_candidates(
        dataset, settings.candidates, settings.unit, settings.decoys, settings.background, settings.max_words
    )


@lru_cache(maxsize=16)
def _find_candidates(
    dataset: Dataset, listed: str | None, unit: str, decoys: int, background: int | None, max_words: int | None
) -> Candidates:
    train = dataset.splits["train"]
    free = np.setdiff1d(dataset.pool, dataset.required).tolist()
    groups = _group_rows(dataset, free, unit)
    if listed is not None:
        kind = "category" if unit == "row" else unit
        groups = {name: groups[name] for name in _match(split_names(listed), list(groups), "select.candidates", kind)}
    taken = sorted({row for rows in groups.values() for row in rows})
    if not taken:
        raise InputError(f"The pool of {dataset.name} has no row that a manifest could lack. Use another strategy.")

    others = np.setdiff1d(free, taken).tolist()
    if max_words is not None:
        others = [row for row in others if len(train[row].source.split()) <= max_words]
    examples = list(_group_copies(dataset, others).values())
    if decoys + (background or 0) > len(examples):
        short = "" if max_words is None else f" of up to {max_words} words"
        raise InputError(
            f"select.decoys and select.background need {decoys + (background or 0):,} examples{short} besides the "
            f"candidates, and the pool of {dataset.name} has {len(examples):,}. Lower them."
        )
    shuffled = [examples[place] for place in permutation(len(examples), 0, Stream.BACKGROUND).tolist()]
    if unit == "row":
        decoy_rows = [row for rows in shuffled[:decoys] for row in rows]
        groups = _name_examples(dataset, sorted(taken + decoy_rows))
    background_rows = [row for rows in shuffled[decoys:][:background] for row in rows]

    starts = np.cumsum([0, *map(len, groups.values())])
    rows = np.concatenate(list(groups.values()))
    members = csr_array((np.ones(len(rows), np.int32), rows, starts), shape=(len(groups), len(train)))
    return Candidates(dataset, unit, list(groups), members, np.union1d(dataset.required, background_rows).astype(int))


def _group_rows(dataset: Dataset, rows: Iterable[int], unit: str) -> dict[str, list[int]]:
    """Return the rows of each word, pair or category. Single rows are named by their category, too."""
    train = dataset.splits["train"]
    groups = defaultdict(list)
    for row in rows:
        if unit == "word":
            labels = train[row].source.split()
        elif unit == "pair":
            measures = dataset.measures("train")
            start, end = measures.pairs.indptr[row : row + 2]
            labels = [measures.pair_names[pair] for pair in measures.pairs.indices[start:end]]
        else:
            labels = [train[row].category]
        for label in set(labels):
            groups[label].append(row)
    named: dict[str, list[int]] = defaultdict(list)
    for label in sorted(groups):
        named[make_name(label)] += groups[label]
    if unit == "category":
        named.pop("", None)
    return {name: sorted(set(own)) for name, own in named.items()}


def _group_copies(dataset: Dataset, rows: Iterable[int]) -> dict[tuple[str, str], list[int]]:
    """Return the rows of each distinct source and target."""
    copies = defaultdict(list)
    for row in rows:
        copies[dataset.splits["train"][row][:2]].append(row)
    return copies


def _name_examples(dataset: Dataset, rows: Iterable[int]) -> dict[str, list[int]]:
    """Name each distinct example by its source. A later one with the same source is `SOURCE (2)`, and so on."""
    named: dict[str, list[int]] = {}
    for (source, _), copies in _group_copies(dataset, rows).items():
        name = make_name(source)
        number = 1
        while name in named:
            number += 1
            name = f"{make_name(source)} ({number})"
        named[name] = copies
    return named


def _match(patterns: Sequence[str], names: Sequence[str], key: str, kind: str) -> list[str]:
    """Return the names that are listed, or that match a listed pattern with a `*`. Refuse one that matches none."""
    known, found = set(names), set()
    for pattern in patterns:
        if pattern in known:
            found.add(pattern)
            continue
        matching = [name for name in names if "*" in pattern and fnmatchcase(name, pattern)]
        if not matching:
            raise InputError(f"{key}: the pool has no {kind} '{pattern}'. {_suggest(pattern, names, kind)}")
        found.update(matching)
    return [name for name in names if name in found]


def _suggest(pattern: str, names: Sequence[str], kind: str) -> str:
    if not any(names):
        return f"None of its rows has a {kind}. Add a third column to the training file, or choose another select.unit."
    hint = suggest(pattern, filter(None, names))
    if len(names) > MAX_SUGGESTED and hint.startswith("Choose"):
        return f"It has {len(names):,}, such as '{names[-1]}'."
    return hint
