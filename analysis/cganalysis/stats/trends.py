"""How much one data set's score gains from more unique examples, in units that compare across data sets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float
from scipy.special import stdtrit

from cganalysis.stats.contrasts import Equivalence, Mean, combination, contrast, equivalence, estimate_over_seeds, mean
from cganalysis.stats.estimates import (
    ALPHA,
    CannotEstimate,
    Estimate,
    Interval,
    Maybe,
    NotEstimable,
    estimator,
    label,
    require,
)
from cganalysis.stats.intervals import DEFAULT_EXAMPLES
from cganalysis.stats.resampling import RESAMPLES, bootstrap_interval
from cganalysis.stats.samples import by_seed

FLAT_MARGIN = 0.01
MIN_HEADROOM = 0.1
"""A flat score with less room than this above it is at a ceiling, not a floor."""
NO_DOSE = NotEstimable("the larger manifests hold no more signatures than the smaller")

Verdict = Literal["replicates", "flat floor", "inconclusive"]
Length = Literal["exposure", "updates"]
Sweep: TypeAlias = Float[np.ndarray, "seed size length"]
"""A value for each run of a sweep, by seed, N_unique and length of training. It is NaN where there is no run."""


@dataclass(frozen=True)
class Slope:
    """A slope, estimated over seeds."""

    estimate: Estimate
    published_interval: Maybe[Interval]
    """The percentile bootstrap's, which is too narrow with few seeds."""
    seeds: Maybe[tuple[float, ...]]
    """Each seed's own slope."""


@dataclass(frozen=True)
class Trend:
    """How one data set's score changes from its smallest N_unique, `low_n`, to its largest, `high_n`."""

    low_n: float
    high_n: float
    held: Length | None
    """What is equal at both ends. Scores are averaged over its levels."""
    left_out: int
    """Finished runs at the two ends that `gain` leaves out, so that every seed has the same levels of `held`."""
    scores: dict[float, Mean]
    """By N_unique."""
    baseline: float
    gain: Estimate
    """From `low_n` to `high_n`, by Welch's t."""
    closed_headroom: Maybe[Estimate]
    per_log_n: Maybe[Slope]
    """The slope of the score on ln N_unique, over the levels at which every seed has every run."""
    dose: Maybe[Estimate]
    """The signatures gained."""
    per_signature: Maybe[Slope]
    """Closed headroom over the dose."""
    exposure_gain: Maybe[Estimate]
    """From the least exposure to the most, averaged over N_unique."""
    lead: Maybe[Estimate]
    """`gain` minus `exposure_gain`."""
    flat: Maybe[Equivalence]
    """The test of whether `gain` is within the margin."""
    verdict: Verdict
    reason: str


