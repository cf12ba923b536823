"""Which measure of a manifest predicts a score, and how error scales with the coverage radius."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses import scaling_fits as fits
from cganalysis.analyses.blocks import Block, Draft, Figure, Section, Table
from cganalysis.analyses.scaling_fits import (
    ABLATIONS,
    COLUMNS,
    MARKS,
    MEAN,
    build_error_frame,
    build_measured_frame,
    plot_scatter,
)
from cganalysis.analyses.specs import Scaling
from cganalysis.analyses.values import Value, get_field, to_value
from cganalysis.geometry.collapse import MARGIN
from cganalysis.geometry.powerlaw import PowerLaw, power_law
from cganalysis.geometry.scaling import CELL, scaling
from cganalysis.geometry.transfer import transfer
from cganalysis.results.columns import resolve_column
from cganalysis.results.grouping import find_other_factors, split_by
from cganalysis.results.measured import choose_metric, explain_missing, may_be_proportion
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, join_words
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.estimates import label
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.store.metrics import Metric

TITLE = "What predicts generalization"
LAWS_TITLE = "Scaling with the coverage radius"
STRATEGY, BUDGET = "select.strategy", "select.budget"
PREDICTORS = ("N_unique", "pair coverage", "signatures", "D_eff")
AXES = ("episodes", "N_unique", "radius", "D_eff", MEAN)
CONTEXT_NOTES = {
    "atoms alone": 'An example\'s context is the set of its atoms and pairs, under Jaccard distance. "Atoms alone" '
    'and "pairs alone" are the mean distance under narrower contexts.',
    "no distractors": "A context is a layout and an instruction. The distance is Euclidean between layouts, plus 1 if "
    'the instructions differ; "no distractors" and "no instruction" are the mean distance without that part.',
}
"""What a context is, under the name of an ablation that only such contexts have."""


def sections(spec: Scaling, runs: Runs) -> Iterator[Section | Draft]:
    for study, curves in _split_studies(runs, [*map(resolve_column, spec.curves)]):
        yield from _analyse_study(study, study.metric(spec.metric), curves)


def undeclared(runs: Runs) -> Iterator[Section | Draft]:
    if len(runs.levels(STRATEGY)) < 2:
        return
    for study, curves in _split_studies(runs, [STRATEGY]):
        metric = choose_metric(study)
        has_curves = len(study.levels("n_unique")) > 2 and len(study.levels(STRATEGY)) > 1
        if has_curves and metric.is_share and not explain_missing(study, metric.name, ["radius"]):
            yield from _analyse_study(study, metric, curves)


def analyse(runs: Runs, metric: Metric, seen: str, axes: Sequence[str], curves: Sequence[str]) -> Section:
    """The fits of error against any columns, with a curve for each level of `curves`."""
    frame = build_error_frame(runs, metric, curves, lambda _, level: label(level), seen)
    found = scaling(frame, {name: runs.values(name) for name in axes})
    if isinstance(found, NotEstimable):
        return Section(runs, TITLE, [f"The scaling analysis is {found}."], data=found)
    findings = [*fits.word_best_predictor(found.collapse), *fits.word_cautions(found, frame), fits.define_error(metric)]
    ranking = fits.tabulate_ranking("collapse", found.collapse, metric, UNCORRECTED, judged=True)
    tables = [fits.tabulate_cell_errors(found), fits.tabulate_laws(found, frame, {}), *ranking]
    return Section(runs.with_notes(*fits.word_saturated_radius(frame)), TITLE, findings, tables, data=found)


def _split_studies(runs: Runs, curves: list[str]) -> Iterator[tuple[Runs, list[str]]]:
    """A budget, or a strategy's own settings, make another curve. Any other setting makes another study."""
    given = [name for name in dict.fromkeys([*curves, "n_unique"]) if name in runs.frame]
    others = find_other_factors(runs, given)
    own = [name for name in others if name == BUDGET or (STRATEGY in curves and name.startswith("select."))]
    for study in split_by(runs, [name for name in others if name not in own]) or [runs]:
        yield study, [*curves, *own]


def _analyse_study(runs: Runs, metric: Metric, curves: list[str]) -> Iterator[Section | Draft]:
    """Contexts that are no text have neither pairs nor signatures, and so only the power laws' ranking."""
    fault = explain_missing(runs, metric.name, ["n_unique"])
    if not fault and not may_be_proportion(runs, metric):
        fault = f"{metric.name} is not a proportion, so one minus it is no error"
    if fault:
        yield Section(runs, TITLE, [f"The best predictor is {NotEstimable(fault)}."])
        return
    frame = build_measured_frame(runs, metric, curves)
    has_radius = bool(frame["radius"].notna().any())
    ranked = not has_radius or bool(frame["coverage"].notna().any())
    if ranked:  # Only one of the two sections judges whether the curves collapse.
        yield _rank_predictors(runs, metric, frame, judged=not has_radius)
    if has_radius:
        yield _fit_power_laws(runs, metric, frame, is_continuation=ranked)


