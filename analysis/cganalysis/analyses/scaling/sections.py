"""Which measure of a manifest predicts a score, followed by the power laws."""

from collections.abc import Iterator, Sequence

import pandas as pd

from cganalysis.analyses.blocks import Block, Draft, Figure, Section
from cganalysis.analyses.scaling import Scaling, fits, power_laws
from cganalysis.analyses.scaling.measures import COLUMNS, MARKS, error_frame, measured_frame, scatter
from cganalysis.geometry.scaling import scaling
from cganalysis.results.columns import column_of
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import capital
from cganalysis.stats import NotEstimable
from cganalysis.stats.estimates import label
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "What predicts generalization"
STRATEGY, BUDGET = "select.strategy", "select.budget"
PREDICTORS = ("N_unique", "pair coverage", "signatures", "D_eff")


def sections(spec: Scaling, runs: RunSubset) -> Iterator[Section | Draft]:
    for study, curves in _studies(runs, [*map(column_of, spec.curves)]):
        yield from _sections(study, study.metric(spec.metric), curves)


def undeclared(runs: RunSubset) -> Iterator[Section | Draft]:
    for study, curves in _studies(runs, [STRATEGY]) if len(runs.levels(STRATEGY)) > 1 else ():
        metric, wide = study.leading_metric, len(study.levels("n_unique")) > 2 and len(study.levels(STRATEGY)) > 1
        if wide and metric.is_share and not study.lacks(metric.name, ["radius"]):
            yield from _sections(study, metric, curves)


def analyse(runs: RunSubset, metric: Metric, seen: str, axes: Sequence[str], curves: Sequence[str]) -> Section:
    """The fits of error against any columns, with a curve for each level of `curves`."""
    frame = error_frame(runs, metric, curves, lambda _, level: label(level), seen)
    if isinstance(found := scaling(frame, {name: runs.values(name) for name in axes}), NotEstimable):
        return Section(runs, TITLE, [f"The scaling analysis is {found}."], data=found)
    findings = [*fits.best_predictor(found.collapse), *fits.cautions(found, frame), fits.error_definition(metric)]
    tables = [fits.cell_errors(found), fits.laws(found, frame, {}), *fits.ranking("collapse", found.collapse, metric)]
    return Section(runs.noting(*fits.saturated_radius(frame)), TITLE, findings, tables, data=found)


def _studies(runs: RunSubset, curves: list[str]) -> Iterator[tuple[RunSubset, list[str]]]:
    """A budget, or a strategy's own settings, make another curve. Any other setting makes another study."""
    given = [name for name in dict.fromkeys([*curves, "n_unique"]) if name in runs.frame]
    others = runs.factors(given)[len(given) :]
    own = [name for name in others if name == BUDGET or (STRATEGY in curves and name.startswith("select."))]
    return ((study, [*curves, *own]) for study in runs.parts([name for name in others if name not in own]) or [runs])


def _sections(runs: RunSubset, metric: Metric, curves: list[str]) -> Iterator[Section | Draft]:
    """Contexts that are no text have neither pairs nor signatures, and so only the power laws' ranking."""
    if fault := runs.lacks(metric.name, ["n_unique"]):
        yield Section(runs, TITLE, [f"The best predictor is {NotEstimable(fault)}."])
        return
    frame = measured_frame(runs, metric, curves)
    has_radius = frame["radius"].notna().any()
    if ranked := bool(not has_radius or frame["coverage"].notna().any()):
        yield _predictors(runs, metric, frame)
    if has_radius:
        yield power_laws.section(runs, metric, frame, follows=ranked)


def _predictors(runs: RunSubset, metric: Metric, frame: pd.DataFrame) -> Section | Draft:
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
