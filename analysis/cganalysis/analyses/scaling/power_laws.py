"""The section on how error scales with the coverage radius: exponents, collapse, ablations and the transfer check."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import Block, Draft, Figure, Section, Table
from cganalysis.analyses.scaling import fits
from cganalysis.analyses.scaling.measures import ABLATIONS, COLUMNS, MARKS, MEAN, scatter
from cganalysis.analyses.values import Value, part, value
from cganalysis.geometry.collapse import MARGIN
from cganalysis.geometry.powerlaw import PowerLaw, power_law
from cganalysis.geometry.scaling import CELL, scaling
from cganalysis.geometry.transfer import transfer
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import listed
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "Scaling with the coverage radius"
AXES = ("episodes", "N_unique", "radius", "D_eff", MEAN)
CONTEXTS = {
    "atoms alone": 'An example\'s context is the set of its atoms and pairs, under Jaccard distance. "Atoms alone" '
    'and "pairs alone" are the mean distance under narrower contexts.',
    "no distractors": "A context is a layout and an instruction. The distance is Euclidean between layouts, plus 1 if "
    'the instructions differ; "no distractors" and "no instruction" are the mean distance without that part.',
}
"""What a context is, under the name of an ablation that only such contexts have."""


def section(runs: RunSubset, metric: Metric, frame: pd.DataFrame, *, follows: bool) -> Section | Draft:
    """`frame` is the runs' `measured_frame`. `follows` is the section's."""
    names = [*AXES, *(name for name, column in ABLATIONS.items() if frame[column].notna().any())]
    if isinstance(scaled := scaling(frame, {name: frame[COLUMNS[name]] for name in names}), NotEstimable):
        return Section(runs, TITLE, [f"The scaling analysis is {scaled}."], follows=follows)
    curves = [_exponents(str(name), own) for name, own in frame.groupby("curve", sort=False)]
    # D_eff and the radius tell the same at one dimension. Across several, only the radius is meant to collapse.
    several = frame["dimension"].notna().any() and not _predicted(frame)
    tested = ["radius"] * bool(several) + ["D_eff", MEAN, "N_unique"]
    about = [
        fits.error_definition(metric),
        *(text for name, text in CONTEXTS.items() if name in names),
        "The radius and the mean distance are from a fixed sample of the evaluation set to the manifest. The exponent "
        "on D_eff is that on the radius over minus the dimension, so only that on N_unique tests the dimension.",
    ]
    repeated = frame["episodes"].nunique() > 1 and (frame["episodes"] != frame["contexts"]).any()
    drawn = [name for name in (*tested, *["episodes"] * int(repeated)) if (frame[COLUMNS[name]] > 0).all()]
    blocks: list[Block] = [" ".join(about), *(_figure(frame, name, scaled.laws[name]) for name in drawn)]
    caption = (
        "Each curve's exponents on N_unique, with 95% intervals over seeds. The theory predicts -1/d for both. The "
        "misfit is the RMSE of the error's law, over the noise between seeds. The distance's exponent is its slope on "
        "log axes, with no floor."
    )
    on_counts = {"episodes": None, "N_unique": _predicted(frame), "D_eff": _predicted(frame)}
    blocks += [
        Table("exponents", caption, curves),
        fits.laws(scaled, frame, dict.fromkeys(names, Value(1)) | on_counts),
    ]
    details = [fits.cell_errors(scaled)._replace(folded=True), *_transfer(runs, metric, frame)]

    def write(family: Family) -> Iterator[Section]:
        findings = [fits.collapses(scaled.collapse, name, family) for name in tested]
        findings[0] += _on_exponents(curves)
        findings += [*list(fits.best_predictor(scaled.collapse, family))[:1], *fits.cautions(scaled, frame)]
        ranking = fits.ranking("collapse", scaled.collapse, metric, family)
        yield Section(runs, TITLE, findings, [*blocks, *ranking, *details], follows=follows)

    return Draft(fits.ps_of(scaled.collapse, tested), write)


def _predicted(frame: pd.DataFrame) -> Value | None:
    """The exponent -1/d, if the runs have one dimension."""
    dimensions = frame["dimension"]
    return Value(-1 / dimensions.mean()) if 0 < dimensions.max() < 1.1 * dimensions.min() else None


def _exponents(name: str, curve: pd.DataFrame) -> dict[str, Any]:
    """How one curve's error, and its mean distance, fall with N_unique."""
    error = power_law(curve["contexts"], curve["error"], curve.get("seed"))
    # A fitted floor would make the distance's exponent far steeper than its fall.
    logs = curve.assign(distance=np.log(curve[COLUMNS[MEAN]].where(curve[COLUMNS[MEAN]] > 0)))
    distance = stats.dose_response(logs, "distance", "contexts", share=False)
    row = {"curve": name, "predicted": _predicted(curve), "error": value(part(error, "exponent"))}
    return row | {"misfit": fits.misfit(error, curve), MEAN: value(part(distance, "slope"))}


