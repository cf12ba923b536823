"""The section on how error scales with the coverage radius: exponents, collapse, ablations and the transfer check."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cganalysis import stats
from cganalysis.geometry import findings
from cganalysis.geometry.collapse import MARGIN, seed_noise
from cganalysis.geometry.powerlaw import PowerLaw, power_law
from cganalysis.geometry.scaling import CELL, Scaling, scaling
from cganalysis.geometry.transfer import transfer
from cganalysis.report import plots
from cganalysis.report.content import Figure, Section, Table, Value, listed, value
from cganalysis.report.measures import ABLATIONS, COLUMNS, MARKS, MEAN, marks, ranking, say
from cganalysis.report.scope import Scope
from cganalysis.stats import Interval, Maybe, NotEstimable
from cganalysis.store import metrics

TITLE = "Scaling with the coverage radius"
AXES = ("episodes", "N_unique", "radius", "D_eff", MEAN)
CONTEXTS = {
    "atoms alone": 'An example\'s context is the set of its atoms and pairs, under Jaccard distance. "Atoms alone" '
    'and "pairs alone" are the mean distance under narrower contexts.',
    "no distractors": "A context is a layout and an instruction. The distance is Euclidean between layouts, plus 1 if "
    'the instructions differ; "no distractors" and "no instruction" are the mean distance without that part.',
}
"""By an ablation that only such contexts have."""


class Curve(NamedTuple):
    """How one curve's error, and its mean distance, fall with N_unique."""

    name: str
    predicted: Value | None
    error: Maybe[PowerLaw]
    distance: Maybe[PowerLaw]
    misfit: Value | None

    @classmethod
    def of(cls, name: str, runs: pd.DataFrame) -> "Curve":
        seeds = runs.get("seed")
        error, distance = (power_law(runs["contexts"], runs[column], seeds) for column in ("error", COLUMNS[MEAN]))
        return cls(name, _predicted(runs), error, distance, _misfit(error, runs))

    def __str__(self) -> str:
        text = str(_exponent(self.error)) + f" for {self.name}" * bool(self.name)
        return text + (f" (predicted {self.predicted})" if self.predicted else "")


def section(scope: Scope, title: str, runs: pd.DataFrame) -> Section:
    names = [*AXES, *(name for name, column in ABLATIONS.items() if runs[column].notna().any())]
    if isinstance(scaled := scaling(runs, {name: runs[COLUMNS[name]] for name in names}), NotEstimable):
        return Section(scope, title, [f"The scaling analysis is {scaled}."])
    label = metrics.label(scope.metric)
    curves = [Curve.of(str(name), own) for name, own in runs.groupby("curve", sort=False)]
    # D_eff and the radius tell the same at one dimension. Across several, only the radius is meant to collapse.
    tested = ["radius"] * bool(runs["dimension"].notna().any() and not _predicted(runs)) + ["D_eff", MEAN, "N_unique"]
    said = [findings.collapses(scaled.collapse, name, say) for name in tested]
    said[0] += f" {findings.COLLAPSE} Error's exponent on N_unique is {'; '.join(map(str, curves))}."
    if poor := [curve.name or "these runs" for curve in curves if curve.misfit and curve.misfit.value > MARGIN]:
        said[0] += (
            f" A power law misses {listed(poor)} by over {MARGIN} times the noise between seeds, so there the exponent "
            "depends on the range of N_unique."
        )
    said += list(findings.best_predictor(scaled.collapse, say))[:1]
    if saturated := int(runs["saturated"].sum()):
        said.append(findings.saturated_radius(saturated, len(runs)))
    said += [*findings.ablation(scaled, say), findings.saturation(scaled)]
    about = [
        f"Error is one less {label}.",
        *(text for name, text in CONTEXTS.items() if name in names),
        "The radius and the mean distance are from a fixed sample of the evaluation set to the manifest. The exponent "
        "on D_eff is that on the radius over minus the dimension, so only that on N_unique tests the dimension.",
    ]
    blocks: list[Any] = [" ".join(about)]
    repeated = runs["episodes"].nunique() > 1 and (runs["episodes"] != runs["contexts"]).any()
    for name in (*tested, *["episodes"] * int(repeated)):
        if (runs[COLUMNS[name]] > 0).all():
            caption = f"Error against {name}. {MARKS} Curves that collapse coincide."
            caption += " The dashed line is one power law for them all." * isinstance(scaled.laws[name], PowerLaw)
            shown = _by_contexts(runs) if name == "episodes" else runs
            blocks.append(Figure(f"collapse-{COLUMNS[name]}", caption, partial(_error, shown, name, scaled.laws[name])))
    blocks += [_exponents(curves), _laws(scaled, runs), *ranking("collapse", scaled.collapse, label)]
    return Section(scope, title, said, [*blocks, _errors(scaled), *_transfer(scope, runs)])


