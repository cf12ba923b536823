"""Simulated runs of an attribution study, with known links."""

import numpy as np
from scipy.special import expit


def simulate_outcomes(
    seed: int, runs: int = 100, candidates: int = 200, examples: int = 300, planted: int = 20
) -> tuple[np.ndarray, np.ndarray]:
    """Return the runs' candidates and right answers. Runs differ in quality, so the examples are correlated.

    Each of the first `planted` candidates moves the chance of the example of its number by 0.8. Every fourth harms.
    """
    random = np.random.default_rng(seed)
    included = random.random((runs, candidates)) < 0.5
    chances = expit(random.normal(0, 1.5, examples) + random.normal(0, 1, (runs, 1)))
    lows = random.uniform(0, 0.2, planted)
    harms = np.arange(planted) % 4 == 0
    chances[:, :planted] = np.where(included[:, :planted] != harms, lows + 0.8, lows)
    return included, random.random((runs, examples)) < chances
