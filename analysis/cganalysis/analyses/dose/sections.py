"""How a score responds to N_unique and to the length of training."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import MOST_PANELS, Block, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import UNPAIRED_D, Comparison
from cganalysis.analyses.dose import Dose
from cganalysis.analyses.plots import DOTS, DotPlot, HeatMap
from cganalysis.analyses.values import cell_mean, difference, part, percent, score, value
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import capital, heading, number
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.store.metrics import Metric

TITLE = "Dose-response"
ALSO_DRAWN = ("em", "ta", "test_em")


def sections(spec: Dose, runs: RunSubset) -> Iterator[Section]:
    return (_section(panel, panel.metric(spec.metric), spec.targets) for panel in runs.panels() or [runs])


def undeclared(runs: RunSubset) -> Iterator[Section]:
    panels = [panel for panel in runs.panels() if len(panel.levels("n_unique")) > 1 and len(panel.done)]
    yield from (_section(panel, panel.leading_metric) for panel in panels[:MOST_PANELS])
    if len(panels) > MOST_PANELS:
        note = f"Only {MOST_PANELS} of {len(panels)} are drawn. To choose them, declare `dose` analyses in the grid."
        yield Section(runs, "Further dose-responses", blocks=[note])


def _section(panel: RunSubset, metric: Metric, targets: Sequence[float] = ()) -> Section:
    if why := panel.lacks(metric.name, ["n_unique"]):
        return Section(panel, TITLE, [f"The dose-response is {NotEstimable(why)}."])
    length, label = panel.length, capital(metric.label)
    series = [each for each in panel.parts([length] if length else []) if not each.lacks(metric.name)]
    keys = [{heading(length): each.levels(length)[0]} if length else {} for each in series]
    fits = [stats.dose_response(each.table(metric.name), metric.name) for each in series]
    ends, curves = [_ends(each, "n_unique", metric) for each in series], [_curve(fit, metric) for fit in fits]
    # The headline is of the longest training among the series that span the most sizes.
    main = max(range(len(series)), key=lambda index: (len(series[index].levels("n_unique")), index))
    findings = [capital(f"At {series[main].title}, " * bool(length) + ends[main][1]) + _baseline(panel, metric)]
    if ceiling := curves[main]["ceiling"]:
        steepest = curves[main]["inflection"]
        findings.append(f"A logistic curve is steepest at N_unique {steepest}, and levels off at {ceiling}.")
    rows = [
        key | row | {"slope on ln N_unique": difference(part(fit, "slope"), metric)}
        for key, (row, _), fit in zip(keys, ends, fits, strict=True)
    ]
    method = f"with 95% intervals. A difference is paired where the cells have the same seeds. {UNPAIRED_D}"
    blocks: list[Block] = [*_figures(panel, metric, None if length else part(fits[main], "logistic"))]
    blocks.append(Table("gain", f"{label} at the least and the most N_unique, {method}", rows))
    if length:
        longer = {size: _ends(each, length, metric) for (size,), each in panel.split(["n_unique"])}
        rows = [{"N_unique": size} | row for size, (row, _) in longer.items()]
        blocks.append(Table("longer", f"{label} after the shortest and the longest training, {method}", rows))
        findings.append(f"At N_unique {number(max(longer))}, {longer[max(longer)][1]}")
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


def _ends(runs: RunSubset, column: str, metric: Metric) -> tuple[dict[str, Any], str]:
    """The scores at a column's least and greatest levels, as a table's row and a sentence."""
    cells = {number(level): cell for (level,), cell in runs.split([column]) if not cell.lacks(metric.name)}
    if len(cells) < 2:
        why = NotEstimable(f"fewer than two levels of {heading(column)} have a score")
        return {"difference": why}, f"the effect of {heading(column)} on {metric.label} is {why}."
    least, *_, most = cells
    high, low = cells[most].sample(metric.name), cells[least].sample(metric.name)
    same_seeds = high.index.name == "seed" and high.index.is_unique and sorted(high.index) == sorted(low.index)
    gain = Comparison.of(high, low, metric, paired=same_seeds)
    means = {level: cell_mean(cells[level], metric) for level in (most, least)}
    row = {heading(column): f"{least} to {most}", "from": means[least], "to": means[most]}
    sides = [f"{heading(column)} {level} ({mean.bare})" for level, mean in means.items() if mean]
    return row | gain.row, gain.sentence(metric.label, "at", *sides)


def _baseline(panel: RunSubset, metric: Metric) -> str:
    level = panel.values(f"constant_{metric.name}").max()
    best = metric.oriented(panel.values(metric.name)).groupby(panel.done["cell"]).mean().max()
    beaten = not level > 0 or best > metric.oriented(level)
    return "" if beaten else f" No cell's mean beats the best constant output, which scores {percent(level)}."


def _curve(fit: Maybe[stats.DoseResponse], metric: Metric) -> dict[str, Any]:
    curve = part(fit, "logistic")
    row = {"ceiling": score(part(curve, "ceiling"), metric), "inflection": value(part(curve, "inflection"))}
    return row | {"R²": value(part(curve, "r_squared")), "rho": value(part(fit, "spearman", "rho"))}


def _needed(series: list[RunSubset], keys: list[dict[str, Any]], metric: Metric, targets: Sequence[float]) -> Table:
    rows = []
    for target in targets:
        for each, key in zip(series, keys, strict=True):
            frame = each.done.assign(**{metric.name: metric.oriented(each.values(metric.name))})
            need = stats.dose_needed(frame, metric.name, metric.oriented(target))
            sizes = {name: part(need, name) for name in ("interpolated", "attested", "assured")}
            rows.append({"target": score(target, metric)} | key | {name: x and round(x) for name, x in sizes.items()})
    caption = (
        f"The N_unique needed for a target {metric.label}: where the means cross it, the least tested size "
        "from which every mean reaches it, and the least from which every mean does so with 95% confidence."
    )
    return Table("needed", caption, rows, folded=len(rows) > 10)


def _figures(panel: RunSubset, main: Metric, curve: Maybe[stats.Logistic] | None) -> Iterator[Figure]:
    sizes, fit = panel.levels("n_unique"), None
    if curve and sizes[0] > 0:
        x = np.geomspace(sizes[0], sizes[-1])
        fit = pd.Series(main.scale * curve.predict(x), x)
    yield _dots(panel, main, fit)
    if panel.length:
        caption = f"{capital(main.label)} by N_unique and {heading(panel.length)}: mean ± SD over seeds."
        yield Figure(f"heat-{main.name}", caption, _heat(panel, main))
    others = [name for name in ALSO_DRAWN if name != main.name and not panel.crowded and panel.values(name).any()]
    yield from (_dots(panel, panel.metric(name), None) for name in others)


def _dots(panel: RunSubset, metric: Metric, fit: pd.Series | None) -> Figure:
    caption = f"{capital(metric.label)} against N_unique. {DOTS}"
    caption += " The dashed curve is the logistic fit." * (fit is not None)
    floor = panel.values(f"constant_{metric.name}").max()
    plot = DotPlot(panel.table(metric.name), "n_unique", metric, panel.length, fit, floor)
    return Figure(f"dose-{metric.name}", caption, plot)


def _heat(panel: RunSubset, metric: Metric) -> HeatMap:
    scores = (metric.scale * panel.values(metric.name)).groupby([panel.done["n_unique"], panel.done[panel.length]])
    levels: Any = {"index": panel.levels("n_unique"), "columns": panel.levels(panel.length)}
    means, spreads = (table.unstack().reindex(**levels) for table in (scores.mean(), scores.std()))
    digits = 1 if metric.is_share else 2
    texts = means.map(lambda x: "no run" if pd.isna(x) else f"{x:.{digits}f}")
    return HeatMap(means, texts + spreads.map(lambda x: "" if pd.isna(x) else f" ± {x:.{digits}f}"), metric)
