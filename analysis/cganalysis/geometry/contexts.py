"""Sets of contexts that carry their distance: a weighted sum of parts, each over columns of its own."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from scipy import sparse

from cganalysis.io.errors import InputError

BLOCK = 4096
"""Rows that are converted or copied at a time, so that an array on disk is never read whole."""
MAX_VALUE = 1e100
"""Squares of larger numbers might overflow."""
CANCELLED = 1e-6
"""A squared distance below this fraction of a squared length has lost digits, and is computed again."""
PARALLEL = 1e-13
"""A cosine distance below this is the rounding of single precision."""
DENSE_CELLS = 1 << 21
MISSING = "has a value that is missing (NaN), infinite or beyond 1e100. Correct or remove it"

Distances = Float[np.ndarray, "own other"]


class Part(NamedTuple):
    """One term of a distance."""

    measure: Callable[[Any, Any], Distances]
    values: Any
    """An array, or a sparse one, with a row for each context."""
    weight: float


@dataclass(frozen=True, eq=False)
class Contexts:
    """A set of contexts, with the distance between them. Indexing it by rows gives a subset."""

    parts: tuple[Part, ...]

    def __len__(self) -> int:
        return self.parts[0].values.shape[0]

    def __getitem__(self, rows: slice | Sequence[int] | np.ndarray) -> "Contexts":
        return Contexts(tuple(part._replace(values=part.values[rows]) for part in self.parts))

    def distances(self, other: "Contexts") -> Distances:
        """Return the distance from each of these contexts to each of the others. Equal ones are at exactly zero."""
        self._check_alike(other)
        total = None
        for own, theirs in zip(self.parts, other.parts, strict=True):
            term = own.measure(own.values, theirs.values)
            if own.weight != 1:
                term *= own.weight
            total = term if total is None else np.add(total, term, out=total)
        assert total is not None
        return total

    def blocks(self, size: int) -> Iterator["Contexts"]:
        if size >= len(self):
            yield self
        else:
            yield from (self[start : start + size] for start in range(0, len(self), size))

    def joined(self, other: "Contexts") -> "Contexts":
        """These contexts, then the others."""
        self._check_alike(other)
        parts = []
        for own, theirs in zip(self.parts, other.parts, strict=True):
            stack = sparse.vstack if sparse.issparse(own.values) else np.concatenate
            parts.append(own._replace(values=stack([own.values, theirs.values])))
        return Contexts(tuple(parts))

    def distinct(self) -> Int[np.ndarray, " distinct"]:
        """The rows that repeat no earlier row."""
        first: dict[tuple[bytes, ...], int] = {}
        for row, key in enumerate(zip(*(_hash_rows(part.values) for part in self.parts), strict=True)):
            first.setdefault(key, row)
        return np.fromiter(first.values(), np.intp)

    def _check_alike(self, other: "Contexts") -> None:
        own, theirs = ([(p.measure, p.values.shape[1], p.weight) for p in each.parts] for each in (self, other))
        if own != theirs:
            raise InputError("The two sets of contexts differ in distance, weights or columns. Build both alike.")


def euclidean(vectors: ArrayLike, weight: float = 1) -> Contexts:
    """Return the rows of `vectors` as contexts, with `weight` times the Euclidean distance. A memmap stays on disk."""
    return _make_contexts(_euclidean, _check_finite(vectors), weight)


def cosine(vectors: ArrayLike, weight: float = 1) -> Contexts:
    """Return the rows of `vectors` as contexts, with `weight` times the cosine distance, which is no true metric."""
    values = _check_finite(vectors)
    row = _find_faulty_row(values, lambda block: (abs(block) < np.float64(1 / MAX_VALUE)).all(axis=1))
    if row is not None:
        raise BadContext(row, "is a zero vector, which has no cosine distance. Remove it, or use the Euclidean one")
    return _make_contexts(_cosine, values, weight)


def hamming(factors: ArrayLike, weight: float = 1) -> Contexts:
    """Return rows of numbers or text as contexts, whose distance is `weight` times the number of differing columns."""
    values = np.asarray(factors)
    if values.dtype.kind in "OUST" and values.size:
        levels, codes = np.unique(values.astype(str), return_inverse=True)
        missing = (levels == "nan")[codes].reshape(len(values), -1).any(axis=1)
        if missing.any():
            raise BadContext(int(missing.argmax()), MISSING)
        # A level's code depends on its text alone, so sets that were built apart can be compared.
        hashes = b"".join(hashlib.blake2b(level.encode(), digest_size=8).digest() for level in levels.tolist())
        values = np.frombuffer(hashes, np.int64)[codes].reshape(values.shape)
    return _make_contexts(_hamming, _check_finite(values), weight)


def ordered(ranks: ArrayLike, weight: float = 1) -> Contexts:
    """Return the rows of `ranks` as contexts, whose distance is `weight` times the sum of absolute differences."""
    return _make_contexts(_ordered, _check_finite(ranks), weight)


def jaccard(incidence: Any, weight: float = 1) -> Contexts:
    """Return sets as contexts, with `weight` times the Jaccard distance. Two empty sets are at distance 0.

    `incidence` is a dense or sparse matrix with a row for each set, which is not zero at the set's members.
    """
    members = sparse.csr_array(incidence if sparse.issparse(incidence) else _check_finite(incidence) != 0, copy=True)
    faults = np.flatnonzero(~np.isfinite(members.data))
    if len(faults):
        raise BadContext(int(np.searchsorted(members.indptr, faults[0], "right")) - 1, MISSING)
    members.sum_duplicates()
    members.eliminate_zeros()
    members.data = np.ones(members.nnz, np.float32)
    return _make_contexts(_jaccard, members, weight)


def hybrid(*parts: Contexts) -> Contexts:
    """Return the contexts that all `parts` describe, row for row, with the sum of the parts' distances."""
    lengths = {len(part) for part in parts}
    if len(lengths) != 1:
        raise InputError(f"The parts of a hybrid have {sorted(lengths)} rows. Give each a row for every context.")
    return Contexts(tuple(part for contexts in parts for part in contexts.parts))


