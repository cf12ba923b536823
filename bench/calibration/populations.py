"""Populations of scores, from which the simulated studies draw their seeds."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Float

Population: TypeAlias = Float[np.ndarray, " run"]
Random = np.random.RandomState

POWER_SCAN = Path(__file__).parents[2] / "results/power-scan/results.csv"
SIZE, EXAMPLES = 100_000, 1000
FLOOR, TWO_HUMPS, RARE_ESCAPES = "a floor", "two humps, at 10% and 60%", "a floor that 15% escape"


def read_mccoy(path: Path) -> dict[str, Population]:
    """Return each model's seeds on each score, from a table of `model`, `seed` and the scores."""
    runs = pd.read_csv(path)
    scores = runs.columns.drop(["model", "seed"])
    return {f"{model}, {score}": rows[score].to_numpy() for model, rows in runs.groupby("model") for score in scores}


def read_power_scan() -> dict[str, Population]:
    cells = pd.read_csv(POWER_SCAN).groupby(["select.strategy", "n_unique"])
    return {f"{strategy}, {size}": runs["em"].to_numpy() for (strategy, size), runs in cells}


def mix(usual: float, other: float = 0, chance: float = 0) -> Population:
    """Return scores on `EXAMPLES` examples, of runs whose ability is `other` with some chance and otherwise `usual`."""
    ability = np.where(np.arange(SIZE) < chance * SIZE, other, usual)
    return Random(0).binomial(EXAMPLES, ability) / EXAMPLES


def simulate_shapes() -> dict[str, Population]:
    random = Random(0)
    return {
        "normal, SD 3 points": random.normal(0.4, 0.03, SIZE),
        FLOOR: mix(0.002),
        "a ceiling": mix(0.998),
        RARE_ESCAPES: mix(0.002, 0.3, 0.15),
        "a ceiling that 15% miss": mix(0.998, 0.7, 0.15),
        "15% stuck, the rest at 30%": mix(0.3, 0.002, 0.15),
        "skewed at a ceiling, Beta(30, 1)": random.beta(30, 1, SIZE),
        "skewed, Beta(2, 8)": random.beta(2, 8, SIZE),
        "lognormal, sigma 0.6": np.minimum(0.08 * random.lognormal(0, 0.6, SIZE), 1),
        TWO_HUMPS: mix(0.1, 0.6, 0.5),
    }


def shift_inward(population: Population, distance: float) -> Population:
    """Return the population moved toward 50%, which is the side with room."""
    return population + np.copysign(distance, 0.5 - population.mean())
