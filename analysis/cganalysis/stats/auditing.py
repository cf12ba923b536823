"""Henry's four-step audit of a comparison across data sets."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cganalysis.stats.claims import Claim, sort_claims
from cganalysis.stats.comparisons import (
    Cardinality,
    NullCalibration,
    Pair,
    SchemeSweep,
    cardinality,
    compare_slopes,
    null_calibration,
    sweep,
)
from cganalysis.stats.estimates import CannotEstimate, Estimate, Maybe, estimator, require
from cganalysis.stats.resampling import RESAMPLES
from cganalysis.stats.signatures import PAPER, Manifests, Measures, Scheme, bucket_schemes, definitions
from cganalysis.stats.trends import FLAT_MARGIN, NO_DOSE, Slope, Trend, signature_doses, trend


@dataclass(frozen=True)
class Audit:
    metric: str
    trends: dict[str, Maybe[Trend]]
    benchmarks: dict[str, Mapping[str, Any]]
    """Step 1: the `construct` of each data set's pairs, and what its `measures` count."""
    templates: Maybe[Cardinality]
    """Step 1: each benchmark's own measure of diversity."""
    signatures: Maybe[Cardinality]
    """Step 2: the counts of unified signatures."""
    schemes: Maybe[SchemeSweep]
    """Step 3: the 44 bucket schemes."""
    definitions: Maybe[SchemeSweep]
    """Step 3: other readings of the measures."""
    null: Maybe[NullCalibration]
    """Step 4: how much of the spread in closed headroom is arithmetic."""
    pairs_per_signature: dict[tuple[str, str], Maybe[Pair]]
    pairs_per_log_n: dict[tuple[str, str], Maybe[Pair]]
    robust: tuple[Claim, ...]
    fragile: tuple[Claim, ...]
    notes: tuple[str, ...]
    """Which runs were left out, and what else differs between them."""


@dataclass(frozen=True)
class _Measured:
    """A data set's runs, with their counts of templates and signatures."""

    runs: pd.DataFrame
    manifests: Manifests
    places: np.ndarray
    """Each run's index into `manifests`."""


def audit(
    data_sets: Mapping[str, pd.DataFrame],
    metric: str = "ta",
    measures: Callable[[str], Measures] = lambda run: {},
    benchmarks: Mapping[str, Mapping[str, Any]] | None = None,
    margin: float = FLAT_MARGIN,
    resamples: int = RESAMPLES,
) -> Audit:
    """Return the trend of `metric` in each data set, the four steps that compare them, and the claims that follow.

    Each frame has a row for each run, and its runs may differ only in N_unique, the length of training and the seed.
    `measures` returns the measures of the manifest of a `run`. Without it, the columns `templates` and `signatures`
    serve for steps 1 and 2. A gain within `margin` counts as flat, and `resamples` is the size of the bootstrap.
    """
    measured = {name: found for name, runs in data_sets.items() if (found := _measure(runs, measures))}
    frames = {name: measured[name].runs if name in measured else runs for name, runs in data_sets.items()}
    trends = {name: trend(runs, metric, margin, resamples) for name, runs in frames.items()}
    known = {name: found for name, found in trends.items() if isinstance(found, Trend)}
    measured = {name: found for name, found in measured.items() if name in known}
    ends = {name: (found.baseline, found.baseline + found.gain.value) for name, found in known.items()}
    flat = [name for name, found in known.items() if found.verdict == "flat floor" or found.gain.sign <= 0]
    steps: dict[str, Any] = {
        "benchmarks": {name: record for name, record in (benchmarks or {}).items() if name in known},
        "templates": _counts({name: frames[name] for name in known}, "templates"),
        "schemes": _sweep(bucket_schemes, measured, known, metric),
        "definitions": _sweep(definitions, measured, known, metric),
        "null": null_calibration(ends, flat),
        "pairs_per_signature": compare_slopes({name: found.per_signature for name, found in known.items()}, resamples),
        "pairs_per_log_n": compare_slopes({name: found.per_log_n for name, found in known.items()}, resamples),
    }
    robust, fragile = sort_claims(metric, known, **steps)
    signatures = _counts({name: frames[name] for name in known}, "signatures")
    notes = tuple(
        f"Finished runs of {name} left out, so that its seeds have the same cells at both ends: {found.left_out}."
        for name, found in known.items()
        if found.left_out
    )
    return Audit(metric, trends, signatures=signatures, robust=robust, fragile=fragile, notes=notes, **steps)


def _measure(runs: pd.DataFrame, measures: Callable[[str], Measures]) -> _Measured | None:
    if runs.empty or not {"run", "n_unique", "seed"} <= set(runs):
        return None
    # Runs that differ only in the length of training share a manifest, so it is read once.
    places = runs.groupby(["n_unique", "seed"], dropna=False).ngroup().to_numpy()
    manifests = [measures(run) for run in runs["run"].iloc[np.unique(places, return_index=True)[1]]]
    if not all({*PAPER, "template"} <= manifest.keys() for manifest in manifests):
        return None
    reduced = Manifests(manifests)
    templates = np.array([len(np.unique(manifest["template"])) for manifest in manifests])
    counted = runs.assign(signatures=reduced.signatures(PAPER)[places], templates=templates[places])
    return _Measured(counted, reduced, places)


@estimator
def _counts(frames: Mapping[str, pd.DataFrame], column: str) -> Cardinality:
    counts = {}
    for name, runs in frames.items():
        if column in runs and (values := pd.to_numeric(runs[column], "coerce")).notna().any():
            means = values.groupby(runs["n_unique"].to_numpy(float)).mean().dropna()
            counts[name] = dict(zip(means.index.tolist(), means.tolist(), strict=True))
    if not counts:
        raise CannotEstimate(f"no sweep of n_unique has the manifests' measures or a column '{column}'")
    return require(cardinality(counts))


@estimator
def _slope(closed: Maybe[Estimate], dose: float) -> float:
    if dose <= 1e-9:
        raise CannotEstimate(NO_DOSE)
    return require(closed).value / dose


@estimator
def _sweep(
    alternatives: Callable[[list[Manifests]], dict[str, Scheme]],
    measured: Mapping[str, _Measured],
    trends: Mapping[str, Trend],
    metric: str,
) -> SchemeSweep:
    if not measured:
        raise CannotEstimate("no sweep of n_unique has the manifests' measures, which only a store holds")
    schemes = alternatives([one.manifests for one in measured.values()])
    slopes: dict[str, dict[str, Maybe[float]]] = {}
    for name, one in measured.items():
        counts = pd.DataFrame({key: one.manifests.signatures(scheme)[one.places] for key, scheme in schemes.items()})
        closed, doses = trends[name].closed_headroom, require(signature_doses(one.runs, metric, counts))
        slopes[name] = {key: _slope(closed, dose) for key, dose in doses.items()}
    papers = {name: trends[name].per_signature for name in measured}
    return sweep({name: slope.estimate.value for name, slope in papers.items() if isinstance(slope, Slope)}, slopes)
