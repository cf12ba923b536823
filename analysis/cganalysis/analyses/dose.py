"""How a score responds to N_unique and to the length of training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import MAX_PANELS, Block, Draft, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import COHENS_D_NOTE, Comparison
from cganalysis.analyses.equal_updates import find_control
from cganalysis.analyses.estimating import Term, estimate_combination, make_stats_keywords
from cganalysis.analyses.plots import DOTS, DotPlot, HeatMap, dots
from cganalysis.analyses.specs import Dose
from cganalysis.analyses.values import Value, get_field, summarize_cell, to_difference, to_percent, to_score, to_value
from cganalysis.results.grouping import find_length_column, group_by, split_by, split_panels
from cganalysis.results.measured import choose_metric, explain_missing, has_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, format_number, name_column
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "Dose-response"
ALSO_DRAWN = ("em", "ta", "test_em")
MAX_UNFOLDED = 10


@dataclass(frozen=True)
class Gain:
    """The scores at a column's least and greatest levels, compared."""

    name: str
    """The column's heading."""
    comparison: Comparison
    means: dict[str, Maybe[Value]]
    """At the least level and at the greatest. It is empty if there are no two levels."""

    def tabulate(self, family: Family) -> dict[str, Any]:
        if not self.means:
            return {"difference": self.comparison.difference}
        (least, low), (greatest, high) = self.means.items()
        return {self.name: f"{least} to {greatest}", "from": low, "to": high} | self.comparison.make_row(family)

    def word(self, family: Family) -> str:
        label = self.comparison.metric.label
        if not self.means:
            return f"the effect of {self.name} on {label} is {self.comparison.difference}."
        least, greatest = (f"{self.name} {level}" for level in self.means)
        return self.comparison.write_sentence(family, label, "at", greatest, least)


@dataclass(frozen=True)
class Series:
    """The runs of a panel at one length of training."""

    runs: Runs
    key: dict[str, Any]
    """The first column of its rows in a table, if there are several lengths."""
    gain: Gain
    fit: Maybe[stats.DoseResponse]


def sections(spec: Dose, runs: Runs) -> Iterator[Section | Draft]:
    for panel in split_panels(runs) or [runs]:
        yield analyse(panel, panel.metric(spec.metric), spec.targets, spec.paired)


def undeclared(runs: Runs) -> Iterator[Section | Draft]:
    panels = [panel for panel in split_panels(runs) if len(panel.levels("n_unique")) > 1 and len(panel.done)]
    for panel in panels[:MAX_PANELS]:
        yield analyse(panel, choose_metric(panel))
    if len(panels) > MAX_PANELS:
        note = f"Only {MAX_PANELS} of {len(panels)} are drawn. To choose them, declare `dose` analyses in the grid."
        yield Section(runs, "Further dose-responses", blocks=[note])


def analyse(panel: Runs, metric: Metric, targets: Sequence[float] = (), paired: bool = False) -> Section | Draft:
    """The panel's runs differ only in N_unique, the length of training and the seed."""
    why = explain_missing(panel, metric.name, ["n_unique"])
    if why:
        return Section(panel, TITLE, [f"The dose-response is {NotEstimable(why)}."])
    length = find_length_column(panel)
    by_length = split_by(panel, [length]) if length else [panel]
    every_series = [_fit_series(runs, length, metric, paired) for runs in by_length if has_metric(runs, metric.name)]
    by_size = group_by(panel, ["n_unique"]) if length else []
    longer = {size: _compare_ends(runs, length, metric, paired) for (size,), runs in by_size}
    # The headline is of the longest training among the series that span the most sizes.
    main = max(reversed(every_series), key=lambda series: len(series.runs.levels("n_unique")))
    control = find_control(main.runs, metric, paired=paired)

    def write(family: Family) -> Iterator[Section]:
        headline = f"At {main.runs.title}, {main.gain.word(family)}" if length else capitalize(main.gain.word(family))
        findings = [headline + control.write_sentence(family) + _word_constant_output(panel, metric)]
        curve = _summarize_curve(main.fit, metric)
        if curve["ceiling"]:
            findings.append(
                f"A logistic curve is steepest at N_unique {curve['inflection']}, and levels off at {curve['ceiling']}."
            )
        if longer:
            findings.append(f"At N_unique {format_number(max(longer))}, {longer[max(longer)].word(family)}")
        blocks: list[Block] = [
            *_draw_figures(panel, length, metric, main.fit),
            *_tabulate_gains(every_series, longer, metric, paired, family),
        ]
        if any(series.fit and len(series.fit.means) > 3 for series in every_series):
            blocks.append(_tabulate_curves(every_series, metric))
        if targets:
            blocks.append(_tabulate_targets(every_series, metric, targets))
        quantities = [
            Quantity(name, _summarize_curve(series.fit, metric)[name], series.runs.frame)
            for series in every_series
            for name in ("ceiling", "inflection", "rho")
        ]
        yield Section(panel, TITLE, findings, blocks, quantities)

    gains = [*(series.gain for series in every_series), *longer.values()]
    return Draft([gain.comparison.p for gain in gains], write)


