"""Which measure of a manifest predicts a score, and how error scales with the coverage radius."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cganalysis import metrics, stats
from cganalysis.analyses.scaling import Scaling as Declared
from cganalysis.geometry import findings
from cganalysis.geometry.collapse import Collapse, Predictor
from cganalysis.geometry.powerlaw import PowerLaw
from cganalysis.geometry.scaling import Scaling, scaling
from cganalysis.geometry.transfer import transfer
from cganalysis.report import plots
from cganalysis.report.content import Figure, Section, Table, Value, capital, value
from cganalysis.report.scope import Scope, column_of, level_text
from cganalysis.report.study import Study
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.signatures import PAPER, Manifests
from cganalysis.stats.wording import Unit

ORDER = 60
STRATEGY = "select.strategy"
BUDGET = "select.budget"
MEAN = "mean distance"
MARKS = "A mark is a run, and a line joins the means of a curve's cells."
COLUMNS = {
    "episodes": "episodes",
    "N_unique": "n_unique",
    "pair coverage": "coverage",
    "signatures": "signatures",
    "radius": "radius",
    "D_eff": "d_eff",
    MEAN: "radius_mean",
    "atoms alone": "radius_mean_atoms",
    "pairs alone": "radius_mean_pairs",
}
PREDICTORS = ("N_unique", "pair coverage", "signatures", "D_eff")
AXES = ("episodes", "N_unique", "radius", "D_eff", MEAN, "atoms alone", "pairs alone")


def sections(study: Study) -> Iterator[Section]:
    compared = [scope for scope in study.undeclared if len(scope.levels(STRATEGY)) > 1]
    for scope in [*study.declared(Declared), *compared]:
        curves = column_of(scope.analysis.curves) if scope.analysis else STRATEGY
        given = [name for name in (curves, "n_unique", BUDGET) if name in scope.runs]
        others = scope.factors(given)[len(given) :]
        # A strategy's own settings make another curve. Any other setting makes another study.
        apart = [name for name in others if not (curves == STRATEGY and name.startswith("select."))]
        for _, part in scope.split(apart) or [((), scope)]:
            wide = len(part.levels("n_unique")) > 2 and len(part.levels(curves)) > 1
            if scope.analysis or (wide and metrics.is_share(part.metric) and not part.lacks(part.metric, ["radius"])):
                yield from _sections(part, [curves, *(name for name in others if name not in apart)])


def _sections(scope: Scope, curves: list[str]) -> Iterator[Section]:
    title, label = scope.heading("What predicts generalization"), metrics.label(scope.metric)
    if fault := scope.lacks(scope.metric, ["n_unique"]):
        yield Section(scope, title, [f"The best predictor is {NotEstimable(fault)}."])
        return
    runs = _runs(scope, curves)
    found, scaled = (scaling(runs, {name: runs[COLUMNS[name]] for name in names}) for names in (PREDICTORS, AXES))
    if isinstance(found, NotEstimable) or isinstance(scaled, NotEstimable):
        yield Section(scope, title, [f"The best predictor is {found}."])
        return
    said = list(findings.best_predictor(found.collapse, _say))
    if saturated := int((runs["radius_saturated"] == 1).sum()):
        said.append(findings.saturated_radius(saturated, len(runs)))
    blocks: list[Any] = [*_ranking("predictors", found.collapse, label)]
    for name in PREDICTORS:
        if runs[COLUMNS[name]].notna().any():
            caption = f"{capital(label)} against {name}. {MARKS}"
            blocks.append(Figure(f"against-{COLUMNS[name]}", caption, partial(_score, scope.metric, runs, name)))
    yield Section(scope, title, said, blocks)
    if runs["radius"].notna().any():
        yield _scaling_section(scope, runs, scaled)


def _runs(scope: Scope, curves: list[str]) -> pd.DataFrame:
    """The finished runs, with the columns that `scaling` reads and one for every measure."""
    done = scope.done[scope.values(scope.metric).notna()]
    wanted = [*COLUMNS.values(), "dimension", "radius_saturated", BUDGET]
    runs = done.reindex(columns=wanted).apply(pd.to_numeric, errors="coerce").astype(float)
    runs = runs.join(done.filter(["run", "seed"])).assign(error=1 - scope.values(scope.metric))
    runs["contexts"] = runs["n_unique"]
    runs["episodes"] = runs["episodes"].fillna(runs[BUDGET]).fillna(runs["n_unique"])
    runs["curve"] = [
        ", ".join(level_text(str(name), level) for name, level in levels.items() if pd.notna(level))
        for _, levels in done.filter(curves).iterrows()
    ]
    if all(run in scope.study.records for run in runs["run"]):
        measures = [scope.study.store_of(run).manifest_measures(run) for run in runs["run"]]
        if all(PAPER.keys() <= one.keys() for one in measures):
            runs["signatures"] = Manifests(measures).signatures(PAPER)
        if all("nearest" in one for one in measures):
            runs["nearest"] = [(one["nearest_rows"], one["nearest"]) for one in measures]
    return runs


def _say(estimate: Estimate, unit: Unit) -> str:
    return str(value(estimate, percent=bool(unit), signed=unit == "pp"))


def _ranking(table: str, collapse: Maybe[Collapse], label: str) -> Iterator[Table]:
    if isinstance(collapse, NotEstimable):
        return
    header = ["measure", "RMSE", "behind the best", "over seed noise", "curves"]
    rows: list[dict[str, Any]] = []
    for name, found in collapse.predictors.items():
        cells: list[Any] = [found] * 4
        if isinstance(found, Predictor):
            behind = value(found.behind, percent=True, signed=True) if rows else None
            cells = [value(found.rmse, percent=True), behind, value(found.over_noise), found.verdict]
        rows.append(dict(zip(header, [name, *cells], strict=True)))
    rows.append({"measure": "a constant", "RMSE": value(collapse.constant, percent=True)})
    caption = (
        f"How far a monotone curve in each measure misses the {label} of a {collapse.held_out} that it was not fitted "
        "to. The 95% intervals are over seeds, for these cells."
    )
    yield Table(table, caption, pd.DataFrame(rows))


def _scaling_section(scope: Scope, runs: pd.DataFrame, scaled: Scaling) -> Section:
    label, dimension = metrics.label(scope.metric), runs["dimension"].mean()
    predicted = dict.fromkeys(AXES, 1.0) | dict.fromkeys(["episodes", "N_unique", "D_eff"], -1 / dimension)
    rows = []
    for name, law in scaled.laws.items():
        cells: list[Any] = [law] * 3
        if isinstance(law, PowerLaw):
            cells = [value(law.exponent), Value(law.scale), Value(law.floor, percent=True)]
        theory = None if name == "episodes" or np.isnan(predicted[name]) else Value(predicted[name])
        rows.append({"against": name, "exponent": cells[0], "predicted": theory, "A": cells[1], "floor": cells[2]})
    said = [findings.collapses(scaled.collapse, name, _say) for name in ("D_eff", MEAN, "N_unique")]
    for name in ("D_eff", "N_unique"):
        law = scaled.laws[name]
        said.append(f"The exponent on {name} is {value(law.exponent) if isinstance(law, PowerLaw) else law}.")
    if dimension > 0:
        said[-1] += f" For both, the theory predicts {Value(-1 / dimension)}, from a dimension of {Value(dimension)}."
    blocks: list[Any] = [
        f"Error is one less {label}. An example's context is the set of its atoms and pairs, under Jaccard distance. "
        'The radius and the mean distance are from a fixed sample of the evaluation set to the manifest; "atoms '
        'alone" and "pairs alone" are the mean under narrower contexts. The exponent on D_eff is that on the radius '
        "over minus the dimension, so only the exponent on N_unique tests the dimension."
    ]
    for name in ("N_unique", "D_eff", MEAN):
        if (runs[COLUMNS[name]] > 0).all():
            caption = f"Error against {name}. {MARKS} Curves that collapse coincide."
            caption += " The dashed line is the power law." * isinstance(scaled.laws[name], PowerLaw)
            blocks.append(Figure(f"collapse-{COLUMNS[name]}", caption, partial(_error, runs, name, scaled.laws[name])))
    blocks += [
        Table("laws", "Fits of error = A x^exponent + floor. The 95% intervals are over seeds.", pd.DataFrame(rows)),
        *_ranking("collapse", scaled.collapse, label),
        *_transfer(scope, runs),
    ]
    said += [*findings.ablation(scaled, _say), findings.saturation(scaled)]
    return Section(scope, ": ".join(filter(None, ["Scaling with the coverage radius", scope.title])), said, blocks)


def _transfer(scope: Scope, runs: pd.DataFrame) -> Iterator[Table]:
    if "nearest" not in runs:
        return
    checks = []
    for run, (sample, distances) in zip(runs["run"], runs["nearest"], strict=True):
        if scope.metric not in (examples := scope.study.store_of(run).examples(run)):
            return
        _, scored, sampled = np.intersect1d(examples["rows"], sample, return_indices=True)
        check = transfer(distances[sampled], 1 - examples[scope.metric].to_numpy(float)[scored])
        rho = np.nan if isinstance(check.correlation, NotEstimable) else check.correlation.rho
        checks.append([rho, check.lipschitz, check.error, check.mean_bound, check.bound])
    names = ["rho", "Lipschitz constant", "error", "bound from the mean", "bound from the radius"]
    table = pd.DataFrame(checks, runs.index, names)
    rows = [
        {"curve": curve, "N_unique": size}
        | {name: value(stats.mean(cell[name]), percent=name in names[2:]) for name in names}
        for (curve, size, _), cell in table.groupby([runs["curve"], runs["contexts"], runs["episodes"]])
    ]
    caption = (
        "The transfer check, on the sampled examples: Spearman's rho of an example's error with its distance to the "
        "manifest, the least Lipschitz constant that fits, and the bounds on error that it implies. A bound of 100% or "
        "more says nothing. Means over seeds, with 95% t intervals."
    )
    yield Table("transfer", caption, pd.DataFrame(rows), folded=True)


def _score(metric: str, runs: pd.DataFrame, name: str, axes: Axes) -> None:
    _marks(axes, runs, name, 100 * (1 - runs["error"]))
    axes.set_ylabel(plots.axis_label(metric))
    plots.share_axis(axes, 1 - runs["error"])


def _error(runs: pd.DataFrame, name: str, law: Maybe[PowerLaw], axes: Axes) -> None:
    _marks(axes, runs, name, 100 * runs["error"])
    axes.set_ylabel("Error (%)")
    if isinstance(law, PowerLaw):
        x = np.geomspace(runs[COLUMNS[name]].min(), runs[COLUMNS[name]].max())
        x = x[law.predict(x) <= 1]
        axes.plot(x, 100 * law.predict(x), "--", color=plots.GREY, linewidth=1)


def _marks(axes: Axes, runs: pd.DataFrame, name: str, y: pd.Series) -> None:
    """A mark a run, and a line through each curve's cell means."""
    percent = metrics.is_share(COLUMNS[name])
    x = runs[COLUMNS[name]] * (100 if percent else 1)
    for index, (curve, colour) in enumerate(plots.colours(runs["curve"].unique().tolist()).items()):
        own = runs["curve"] == curve
        marker = plots.MARKERS[index % len(plots.MARKERS)]
        label = plots.keyed(curve) if curve else None
        axes.scatter(x[own], y[own], 16, colour, marker=marker, alpha=0.7, linewidths=0, label=label, clip_on=False)
        cells = [runs["contexts"][own], runs["episodes"][own]]
        axes.plot(x[own].groupby(cells).mean(), y[own].groupby(cells).mean(), color=colour, linewidth=0.9)
    if name == "N_unique" and x.nunique() > 1:
        plots.log_axis(axes, sorted(x.unique()))
    elif not percent and 0 < 10 * x.min() < x.max():
        axes.set_xscale("log")
    axes.set_xlabel((name if "_" in name else capital(name)) + " (%)" * percent)
    plots.legend(axes)