def _rank_predictors(runs: Runs, metric: Metric, frame: pd.DataFrame, *, judged: bool) -> Section | Draft:
    found = scaling(frame, {name: frame[COLUMNS[name]] for name in PREDICTORS})
    if isinstance(found, NotEstimable):
        return Section(runs, TITLE, [f"The best predictor is {found}."])
    blocks: list[Block] = []
    for name in PREDICTORS:
        if frame[COLUMNS[name]].notna().any():
            plot = plot_scatter(frame, name, runs.values(metric.name), metric.label)._replace(from_zero=True)
            blocks.append(
                Figure(f"against-{COLUMNS[name]}", f"{capitalize(metric.label)} against {name}. {MARKS}", plot)
            )
    ranking = found.collapse

    def write(family: Family) -> Iterator[Section]:
        table = fits.tabulate_ranking("predictors", ranking, metric, family, judged=judged)
        yield Section(runs, TITLE, [*fits.word_best_predictor(ranking, family)], [*table, *blocks])

    return Draft(fits.list_ps(ranking, judged=judged), write)


def _fit_power_laws(runs: Runs, metric: Metric, frame: pd.DataFrame, *, is_continuation: bool) -> Section | Draft:
    """`frame` is the runs' `build_measured_frame`. `is_continuation` is the section's."""
    names = [*AXES, *(name for name, column in ABLATIONS.items() if frame[column].notna().any())]
    scaled = scaling(frame, {name: frame[COLUMNS[name]] for name in names})
    if isinstance(scaled, NotEstimable):
        return Section(runs, LAWS_TITLE, [f"The scaling analysis is {scaled}."], is_continuation=is_continuation)
    curves = [_fit_exponents(str(name), own) for name, own in frame.groupby("curve", sort=False)]
    # D_eff and the radius tell the same at one dimension. Across several, only the radius is meant to collapse.
    worded = ["D_eff", MEAN, "N_unique"]
    if frame["dimension"].notna().any() and not _predict_exponent(frame):
        worded.insert(0, "radius")
    about = [
        fits.define_error(metric),
        *(text for name, text in CONTEXT_NOTES.items() if name in names),
        "The radius and the mean distance are from a fixed sample of the evaluation set to the manifest. The exponent "
        "on D_eff is that on the radius over minus the dimension, so only that on N_unique tests the dimension.",
    ]
    repeated = frame["episodes"].nunique() > 1 and (frame["episodes"] != frame["contexts"]).any()
    axes = [*worded, "episodes"] if repeated else worded
    drawn = [name for name in axes if (frame[COLUMNS[name]] > 0).all()]
    blocks: list[Block] = [" ".join(about), *(_draw_errors(frame, name, scaled.laws[name]) for name in drawn)]
    caption = (
        "Each curve's exponents on N_unique, with 95% intervals over seeds. If error follows the coverage radius in d "
        "dimensions, both are -1/d. The misfit is the RMSE of the error's law, over the noise between seeds. The "
        "distance's exponent is its slope on log axes, with no floor."
    )
    on_counts = {"episodes": None, "N_unique": _predict_exponent(frame), "D_eff": _predict_exponent(frame)}
    blocks += [
        Table("exponents", caption, curves),
        fits.tabulate_laws(scaled, frame, dict.fromkeys(names, Value(1)) | on_counts),
    ]
    details = [fits.tabulate_cell_errors(scaled)._replace(folded=True), *_tabulate_transfer(runs, metric, frame)]

    def write(family: Family) -> Iterator[Section]:
        findings = [fits.word_collapse(scaled.collapse, name, family) for name in worded]
        findings[0] += _word_exponents(curves)
        findings += list(fits.word_best_predictor(scaled.collapse, family))[:1]
        findings += fits.word_cautions(scaled, frame)
        ranking = fits.tabulate_ranking("collapse", scaled.collapse, metric, family, judged=True)
        yield Section(runs, LAWS_TITLE, findings, [*blocks, *ranking, *details], is_continuation=is_continuation)

    return Draft(fits.list_ps(scaled.collapse, judged=True), write)


