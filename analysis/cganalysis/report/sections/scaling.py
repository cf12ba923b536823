"""Which measure of a manifest predicts a score, followed by the power laws."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cganalysis.analyses.scaling import Scaling as Declared
from cganalysis.geometry import findings
from cganalysis.geometry.scaling import scaling
from cganalysis.report import plots, power_laws
from cganalysis.report.content import Figure, Section, capital
from cganalysis.report.measures import COLUMNS, MARKS, marks, measured_runs, ranking, say
from cganalysis.report.scope import Scope, column_of
from cganalysis.report.study import Study
from cganalysis.stats import NotEstimable
from cganalysis.store import metrics

ORDER = 60
TITLE = "What predicts generalization"
STRATEGY, BUDGET = "select.strategy", "select.budget"
PREDICTORS = ("N_unique", "pair coverage", "signatures", "D_eff")


def sections(study: Study) -> Iterator[Section]:
    compared = [scope for scope in study.undeclared if len(scope.levels(STRATEGY)) > 1]
    for scope in [*study.declared(Declared), *compared]:
        curves = [*map(column_of, scope.analysis.curves)] if scope.analysis else [STRATEGY]
        given = [name for name in dict.fromkeys([*curves, "n_unique"]) if name in scope.runs]
        others = scope.factors(given)[len(given) :]
        # A budget, or a strategy's own settings, make another curve. Any other setting makes another study.
        own = [name for name in others if name == BUDGET or (STRATEGY in curves and name.startswith("select."))]
        for _, part in scope.split([name for name in others if name not in own]) or [((), scope)]:
            wide = len(part.levels("n_unique")) > 2 and len(part.levels(STRATEGY)) > 1
            if scope.analysis or (wide and metrics.is_share(part.metric) and not part.lacks(part.metric, ["radius"])):
                yield from _sections(part, [*curves, *own])


def _sections(scope: Scope, curves: list[str]) -> Iterator[Section]:
    """Contexts that are no text have neither pairs nor signatures, and so only the power laws' ranking."""
    if fault := scope.lacks(scope.metric, ["n_unique"]):
        yield Section(scope, scope.heading(TITLE), [f"The best predictor is {NotEstimable(fault)}."])
        return
    runs = measured_runs(scope, curves)
    has_radius = runs["radius"].notna().any()
    if ranked := not has_radius or runs["coverage"].notna().any():
        yield _predictors(scope, runs)
    if has_radius:
        title = ": ".join(filter(None, [power_laws.TITLE, scope.title])) if ranked else scope.heading(power_laws.TITLE)
        yield power_laws.section(scope, title, runs)


def _predictors(scope: Scope, runs: pd.DataFrame) -> Section:
    title, label = scope.heading(TITLE), metrics.label(scope.metric)
    if isinstance(found := scaling(runs, {name: runs[COLUMNS[name]] for name in PREDICTORS}), NotEstimable):
        return Section(scope, title, [f"The best predictor is {found}."])
    blocks: list[Any] = [*ranking("predictors", found.collapse, label)]
    for name in PREDICTORS:
        if runs[COLUMNS[name]].notna().any():
            caption = f"{capital(label)} against {name}. {MARKS}"
            blocks.append(Figure(f"against-{COLUMNS[name]}", caption, partial(_score, scope.metric, runs, name)))
    return Section(scope, title, list(findings.best_predictor(found.collapse, say)), blocks)


def _score(metric: str, runs: pd.DataFrame, name: str, axes: Axes) -> None:
    marks(axes, runs, name, 100 * (1 - runs["error"]))
    axes.set_ylabel(plots.axis_label(metric))
    plots.share_axis(axes, 1 - runs["error"])
