"""Pre-screening: a random manifest, on condition that it is typical and that its coverage lies in a band.

A pilot of `select.draws` random manifests, the same for every seed, sets the band. Each seed then draws until
one falls in it. So a run's manifest does not depend on which other seeds are launched.
"""

import math
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.sparse import csr_array

from cgjax.errors import InputError
from cgjax.selection.request import Request, Rows, find_first_places
from cgjax.streams import Stream, integers

MIN_ACCEPTED = 5
ROWS_AT_ONCE = 2**17
MAX_DRAWS_AT_ONCE = 256


class Band(NamedTuple):
    """The least and the most pair types that an accepted manifest covers, and how the pilot's draws fared."""

    low: float
    high: float
    typical: int
    accepted: int


def pick(request: Request, seed: int) -> Rows:
    """Return the first of the seed's random manifests that is typical and in the band."""
    band = find_band(request)
    for manifests, covered in _draw_typical(request, seed, Stream.SCREENING, sys.maxsize):
        accepted = np.flatnonzero((band.low <= covered) & (covered <= band.high))
        if len(accepted):
            return manifests[accepted[0]]
    raise AssertionError("the draws have no end")


def find_band(request: Request) -> Band:
    """Place the band by the pilot, and refuse one that would accept hardly any manifest, or all."""
    settings = request.settings
    assert settings.quantile is not None
    # Without the keys of the band, the cells of a sweep over quantiles share one pilot.
    without_band = settings.model_copy(update={"quantile": 0, "window": 1, "budget": None})
    covered = _run_pilot(Request(request.dataset, without_band))
    typical = len(covered)
    if typical < MIN_ACCEPTED:
        depth, characters = request.pool_means
        raise InputError(
            f"Only {typical} of {settings.draws:,} random manifests of {request.n_unique:,} are typical: within "
            f"{settings.depth_tolerance:g} of the pool's mean depth ({depth:.2f}), and {settings.length_tolerance:g} "
            f"of its mean target length ({characters:.1f} characters). Raise select.depth_tolerance, "
            "select.length_tolerance or select.draws."
        )
    start, end = settings.quantile - settings.window, settings.quantile + settings.window
    low = covered[min(int(start * typical), typical - 1)] if start > 0 else -math.inf
    high = covered[::-1][min(int((1 - end) * typical), typical - 1)] if end < 1 else math.inf
    accepted = int(np.count_nonzero((low <= covered) & (covered <= high)))
    if accepted == typical and (start > 0 or end < 1):
        raise InputError(
            f"Screening would change nothing: typical manifests of {request.n_unique:,} cover {covered[0]:,} to "
            f"{covered[-1]:,} of the {len(request.goal):,} pair types within reach, and select.quantile = "
            f"{settings.quantile:g} accepts them all. Lower select.n_unique, or use pairs with more types."
        )
    if accepted < MIN_ACCEPTED:
        raise InputError(
            f"Only {accepted} of {settings.draws:,} random manifests are typical and within {settings.window:g} of "
            f"coverage quantile {settings.quantile:g}, and placing that band takes {MIN_ACCEPTED}. Raise "
            "select.draws or select.window."
        )
    return Band(low, high, typical, accepted)


@lru_cache(maxsize=64)
def _run_pilot(request: Request) -> Int[np.ndarray, " typical"]:
    """Return how many pair types each typical draw covers, in rising order."""
    batches = _draw_typical(request, 0, Stream.PILOT, request.settings.draws)
    return np.sort(np.concatenate([covered for _, covered in batches]))


def _draw_typical(
    request: Request, seed: int, stream: Stream, draws: int
) -> Iterator[tuple[Int[np.ndarray, "draw row"], Int[np.ndarray, " draw"]]]:
    """Yield, in batches, the typical ones among a stream's random manifests, and how many pair types each covers."""
    pairs = request.dataset.measures("train").pairs[:, request.goal]
    size, forced = request.n_unique, request.forced
    free = np.setdiff1d(request.rows, forced, assume_unique=True)
    batch_size = min(max(ROWS_AT_ONCE // size, 1), MAX_DRAWS_AT_ONCE)
    for start in range(0, draws, batch_size):
        indices = range(start, min(start + batch_size, draws))
        drawn = free[np.stack([sample(size - len(forced), len(free), seed, stream, index) for index in indices])]
        manifests = np.hstack([np.tile(forced, (len(drawn), 1)), drawn])
        manifests = manifests[request.is_typical(manifests)]
        # A sparse matrix of manifests by rows, times that of rows by pair types, has an entry for each covered type.
        starts = size * np.arange(len(manifests) + 1, dtype=np.int32)
        entries = (np.ones(manifests.size, np.int32), manifests.ravel().astype(np.int32), starts)
        holds = csr_array(entries, shape=(len(manifests), pairs.shape[0]))
        yield manifests, np.diff((holds @ pairs).indptr)


def sample(size: int, bound: int, seed: int, stream: Stream, index: int) -> Int[np.ndarray, " size"]:
    """Draw `size` distinct numbers below `bound`, by dropping repeats. That is cheaper than a shuffle."""
    if size == 0:
        return np.zeros(0, np.intp)
    expected_draws = bound * math.log((bound + 0.5) / (bound - size + 0.5))
    length = int(1.05 * expected_draws) + 16
    while True:
        values = integers(length, bound, seed, stream, index)
        places = find_first_places(values, bound)
        if len(places) >= size:
            return values[places[:size]]
        length *= 2
