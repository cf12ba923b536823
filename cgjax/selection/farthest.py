"""Examples as contexts: farthest-first selection, and the coverage radius that every manifest records.

A text's context is the set of its atoms and pairs, and the distance is Jaccard's. The tabletop has its own.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from cganalysis.geometry.contexts import Contexts, jaccard
from cganalysis.geometry.cover import Cover, effective_diversity, nearest
from cganalysis.geometry.neighbours import from_neighbours, pairwise
from cganalysis.geometry.traversal import farthest_first
from cgjax.data.dataset import Dataset
from cgjax.data.tabletop import Tabletop
from cgjax.selection.request import Request, Rows

SAMPLE = 256
"""The rows of `gen` that a radius is measured on. They are the same for every run on a data set."""
MAIN = ""
"""The name of the context that the radius is of. Its parts have names too, such as `atoms`."""


def pick(request: Request, seed: int) -> Rows:
    """Choose examples that cover the pool, starting from the required ones or else from a random one."""
    train = _make_contexts(request.dataset, "train")[MAIN]
    pool = request.shuffle_examples(seed)
    return pool[farthest_first(train[pool], request.n_unique, train[request.dataset.required]).rows]


def measure_radius(dataset: Dataset, rows: np.ndarray) -> dict[str, float | None]:
    """Return a manifest's radius and D_eff. That uses the true dimension if it is known, and else the estimate."""
    distances = _measure_distances(dataset, _to_key(rows))
    estimate = _sample_gen(dataset).dimension
    dimension = dataset.benchmark.dimension if isinstance(dataset.benchmark, Tabletop) else estimate
    cover = Cover.of(distances[MAIN])
    return {
        "radius": cover.radius,
        "radius_mean": cover.mean,
        "radius_q90": cover.quantiles[0.9],
        "radius_saturated": cover.saturated,
        **{f"radius_mean_{name}": float(each.mean()) for name, each in distances.items() if name != MAIN},
        "dimension": dimension,
        "dimension_estimate": estimate,
        "d_eff": None if dimension is None else effective_diversity(cover.radius, dimension),
    }


def measure_nearest(dataset: Dataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each sampled row of `gen`, its number and its distance to the manifest."""
    distances = _measure_distances(dataset, _to_key(rows))[MAIN]
    return {"nearest": distances.astype(np.float32), "nearest_rows": _sample_gen(dataset).rows.astype(np.int32)}


@dataclass(frozen=True)
class _Sample:
    rows: np.ndarray
    contexts: dict[str, Contexts]
    dimension: float | None


@lru_cache(maxsize=16)
def _make_contexts(dataset: Dataset, split: str) -> dict[str, Contexts]:
    if isinstance(dataset.benchmark, Tabletop):
        return dataset.benchmark.contexts(dataset.splits[split])
    measures = dataset.measures(split)
    both = sparse.hstack([measures.atoms, measures.pairs], format="csr")
    return {MAIN: jaccard(both), "atoms": jaccard(measures.atoms), "pairs": jaccard(measures.pairs)}


@lru_cache(maxsize=16)
def _sample_gen(dataset: Dataset) -> _Sample:
    rows = dataset.subset("gen", SAMPLE)
    contexts = {name: split[rows] for name, split in _make_contexts(dataset, "gen").items()}
    return _Sample(rows, contexts, from_neighbours(pairwise(contexts[MAIN])))


def _to_key(rows: np.ndarray) -> bytes:
    """Return the distinct rows in a form that a cache can hash."""
    return np.unique(rows).astype(np.intp).tobytes()


@lru_cache(maxsize=64)
def _measure_distances(dataset: Dataset, rows: bytes) -> dict[str, np.ndarray]:
    """Cached, since all seeds share a manifest of the whole pool, and all exposures share a seed's."""
    chosen, sample = np.frombuffer(rows, np.intp), _sample_gen(dataset)
    train = _make_contexts(dataset, "train")
    return {name: nearest(sample.contexts[name], contexts[chosen]) for name, contexts in train.items()}
