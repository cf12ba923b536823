"""An example's signature is its bucketed atoms, pairs, depth and length. This counts them under many bucketings."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from cganalysis.stats.resampling import make_generator

Measures = Mapping[str, Int[np.ndarray, " example"]]
"""One manifest's counts for each example, by the measure's name."""

Scheme = dict[str, Sequence[float]]
"""For each of four measures, the largest value in every bucket but the last."""

COUNTS, WORDS = (0, 2, 4, 7, 11), (5, 10, 25, 50, 100)
PAPER: Scheme = {"atoms": COUNTS, "pairs": COUNTS, "depth": (1, 2, 3, 4), "length": WORDS}
"""The buckets of Henry (2026)."""
ATOMS, LENGTHS = ("atoms", "benchmark_atoms", "source_length", "target_atoms"), ("length", "characters")
HYPERCUBES = 30


class Histogram(NamedTuple):
    values: Int[np.ndarray, " value"]
    fractions: Float[np.ndarray, " value"]


class Manifests:
    """Several manifests, each reduced to the distinct combinations of measures that it holds."""

    def __init__(self, manifests: Sequence[Measures]) -> None:
        names = [name for name in (*ATOMS, "pairs", "depth", *LENGTHS) if all(name in one for one in manifests)]
        examples = pd.DataFrame({name: np.concatenate([one[name] for one in manifests]) for name in names})
        kinds = examples.groupby(names).ngroup().to_numpy()
        owners = np.repeat(np.arange(len(manifests)), [len(one["length"]) for one in manifests])
        _, first, self._frequency = np.unique(kinds, return_index=True, return_counts=True)
        self.measures = {name: examples[name].to_numpy()[first] for name in names}
        # Each distinct pair of a manifest and a kind of example.
        self._owners, self._kinds = np.divmod(np.unique(owners * len(first) + kinds), len(first))
        self._size = len(manifests)

    def signatures(self, scheme: Scheme) -> Int[np.ndarray, " manifest"]:
        """How many distinct signatures each manifest holds."""
        shape = [len(edges) + 1 for edges in scheme.values()]
        buckets = tuple(np.searchsorted(edges, self.measures[name]) for name, edges in scheme.items())
        held = np.zeros((self._size, int(np.prod(shape))), bool)
        held[self._owners, np.ravel_multi_index(buckets, shape)[self._kinds]] = True
        return held.sum(axis=1)

    def frequencies(self, name: str) -> pd.Series:
        """The fraction of the examples that have each value of a measure."""
        return pd.Series(self._frequency / self._frequency.sum()).groupby(self.measures[name]).sum()


def list_bucket_schemes(data_sets: Sequence[Manifests]) -> dict[str, Scheme]:
    """Return 44 alternatives to the paper's buckets. The data sets share them, and weigh equally in placing edges."""
    pooled = {name: pd.concat([one.frequencies(name) for one in data_sets]).groupby(level=0).sum() for name in PAPER}
    histograms = {name: Histogram(s.index.to_numpy(), s.to_numpy() / s.sum()) for name, s in pooled.items()}
    rules: dict[str, tuple[Callable[[Histogram, int], np.ndarray], tuple[int, ...]]] = {
        "quantile": (_split_by_frequency, (4, 5, 6, 8)),
        "linear": (_split_evenly, (4, 6, 8)),
        "logarithmic": (_split_by_logarithm, (4, 6, 8)),
        "most entropy": (_maximize_entropy, (4, 6)),
        "least distortion": (_minimize_distortion, (4, 6)),
    }
    schemes: dict[str, Scheme] = {
        f"{family} {count}": {name: rule(histogram, count).tolist() for name, histogram in histograms.items()}
        for family, (rule, counts) in rules.items()
        for count in counts
    }
    # Each of the paper's 19 edges is one dimension of the hypercube, and takes a quantile of its measure.
    random = make_generator()
    cube = {}
    for name, edges in PAPER.items():
        strata = random.random_sample((HYPERCUBES, len(edges))).argsort(axis=0)
        cube[name] = np.sort((strata + random.random_sample(strata.shape)) / HYPERCUBES, axis=1)
    for index in range(HYPERCUBES):
        schemes[f"hypercube {index + 1}"] = {n: _find_quantiles(histograms[n], cube[n][index]).tolist() for n in PAPER}
    return schemes


def list_definitions(data_sets: Sequence[Manifests]) -> dict[str, Scheme]:
    """Return the paper's buckets for each other definition of its measures that all the manifests have."""
    depths = {"": PAPER["depth"], ", depth 0 apart": (0, *PAPER["depth"])}
    readings: dict[str, Scheme] = {
        f"{atoms}, {length}{note}": {atoms: COUNTS, "pairs": COUNTS, "depth": depth, length: WORDS}
        for atoms, length, (note, depth) in product(ATOMS, LENGTHS, depths.items())
        if all({atoms, length} <= one.measures.keys() for one in data_sets)
    }
    return {name: scheme for name, scheme in readings.items() if scheme != PAPER}


def _find_quantiles(histogram: Histogram, levels: np.ndarray) -> np.ndarray:
    return histogram.values[np.searchsorted(histogram.fractions.cumsum()[:-1], levels - 1e-9)]


def _split_by_frequency(histogram: Histogram, count: int) -> np.ndarray:
    return _find_quantiles(histogram, np.arange(1, count) / count)


def _split_evenly(histogram: Histogram, count: int) -> np.ndarray:
    return np.linspace(histogram.values[0], histogram.values[-1], count + 1)[1:-1]


def _split_by_logarithm(histogram: Histogram, count: int) -> np.ndarray:
    low, high = histogram.values[[0, -1]] + 1
    return np.geomspace(low, high, count + 1)[1:-1].round(9) - 1


def _maximize_entropy(histogram: Histogram, count: int) -> np.ndarray:
    """The buckets that keep the most information about the value."""
    mass = _sum_ranges(histogram.fractions)
    return _find_best_partition(histogram, mass * np.log(mass), count)


def _minimize_distortion(histogram: Histogram, count: int) -> np.ndarray:
    """The Lloyd-Max quantiser: the buckets with the least variance within them."""
    mass, first, second = (_sum_ranges(histogram.fractions * histogram.values.astype(float) ** k) for k in range(3))
    return _find_best_partition(histogram, second - first**2 / mass, count)


def _sum_ranges(terms: Float[np.ndarray, " value"]) -> Float[np.ndarray, "start end"]:
    """The sum of terms[start : end + 1], or NaN if there are none."""
    sums = np.triu(np.broadcast_to(terms, (len(terms), len(terms)))).cumsum(axis=1)
    return np.where(np.tri(len(terms), k=-1, dtype=bool), np.nan, sums)


def _find_best_partition(histogram: Histogram, costs: Float[np.ndarray, "start end"], count: int) -> np.ndarray:
    """The edges of the buckets of least total cost, by dynamic programming."""
    costs = np.nan_to_num(costs, nan=np.inf)
    best, last_edges = costs[0], []
    for _ in range(min(count, len(costs)) - 1):
        options = best[:-1, None] + costs[1:]
        best = options.min(axis=0)
        last_edges.append(options.argmin(axis=0))
    edges = [len(costs) - 1]
    for choice in reversed(last_edges):
        edges.append(choice[edges[-1]])
    return histogram.values[edges[:0:-1]]
