"""Whether seeds split into some that stay on the floor and some that escape, and what raises the chance."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cganalysis import stats
from cganalysis.analyses.escape import Escape
from cganalysis.report import plots
from cganalysis.report.content import Figure, P, Quantity, Section, Table, Value, counted, number, value
from cganalysis.report.scope import MOST_PANELS, Scope, heading
from cganalysis.report.study import Study
from cganalysis.stats import NotEstimable
from cganalysis.store import metrics

ORDER = 30
STRONG_DELTA_BIC = 6


def sections(study: Study) -> Iterator[Section]:
    for scope in study.declared(Escape):
        yield from map(_section, scope.panels() or [scope])
    for scope in study.undeclared:
        for panel in scope.panels()[:MOST_PANELS]:
            crossed = panel.length and len(panel.levels("n_unique")) > 1 and metrics.is_share(panel.metric)
            if crossed and any(test.bimodal for test in _tests(panel).values()):
                yield _section(panel)


def _tests(panel: Scope) -> dict[Any, stats.Bimodality]:
    tests = stats.bimodality_audit(panel.frame(panel.metric), panel.metric, ["n_unique", panel.length or ""])
    if isinstance(tests, NotEstimable):
        return {}
    return {cell: test for cell, test in tests.items() if isinstance(test, stats.Bimodality)}


def _section(panel: Scope) -> Section:
    metric, title, length = panel.metric, panel.heading("Escape from the floor"), panel.length or ""
    why = panel.lacks(metric) or ("" if length else "no N_unique was trained for more than one length")
    threshold = getattr(panel.analysis, "threshold", None)
    result = NotEstimable(why) if why else stats.escape(panel.frame(metric), metric, threshold, length)
    if isinstance(result, NotEstimable):
        return Section(panel, title, [f"The chance of escape is {result}."])
    model, name, tests = result.model, heading(length), _tests(panel)
    level = Value(result.threshold, percent=metrics.is_share(metric))
    mixed = sum(0 < escaped < runs for escaped, runs in result.counts.values())
    origin = "as declared" if threshold else "estimated"
    finding = (
        f"A run counts as escaped above {level} {metrics.label(metric)} ({origin}). "
        f"Seeds fall on both sides of that in {mixed} of {counted(len(result.counts), 'cell')}. "
    )
    if not tests:
        finding += "No cell has the four differing seeds that it takes to tell two groups from one."
    elif bimodal := sum(test.bimodal for test in tests.values()):
        finding += f"In {counted(bimodal, 'cell')}, they split into two groups beyond chance."
    else:
        finding += "No cell's seeds split into two groups beyond chance."
    caption = f"Seeds that escaped, of those that finished, by N_unique and {name}."
    blocks: list[Any] = [Figure("escape", caption, partial(_draw, panel, result))]
    floors = [{"N_unique": size, f"{name} needed": floor} for size, floor in result.exposure_floors.items()]
    blocks.append(Table("floors", f"The least tested {name} from which every seed escaped.", pd.DataFrame(floors)))
    quantities, findings = [Quantity("threshold", level, panel.runs)], [finding]
    if isinstance(model, NotEstimable):
        findings.append(f"A logistic model of escape is {model}.")
    else:
        slopes = {
            "log n_unique": value(model.log_n, signed=True),
            "log exposure": value(model.log_exposure, signed=True),
        }
        quantities += [Quantity(statistic, slope, panel.runs) for statistic, slope in slopes.items()]
        findings.append(
            f"The log odds of escape change by {slopes['log n_unique']} for each unit of ln N_unique, and by "
            f"{slopes['log exposure']} for each unit of ln {name}."
        )
        plain = [model.published] * 2 if isinstance(model.published, NotEstimable) else map(_signed, model.published)
        rows = {"term": ["ln N_unique", f"ln {name}"], "penalised": [*slopes.values()], "unpenalised": [*plain]}
        caption = "Logistic coefficients with Firth's penalty, and without it, as the diversity study fits them."
        blocks.append(Table("escape-model", caption, pd.DataFrame(rows)))
        bounds = [{name: at, "N_unique": value(size)} for at, size in model.boundaries.items()]
        blocks.append(Table("boundary", "The N_unique at which half of the seeds escape.", pd.DataFrame(bounds)))
    if suspects := {cell: t for cell, t in tests.items() if t.bimodal or t.published_delta_bic > STRONG_DELTA_BIC}:
        blocks.append(_mixtures(suspects, name, metrics.is_share(metric)))
    return Section(panel, title, findings, blocks, quantities)


def _signed(coefficient: float) -> Value:
    return Value(coefficient, signed=True)


def _mixtures(tests: dict[Any, stats.Bimodality], name: str, percent: bool) -> Table:
    rows = [
        {"N_unique": size, name: length, "two groups": "yes" if test.bimodal else "not shown", "Holm p": P(test.p)}
        | {"lower": Value(test.lower, percent=percent), "upper": Value(test.upper, percent=percent)}
        | {"seeds in upper": f"{test.n_upper} of {test.n}", "delta BIC": Value(test.published_delta_bic)}
        for (size, length), test in tests.items()
    ]
    caption = (
        "Cells that either test flags as a mixture. The p is calibrated by simulation. Delta BIC is the diversity "
        f"study's statistic: on five seeds from one group, it passes {STRONG_DELTA_BIC} about half of the time."
    )
    return Table("mixtures", caption, pd.DataFrame(rows), folded=len(rows) > 8)


def _draw(panel: Scope, result: stats.Escape, axes: Axes) -> None:
    counts = pd.Series(result.counts).rename_axis(["n_unique", panel.length])
    levels: Any = {"index": panel.levels("n_unique"), "columns": panel.levels(panel.length)}
    shares = counts.map(lambda count: 100 * count[0] / count[1]).unstack().reindex(**levels)
    texts = counts.map(lambda count: "/".join(map(number, count))).unstack().reindex(**levels)
    plots.heat(axes, shares, texts.map(lambda text: "no run" if pd.isna(text) else text), "Seeds that escaped (%)", 100)