def _by_contexts(runs: pd.DataFrame) -> pd.DataFrame:
    """With a curve for each number of contexts, along which only the episodes change."""
    runs = runs.sort_values("contexts", kind="stable")
    names = zip(runs["method"], runs["contexts"], strict=True)
    return runs.assign(curve=[f"{method} N_unique {size:,.0f}".strip() for method, size in names])


def _predicted(runs: pd.DataFrame) -> Value | None:
    """-1/d, if the runs have one dimension."""
    dimensions = runs["dimension"]
    return Value(-1 / dimensions.mean()) if 0 < dimensions.max() < 1.1 * dimensions.min() else None


def _exponent(law: Maybe[PowerLaw]) -> Maybe[Value]:
    return value(law.exponent) if isinstance(law, PowerLaw) else law


def _misfit(law: Maybe[PowerLaw], runs: pd.DataFrame) -> Value | None:
    """A law's RMSE, over the noise between seeds."""
    noise = seed_noise(runs["error"].to_numpy(), runs.groupby(CELL).ngroup().to_numpy())
    return Value(law.rmse / noise) if isinstance(law, PowerLaw) and noise > 0 else None


def _exponents(curves: list[Curve]) -> Table:
    rows = [
        {
            "curve": curve.name,
            "predicted": curve.predicted,
            "error": _exponent(curve.error),
            "misfit": curve.misfit,
            MEAN: _exponent(curve.distance),
        }
        for curve in curves
    ]
    caption = (
        "Each curve's exponents on N_unique, with 95% intervals over seeds. The theory predicts -1/d for both. The "
        "misfit is the RMSE of the error's law, over the noise between seeds."
    )
    return Table("exponents", caption, pd.DataFrame(rows))


def _laws(scaled: Scaling, runs: pd.DataFrame) -> Table:
    predicted = {"episodes": None} | dict.fromkeys(["N_unique", "D_eff"], _predicted(runs))
    rows = []
    for name, law in scaled.laws.items():
        fit: Any = (Value(law.scale), Value(law.floor, percent=True)) if isinstance(law, PowerLaw) else (law, law)
        theory = predicted.get(name, Value(1.0))
        row = {"against": name, "exponent": _exponent(law), "predicted": theory, "A": fit[0], "floor": fit[1]}
        rows.append(row | {"misfit": _misfit(law, runs)})
    caption = (
        "Fits of error = A x^exponent + floor to all the curves together, with 95% intervals over seeds. Where the "
        f"misfit is over {MARGIN}, error is no power law, and an exponent near the predicted one confirms nothing."
    )
    return Table("laws", caption, pd.DataFrame(rows))


def _errors(scaled: Scaling) -> Table:
    rows = []
    for cell in scaled.cells:
        error, binomial = value(cell.error, percent=True), cell.binomial
        pooled = (
            Value(error.value, *binomial, True) if isinstance(error, Value) and isinstance(binomial, Interval) else None
        )
        levels = {"curve": cell.curve, "N_unique": cell.contexts, "episodes": cell.episodes}
        rows.append(levels | {"error, over seeds": error, "error, over contexts": pooled})
    caption = (
        "Each cell's error, with a 95% t interval over seeds, and with Wilson's interval for the number of evaluation "
        "contexts, which all seeds share."
    )
    return Table("cell-errors", caption, pd.DataFrame(rows), folded=True)


def _transfer(scope: Scope, runs: pd.DataFrame) -> Iterator[Table]:
    if "nearest" not in runs:
        return
    checks, seen_errors = [], runs.reindex(columns=["seen_error"])["seen_error"].fillna(0)
    for run, (sample, distances), seen in zip(runs["run"], runs["nearest"], seen_errors, strict=True):
        if scope.metric not in (examples := scope.study.store_of(run).examples(run)):
            return
        _, scored, sampled = np.intersect1d(examples["rows"], sample, return_indices=True)
        if not len(scored):
            return
        check = transfer(distances[sampled], 1 - examples[scope.metric].to_numpy(float)[scored], seen)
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


def _error(runs: pd.DataFrame, name: str, law: Maybe[PowerLaw], axes: Axes) -> None:
    marks(axes, runs, name, 100 * runs["error"])
    axes.set_ylabel("Error (%)")
    if isinstance(law, PowerLaw):
        x = np.geomspace(runs[COLUMNS[name]].min(), runs[COLUMNS[name]].max())
        x = x[law.predict(x) <= 1]
        axes.plot(x, 100 * law.predict(x), "--", color=plots.GREY, linewidth=1)
