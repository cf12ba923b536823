"""When a run's learning curves get their points. JAX is not imported."""

import math
from functools import lru_cache
from typing import Literal

Spacing = Literal["linear", "log"]
LINEAR_STEP = 25
"""Linear points are a multiple of this many updates apart."""


@lru_cache(maxsize=1024)
def place_points(updates: int, limit: int, spacing: Spacing) -> tuple[int, ...]:
    """Return the updates after which the curves get a point: at most `limit`, and always the last update."""
    if limit == 0:
        return ()
    if spacing == "log":
        return (*_log_points(updates, limit - 1), updates)
    interval = LINEAR_STEP * max(math.ceil(updates / (LINEAR_STEP * limit)), 1)
    return (*range(interval, updates, interval), updates)


def _log_points(end: int, count: int) -> list[int]:
    """Return `count` updates before `end` that are about evenly spaced on a logarithmic axis, or all if they are fewer.

    The candidates are the rounded powers of 2**32, then those of 2**16, 2**8, ..., 2, 2**0.5 and so on, the latest
    first. That order does not depend on `end`. So a run has every point that a longer run would take by then, and
    can be continued without a gap in its curves.
    """
    if count >= end - 1:
        return list(range(1, end))
    points: set[int] = set()
    exponent_step = 32.0
    while len(points) < count:
        for index in reversed(range(int(math.log2(end) / exponent_step) + 1)):
            update = round(2 ** (index * exponent_step))
            if update < end and len(points) < count:
                points.add(update)
        exponent_step /= 2
    return sorted(points)
