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


def pick(request: Request, seed: int) -> Rows:
    """Choose examples that cover the pool, starting from the required ones or else from a random one."""
    train, required = _contexts(request.dataset, "train")[MAIN], request.dataset.required
    pool = request.shuffled(seed)
    return pool[farthest_first(train[pool], request.n_unique, train[required]).rows]


def facts(dataset: Dataset, rows: np.ndarray) -> dict[str, float | None]:
    """Return a manifest's radius and D_eff. That uses the true dimension if it is known, and else the estimate."""
    distances, estimate = _distances(dataset, np.unique(rows).astype(np.intp).tobytes()), _sample(dataset).dimension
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


def arrays(dataset: Dataset, rows: np.ndarray) -> dict[str, np.ndarray]:
    """For each sampled row of `gen`, its number and its distance to the manifest."""
    distances = _distances(dataset, np.unique(rows).astype(np.intp).tobytes())[MAIN]
    return {"nearest": distances.astype(np.float32), "nearest_rows": _sample(dataset).rows.astype(np.int32)}


@dataclass(frozen=True)
class _Sample:
    rows: np.ndarray
    contexts: dict[str, Contexts]
    dimension: float | None


@lru_cache(maxsize=16)
def _contexts(dataset: Dataset, split: str) -> dict[str, Contexts]:
    if isinstance(dataset.benchmark, Tabletop):
        return dataset.benchmark.contexts(dataset.splits[split])
    measures = dataset.measures(split)
    both = sparse.hstack([measures.atoms, measures.pairs], format="csr")
    return {MAIN: jaccard(both), "atoms": jaccard(measures.atoms), "pairs": jaccard(measures.pairs)}


@lru_cache(maxsize=16)
def _sample(dataset: Dataset) -> _Sample:
    rows = dataset.subset("gen", SAMPLE)
    contexts = {name: split[rows] for name, split in _contexts(dataset, "gen").items()}
    return _Sample(rows, contexts, from_neighbours(pairwise(contexts[MAIN])))


@lru_cache(maxsize=64)
def _distances(dataset: Dataset, rows: bytes) -> dict[str, np.ndarray]:
    """Cached, since all seeds share a manifest of the whole pool, and all exposures share a seed's."""
    chosen, sample = np.frombuffer(rows, np.intp), _sample(dataset)
    return {name: nearest(sample.contexts[name], train[chosen]) for name, train in _contexts(dataset, "train").items()}