def _on_exponents(curves: list[dict[str, Any]]) -> str:
    each = [
        f"{c['error']}"
        + f" for {c['curve']}" * bool(c["curve"])
        + f" (predicted {c['predicted']})" * bool(c["predicted"])
        for c in curves
    ]
    poor = [c["curve"] or "these runs" for c in curves if c["misfit"] and c["misfit"].value > MARGIN]
    return (
        f" A collapse needs a miss of under {MARGIN} times that noise, and a smaller one than a constant's. Error's "
        f"exponent on N_unique is {'; '.join(each)}."
    ) + bool(poor) * (
        f" A power law misses {listed(poor)} by over {MARGIN} times the noise between seeds, so there the exponent "
        "depends on the range of N_unique."
    )


def _figure(frame: pd.DataFrame, name: str, law: Maybe[PowerLaw]) -> Figure:
    if name == "episodes":  # A curve for each number of contexts, along which only the episodes change.
        frame = frame.sort_values("contexts", kind="stable")
        levels = zip(frame["method"], frame["contexts"], strict=True)
        frame = frame.assign(curve=[f"{method} N_unique {size:,.0f}".strip() for method, size in levels])
    caption = f"Error against {name}. {MARKS} Curves that collapse coincide."
    plot = scatter(frame, name, frame["error"], "error")
    if law:
        x = np.geomspace(plot.frame["x"].min(), plot.frame["x"].max())
        plot = plot._replace(fit=pd.Series(100 * law.predict(x), x)[law.predict(x) <= 1])
        caption += " The dashed line is one power law for them all."
    return Figure(f"collapse-{COLUMNS[name]}", caption, plot)


def _transfer(runs: RunSubset, metric: Metric, frame: pd.DataFrame) -> Iterator[Table]:
    if "nearest" not in frame:
        return
    checks = []
    for run, (sample, distances), seen in frame[["run", "nearest", "seen_error"]].fillna({"seen_error": 0}).to_numpy():
        if metric.name not in (examples := runs.sources.store_of[run].examples(run)):
            return
        _, scored, sampled = np.intersect1d(examples["rows"], sample, return_indices=True)
        if not len(scored):
            return
        check = transfer(distances[sampled], 1 - metric.oriented(examples[metric.name].to_numpy(float)[scored]), seen)
        rho = np.nan if isinstance(check.correlation, NotEstimable) else check.correlation.rho
        checks.append([rho, check.lipschitz, check.error, check.mean_bound, check.bound])
    names = ["rho", "Lipschitz constant", "error", "bound from the mean", "bound from the radius"]
    table = pd.DataFrame(checks, frame.index, names)
    rows = [
        {"curve": curve, "N_unique": size}
        | {name: value(stats.mean(cell[name], share=name == "error"), percent=name in names[2:]) for name in names}
        for (curve, size, _), cell in table.groupby([frame[key] for key in CELL])
    ]
    caption = (
        "The transfer check, on the sampled examples: Spearman's rho of an example's error with its distance to the "
        "manifest, the least Lipschitz constant that fits, and the bounds on error that it implies. A bound of 100% or "
        "more says nothing. Means over seeds, with 95% intervals."
    )
    yield Table("transfer", caption, rows, folded=True)
