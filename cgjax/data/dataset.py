"""A data set: a pool to select from, and the sets that runs are scored on."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from cgjax.data.benchmark import Benchmark, Example, Splits
from cgjax.data.measures import FeatureCache, Measures
from cgjax.errors import InputError
from cgjax.streams import Stream, permutation

BETWEEN_REFERENCES = " ||| "
SEVERAL_REFERENCES = "several-references"
"""The hash that a data set has only if some of its evaluation rows share a source. No split can have this name."""
HOLDOUT_DRAW, SAMPLE_DRAW, PHASE_DRAW = 1, 2, 3
"""Indices into `Stream.SPLIT`."""


class Overlap(NamedTuple):
    """Counts of training rows."""

    removed: int
    """These are also evaluation examples, and have left the pool."""
    kept: int
    """These are too, and are still in it."""
    same_source: int
    """These have an evaluation example's source, with another target."""


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    splits: Splits
    """`train` and `gen` (the main evaluation set), and the in-distribution `dev` and `test` if there are any."""
    pool: Int[np.ndarray, " pool"]
    """The rows of `train` that a manifest may hold."""
    benchmark: Benchmark = field(default_factory=Benchmark)
    required: Int[np.ndarray, " required"] = field(default_factory=lambda: np.zeros(0, int))
    """The rows of the pool that every manifest must hold."""
    further: tuple[str, ...] = ()
    """The splits besides `gen` and `test` that runs are scored on."""
    removed: int = 0
    """How many rows left the pool because they are also evaluation examples."""
    is_published: bool = False
    """A published benchmark is scored row by row, as its authors score it, even if a row is repeated."""

    @classmethod
    def of(cls, benchmark: Benchmark, splits: Splits | None = None) -> "Dataset":
        splits = splits or benchmark.splits()
        return cls(benchmark.name, splits, np.array(benchmark.pool_rows(splits["train"]), dtype=int), benchmark)

    @property
    def is_text(self) -> bool:
        return self.benchmark.is_text

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Where each split starts, when examples are numbered through them all. `train` is first, and then `gen`."""
        first = [name for name in ("train", "gen") if name in self.splits]
        names = first + sorted(self.splits.keys() - set(first))
        starts = accumulate((len(self.splits[name]) for name in names), initial=0)
        return dict(zip(names, starts, strict=False))

    @cached_property
    def hashes(self) -> dict[str, str]:
        """A sha256 of each split's examples, which the way that a file was saved does not affect."""
        hashes = {name: _hash_examples(examples) for name, examples in self.splits.items()}
        if self.removed:
            hashes["pool"] = hashlib.sha256(self.pool.astype("<i8").tobytes()).hexdigest()
        if self._shared_sources:
            shared = {split: list(groups.values()) for split, groups in self._shared_sources.items()}
            hashes[SEVERAL_REFERENCES] = hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()
        if self.benchmark.fingerprint:
            hashes["benchmark"] = self.benchmark.fingerprint
        return hashes

    @cached_property
    def _shared_sources(self) -> dict[str, dict[str, list[int]]]:
        """By scored split and by source, the rows of each source that has several. Other splits are left out."""
        shared: dict[str, dict[str, list[int]]] = {}
        scored = () if self.is_published else ("gen", "dev", "test", *self.further)
        for split in scored:
            rows_by_source = defaultdict(list)
            for row, example in enumerate(self.splits.get(split, ())):
                rows_by_source[example.source].append(row)
            groups = {source: rows for source, rows in rows_by_source.items() if len(rows) > 1}
            if groups:
                shared[split] = groups
        return shared

    def example_rows(self, split: str) -> Int[np.ndarray, " example"]:
        """Return the first row of each example. Evaluation rows that share a source are one example."""
        later = [row for rows in self._shared_sources.get(split, {}).values() for row in rows[1:]]
        return np.delete(np.arange(len(self.splits[split])), later)

    def reference_rows(self, split: str, row: int) -> list[int]:
        """Return a row for each distinct right answer to the example that this row belongs to."""
        examples = self.splits[split]
        first: dict[tuple[str, str], int] = {}
        for other in self._shared_sources.get(split, {}).get(examples[row].source, [row]):
            first.setdefault((examples[other].target, examples[other].annotation), other)
        return list(first.values())

    def texts(self, split: str, rows: Iterable[int]) -> list[tuple[str, str, str]]:
        """Return each example's source, references and category, as a store shows them."""
        examples, texts = self.splits[split], []
        for row in rows:
            references = BETWEEN_REFERENCES.join(examples[other].target for other in self.reference_rows(split, row))
            texts.append((examples[row].source, references, examples[row].category))
        return texts

    def measures(self, split: str) -> Measures:
        return self._measures[split]

    @cached_property
    def _measures(self) -> dict[str, Measures]:
        features = FeatureCache(self.benchmark, self.splits, lambda: self.hashes)
        return {split: Measures(features, split) for split in self.splits}

    @cached_property
    def reference(self) -> Int[np.ndarray, " pair_type"]:
        """The pair types that coverage is measured against, as sorted columns of `Measures.pairs`."""
        measures = self.measures(self.benchmark.reference_split)
        pairs = measures.pairs
        if self.benchmark.reference_depth is not None:
            pairs = pairs[measures.depth <= self.benchmark.reference_depth]
        return np.unique(pairs.indices)

    @cached_property
    def first_copy(self) -> Int[np.ndarray, " pool"]:
        """For each row of the pool, the first row with the same source and target."""
        first: dict[tuple[str, str], int] = {}
        train = self.splits["train"]
        return np.array([first.setdefault(_as_pair(train[row]), row) for row in self.pool.tolist()], dtype=int)

    @cached_property
    def n_unique(self) -> int:
        return len(np.unique(self.first_copy))

    @cached_property
    def overlap(self) -> Overlap:
        """How many training rows are, or share their source with, an example of another split."""
        train = self.splits["train"]
        held = self._held_out_pairs
        sources = {source for source, _ in held}
        shared = [_as_pair(train[row]) for row in self.pool.tolist() if train[row].source in sources]
        kept = sum(pair in held for pair in shared)
        return Overlap(self.removed, kept, len(shared) - kept)

    def remove_overlap(self) -> "Dataset":
        """Remove from the pool each row whose source and target are those of an example of another split."""
        held, train = self._held_out_pairs, self.splits["train"]
        pool = self.pool[[_as_pair(train[row]) not in held for row in self.pool.tolist()]]
        if not len(pool):
            raise InputError(
                f"Every row of {train[0].file} is also an evaluation example, so none is left to train on. Evaluate on "
                "other examples, or set data.overlap = 'keep' to measure the fit to the training data."
            )
        return replace(self, pool=pool, removed=len(self.pool) - len(pool))

    @property
    def _held_out_pairs(self) -> set[tuple[str, str]]:
        """The source and target of every example outside `train`."""
        others = (examples for split, examples in self.splits.items() if split != "train")
        return set(map(_as_pair, chain.from_iterable(others)))

    def hold_out(self, count: int) -> "Dataset":
        """Move `count` sources of the pool, with all their rows, to each in-distribution set that is missing."""
        missing = [name for name in ("dev", "test") if name not in self.splits]
        if not count or not missing:
            return self
        train, wanted = self.splits["train"], count * len(missing)
        rows_by_source = defaultdict(list)
        for row in self.pool[permutation(len(self.pool), 0, Stream.SPLIT, HOLDOUT_DRAW)].tolist():
            rows_by_source[train[row].source].append(row)
        groups = list(rows_by_source.values())
        if wanted >= len(groups):
            raise InputError(
                f"data.holdout = {count} would take {wanted:,} sources for {' and '.join(missing)} from a pool of "
                f"{len(groups):,}. Use at most {(len(groups) - 1) // len(missing)}."
            )
        # A source that occurs once costs the pool only one row, so those are taken if there are enough.
        single = [group for group in groups if len(group) == 1]
        taken = (single if len(single) >= wanted else groups)[:wanted]
        added = {}
        for place, name in enumerate(missing):
            rows = sorted(chain.from_iterable(taken[place * count : (place + 1) * count]))
            added[name] = [train[row] for row in rows]
        return replace(self, splits={**self.splits, **added}, pool=np.setdiff1d(self.pool, np.concatenate(taken)))

    def subset(self, split: str, limit: int | None) -> Int[np.ndarray, " row"]:
        """Return a fixed sample of a split's `example_rows`, stratified by category. Smaller samples nest in it."""
        rows = self.example_rows(split)
        if limit is None or limit >= len(rows):
            return rows
        shuffled = rows[permutation(len(rows), 0, Stream.SPLIT, SAMPLE_DRAW)]
        names = [self.splits[split][row].category for row in shuffled.tolist()]
        _, categories, sizes = np.unique(names, return_inverse=True, return_counts=True)
        # Spread each category evenly over [0, 1], and take the examples nearest to 0. Each category starts at a phase
        # of its own, so that the rare ones are neither all in the sample nor all out of it.
        starts = sizes.cumsum() - sizes
        rank_in_category = np.empty(len(rows))
        rank_in_category[np.argsort(categories, kind="stable")] = np.arange(len(rows)) - np.repeat(starts, sizes)
        phase = (permutation(len(sizes), 0, Stream.SPLIT, PHASE_DRAW) + 0.5) / len(sizes)
        position = (rank_in_category + phase[categories]) / sizes[categories]
        return np.sort(shuffled[np.argsort(position, kind="stable")[:limit]])


def _as_pair(example: Example) -> tuple[str, str]:
    return example.source, example.target


def _hash_examples(examples: Sequence[Example]) -> str:
    """Hash the source, target, category and any annotation of each example, but not its file and line."""
    rows = [
        (source, target, category, annotation) if annotation else (source, target, category)
        for source, target, category, _file, _line, annotation in examples
    ]
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()