def _fit_series(runs: Runs, length: str, metric: Metric, paired: bool) -> Series:
    key = {name_column(length): runs.levels(length)[0]} if length else {}
    scores = runs.done.filter(["n_unique", "seed"]).assign(**{metric.name: runs.array(metric.name)})
    fit = stats.dose_response(scores, metric.name, **make_stats_keywords([runs], metric))
    return Series(runs, key, _compare_ends(runs, "n_unique", metric, paired), fit)


def _compare_ends(runs: Runs, column: str, metric: Metric, paired: bool) -> Gain:
    name = name_column(column)
    cells = {format_number(level): cell for (level,), cell in group_by(runs, [column]) if has_metric(cell, metric.name)}
    if len(cells) < 2:
        why = NotEstimable(f"fewer than two levels of {name} have a score")
        return Gain(name, Comparison(metric, why, why), {})
    least, *_, greatest = cells
    means = {level: summarize_cell(cells[level], metric) for level in (least, greatest)}
    return Gain(name, Comparison.of(cells[greatest], cells[least], metric, paired=paired), means)


def _estimate_slope(series: Series, metric: Metric) -> Maybe[Estimate]:
    """Return the fit's slope, with the noise of any sample of the evaluation set."""
    if not (series.fit and series.fit.slope):
        return get_field(series.fit, "slope")
    by_size = group_by(series.runs, ["n_unique"])
    cells = {size: cell for (size,), cell in by_size if size > 0 and has_metric(cell, metric.name)}
    centred = np.log(list(cells)) - np.log(list(cells)).mean()
    weights = centred / (centred @ centred)  # A least-squares slope is this weighted sum of the cells' means.
    terms = [Term(weight, cell, metric) for weight, cell in zip(weights, cells.values(), strict=True)]
    return estimate_combination(terms, paired=series.fit.slope.method.startswith("paired"))


def _word_constant_output(panel: Runs, metric: Metric) -> str:
    """Return a sentence, after a space, if no cell does better than always writing the same output."""
    constant = panel.values(f"constant_{metric.name}").max()
    best = metric.oriented(panel.values(metric.name)).groupby(panel.done["cell"]).mean().max()
    if constant > 0 and best <= metric.oriented(constant):
        return f" No cell's mean beats the best constant output, which scores {to_percent(constant)}."
    return ""


def _summarize_curve(fit: Maybe[stats.DoseResponse], metric: Metric) -> dict[str, Maybe[Value]]:
    return {
        "ceiling": to_score(get_field(fit, "logistic", "ceiling"), metric),
        "inflection": to_value(get_field(fit, "logistic", "inflection")),
        "R²": to_value(get_field(fit, "logistic", "r_squared")),
        "rho": to_value(get_field(fit, "spearman", "rho")),
    }


