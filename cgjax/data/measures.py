"""A benchmark's measures of every example, as arrays. Each is computed when it is first asked for."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import Literal

import numpy as np
import scipy
from jaxtyping import Int

from cgjax.data.benchmark import Benchmark, Example, Splits
from cgjax.data.parse_cache import Arrays, cached, pack, unpack

MIN_CACHED = 10_000
"""Fewer examples are measured about as quickly as a file is opened and checked."""


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """Measures all splits together, so that a type has the same id in each."""

    benchmark: Benchmark
    splits: Splits
    hashes: Callable[[], Mapping[str, str]]
    _known: dict[str, Arrays] = field(default_factory=dict)

    def rows(self, split: str) -> slice:
        """Return a split's place among all examples, where the splits are in the order of their names."""
        start = sum(len(examples) for name, examples in self.splits.items() if name < split)
        return slice(start, start + len(self.splits[split]))

    def types(self, name: Literal["atoms", "pairs"]) -> Arrays:
        """Return the distinct types of each example, as compressed sparse rows, and the types' `names`."""
        measure = getattr(self.benchmark, name)
        return self._compute_once(name, lambda: _build_incidence(map(measure, self._chain_examples())))

    def numbers(self, name: str, measure: Callable[[Example], int]) -> Int[np.ndarray, " example"]:
        arrays = self._compute_once(name, lambda: {name: np.fromiter(map(measure, self._chain_examples()), np.int64)})
        return arrays[name]

    def _chain_examples(self) -> Iterator[Example]:
        return chain.from_iterable(self.splits[split] for split in sorted(self.splits))

    def _compute_once(self, name: str, build: Callable[[], Arrays]) -> Arrays:
        if name not in self._known:
            kind = type(self.benchmark)
            # The cache notices a change in this package's code, but in no other.
            is_built_in = kind.__module__.startswith(f"{__package__}.")
            if is_built_in and sum(map(len, self.splits.values())) >= MIN_CACHED:
                self._known[name] = cached([name, kind, self.benchmark.measures, self.hashes()], build)
            else:
                self._known[name] = build()
        return self._known[name]


@dataclass(frozen=True, eq=False)
class Measures:
    """The measures of one split, each with an entry for every row."""

    features: FeatureCache
    split: str

    @cached_property
    def atoms(self) -> "scipy.sparse.csr_array":
        """1 where a row has a type of atom."""
        return self._build_matrix(self.features.types("atoms"))

    @cached_property
    def pairs(self) -> "scipy.sparse.csr_array":
        """1 where a row has a type of pair."""
        return self._build_matrix(self.features.types("pairs"))

    @cached_property
    def atom_names(self) -> list[str]:
        return unpack(self.features.types("atoms")["names"])

    @cached_property
    def pair_names(self) -> list[str]:
        return unpack(self.features.types("pairs")["names"])

    @property
    def depth(self) -> Int[np.ndarray, " row"]:
        return self._measure_rows("depth", self.features.benchmark.depth)

    @property
    def template(self) -> Int[np.ndarray, " row"]:
        """A number that the rows with one template share."""
        ids: dict[Hashable, int] = {}
        template_of = self.features.benchmark.template
        return self._measure_rows("template", lambda example: ids.setdefault(template_of(example), len(ids)))

    @property
    def length(self) -> Int[np.ndarray, " row"]:
        """The number of words in the target."""
        return self._measure_rows("length", lambda example: example.target.count(" ") + 1)

    @property
    def characters(self) -> Int[np.ndarray, " row"]:
        """The number of characters in the target."""
        return self._measure_rows("characters", lambda example: len(example.target))

    @property
    def source_length(self) -> Int[np.ndarray, " row"]:
        return self._measure_rows("source_length", lambda example: example.source.count(" ") + 1)

    @property
    def source_atoms(self) -> Int[np.ndarray, " row"]:
        """The number of distinct words in the source, whatever the benchmark calls an atom."""
        return self._measure_rows("source_atoms", lambda example: len(set(example.source.split())))

    @property
    def target_atoms(self) -> Int[np.ndarray, " row"]:
        return self._measure_rows("target_atoms", lambda example: len(set(example.target.split())))

    def _measure_rows(self, name: str, measure: Callable[[Example], int]) -> Int[np.ndarray, " row"]:
        return self.features.numbers(name, measure)[self.features.rows(self.split)]

    def _build_matrix(self, types: Arrays) -> "scipy.sparse.csr_array":
        rows = self.features.rows(self.split)
        starts = types["starts"][rows.start : rows.stop + 1]
        ids = types["ids"][starts[0] : starts[-1]]
        return scipy.sparse.csr_array(
            (np.ones(len(ids), np.int32), ids, starts - starts[0]), shape=(len(starts) - 1, int(types["count"]))
        )


def _build_incidence(rows: Iterable[Iterable[Hashable]]) -> Arrays:
    """Return the distinct types in each row, as compressed sparse rows of ids.

    The ids follow the order of the types' names, so that the order in which a set yields them does not matter.
    """
    arrival: dict[Hashable, int] = defaultdict(count().__next__)  # Numbers the types as they first occur.
    entries, starts = array("i"), [0]
    for row in rows:
        entries.extend(set(map(arrival.__getitem__, row)))
        starts.append(len(entries))
    names = [_name_type(kind) for kind in arrival]
    sort_keys = [(name, repr(kind)) for name, kind in zip(names, arrival, strict=True)]
    order = sorted(range(len(names)), key=sort_keys.__getitem__)
    ids = np.argsort(order)[np.frombuffer(entries, np.intc)]
    # With an offset for each row, one sort orders the ids within every row.
    offsets = np.repeat(np.arange(len(starts) - 1) * len(names), np.diff(starts))
    return {
        "ids": (np.sort(ids + offsets) - offsets).astype(np.int32),
        "starts": np.array(starts, np.int32),
        "count": np.array(len(names)),
        "names": pack(names[place] for place in order),
    }


def _name_type(kind: Hashable) -> str:
    if isinstance(kind, frozenset):
        return " + ".join(sorted(map(_name_type, kind)))
    if isinstance(kind, tuple):
        return " + ".join(map(_name_type, kind))
    return str(kind)