@estimator
def trend(
    frame: pd.DataFrame,
    metric: str,
    margin: float = FLAT_MARGIN,
    resamples: int = RESAMPLES,
    *,
    examples: float = DEFAULT_EXAMPLES,
) -> Trend:
    """Estimate how `metric` changes over one data set's runs, which sweep `n_unique`, and classify the change.

    The columns `exposure`, `signatures` and `constant_METRIC` (the floor) are used if the table has them. `margin` is
    the gain that counts as none. Every interval is over seeds, so cells may share weights and manifests.
    """
    held, sizes, places = _find_design(frame, metric)
    scores = _take(frame[metric], places)
    if np.nanmin(scores) < 0 or np.nanmax(scores) > 1:
        raise CannotEstimate(f"{metric} is not a fraction between 0 and 1")
    seeds, lengths = _find_complete(scores)
    levels = dict(zip(sizes.tolist(), scores[seeds][:, :, lengths].mean(axis=2).T, strict=True))
    low, high = levels[sizes[0]], levels[sizes[-1]]
    gain, baseline = require(contrast(high, low, examples=examples)), float(low.mean())
    means = {
        size: require(mean(values, examples=examples)) for size, values in levels.items() if np.isfinite(values).any()
    }
    dose = _count_signatures_gained(frame, places)
    lengths_compared = _average_length_ends(scores, held)
    if isinstance(lengths_compared, NotEstimable):
        exposure_gain: Maybe[Estimate] = lengths_compared
        lead: Maybe[Estimate] = lengths_compared
    else:
        shortest, longest = lengths_compared
        exposure_gain = contrast(longest, shortest, examples=examples)
        # The two gains are of the same runs, so they can be compared only within each seed.
        lead = combination([high, low, longest[seeds], shortest[seeds]], [1, -1, -1, 1], paired=True, examples=examples)
    floor = float(np.nan_to_num(frame[f"constant_{metric}"].max())) if f"constant_{metric}" in frame else 0
    found = Trend(
        low_n=float(sizes[0]),
        high_n=float(sizes[-1]),
        held=held,
        left_out=int(np.isfinite(scores[:, [0, -1]]).sum() - 2 * seeds.sum() * len(lengths)),
        scores=means,
        baseline=baseline,
        gain=gain,
        closed_headroom=_estimate_closed_headroom(low, high),
        per_log_n=_estimate_slope_per_log_n(levels, resamples, examples),
        dose=dose if isinstance(dose, NotEstimable) else mean(dose, share=False),
        per_signature=_estimate_slope_per_signature(low, high, dose, seeds, resamples),
        exposure_gain=exposure_gain,
        lead=lead,
        flat=equivalence(gain, margin, [high, low], floor=floor),
        verdict="inconclusive",
        reason="",
    )
    verdict, reason = _classify(found, margin)
    return replace(found, verdict=verdict, reason=reason)


