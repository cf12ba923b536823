"""Which measure of a manifest predicts a score, and how error scales with the coverage radius."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses import scaling_fits as fits
from cganalysis.analyses.blocks import Block, Draft, Figure, Section, Table
from cganalysis.analyses.scaling_fits import ABLATIONS, COLUMNS, MARKS, MEAN, error_frame, measured_frame, scatter
from cganalysis.analyses.specs import Scaling
from cganalysis.analyses.values import Value, part, value
from cganalysis.geometry.collapse import MARGIN
from cganalysis.geometry.powerlaw import PowerLaw, power_law
from cganalysis.geometry.scaling import CELL, scaling
from cganalysis.geometry.transfer import transfer
from cganalysis.results.columns import column_of
from cganalysis.results.grouping import find_factors, split_by
from cganalysis.results.measured import choose_metric, explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, listed
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.estimates import label
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "What predicts generalization"
STRATEGY, BUDGET = "select.strategy", "select.budget"
PREDICTORS = ("N_unique", "pair coverage", "signatures", "D_eff")


def sections(spec: Scaling, runs: Runs) -> Iterator[Section | Draft]:
    for study, curves in _studies(runs, [*map(column_of, spec.curves)]):
        yield from _sections(study, study.metric(spec.metric), curves)


def undeclared(runs: Runs) -> Iterator[Section | Draft]:
    for study, curves in _studies(runs, [STRATEGY]) if len(runs.levels(STRATEGY)) > 1 else ():
        metric, wide = choose_metric(study), len(study.levels("n_unique")) > 2 and len(study.levels(STRATEGY)) > 1
        if wide and metric.is_share and not explain_missing(study, metric.name, ["radius"]):
            yield from _sections(study, metric, curves)


def analyse(runs: Runs, metric: Metric, seen: str, axes: Sequence[str], curves: Sequence[str]) -> Section:
    """The fits of error against any columns, with a curve for each level of `curves`."""
    frame = error_frame(runs, metric, curves, lambda _, level: label(level), seen)
    if isinstance(found := scaling(frame, {name: runs.values(name) for name in axes}), NotEstimable):
        return Section(runs, TITLE, [f"The scaling analysis is {found}."], data=found)
    findings = [*fits.best_predictor(found.collapse), *fits.cautions(found, frame), fits.error_definition(metric)]
    tables = [fits.cell_errors(found), fits.laws(found, frame, {}), *fits.ranking("collapse", found.collapse, metric)]
    return Section(runs.noting(*fits.saturated_radius(frame)), TITLE, findings, tables, data=found)


def _studies(runs: Runs, curves: list[str]) -> Iterator[tuple[Runs, list[str]]]:
    """A budget, or a strategy's own settings, make another curve. Any other setting makes another study."""
    given = [name for name in dict.fromkeys([*curves, "n_unique"]) if name in runs.frame]
    others = find_factors(runs, given)[len(given) :]
    own = [name for name in others if name == BUDGET or (STRATEGY in curves and name.startswith("select."))]
    return (
        (study, [*curves, *own]) for study in split_by(runs, [name for name in others if name not in own]) or [runs]
    )


def _sections(runs: Runs, metric: Metric, curves: list[str]) -> Iterator[Section | Draft]:
    """Contexts that are no text have neither pairs nor signatures, and so only the power laws' ranking."""
    if fault := explain_missing(runs, metric.name, ["n_unique"]):
        yield Section(runs, TITLE, [f"The best predictor is {NotEstimable(fault)}."])
        return
    frame = measured_frame(runs, metric, curves)
    has_radius = frame["radius"].notna().any()
    if ranked := bool(not has_radius or frame["coverage"].notna().any()):
        yield _predictors(runs, metric, frame)
    if has_radius:
        yield _power_laws(runs, metric, frame, follows=ranked)


def _predictors(runs: Runs, metric: Metric, frame: pd.DataFrame) -> Section | Draft:
    if isinstance(found := scaling(frame, {name: frame[COLUMNS[name]] for name in PREDICTORS}), NotEstimable):
        return Section(runs, TITLE, [f"The best predictor is {found}."])
    blocks: list[Block] = []
    for name in PREDICTORS:
        if frame[COLUMNS[name]].notna().any():
            plot = scatter(frame, name, runs.values(metric.name), metric.label)._replace(from_zero=True)
            blocks.append(Figure(f"against-{COLUMNS[name]}", f"{capital(metric.label)} against {name}. {MARKS}", plot))
    ranking = found.collapse

    def write(family: Family) -> Iterator[Section]:
        table = fits.ranking("predictors", ranking, metric, family)
        yield Section(runs, TITLE, [*fits.best_predictor(ranking, family)], [*table, *blocks])

    return Draft(fits.ps_of(ranking), write)


LAWS_TITLE = "Scaling with the coverage radius"
AXES = ("episodes", "N_unique", "radius", "D_eff", MEAN)
CONTEXTS = {
    "atoms alone": 'An example\'s context is the set of its atoms and pairs, under Jaccard distance. "Atoms alone" '
    'and "pairs alone" are the mean distance under narrower contexts.',
    "no distractors": "A context is a layout and an instruction. The distance is Euclidean between layouts, plus 1 if "
    'the instructions differ; "no distractors" and "no instruction" are the mean distance without that part.',
}
"""What a context is, under the name of an ablation that only such contexts have."""


def _power_laws(runs: Runs, metric: Metric, frame: pd.DataFrame, *, follows: bool) -> Section | Draft:
    """`frame` is the runs' `measured_frame`. `follows` is the section's."""
    names = [*AXES, *(name for name, column in ABLATIONS.items() if frame[column].notna().any())]
    if isinstance(scaled := scaling(frame, {name: frame[COLUMNS[name]] for name in names}), NotEstimable):
        return Section(runs, LAWS_TITLE, [f"The scaling analysis is {scaled}."], follows=follows)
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
        yield Section(runs, LAWS_TITLE, findings, [*blocks, *ranking, *details], follows=follows)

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


def _transfer(runs: Runs, metric: Metric, frame: pd.DataFrame) -> Iterator[Table]:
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
