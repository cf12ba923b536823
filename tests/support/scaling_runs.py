"""Runs whose error follows a planted power law."""

from itertools import product

import numpy as np
import pandas as pd

from cganalysis.geometry.scaling import scaling


def simulated(seed=0, seeds=5, repeats=(1,), noise=0.004, sizes=(16, 64, 256, 1024, 4096)):
    """Error follows the radius alone, in two dimensions. Farthest-first reaches 0.6 of the random radius."""
    random = np.random.default_rng(seed)
    keys = product(["random", "farthest"], sizes, repeats, range(seeds))
    runs = pd.DataFrame(keys, columns=["curve", "contexts", "repeats", "seed"])
    factor = np.where(runs["curve"] == "random", 1, 0.6) * np.exp(0.02 * random.normal(size=len(runs)))
    runs = runs.assign(episodes=runs["contexts"] * runs["repeats"], radius=factor * runs["contexts"] ** -0.5)
    error = 0.05 + 2 * runs["radius"] + noise * random.normal(size=len(runs))
    return runs.assign(d_eff=runs["radius"] ** -2, error=error)


def analysed(runs, axes=("episodes", "contexts", "d_eff")):
    return scaling(runs, {name: runs[name] for name in axes})