def measure_signature_doses(frame: pd.DataFrame, metric: str, counts: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Return what `Trend.dose` would be with each of the `counts` as the runs' signatures."""
    *_, places = _find_design(frame, metric)
    return {name: float(np.nanmean(_measure_rise(_take(column, places)))) for name, column in counts.items()}


def _find_design(frame: pd.DataFrame, metric: str) -> tuple[Length | None, Float[np.ndarray, " size"], Sweep]:
    """Return what is held equal across the sweep, its sizes, and each run's place in the frame."""
    for name in (metric, "n_unique", "seed"):
        if name not in frame:
            raise CannotEstimate(f"there is no column '{name}'")
    if not pd.api.types.is_numeric_dtype(frame["n_unique"]):
        raise CannotEstimate("n_unique is not a number in every run")
    lengths: list[Length] = [
        name for name in ("exposure", "updates") if name in frame and pd.to_numeric(frame[name], "coerce").notna().all()
    ]
    usable = np.isfinite(pd.to_numeric(frame[metric], "coerce")) & frame["n_unique"].notna()
    if lengths:  # An untrained model saw none of its manifest.
        usable &= frame[lengths].ne(0).all(axis=1)
    runs = frame[["n_unique", "seed", *lengths]].assign(place=np.arange(len(frame)))[usable]
    sizes = np.unique(runs["n_unique"].to_numpy(float))
    if len(sizes) < 2:
        raise CannotEstimate(f"fewer than two levels of n_unique have a trained run with a value of {metric}")
    smallest, largest = runs[runs["n_unique"] == sizes[0]], runs[runs["n_unique"] == sizes[-1]]
    # What is held equal is the measure of length by which most runs at one end have a match at the other.
    matched = {name: smallest[name].isin(largest[name]).sum() for name in lengths}
    held = max((name for name in lengths if matched[name]), key=lambda name: matched[name], default=None)
    factors = ["n_unique", held] if held else ["n_unique"]
    if not smallest["seed"].isin(largest["seed"]).any():  # Runs with seeds of their own may be paired in any order.
        runs = runs.assign(seed=runs.groupby(factors)["seed"].rank(method="dense"))
    table = require(by_seed(runs, "place", factors))
    length = pd.factorize(table.columns.get_level_values(1), sort=True)[0] if held else np.zeros(1, int)
    rows = np.full((len(table), len(sizes), length.max() + 1), np.nan)
    rows[:, np.searchsorted(sizes, table.columns.get_level_values(0)), length] = table.to_numpy()
    return held, sizes, rows


def _take(column: pd.Series | np.ndarray, places: Sweep) -> Sweep:
    """Return a column's value at each of the places in the frame, or NaN where there is no run."""
    values = np.append(pd.to_numeric(pd.Series(column), "coerce").to_numpy(float, na_value=np.nan), np.nan)
    return values[np.nan_to_num(places, nan=-1).astype(int)]


def _find_complete(values: Float[np.ndarray, "seed level other"]) -> tuple[Bool[np.ndarray, " seed"], np.ndarray]:
    """The seeds and the `other` levels that keep the most runs at the two ends with none missing among them."""
    both = np.isfinite(values[:, 0] + values[:, -1])
    if not both.any():
        raise CannotEstimate("no seed finished at both ends")
    fullest_first = np.argsort(-both.sum(axis=0), kind="stable")
    choices = []
    for count in range(1, len(fullest_first) + 1):
        levels = fullest_first[:count]
        choices.append((both[:, levels].all(axis=1), levels))
    with_an_interval = [(seeds, levels) for seeds, levels in choices if seeds.sum() > 1]
    return max(with_an_interval or choices, key=lambda choice: choice[0].sum() * len(choice[1]))


def _average_ends(values: Float[np.ndarray, "seed level other"]) -> Float[np.ndarray, "2 seed"]:
    """Return each seed's mean at the first level and at the last, or NaN for a seed that is left out."""
    seeds, others = _find_complete(values)
    return np.where(seeds, values[:, [0, -1]][:, :, others].mean(axis=2).T, np.nan)


def _measure_rise(values: Float[np.ndarray, "seed level other"]) -> Float[np.ndarray, " seed"]:
    first, last = _average_ends(values)
    return last - first


@estimator
def _count_signatures_gained(frame: pd.DataFrame, places: Sweep) -> Float[np.ndarray, " seed"]:
    if "signatures" not in frame or frame["signatures"].isna().all():
        raise CannotEstimate("the results hold neither the manifests' measures nor a column 'signatures'")
    counts = _take(frame["signatures"], places)
    if (np.isnan(counts) & np.isfinite(places)).any():
        raise CannotEstimate("some runs have no count of signatures")
    return _measure_rise(counts).round(9)


@estimator
def _average_length_ends(scores: Sweep, held: str | None) -> Float[np.ndarray, "2 seed"]:
    crossed = scores[:, :, np.isfinite(scores[:, 0] + scores[:, -1]).any(axis=0)]
    if crossed.shape[2] < 2:
        raise CannotEstimate(f"{held or 'exposure'} was not varied at both ends of n_unique")
    return _average_ends(crossed.swapaxes(1, 2))


@estimator
def _estimate_closed_headroom(low: np.ndarray, high: np.ndarray) -> Estimate:
    if low.mean() >= 1:
        raise CannotEstimate("the score is already perfect at the smallest n_unique")
    return _estimate_ratio(high - low, 1 - low, "the headroom")


@estimator
def _estimate_slope_per_signature(
    low: np.ndarray, high: np.ndarray, gained: Maybe[np.ndarray], seeds: Bool[np.ndarray, " seed"], resamples: int
) -> Slope:
    """`gained` has every seed's gain in signatures, and `seeds` marks those whose scores are in `low` and `high`."""
    dose = require(gained)[seeds]
    require(_estimate_closed_headroom(low, high))
    gain, room = high - low, 1 - low
    if dose.mean() <= 0:
        raise CannotEstimate(NO_DOSE.reason)
    linearised = room.mean() * dose + dose.mean() * (room - room.mean())
    rows = np.column_stack([gain, room, dose])
    published = bootstrap_interval(rows, lambda means: means[:, 0] / (means[:, 1] * means[:, 2]), resamples)
    own: Maybe[tuple[float, ...]] = NotEstimable("a seed gains no signatures or has no headroom, so has no slope")
    if (room > 0).all() and (dose > 0).all():
        own = tuple((gain / room / dose).tolist())
    return Slope(_estimate_ratio(gain, linearised, "the gain in signatures"), published, own)


@estimator
def _estimate_slope_per_log_n(levels: dict[float, np.ndarray], resamples: int, examples: float) -> Slope:
    sizes = [size for size, values in levels.items() if size > 0 and np.isfinite(values).all()]
    if len(sizes) < 2:
        raise CannotEstimate("n_unique = 0 has no logarithm, which leaves one level")
    x = np.log(sizes) - np.log(sizes).mean()
    table = np.column_stack([levels[size] for size in sizes])
    slopes = (table - table[:, :1]) @ x / (x @ x)
    estimate = require(combination(list(table.T), x / (x @ x), paired=True, examples=examples))
    return Slope(estimate, bootstrap_interval(slopes, resamples=resamples), tuple(slopes.tolist()))


def _estimate_ratio(top: Float[np.ndarray, " seed"], bottom: Float[np.ndarray, " seed"], bottom_name: str) -> Estimate:
    """Return the ratio of two paired samples' means, with Fieller's interval."""
    value = float(top.mean() / bottom.mean())
    residuals = top - value * bottom
    ratio = estimate_over_seeds(
        value, residuals / bottom.mean(), "Fieller", np.concatenate([top, bottom]) / bottom.mean()
    )
    if not ratio.se:
        return ratio
    # The interval holds each shift s for which the mean of (residuals - s * bottom) passes a t test of zero.
    # Its ends are the roots of a quadratic in s.
    covariance = np.cov(residuals, bottom) / ratio.n * stdtrit(ratio.df, 1 - ALPHA / 2) ** 2
    quadratic = [bottom.mean() ** 2 - covariance[1, 1], 2 * covariance[0, 1], -covariance[0, 0]]
    interval: Maybe[Interval] = NotEstimable(f"{bottom_name} cannot be told from zero, so the ratio has no bound")
    if quadratic[0] > 0:
        interval = Interval(*sorted((value + np.roots(quadratic)).tolist()))
    return replace(ratio, interval=interval, p=require(mean(top, share=False)).p)


def _classify(trend: Trend, margin: float) -> tuple[Verdict, str]:
    gain, exposure_gain, lead = trend.gain, trend.exposure_gain, trend.lead
    within = f"within {label(round(100 * margin, 6))} pp"
    means = [cell.value for cell in trend.scores.values()]
    if trend.flat and trend.flat.within_margin:
        if 1 - means[0] < MIN_HEADROOM:
            where = "at a ceiling, " if trend.flat.near_a_limit else ""
            return "inconclusive", f"the score is flat, but {where}so high that it has little room to rise"
        if max(abs(value - means[0]) for value in means) > margin:
            return "inconclusive", f"the two ends are {within} of each other, but a level between them is not"
        if not isinstance(exposure_gain, NotEstimable) and abs(exposure_gain.value) > margin:
            return "inconclusive", f"the gain is {within} of zero, but that from longer training is not"
        return "flat floor", f"the gain is {within} of zero, by two one-sided tests"
    if isinstance(gain.interval, NotEstimable):
        return "inconclusive", gain.interval.reason
    if gain.sign < 0:
        return "inconclusive", "more unique examples lower the score"
    if gain.sign == 0:
        return "inconclusive", f"the gain is neither surely positive nor surely {within} of zero"
    if isinstance(lead, NotEstimable):
        return "replicates", f"more unique examples raise the score, though {lead.reason}"
    if lead.sign > 0:
        return "replicates", "more unique examples raise the score, and by more than longer training does"
    doubt = "by less than" if lead.sign else "not surely by more than"
    return "inconclusive", f"more unique examples raise the score, but {doubt} longer training does"
