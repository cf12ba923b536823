"""Splits the apparent effect of coverage in the first experiment (E1) of Henry (2026) into three components."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cganalysis.stats.contrasts import Equivalence, Mean, combination, equivalence, mean
from cganalysis.stats.estimates import CannotEstimate, Estimate, Maybe, estimator, require
from cganalysis.stats.intervals import DEFAULT_EXAMPLES, is_proportion
from cganalysis.stats.samples import Sample, align_by_seed

CELLS = ("e1_high", "e1_low", "e2_high", "e2_low", "e3_high", "e3_low")
WEIGHTS = {
    "apparent": (1, -1, 0, 0, 0, 0),
    "diversity": (1, -1, -1, 1, 0, 0),
    "typicality": (0, 0, 1, -1, -1, 1),
    "coverage": (0, 0, 0, 0, 1, -1),
}


@dataclass(frozen=True)
class Decomposition:
    """The three components sum to `apparent` by construction, for any data, so the sum is no evidence."""

    means: dict[str, Mean]
    apparent: Estimate
    """E1's contrast: high coverage minus low."""
    diversity: Estimate
    """E1's contrast minus E2's, in which N_unique is equal."""
    typicality: Estimate
    """E2's contrast minus E3's, in which both cells are typical."""
    coverage: Estimate
    """E3's contrast."""
    equivalence: Maybe[Equivalence]
    """The test of whether `coverage` is within the margin of zero."""


@estimator
def decompose(
    e1_high: Sample,
    e1_low: Sample,
    e2_high: Sample,
    e2_low: Sample,
    e3_high: Sample,
    e3_low: Sample,
    margin: float = 0.03,
    *,
    paired: bool = False,
    share: bool | None = None,
    floor: float = 0,
    examples: float = DEFAULT_EXAMPLES,
) -> Decomposition:
    """Split E1's contrast into three components, from the scores of the high and low cells of E1, E2 and E3.

    `margin` is the effect of coverage that counts as none. If E1 and E2 share their low cell's runs, those cancel.
    """
    samples = [e1_high, e1_low, e2_high, e2_low, e3_high, e3_low]
    for name, sample in zip(CELLS, samples, strict=True):
        if not np.isfinite(np.asarray(sample, float)).any():
            raise CannotEstimate(f"{name} has no finished run")
    if paired:  # One set of seeds throughout, or the components would not sum.
        samples = list(align_by_seed(samples).T)
    share = is_proportion([np.asarray(sample, float) for sample in samples], share)
    same_low = pd.Series(samples[1]).dropna().to_dict() == pd.Series(samples[3]).dropna().to_dict()

    def estimate_component(weights: np.ndarray) -> Estimate:
        if same_low and weights[1] == -weights[3]:
            weights[[1, 3]] = 0
        used = np.flatnonzero(weights)
        cells = [samples[cell] for cell in used]
        return require(combination(cells, weights[used], paired=paired, share=share, examples=examples))

    parts = {name: estimate_component(np.array(weights)) for name, weights in WEIGHTS.items()}
    means = {
        name: require(mean(sample, share=share, examples=examples)) for name, sample in zip(CELLS, samples, strict=True)
    }
    tested = equivalence(parts["coverage"], margin, samples[4:], share=share, floor=floor)
    return Decomposition(means, **parts, equivalence=tested)
