"""How a score responds to N_unique and to the length of training."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import MAX_PANELS, Block, Draft, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import UNPAIRED_D, Comparison
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.estimating import Term, combination, resolution
from cganalysis.analyses.plots import DOTS, DotPlot, HeatMap, dots
from cganalysis.analyses.specs import Dose
from cganalysis.analyses.values import cell_mean, difference, part, percent, score, value
from cganalysis.results.grouping import find_length_column, group_by, split_by, split_panels
from cganalysis.results.measured import choose_metric, explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, heading, number
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "Dose-response"
SLOPE = "The slope is the mean of each seed's own."
ALSO_DRAWN = ("em", "ta", "test_em")


def sections(spec: Dose, runs: Runs) -> Iterator[Section | Draft]:
    return (
        _draft(panel, panel.metric(spec.metric), spec.targets, spec.paired) for panel in split_panels(runs) or [runs]
    )


def undeclared(runs: Runs) -> Iterator[Section | Draft]:
    panels = [panel for panel in split_panels(runs) if len(panel.levels("n_unique")) > 1 and len(panel.done)]
    yield from (_draft(panel, choose_metric(panel)) for panel in panels[:MAX_PANELS])
    if len(panels) > MAX_PANELS:
        note = f"Only {MAX_PANELS} of {len(panels)} are drawn. To choose them, declare `dose` analyses in the grid."
        yield Section(runs, "Further dose-responses", blocks=[note])


class Ends:
    """The scores at a column's least and greatest levels, compared."""

    def __init__(self, runs: Runs, column: str, metric: Metric, paired: bool) -> None:
        self.name, self.metric, self.paired = heading(column), metric, paired
        cells = {
            number(level): cell for (level,), cell in group_by(runs, [column]) if not explain_missing(cell, metric.name)
        }
        why = NotEstimable(f"fewer than two levels of {self.name} have a score")
        self.gain, self.means = Comparison(metric, why, why), {}
        if len(cells) > 1:
            least, *_, most = cells
            self.gain = Comparison.of(cells[most], cells[least], metric, paired)
            self.means = {level: cell_mean(cells[level], metric) for level in (most, least)}

    def row(self, family: Family) -> dict[str, Any]:
        if not self.means:
            return {"difference": self.gain.difference}
        (most, high), (least, low) = self.means.items()
        return {self.name: f"{least} to {most}", "from": low, "to": high} | self.gain.row(family)

    def sentence(self, family: Family) -> str:
        if not self.means:
            return f"the effect of {self.name} on {self.metric.label} is {self.gain.difference}."
        most, least = (f"{self.name} {level}" for level in self.means)
        return self.gain.sentence(family, self.metric.label, "at", most, least)


def _draft(panel: Runs, metric: Metric, targets: Sequence[float] = (), paired: bool = False) -> Section | Draft:
    if why := explain_missing(panel, metric.name, ["n_unique"]):
        return Section(panel, TITLE, [f"The dose-response is {NotEstimable(why)}."])
    series = [
        each
        for each in split_by(panel, [find_length_column(panel)] if find_length_column(panel) else [])
        if not explain_missing(each, metric.name)
    ]
    ends = {each: Ends(each, "n_unique", metric, paired) for each in series}
    longer = {
        size: Ends(each, find_length_column(panel), metric, paired)
        for (size,), each in group_by(panel, ["n_unique"])
        if find_length_column(panel)
    }
    # The headline is of the longest training among the series that span the most sizes.
    main = max(reversed(series), key=lambda each: len(each.levels("n_unique")))
    control = Control(main, metric, paired=paired)
    ps = [each.gain.p for each in (*ends.values(), *longer.values())]

    def write(family: Family) -> Iterator[Section]:
        headline = capital(f"At {main.title}, " * bool(find_length_column(panel)) + ends[main].sentence(family))
        headline += control.sentence(family) + _baseline(panel, metric)
        yield _section(panel, metric, targets, headline, series.index(main), ends, longer, family)

    return Draft(ps, write)


def _section(
    panel: Runs,
    metric: Metric,
    targets: Sequence[float],
    headline: str,
    main: int,
    ends: dict[Runs, Ends],
    longer: dict[Any, Ends],
    family: Family,
) -> Section:
    length, label, series, findings = find_length_column(panel), capital(metric.label), list(ends), [headline]
    keys = [{heading(length): each.levels(length)[0]} if length else {} for each in series]
    fits = [stats.dose_response(each.table(metric.name), metric.name, **resolution([each], metric)) for each in series]
    curves = [_curve(fit, metric) for fit in fits]
    if ceiling := curves[main]["ceiling"]:
        steepest = curves[main]["inflection"]
        findings.append(f"A logistic curve is steepest at N_unique {steepest}, and levels off at {ceiling}.")
    rows = [
        key | ends[each].row(family) | {"slope on ln N_unique": difference(_slope(each, fit, metric), metric)}
        for key, each, fit in zip(keys, series, fits, strict=True)
    ]
    how = "paired by seed" if ends[series[main]].paired else "by Welch's t"
    method = f"with 95% intervals. Differences are {how}. {UNPAIRED_D}"
    blocks: list[Block] = [*_figures(panel, metric, None if length else part(fits[main], "logistic"))]
    blocks.append(Table("gain", f"{label} at the least and the most N_unique, {method} {SLOPE}", rows))
    if length:
        rows = [{"N_unique": size} | each.row(family) for size, each in longer.items()]
        blocks.append(Table("longer", f"{label} after the shortest and the longest training, {method}", rows))
        findings.append(f"At N_unique {number(max(longer))}, {longer[max(longer)].sentence(family)}")
    if any(fit and len(fit.means) > 3 for fit in fits):
        caption = (
            "A logistic in log N_unique, with jackknife intervals over seeds. Spearman's rho is of the means, as the "
            "diversity study reports it; the slope above is the test of a trend."
        )
        blocks.append(Table("fit", caption, [key | row for key, row in zip(keys, curves, strict=True)]))
    if targets:
        blocks.append(_needed(series, keys, metric, targets))
    quantities = [
        Quantity(name, row[name], each.frame)
        for each, row in zip(series, curves, strict=True)
        for name in ("ceiling", "inflection", "rho")
    ]
    return Section(panel, TITLE, findings, blocks, quantities)


