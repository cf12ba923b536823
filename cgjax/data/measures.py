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
        start = sum(len(examples) for name, examples in self.splits.items() if name < split)
        return slice(start, start + len(self.splits[split]))

    def types(self, name: Literal["atoms", "pairs"]) -> Arrays:
        """The distinct types of each example, as compressed sparse rows, and the types' `names`."""
        return self._once(name, lambda: _incidence(map(getattr(self.benchmark, name), self._examples())))

    def numbers(self, name: str, of: Callable[[Example], int]) -> Int[np.ndarray, " example"]:
        return self._once(name, lambda: {name: np.fromiter(map(of, self._examples()), np.int64)})[name]

    def _examples(self) -> Iterator[Example]:
        return chain.from_iterable(self.splits[split] for split in sorted(self.splits))

    def _once(self, name: str, build: Callable[[], Arrays]) -> Arrays:
        if name not in self._known:
            kind = type(self.benchmark)
            # The cache notices a change in this package's code, but in no other.
            if kind.__module__.startswith(f"{__package__}.") and sum(map(len, self.splits.values())) >= MIN_CACHED:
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
        return self._matrix(self.features.types("atoms"))

    @cached_property
    def pairs(self) -> "scipy.sparse.csr_array":
        """1 where a row has a type of pair."""
        return self._matrix(self.features.types("pairs"))

    @cached_property
    def atom_names(self) -> list[str]:
        return unpack(self.features.types("atoms")["names"])

    @cached_property
    def pair_names(self) -> list[str]:
        return unpack(self.features.types("pairs")["names"])

    @property
    def depth(self) -> Int[np.ndarray, " row"]:
        return self._numbers("depth", self.features.benchmark.depth)

    @property
    def template(self) -> Int[np.ndarray, " row"]:
        ids: dict[Hashable, int] = defaultdict(count().__next__)
        return self._numbers("template", lambda example: ids[self.features.benchmark.template(example)])

    @property
    def length(self) -> Int[np.ndarray, " row"]:
        """The number of words in the target."""
        return self._numbers("length", lambda example: example.target.count(" ") + 1)

    @property
    def characters(self) -> Int[np.ndarray, " row"]:
        """The number of characters in the target."""
        return self._numbers("characters", lambda example: len(example.target))

    @property
    def source_length(self) -> Int[np.ndarray, " row"]:
        return self._numbers("source_length", lambda example: example.source.count(" ") + 1)

    @property
    def source_atoms(self) -> Int[np.ndarray, " row"]:
        """The number of distinct words in the source, whatever the benchmark calls an atom."""
        return self._numbers("source_atoms", lambda example: len(set(example.source.split())))

    @property
    def target_atoms(self) -> Int[np.ndarray, " row"]:
        return self._numbers("target_atoms", lambda example: len(set(example.target.split())))

    def _numbers(self, name: str, of: Callable[[Example], int]) -> Int[np.ndarray, " row"]:
        return self.features.numbers(name, of)[self.features.rows(self.split)]

    def _matrix(self, types: Arrays) -> "scipy.sparse.csr_array":
        rows = self.features.rows(self.split)
        starts = types["starts"][rows.start : rows.stop + 1]
        ids = types["ids"][starts[0] : starts[-1]]
        return scipy.sparse.csr_array(
            (np.ones(len(ids), np.int32), ids, starts - starts[0]), shape=(len(starts) - 1, int(types["count"]))
        )


def _incidence(rows: Iterable[Iterable[Hashable]]) -> Arrays:
    """Ids follow the order of the types' names, so that the order in which a set yields them does not matter."""
    met: dict[Hashable, int] = defaultdict(count().__next__)
    flat, starts = array("i"), [0]
    for row in rows:
        flat.extend(set(map(met.__getitem__, row)))
        starts.append(len(flat))
    names = list(map(_name, met))
    keys = [(name, repr(kind)) for name, kind in zip(names, met, strict=True)]
    order = sorted(range(len(keys)), key=keys.__getitem__)
    ids = np.argsort(order)[np.frombuffer(flat, np.intc)]
    offsets = np.repeat(np.arange(len(starts) - 1) * len(names), np.diff(starts))
    return {
        "ids": (np.sort(ids + offsets) - offsets).astype(np.int32),
        "starts": np.array(starts, np.int32),
        "count": np.array(len(names)),
        "names": pack(names[place] for place in order),
    }


def _name(kind: Hashable) -> str:
    if isinstance(kind, frozenset):
        return " + ".join(sorted(map(_name, kind)))
    return " + ".join(map(_name, kind)) if isinstance(kind, tuple) else str(kind)