class BadContext(InputError):
    """A row that cannot be measured. A file's reader catches this to name the line."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"Row {row}, counting from 0, {problem}.")
        self.row, self.problem = row, problem


def _make_contexts(measure: Callable[[Any, Any], Distances], values: Any, weight: float) -> Contexts:
    if not 0 < weight < MAX_VALUE:
        raise InputError(f"A distance's weight cannot be {weight:g}. Use a positive number.")
    return Contexts((Part(measure, values, float(weight)),))


def _check_finite(array: ArrayLike) -> np.ndarray:
    values = np.asarray(array)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2) or not values.size:
        raise InputError(
            f"An array of shape {values.shape} and type {values.dtype} holds no contexts. Give real numbers, with a "
            "row for each context."
        )
    values = values.reshape(len(values), -1)
    row = _find_faulty_row(values, lambda block: ~(abs(block) < np.float64(MAX_VALUE)).all(axis=1))
    if row is not None:
        raise BadContext(row, MISSING)
    return values


def _find_faulty_row(values: np.ndarray, is_faulty: Callable[[np.ndarray], np.ndarray | np.bool_]) -> int | None:
    for start in range(0, len(values), BLOCK):
        faulty = is_faulty(values[start : start + BLOCK])
        if faulty.any():
            return start + int(faulty.argmax())
    return None


def _hash_rows(values: Any) -> Iterator[bytes]:
    if sparse.issparse(values):
        rows = iter(np.split(values.indices, values.indptr[1:-1]))
    else:
        # Adding zero turns -0.0 into 0.0.
        rows = (row for start in range(0, len(values), BLOCK) for row in values[start : start + BLOCK] + 0)
    return (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in rows)


def _square_distances(own: np.ndarray, other: np.ndarray) -> Distances:
    """One matmul gives |a|^2 + |b|^2 - 2ab. Whole numbers stay exact, so that their ties are ties."""
    width = own.shape[1]
    left, right = np.ones((len(own), width + 2)), np.ones((len(other), width + 2))
    for values, padded, place in ((own, left, width), (other, right, width + 1)):
        moved = np.subtract(values, own[0], out=padded[:, :width], dtype=float)
        padded[:, place] = np.einsum("ij,ij->i", moved, moved)
    left[:, :width] *= -2
    squares = left @ right.T
    close = np.flatnonzero(squares <= CANCELLED * right[:, -1])
    for start in range(0, len(close), BLOCK):
        rows, columns = np.divmod(close[start : start + BLOCK], len(other))
        gaps = np.subtract(own[rows], other[columns], dtype=float)
        squares[rows, columns] = np.einsum("ij,ij->i", gaps, gaps)
    return squares


def _euclidean(own: np.ndarray, other: np.ndarray) -> Distances:
    squares = _square_distances(own, other)
    return np.sqrt(squares, out=squares)


def _cosine(own: np.ndarray, other: np.ndarray) -> Distances:
    vectors = (values.astype(float) for values in (own, other))
    distances = _square_distances(*(values / np.linalg.norm(values, axis=1, keepdims=True) for values in vectors))
    distances /= 2
    distances[distances < PARALLEL] = 0
    return distances


def _hamming(own: np.ndarray, other: np.ndarray) -> Distances:
    counts = np.zeros((len(own), len(other)), np.int32)
    for left, right in zip(own.T, np.ascontiguousarray(other.T), strict=True):
        counts += left[:, None] != right
    return counts.astype(float)


def _ordered(own: np.ndarray, other: np.ndarray) -> Distances:
    return scipy.spatial.distance.cdist(own.astype(float), other.astype(float), "cityblock")


def _jaccard(own: sparse.csr_array, other: sparse.csr_array) -> Distances:
    narrow = other.shape[0] * other.shape[1] <= DENSE_CELLS
    shared = own @ other.T.toarray(order="C") if narrow else (own @ other.T).toarray()
    union = np.diff(own.indptr).astype(np.float32)[:, None] + np.diff(other.indptr).astype(np.float32)
    union -= shared
    apart = np.subtract(union, shared, out=shared)
    return np.divide(apart, np.maximum(union, 1, out=union), dtype=float)
