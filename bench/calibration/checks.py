"""What a simulation counts, and the bounds that a default must keep."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from cganalysis import stats

LEVEL, COVERAGE, RECOVERY, POWER = "false findings", "coverage", "recovered", "power"
BOUNDS = {LEVEL: (0, 0.06), COVERAGE: (0.93, 1), RECOVERY: (0.8, 1), POWER: (0, 1)}
Random = np.random.RandomState


class Check(NamedTuple):
    kind: str
    statistic: str
    data: str
    default: bool = True
    """False for a published statistic, or where no method can tell: shown, but held to no bound."""


Trials = Iterator[tuple[Check, bool]]
Scenario = Callable[[Random, int], Trials]
"""One simulated study with this many seeds a cell."""


def covers(estimate: Any, truth: float) -> bool:
    """An interval that is not estimable counts as a miss."""
    interval = getattr(estimate, "interval", estimate)
    return isinstance(interval, stats.Interval) and interval.low <= truth <= interval.high


def does_not_miss(estimate: Any, truth: float) -> bool:
    """For scores that can all be equal. The output then says that it cannot tell, which is no miss."""
    return covers(estimate, truth) or not getattr(estimate, "interval", estimate)


def simulate(scenario: Scenario, seeds: int, repeats: int) -> dict[Check, float]:
    """The share of the repeats in which each check came out true."""
    random, outcomes = Random(zlib.crc32(f"{scenario.__name__} {seeds}".encode())), defaultdict(list)
    for _ in range(repeats):
        for check, outcome in scenario(random, seeds):
            outcomes[check].append(bool(outcome))
    return {check: float(np.mean(found)) for check, found in outcomes.items()}


def within_bounds(check: Check, rate: float, repeats: int) -> bool:
    """Whether a rate could be the bound's, or better, by the luck of one simulation in a thousand."""
    low, high = BOUNDS[check.kind]
    return bool(binom.ppf(0.001, repeats, low) <= round(rate * repeats) <= binom.ppf(0.999, repeats, high))
