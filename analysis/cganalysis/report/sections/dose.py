"""How a score responds to N_unique and to the length of training."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cganalysis import stats
from cganalysis.analyses.dose import Dose
from cganalysis.report import comparison, plots
from cganalysis.report.content import Figure, Quantity, Section, Table, Value, capital, difference, mean, number, value
from cganalysis.report.scope import MOST_PANELS, Scope, heading
from cganalysis.report.study import Study
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.store import metrics

ORDER = 20
ALSO_DRAWN = ("em", "ta", "test_em")


def sections(study: Study) -> Iterator[Section]:
    for scope in study.declared(Dose):
        yield from map(_section, scope.panels() or [scope])
    for scope in study.undeclared:
        panels = [panel for panel in scope.panels() if len(panel.levels("n_unique")) > 1 and len(panel.done)]
        yield from map(_section, panels[:MOST_PANELS])
        if len(panels) > MOST_PANELS:
            note = (
                f"Only {MOST_PANELS} of {len(panels)} are drawn. To choose them, declare `dose` analyses in the grid."
            )
            yield Section(scope, "Further dose-responses", blocks=[note])


def _section(panel: Scope) -> Section:
    metric, length, title = panel.metric, panel.length, panel.heading("Dose-response")
    if why := panel.lacks(metric, ["n_unique"]):
        return Section(panel, title, [f"The dose-response is {NotEstimable(why)}."])
    series = [part for _, part in panel.split([length] if length else []) if not part.lacks(metric)]
    fits = [stats.dose_response(part.frame(metric), metric) for part in series]
    # The headline is of the longest training among the series that span the most sizes.
    main = max(range(len(series)), key=lambda index: (len(series[index].levels("n_unique")), index))
    at = f"At {series[main].title}, " if length else ""
    sizes = [_ends(part, "n_unique", metric) for part in series]
    findings = [capital(at + sizes[main][1]) + _baseline(panel), *_fit_findings(fits[main], metric)]
    keys = [{heading(length): part.levels(length)[0]} if length else {} for part in series]
    slopes = [difference(fit if isinstance(fit, NotEstimable) else fit.slope, metric) for fit in fits]
    rows = [
        key | row | {"slope on ln N_unique": slope} for key, (row, _), slope in zip(keys, sizes, slopes, strict=True)
    ]
    blocks: list[Any] = [*_figures(panel, fits[main])]
    method = f"with 95% intervals. A difference is paired where the cells have the same seeds. {comparison.UNPAIRED_D}"
    blocks.append(Table("gain", f"{_label(metric)} at the least and the most N_unique, {method}", pd.DataFrame(rows)))
    if length:
        longer = {size: _ends(part, length, metric) for (size,), part in panel.split(["n_unique"])}
        rows = [{"N_unique": size} | row for size, (row, _) in longer.items()]
        caption = f"{_label(metric)} after the shortest and the longest training, {method}"
        blocks.append(Table("longer", caption, pd.DataFrame(rows)))
        findings.append(f"At N_unique {number(max(longer))}, {longer[max(longer)][1]}")
    curves = [_curve(fit, metric) for fit in fits]
    caption = (
        "A logistic in log N_unique, with jackknife intervals over seeds. Spearman's rho is of the means, as the "
        "diversity study reports it; the slope above is the test of a trend."
    )
    if any(isinstance(fit, stats.DoseResponse) and len(fit.means) > 3 for fit in fits):
        blocks.append(Table("fit", caption, pd.DataFrame([key | row for key, row in zip(keys, curves, strict=True)])))
    if targets := getattr(panel.analysis, "targets", ()):
        blocks.append(_needed(series, keys, metric, targets))
    quantities = [
        Quantity(name, row[name], part.runs)
        for part, row in zip(series, curves, strict=True)
        for name in ("ceiling", "inflection", "rho")
    ]
    return Section(panel, title, findings, blocks, quantities)


def _label(metric: str) -> str:
    return capital(metrics.label(metric))


def _ends(scope: Scope, column: str, metric: str) -> tuple[dict[str, Any], str]:
    """The scores at a column's least and greatest levels, as a table's row and a sentence."""
    cells = [(level, cell.sample(metric)) for (level,), cell in scope.split([column]) if not cell.lacks(metric)]
    if len(cells) < 2:
        why = NotEstimable(f"fewer than two levels of {heading(column)} have a score")
        return {"difference": why}, f"the effect of {heading(column)} on {metrics.label(metric)} is {why}."
    (least, low), (most, high) = cells[0], cells[-1]
    gain = stats.contrast(high, low, paired=comparison.same_seeds(high, low))
    before, after = mean(low, metric), mean(high, metric)
    row = {heading(column): f"{number(least)} to {number(most)}", "from": before, "to": after}
    sides = [
        f"{heading(column)} {number(level)} ({found.bare})"
        for level, found in ((most, after), (least, before))
        if isinstance(found, Value)
    ]
    sentence = comparison.sentence(gain, metric, metrics.label(metric), "at", *sides)
    return row | comparison.row(gain, metric, stats.cohens_d(high, low)), sentence


def _baseline(panel: Scope) -> str:
    if not (level := panel.values(f"constant_{panel.metric}").max()) > 0:
        return ""
    best = panel.values(panel.metric).groupby(panel.done["cell"]).mean().max()
    constant = Value(level, percent=True)
    return f" No cell's mean beats the best constant output, which scores {constant}." if best <= level else ""


def _curve(fit: Maybe[stats.DoseResponse], metric: str) -> dict[str, Any]:
    ranks, curve = (fit, fit) if isinstance(fit, NotEstimable) else (fit.spearman, fit.logistic)
    row: dict[str, Any] = dict.fromkeys(["ceiling", "inflection", "R²"], curve) | {"rho": ranks}
    if not isinstance(ranks, NotEstimable):
        row["rho"] = Value(ranks.rho)
    if not isinstance(curve, NotEstimable):
        row["ceiling"] = value(curve.ceiling, percent=metrics.is_share(metric))
        row |= {"inflection": value(curve.inflection), "R²": Value(curve.r_squared)}
    return row


def _fit_findings(fit: Maybe[stats.DoseResponse], metric: str) -> Iterator[str]:
    if isinstance((row := _curve(fit, metric))["ceiling"], Value):
        yield f"A logistic curve is steepest at N_unique {row['inflection']}, and levels off at {row['ceiling']}."


def _needed(series: list[Scope], keys: list[dict[str, Any]], metric: str, targets: list[float]) -> Table:
    rows = []
    for target in targets:
        for part, key in zip(series, keys, strict=True):
            need = stats.dose_needed(part.frame(metric), metric, target)
            sizes = [need] * 3 if isinstance(need, NotEstimable) else [need.interpolated, need.attested, need.assured]
            cells = dict(zip(["interpolated", "attested", "assured"], sizes, strict=True))
            rounded = {name: size if isinstance(size, NotEstimable) else round(size) for name, size in cells.items()}
            rows.append({"target": Value(target, percent=metrics.is_share(metric))} | key | rounded)
    caption = (
        f"The N_unique needed for a target {metrics.label(metric)}: where the means cross it, the least tested size "
        "from which every mean reaches it, and the least from which every mean does so with 95% confidence."
    )
    return Table("needed", caption, pd.DataFrame(rows), folded=len(rows) > 10)


def _figures(panel: Scope, fit: Maybe[stats.DoseResponse]) -> Iterator[Figure]:
    curve = fit.logistic if isinstance(fit, stats.DoseResponse) and not panel.length else None
    for metric in dict.fromkeys([panel.metric, *(() if panel.study.crowded else ALSO_DRAWN)]):
        main = metric == panel.metric
        if not (main or panel.values(metric).any()):
            continue
        caption = f"{_label(metric)} against N_unique. {plots.DOTS}"
        drawn = curve if main and isinstance(curve, stats.Logistic) else None
        caption += " The dashed curve is the logistic fit." if drawn else ""
        yield Figure(f"dose-{metric}", caption, partial(_draw, panel, metric, drawn))
        if main and panel.length:
            caption = f"{_label(metric)} by N_unique and {heading(panel.length)}: mean ± SD over seeds."
            yield Figure(f"heat-{metric}", caption, partial(_heat, panel, metric))


def _draw(panel: Scope, metric: str, curve: stats.Logistic | None, axes: Axes) -> None:
    plots.dots(axes, panel.frame(metric), "n_unique", metric, panel.length, join=not curve)
    sizes = panel.levels("n_unique")
    if curve and sizes[0] > 0:
        x = np.geomspace(sizes[0], sizes[-1])
        axes.plot(x, plots.unit(metric) * curve.predict(x), "--", color=plots.GREY, linewidth=1)
    plots.floor(axes, panel.values(f"constant_{metric}").max())


def _heat(panel: Scope, metric: str, axes: Axes) -> None:
    frame = panel.frame(metric)
    scores = (plots.unit(metric) * frame[metric]).groupby([frame["n_unique"], frame[panel.length]])
    levels: Any = {"index": panel.levels("n_unique"), "columns": panel.levels(panel.length)}
    means, spreads = (table.unstack().reindex(**levels) for table in (scores.mean(), scores.std()))
    digits = 1 if metrics.is_share(metric) else 2
    texts = means.map(lambda x: "no run" if pd.isna(x) else f"{x:.{digits}f}")
    texts += spreads.map(lambda x: "" if pd.isna(x) else f" ± {x:.{digits}f}")
    plots.heat(axes, means, texts, plots.axis_label(metric))
