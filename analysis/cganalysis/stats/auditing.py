"""The four-step audit of a comparison across data sets, from Henry (2026). See docs/analysis.md."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cganalysis.stats.audit_steps import (
    Cardinality,
    SchemeSweep,
    compare_counts,
    compare_rankings,
    compare_slopes,
    null_calibration,
)
from cganalysis.stats.claims import Audit, add_claims
from cganalysis.stats.estimates import CannotEstimate, Estimate, Maybe, estimator, require
from cganalysis.stats.intervals import DEFAULT_EXAMPLES
from cganalysis.stats.resampling import RESAMPLES
from cganalysis.stats.signatures import PAPER, Manifests, Measures, Scheme, list_bucket_schemes, list_definitions
from cganalysis.stats.trends import FLAT_MARGIN, NO_DOSE, Trend, measure_signature_doses, trend


def audit(
    data_sets: Mapping[str, pd.DataFrame],
    metric: str = "ta",
    measures: Callable[[str], Measures] = lambda run: {},
    benchmarks: Mapping[str, Mapping[str, Any]] | None = None,
    margin: float = FLAT_MARGIN,
    resamples: int = RESAMPLES,
    *,
    examples: Mapping[str, float] | None = None,
) -> Audit:
    """Return the trend of `metric` in each data set, the four steps that compare them, and the claims that follow.

    Each frame has a row for each run, and its runs may differ only in N_unique, the length of training and the seed.
    `measures` returns the measures of the manifest of a `run`. Without it, the columns `templates` and `signatures`
    serve for steps 1 and 2. A gain within `margin` counts as flat, and `resamples` is the size of the bootstrap.
    `examples` has the size of each data set's evaluation set, where that is known.
    """
    frames, manifests = dict(data_sets), {}
    for name, runs in data_sets.items():
        measured = _measure(runs, measures)
        if measured:
            frames[name], manifests[name] = measured
    sizes = dict.fromkeys(frames, float(DEFAULT_EXAMPLES)) | dict(examples or {})
    trends = {name: trend(runs, metric, margin, resamples, examples=sizes[name]) for name, runs in frames.items()}
    known = {name: found for name, found in trends.items() if isinstance(found, Trend)}
    frames = {name: frames[name] for name in known}
    manifests = {name: manifests[name] for name in known if name in manifests}
    ends = {name: (found.baseline, found.baseline + found.gain.value) for name, found in known.items()}
    flat = [name for name, found in known.items() if found.verdict == "flat floor" or found.gain.sign <= 0]
    notes = [
        f"Finished runs of {name} left out, so that its seeds have the same cells at both ends: {found.left_out}."
        for name, found in known.items()
        if found.left_out
    ]
    steps = Audit(
        metric=metric,
        trends=trends,
        benchmarks={name: record for name, record in (benchmarks or {}).items() if name in known},
        templates=_compare_counts(frames, "templates"),
        signatures=_compare_counts(frames, "signatures"),
        schemes=_sweep_schemes(list_bucket_schemes, frames, manifests, known, metric),
        definitions=_sweep_schemes(list_definitions, frames, manifests, known, metric),
        null=null_calibration(ends, flat),
        pairs_per_signature=compare_slopes({name: found.per_signature for name, found in known.items()}, resamples),
        pairs_per_log_n=compare_slopes({name: found.per_log_n for name, found in known.items()}, resamples),
        notes=tuple(notes),
    )
    return add_claims(steps)


def _measure(runs: pd.DataFrame, measures: Callable[[str], Measures]) -> tuple[pd.DataFrame, Manifests] | None:
    """Return the runs with their counts of templates and signatures, and the manifests that `manifest` indexes."""
    if runs.empty or not {"run", "n_unique", "seed"} <= set(runs):
        return None
    # Runs that differ only in the length of training share a manifest, so it is read once.
    places = runs.groupby(["n_unique", "seed"], dropna=False).ngroup().to_numpy()
    manifests = [measures(run) for run in runs["run"].groupby(places).first()]
    if not all({*PAPER, "template"} <= manifest.keys() for manifest in manifests):
        return None
    reduced, templates = Manifests(manifests), np.array([len(np.unique(one["template"])) for one in manifests])
    counts = {"signatures": reduced.signatures(PAPER)[places], "templates": templates[places]}
    return runs.assign(manifest=places, **counts), reduced


@estimator
def _compare_counts(frames: Mapping[str, pd.DataFrame], column: str) -> Cardinality:
    counts = {}
    for name, runs in frames.items():
        if column not in runs:
            continue
        means = pd.to_numeric(runs[column], "coerce").groupby(runs["n_unique"].to_numpy(float)).mean().dropna()
        if len(means):
            counts[name] = dict(zip(means.index.tolist(), means.tolist(), strict=True))
    if not counts:
        raise CannotEstimate(f"no sweep of n_unique has the manifests' measures or a column '{column}'")
    return require(compare_counts(counts))


@estimator
def _divide_by_dose(closed: Maybe[Estimate], dose: float) -> float:
    if dose <= 1e-9:
        raise CannotEstimate(NO_DOSE.reason)
    return require(closed).value / dose


@estimator
def _sweep_schemes(
    alternatives: Callable[[list[Manifests]], dict[str, Scheme]],
    frames: Mapping[str, pd.DataFrame],
    manifests: Mapping[str, Manifests],
    trends: Mapping[str, Trend],
    metric: str,
) -> SchemeSweep:
    if not manifests:
        raise CannotEstimate("no sweep of n_unique has the manifests' measures, which only a store holds")
    schemes = alternatives(list(manifests.values()))
    slopes: dict[str, dict[str, Maybe[float]]] = {}
    for name, own in manifests.items():
        counts = {key: own.signatures(scheme)[frames[name]["manifest"]] for key, scheme in schemes.items()}
        closed, doses = trends[name].closed_headroom, measure_signature_doses(frames[name], metric, counts)
        slopes[name] = {key: _divide_by_dose(closed, dose) for key, dose in doses.items()}
    default = {name: trends[name].per_signature for name in manifests}
    return compare_rankings({name: slope.estimate.value for name, slope in default.items() if slope}, slopes)