def _predict_exponent(frame: pd.DataFrame) -> Value | None:
    """The exponent -1/d, if the runs have one dimension."""
    dimensions = frame["dimension"]
    return Value(-1 / dimensions.mean()) if 0 < dimensions.max() < 1.1 * dimensions.min() else None


def _fit_exponents(name: str, curve: pd.DataFrame) -> dict[str, Any]:
    """How one curve's error, and its mean distance, fall with N_unique."""
    error = power_law(curve["contexts"], curve["error"], curve.get("seed"))
    # A fitted floor would make the distance's exponent far steeper than its fall.
    logs = curve.assign(distance=np.log(curve[COLUMNS[MEAN]].where(curve[COLUMNS[MEAN]] > 0)))
    distance = stats.dose_response(logs, "distance", "contexts", share=False)
    row = {"curve": name, "predicted": _predict_exponent(curve), "error": to_value(get_field(error, "exponent"))}
    return row | {"misfit": fits.measure_misfit(error, curve), MEAN: to_value(get_field(distance, "slope"))}


def _word_exponents(curves: list[dict[str, Any]]) -> str:
    """Return the sentences, each after a space, on the rule for a collapse and on each curve's exponent."""
    exponents = []
    for curve in curves:
        name = f" for {curve['curve']}" if curve["curve"] else ""
        predicted = f" (predicted {curve['predicted']})" if curve["predicted"] else ""
        exponents.append(f"{curve['error']}{name}{predicted}")
    text = (
        f" A collapse needs a miss whose whole interval is under {MARGIN} times that noise, and a smaller one than a "
        f"constant's. Error's exponent on N_unique is {'; '.join(exponents)}."
    )
    poor = [curve["curve"] or "these runs" for curve in curves if curve["misfit"] and curve["misfit"].value > MARGIN]
    if poor:
        text += (
            f" A power law misses {join_words(poor)} by over {MARGIN} times the noise between seeds, so there "
            "the exponent depends on the range of N_unique."
        )
    return text


def _draw_errors(frame: pd.DataFrame, name: str, law: Maybe[PowerLaw]) -> Figure:
    if name == "episodes":  # A curve for each number of contexts, along which only the episodes change.
        frame = frame.sort_values("contexts", kind="stable")
        levels = zip(frame["method"], frame["contexts"], strict=True)
        frame = frame.assign(curve=[f"{method} N_unique {size:,.0f}".strip() for method, size in levels])
    caption = f"Error against {name}. {MARKS} Curves that collapse coincide."
    plot = plot_scatter(frame, name, frame["error"], "error")
    if law:
        x = np.geomspace(plot.frame["x"].min(), plot.frame["x"].max())
        plot = plot._replace(fit=pd.Series(100 * law.predict(x), x)[law.predict(x) <= 1])
        caption += " The dashed line is one power law for them all."
    return Figure(f"collapse-{COLUMNS[name]}", caption, plot)


def _tabulate_transfer(runs: Runs, metric: Metric, frame: pd.DataFrame) -> Iterator[Table]:
    if "nearest" not in frame:
        return
    checks = []
    for run, (sample, distances), seen in frame[["run", "nearest", "seen_error"]].fillna({"seen_error": 0}).to_numpy():
        examples = runs.sources.store_of[run].example_scores(run)
        if metric.name not in examples:
            return
        _, scored, sampled = np.intersect1d(examples["rows"], sample, return_indices=True)
        if not len(scored):
            return
        check = transfer(distances[sampled], 1 - metric.oriented(examples[metric.name].astype(float)[scored]), seen)
        rho = np.nan if isinstance(check.correlation, NotEstimable) else check.correlation.rho
        checks.append([rho, check.lipschitz, check.error, check.mean_bound, check.bound])
    names = ["rho", "Lipschitz constant", "error", "bound from the mean", "bound from the radius"]
    table = pd.DataFrame(checks, frame.index, names)
    rows = [
        {"curve": curve, "N_unique": size}
        | {name: to_value(stats.mean(cell[name], share=name == "error"), percent=name in names[2:]) for name in names}
        for (curve, size, _), cell in table.groupby([frame[key] for key in CELL])
    ]
    rows.sort(key=lambda row: fits.order_curve(str(row["curve"])))
    caption = (
        "The transfer check, on the sampled examples: Spearman's rho of an example's error with its distance to the "
        "manifest, the least Lipschitz constant that fits, and the bounds on error that it implies. A bound of 100% or "
        "more says nothing. Means over seeds, with 95% intervals."
    )
    yield Table("transfer", caption, rows, folded=True)