def _slope(runs: Runs, fit: Maybe[stats.DoseResponse], metric: Metric) -> Maybe[Estimate]:
    """The fit's slope, with the noise of any sample of the evaluation set."""
    if not (fit and fit.slope):
        return part(fit, "slope")
    cells = {
        size: cell
        for (size,), cell in group_by(runs, ["n_unique"])
        if size > 0 and not explain_missing(cell, metric.name)
    }
    x = np.log(list(cells)) - np.log(list(cells)).mean()
    terms = [Term(weight, cell, metric) for weight, cell in zip(x / (x @ x), cells.values(), strict=True)]
    return combination(terms, paired=fit.slope.method.startswith("paired"))


def _baseline(panel: Runs, metric: Metric) -> str:
    level = panel.values(f"constant_{metric.name}").max()
    best = metric.oriented(panel.values(metric.name)).groupby(panel.done["cell"]).mean().max()
    beaten = not level > 0 or best > metric.oriented(level)
    return "" if beaten else f" No cell's mean beats the best constant output, which scores {percent(level)}."


def _curve(fit: Maybe[stats.DoseResponse], metric: Metric) -> dict[str, Any]:
    curve = part(fit, "logistic")
    row = {"ceiling": score(part(curve, "ceiling"), metric), "inflection": value(part(curve, "inflection"))}
    return row | {"R²": value(part(curve, "r_squared")), "rho": value(part(fit, "spearman", "rho"))}


def _needed(series: list[Runs], keys: list[dict[str, Any]], metric: Metric, targets: Sequence[float]) -> Table:
    rows = []
    for target in targets:
        for each, key in zip(series, keys, strict=True):
            frame = each.done.assign(**{metric.name: metric.oriented(each.values(metric.name))})
            need = stats.dose_needed(frame, metric.name, metric.oriented(target), **resolution([each], metric))
            sizes = {name: part(need, name) for name in ("interpolated", "attested", "assured")}
            rows.append({"target": score(target, metric)} | key | {name: x and round(x) for name, x in sizes.items()})
    caption = (
        f"The N_unique needed for a target {metric.label}: where the means cross it, the least tested size "
        "from which every mean reaches it, and the least from which every mean does so with 95% confidence."
    )
    return Table("needed", caption, rows, folded=len(rows) > 10)


def _figures(panel: Runs, main: Metric, curve: Maybe[stats.Logistic] | None) -> Iterator[Figure]:
    sizes, fit = panel.levels("n_unique"), None
    if curve and sizes[0] > 0:
        x = np.geomspace(sizes[0], sizes[-1])
        fit = pd.Series(main.scale * curve.predict(x), x)
    yield _dots(panel, main, fit)
    if find_length_column(panel):
        caption = f"{capital(main.label)} by N_unique and {heading(find_length_column(panel))}: mean ± SD over seeds."
        yield Figure(f"heat-{main.name}", caption, _heat(panel, main))
    others = [name for name in ALSO_DRAWN if name != main.name and not panel.crowded and panel.values(name).any()]
    yield from (_dots(panel, panel.metric(name), None) for name in others)


def _dots(panel: Runs, metric: Metric, fit: pd.Series | None) -> Figure:
    caption = f"{capital(metric.label)} against N_unique. {DOTS}"
    caption += " The dashed curve is the logistic fit." * (fit is not None)
    floor = panel.values(f"constant_{metric.name}").max()
    by = ["n_unique", *[find_length_column(panel)] * bool(find_length_column(panel))]
    cells = [dots(cell, metric).assign(**dict(zip(by, key, strict=True))) for key, cell in group_by(panel, by)]
    plot = DotPlot(pd.concat(cells), "n_unique", metric, find_length_column(panel), fit, floor)
    return Figure(f"dose-{metric.name}", caption, plot)


def _heat(panel: Runs, metric: Metric) -> HeatMap:
    scores = (metric.scale * panel.values(metric.name)).groupby(
        [panel.done["n_unique"], panel.done[find_length_column(panel)]]
    )
    levels: Any = {"index": panel.levels("n_unique"), "columns": panel.levels(find_length_column(panel))}
    means, spreads = (table.unstack().reindex(**levels) for table in (scores.mean(), scores.std()))
    digits = 1 if metric.is_share else 2
    texts = means.map(lambda x: "no run" if pd.isna(x) else f"{x:.{digits}f}")
    return HeatMap(means, texts + spreads.map(lambda x: "" if pd.isna(x) else f" ± {x:.{digits}f}"), metric)
