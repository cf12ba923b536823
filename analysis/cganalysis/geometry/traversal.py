"""Farthest-first selection: each context chosen is the one farthest from all that were chosen before it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from cganalysis.geometry.contexts import Contexts
from cganalysis.geometry.cover import nearest
from cganalysis.io.errors import InputError

RESERVOIR = 64
"""The contexts that one of a stream's reservoirs holds, for each that is to be chosen."""


@dataclass(frozen=True)
class Selection:
    """The contexts that were chosen from a pool."""

    rows: Int[np.ndarray, " chosen"]
    """In the order chosen. There are fewer than were asked for if these already cover the pool exactly."""
    radii: Float[np.ndarray, " chosen"]
    """The pool's radius once each is chosen. From a stream, an upper bound on it."""


def farthest_first(pool: Contexts, count: int, covered: Contexts | None = None) -> Selection:
    """Return `count` rows of `pool`, starting from its first row or adding to the contexts already `covered`.

    Ties go to the earlier row. Under a true metric, the pool's radius is at most twice the least that any `count`
    contexts give. That promises nothing about the radius of another pool.

    Distances only fall, so the traversal can go on among the sqrt(N) farthest contexts for as long as one of them beats
    the best of the rest. The whole pool is then brought up to date in one pass of matmuls. The result is that
    of the plain algorithm, in O(NK) time and O(N) memory.
    """
    _check_count(count)
    gaps = np.full(len(pool), np.inf) if covered is None else nearest(pool, covered)
    rows: list[int] = []
    radii: list[float] = []
    while len(rows) < count and gaps.max(initial=0) > 0:
        done = len(rows)
        for row, gap in _advance(pool, gaps, count - done):
            rows.append(row)
            radii.append(gap)
        np.minimum(gaps, nearest(pool, pool[rows[done:]]), out=gaps)
    # The gap at which a context is chosen is the radius that those before it left.
    return Selection(np.array(rows, np.intp), np.array([*radii, gaps.max(initial=0)][1:]))


def farthest_first_stream(chunks: Iterable[Contexts], count: int) -> tuple[Selection, Contexts]:
    """Choose `count` contexts in one pass over a pool's `chunks`. Return their rows in the pool, and the contexts.

    A reservoir that overflows is thinned to `count` contexts, which go to the reservoir above it, so memory grows with
    log N. Under a true metric, each level that is passed adds 2 to the factor of 2.
    """
    _check_count(count)
    levels: dict[int, _Reservoir] = {}
    seen = 0
    for chunk in chunks:
        held, level = _Reservoir(chunk, seen + np.arange(len(chunk)), 0), 0
        seen += len(chunk)
        while True:
            if level in levels:
                held = levels.pop(level).joined(held)
            if len(held.rows) <= RESERVOIR * count:
                break
            held, _ = held.thinned(count)
            level += 1
        levels[level] = held
    if not seen:
        raise InputError("The stream holds no contexts. Give it at least one.")
    chosen, radii = reduce(_Reservoir.joined, (levels[level] for level in sorted(levels, reverse=True))).thinned(count)
    return Selection(chosen.rows, radii), chosen.contexts


class _Reservoir(NamedTuple):
    contexts: Contexts
    rows: np.ndarray
    reach: float
    """No context that these stand for is farther than this from all of them."""

    def joined(self, later: "_Reservoir") -> "_Reservoir":
        rows = np.concatenate([self.rows, later.rows])
        return _Reservoir(self.contexts.joined(later.contexts), rows, max(self.reach, later.reach))

    def thinned(self, count: int) -> tuple["_Reservoir", np.ndarray]:
        chosen = farthest_first(self.contexts, count)
        radii = self.reach + chosen.radii
        return _Reservoir(self.contexts[chosen.rows], self.rows[chosen.rows], radii[-1]), radii


def _advance(pool: Contexts, gaps: np.ndarray, limit: int) -> list[tuple[int, float]]:
    """Return the next rows of the traversal and their gaps, for as long as the farthest few decide them."""
    size = min(len(pool), 64 + math.isqrt(len(pool)))
    shortlist, rival_gap, rival_row = np.arange(size), 0.0, -1  # The rival is the farthest that is not shortlisted.
    if size < len(pool):
        rival_gap = np.partition(gaps, -size - 1)[-size - 1]
        farther, tied = np.flatnonzero(gaps > rival_gap), np.flatnonzero(gaps == rival_gap)
        places_left = size - len(farther)
        shortlist, rival_row = np.union1d(farther, tied[:places_left]), tied[places_left]
    listed = pool[shortlist]
    between, own = listed.distances(listed), gaps[shortlist]
    picks: list[tuple[int, float]] = []
    while len(picks) < limit:
        best = own.argmax()
        rival_is_next = own[best] < rival_gap or (own[best] == rival_gap and rival_row < shortlist[best])
        if own[best] == 0 or rival_is_next:
            break
        picks.append((int(shortlist[best]), float(own[best])))
        np.minimum(own, between[best], out=own)
    return picks


def _check_count(count: int) -> None:
    if count < 1:
        raise InputError(f"Cannot choose {count} contexts. Ask for at least one.")
