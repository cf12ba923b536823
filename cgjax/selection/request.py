"""What a strategy is given: a pool and a `[select]` table, checked against each other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Int

from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.selection.candidates import Candidates, find_candidates
from cgjax.selection.settings import Select
from cgjax.streams import Stream, permutation

Rows = Int[np.ndarray, " row"]
"""Rows of the training split."""


def find_first_places(values: Int[np.ndarray, " value"], bound: int) -> Int[np.ndarray, " distinct"]:
    """Return where each distinct number first occurs, in order. All are below `bound`, so this needs no sort."""
    places, first = np.arange(len(values)), np.empty(bound, np.intp)
    first[values] = len(values)
    np.minimum.at(first, values, places)
    return np.flatnonzero(first[values] == places)


@dataclass(frozen=True)
class Request:
    dataset: Dataset
    settings: Select

    def __post_init__(self) -> None:
        needs_text = self.settings.has_candidates or self.settings.strategy not in ("random", "farthest")
        if needs_text and not self.dataset.is_text:
            raise InputError(
                f"select.strategy = '{self.settings.strategy}' counts pairs or chooses among texts, and the "
                f"contexts of {self.dataset.name} have neither. Use random or farthest, and no candidates."
            )
        if self.candidates is None:
            self._check_size()
        else:
            self._check_candidates(self.candidates)

    def _check_candidates(self, candidates: Candidates) -> None:
        if (self.settings.n_candidates or 0) > len(candidates):
            raise InputError(
                f"select.n_candidates = {self.settings.n_candidates:,} is more than the {len(candidates):,} "
                f"candidates. Use at most {len(candidates)}."
            )
        if self.n_unique == 0:
            raise InputError("select.keep and select.leave_out leave no row to train on. Keep more candidates.")
        may_be_empty = self.settings.strategy != "fixed" and self.settings.unit in ("word", "pair")
        if may_be_empty and not len(candidates.background):
            raise InputError(
                f"select.candidates leaves no background: each row has one of those {self.settings.unit}s, or "
                f"select.background is 0. List fewer {self.settings.unit}s."
            )

    def _check_size(self) -> None:
        limit, budget = self.dataset.n_unique, self.settings.budget
        if self.n_unique > limit:
            raise InputError(
                f"select.n_unique = {self.n_unique:,} is more than the {limit:,} distinct examples in the pool of "
                f"{self.dataset.name}. Use at most {limit}, or leave it out to take the whole pool."
            )
        if self.n_unique < len(self.forced):
            raise InputError(
                f"select.n_unique = {self.n_unique:,} leaves no room for the {len(self.forced):,} examples that "
                f"every manifest must hold. Use at least {len(self.forced)}."
            )
        if budget and budget < self.n_unique:
            raise InputError(
                f"select.budget = {budget:,} is the manifest's length with repeats, so it cannot hold "
                f"{self.n_unique:,} distinct examples. Raise it, or lower select.n_unique."
            )

    @cached_property
    def candidates(self) -> Candidates | None:
        return find_candidates(self.dataset, self.settings) if self.settings.has_candidates else None

    @cached_property
    def n_unique(self) -> int:
        """The distinct examples in a manifest. Where the seed draws candidates, this is their expected number."""
        if self.candidates is not None:
            return self.candidates.count_examples(self.settings)
        return self.settings.n_unique or self.dataset.n_unique

    @cached_property
    def first_copy(self) -> Rows:
        """For each row of the training split, the pool's first row with the same source and target."""
        first = np.arange(len(self.dataset.splits["train"]))
        first[self.dataset.pool] = self.dataset.first_copy
        return first

    @cached_property
    def rows(self) -> Rows:
        """The pool's distinct examples."""
        return self.dataset.pool[self.dataset.pool == self.dataset.first_copy]

    @cached_property
    def forced(self) -> Rows:
        """The distinct examples that every manifest holds, whatever the strategy picks."""
        return np.unique(self.first_copy[self.dataset.required])

    def find_first_occurrences(self, rows: Rows) -> Int[np.ndarray, " distinct"]:
        """Return the positions in `rows` at which a new example first occurs."""
        return find_first_places(self.first_copy[rows], len(self.first_copy))

    def shuffle_pool(self, seed: int) -> Rows:
        return self.dataset.pool[permutation(len(self.dataset.pool), seed, Stream.MANIFEST)]

    def shuffle_examples(self, seed: int) -> Rows:
        """Return the pool's distinct examples, in the order in which random selection takes them."""
        rows = self.shuffle_pool(seed)
        return rows[self.find_first_occurrences(rows)]

    def count_pairs(self, rows: Rows) -> Int[np.ndarray, " pair_type"]:
        """Return, for each pair type, how many of these rows have it."""
        pairs = self.dataset.measures("train").pairs
        return np.bincount(pairs[rows].indices, minlength=pairs.shape[1])

    @cached_property
    def frequency(self) -> Int[np.ndarray, " pair_type"]:
        """How many of the pool's distinct examples have each pair type."""
        return self.count_pairs(self.rows)

    @cached_property
    def goal(self) -> Int[np.ndarray, " goal"]:
        """The pair types that `select.cover` names, less those that the pool lacks."""
        goal, lack = np.flatnonzero(self.frequency), "has no pairs"
        if self.settings.cover == "reference":
            goal, lack = np.intersect1d(goal, self.dataset.reference), "has no pairs in common with the evaluation set"
        if not len(goal):
            raise InputError(
                f"select.strategy = '{self.settings.strategy}' has nothing to cover: the pool of {self.dataset.name} "
                f"{lack}. Use another strategy."
            )
        return goal

    @cached_property
    def tail(self) -> Int[np.ndarray, " rare"]:
        """The rarest fraction of the pool's pair types, and any that are as rare as the last of those."""
        present = np.flatnonzero(self.frequency)
        counts = self.frequency[present]
        rarest = np.sort(counts)[: max(round(self.settings.rarest * len(present)), 1)]
        return present[counts <= rarest.max(initial=0)]

    @cached_property
    def pool_means(self) -> tuple[float, float]:
        """The pool's mean depth, and its mean number of characters in a target."""
        measures = self.dataset.measures("train")
        return measures.depth[self.rows].mean(), measures.characters[self.rows].mean()

    def is_typical(self, rows: Int[np.ndarray, "*draw row"]) -> Bool[np.ndarray, "*draw"]:
        """Whether the examples' mean depth and mean target length are both near the pool's."""
        measures = self.dataset.measures("train")
        depth, characters = self.pool_means
        has_typical_depth = abs(measures.depth[rows].mean(-1) - depth) <= self.settings.depth_tolerance
        has_typical_length = abs(measures.characters[rows].mean(-1) - characters) <= self.settings.length_tolerance
        return has_typical_depth & has_typical_length
