"""Pre-screening: a random manifest, on condition that it is typical and that its coverage lies in a band.

A pilot of `select.draws` random manifests, the same for every seed, sets the band. Each seed then draws until
one falls in it. So a run's manifest does not depend on which other seeds are launched.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from scipy.sparse import csr_array

from cgjax.errors import InputError
from cgjax.selection.request import Request, Rows, first_places
from cgjax.streams import Stream, integers

MIN_ACCEPTED = 5
ROWS_AT_ONCE = 2**17


class Band(NamedTuple):
    """The least and the most pair types that an accepted manifest covers, and how the pilot's draws fared."""

    low: float
    high: float
    typical: int
    accepted: int


def pick(request: Request, seed: int) -> Rows:
    low, high, *_ = find_band(request)
    batches = _typical_draws(request, seed, Stream.SCREENING)
    return next(rows[at] for rows, covered in batches for at in np.flatnonzero((low <= covered) & (covered <= high)))


def find_band(request: Request) -> Band:
    settings = request.settings
    assert settings.quantile is not None
    # The cells of a sweep over quantiles share one pilot.
    covered = _pilot(Request(request.dataset, settings.model_copy(update={"quantile": 0, "window": 1, "budget": None})))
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
    high = covered[-1 - min(int((1 - end) * typical), typical - 1)] if end < 1 else math.inf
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
def _pilot(request: Request) -> Int[np.ndarray, " typical"]:
    """How many pair types each typical draw covers, in rising order."""
    batches = _typical_draws(request, 0, Stream.PILOT, request.settings.draws)
    return np.sort(np.concatenate([covered for _, covered in batches]))


def _typical_draws(
    request: Request, seed: int, stream: Stream, draws: int | None = None
) -> Iterator[tuple[Int[np.ndarray, "draw row"], Int[np.ndarray, " draw"]]]:
    """In batches, the typical ones among a stream's random manifests, and how many pair types each covers."""
    pairs = request.dataset.measures("train").pairs[:, request.goal]
    free, size = np.setdiff1d(request.rows, request.forced, assume_unique=True), request.n_unique
    step = min(max(ROWS_AT_ONCE // size, 1), 256)
    for start in count(0, step) if draws is None else range(0, draws, step):
        indices = range(start, min(start + step, draws or start + step))
        drawn = free[np.stack([sample(size - len(request.forced), len(free), seed, stream, at) for at in indices])]
        rows = np.hstack([np.tile(request.forced, (len(drawn), 1)), drawn])
        rows = rows[request.typical(rows)]
        starts = size * np.arange(len(rows) + 1, dtype=np.int32)
        entries = (np.ones(rows.size, np.int32), rows.ravel().astype(np.int32), starts)
        yield rows, np.diff((csr_array(entries, shape=(len(rows), pairs.shape[0])) @ pairs).indptr)


def sample(size: int, bound: int, seed: int, stream: Stream, index: int) -> Int[np.ndarray, " size"]:
    """Draw `size` distinct numbers below `bound`. Unlike a shuffle, this costs little in a large pool."""
    expected = bound * math.log((bound + 0.5) / (bound - size + 0.5))
    length = size and int(1.05 * expected) + 16
    while len(places := first_places(values := integers(length, bound, seed, stream, index), bound)) < size:
        length *= 2
    return values[places[:size]]