def _tabulate_gains(
    every_series: list[Series], longer: dict[Any, Gain], metric: Metric, paired: bool, family: Family
) -> Iterator[Table]:
    how = "paired by seed" if paired else "by Welch's t"
    label, method = capitalize(metric.label), f"with 95% intervals. Differences are {how}. {COHENS_D_NOTE}"
    rows = [
        {
            **series.key,
            **series.gain.tabulate(family),
            "slope on ln N_unique": to_difference(_estimate_slope(series, metric), metric),
        }
        for series in every_series
    ]
    caption = f"{label} at the least and the most N_unique, {method} The slope is the mean of each seed's own."
    yield Table("gain", caption, rows)
    if longer:
        rows = [{"N_unique": size} | gain.tabulate(family) for size, gain in longer.items()]
        yield Table("longer", f"{label} after the shortest and the longest training, {method}", rows)


def _tabulate_curves(every_series: list[Series], metric: Metric) -> Table:
    caption = (
        "A logistic in log N_unique, with jackknife intervals over seeds. Spearman's rho is of the means, and no "
        "test: the slope above is the test of a trend."
    )
    return Table("fit", caption, [series.key | _summarize_curve(series.fit, metric) for series in every_series])


def _tabulate_targets(every_series: list[Series], metric: Metric, targets: Sequence[float]) -> Table:
    rows = []
    for target in targets:
        for series in every_series:
            runs = series.runs
            scores = runs.done.filter(["n_unique", "seed"]).assign(score=metric.oriented(runs.array(metric.name)))
            needed = stats.dose_needed(scores, "score", metric.oriented(target), **make_stats_keywords([runs], metric))
            row = {"target": to_score(target, metric), **series.key}
            for name in ("interpolated", "attested", "assured"):
                size = get_field(needed, name)
                row[name] = size if isinstance(size, NotEstimable) else round(size)
            rows.append(row)
    caption = (
        f"The N_unique needed for a target {metric.label}: where the means cross it, the least tested size "
        "from which every mean reaches it, and the least from which every mean does so with 95% confidence."
    )
    return Table("needed", caption, rows, folded=len(rows) > MAX_UNFOLDED)


def _draw_figures(panel: Runs, length: str, metric: Metric, fit: Maybe[stats.DoseResponse]) -> Iterator[Figure]:
    sizes, line = panel.levels("n_unique"), None
    if not length and fit and fit.logistic and sizes[0] > 0:
        x = np.geomspace(sizes[0], sizes[-1])
        line = pd.Series(metric.scale * fit.logistic.predict(x), x)
    by = ["n_unique", length] if length else ["n_unique"]
    cells = [(dict(zip(by, levels, strict=True)), cell) for levels, cell in group_by(panel, by)]

    def draw_dots(y: Metric, fitted: pd.Series | None) -> Figure:
        caption = f"{capitalize(y.label)} against N_unique. {DOTS}"
        if fitted is not None:
            caption += " The dashed curve is the logistic fit."
        frame = pd.concat(dots(cell, y).assign(**levels) for levels, cell in cells)
        floor = panel.values(f"constant_{y.name}").max()
        return Figure(f"dose-{y.name}", caption, DotPlot(frame, "n_unique", y, length, fitted, floor))

    yield draw_dots(metric, line)
    if length:
        caption = f"{capitalize(metric.label)} by N_unique and {name_column(length)}: mean ± SD over seeds."
        yield Figure(f"heat-{metric.name}", caption, _plot_heat_map(panel, length, metric))
    if not panel.main_figures_only:
        for name in ALSO_DRAWN:
            if name != metric.name and panel.values(name).any():
                yield draw_dots(panel.metric(name), None)


def _plot_heat_map(panel: Runs, length: str, metric: Metric) -> HeatMap:
    scores = (metric.scale * panel.values(metric.name)).groupby([panel.done["n_unique"], panel.done[length]])
    levels: Any = {"index": panel.levels("n_unique"), "columns": panel.levels(length)}
    means, sds = scores.mean().unstack().reindex(**levels), scores.std().unstack().reindex(**levels)
    digits = 1 if metric.is_share else 2
    mean_texts = means.map(lambda mean: "no run" if pd.isna(mean) else f"{mean:.{digits}f}")
    sd_texts = sds.map(lambda sd: "" if pd.isna(sd) else f" ± {sd:.{digits}f}")
    return HeatMap(means, mean_texts + sd_texts, metric)
