"""Cells side by side, with the contrasts between them and any published means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from cganalysis.analyses.base import Contrast
from cganalysis.analyses.blocks import Block, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import UNPAIRED_D, Comparison, list_scores, means_caption, word_evidence
from cganalysis.analyses.equal_updates import Control, find_control
from cganalysis.analyses.plots import DOTS, DotPlot, dots
from cganalysis.analyses.selectors import Sides, find_sides
from cganalysis.analyses.specs import Cells
from cganalysis.analyses.values import Value, cell_mean, difference, part, quoted
from cganalysis.results.columns import LENGTHS, resolve_column
from cganalysis.results.grouping import count_cells, describe_seeds, find_factors, group_by, split_data_sets
from cganalysis.results.measured import choose_metric, explain_missing, find_manifest_columns, has_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, counted, describe, heading, level_text
from cganalysis.stats import NotEstimable
from cganalysis.stats.multiplicity import NO_VERDICT, Family
from cganalysis.stats.samples import UNSET
from cganalysis.store.metrics import Metric, parse

MAX_DRAWN = 48
MAX_SENTENCES = 4
UNTITLED_AXIS, UNTITLED_LEGEND = " ", "  "
"""Names for a plot's columns. White space gives an axis or a legend no title."""


@dataclass(frozen=True)
class ContrastResult:
    """One contrast, on one metric, at one level of `within`."""

    name: str
    sides: Sides
    comparison: Comparison
    against_metric: Metric
    runs: Runs
    """Those of both sides."""
    control: Control | None
    """None for a fact about the manifests, which only checks the manipulation, and gets no sentence or verdict."""


def sections(spec: Cells, runs: Runs) -> Iterator[Section]:
    title = "The cells compared" if count_cells(runs) != 1 else "The score"
    reasons = [explain_missing(runs, name) for name in spec.shown().values()]
    if all(reasons):
        yield Section(runs, title, [f"The mean is {NotEstimable(reasons[0])}."])
    else:
        yield SideBySide(spec, runs).write_section(title)


def undeclared(runs: Runs) -> Iterator[Section]:
    for data_set in split_data_sets(runs):
        by = find_factors(data_set)
        only_doses = set(by) <= {"n_unique", *LENGTHS} and "n_unique" in by
        if not only_doses and 0 < count_cells(data_set) <= MAX_DRAWN:
            spec = Cells.model_construct(by=by or ["cell"], metric=choose_metric(data_set).name)
            yield from sections(spec, data_set)


class SideBySide:
    """The cells of one analysis, and the metrics that it shows."""

    def __init__(self, spec: Cells, runs: Runs) -> None:
        self.spec, self.runs = spec, runs
        self.metrics = spec.labelled(runs.metric)
        self.by = find_factors(runs, [name for name in map(resolve_column, spec.by) if set(runs.levels(name)) - {""}])
        self.cells = group_by(runs, self.by)

    def write_section(self, title: str) -> Section:
        by_contrast = [list(self._run_contrast(contrast)) for contrast in self.spec.contrasts]
        results = [result for own in by_contrast for result in own]
        families = _form_families([result.comparison for result in results if result.control])
        findings = []
        for own in by_contrast:
            sentences = [self._word_result(result, families) for result in own if result.control]
            if len(sentences) > MAX_SENTENCES:
                sentences[MAX_SENTENCES:] = [f"The table has {len(sentences) - MAX_SENTENCES} more."]
            if sentences:
                findings.append(" ".join(sentences))
        rows = [self._tabulate_cell(levels, cell) for levels, cell in self.cells]
        blocks: list[Block] = [*self._draw_figures(), Table("means", means_caption([*self.metrics.values()]), rows)]
        if results:
            blocks.append(self._tabulate_results(results, families))
        quantities = [_to_quantity(result) for result in results]
        return Section(self.runs, title, findings or [self._summarize()], blocks, quantities)

    # Names

    def _name_cell(self, by: Sequence[str], levels: Sequence[Any]) -> str:
        return describe(by, [self.spec.labels.get(level, level) for level in levels])

    def _get_label(self, metric: Metric) -> str:
        """Return what the grid calls a metric."""
        return {shown: label for label, shown in self.metrics.items()}.get(metric, metric.label)

    def _name_subject(self, metric: Metric) -> str:
        """Return the metric as the subject of a sentence."""
        label = self._get_label(metric)
        if label == metric.label:
            return label
        column, grouping, _ = parse(metric.name)
        return f"{self.runs.metric(column).label} on “{label}”" if grouping else f"“{label}”"

    def _is_manipulation_check(self, metric: Metric) -> bool:
        return metric.name in find_manifest_columns(self.runs) and metric.name != self.spec.resolve(None)

    # Means

    def _tabulate_cell(self, levels: tuple[Any, ...], cell: Runs) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for column, level in zip(self.by, levels, strict=True):
            row[heading(column)] = self.spec.labels.get(level, level_text(column, level))
        row["seeds"] = describe_seeds(cell)
        published_means = [entry for entry in self.spec.published if not entry.statistic]
        for label, metric in self.metrics.items():
            row[label] = cell_mean(cell, metric)
            entries = [entry for entry in published_means if self.spec.resolve(entry.metric) == metric.name]
            if entries:
                own = [
                    entry for entry in entries if cell.frame["run"].isin(cell.select(entry.cells).frame["run"]).all()
                ]
                row[f"{label}, published"] = quoted(own[0].value, percent=metric.is_share) if own else None
            if len(self.metrics) == 1:
                row["each seed"] = list_scores(cell, metric)
        return row

    def _summarize(self) -> str:
        """Say what the means show where no contrast is declared, without a verdict."""
        metric = next(metric for metric in self.metrics.values() if has_metric(self.runs, metric.name))
        scored: list[tuple[Value, str, Runs]] = []
        for levels, cell in self.cells:
            mean = cell_mean(cell, metric)
            if mean:
                scored.append((mean, f"“{self._name_cell(self.by, levels)}”", cell))
        scored.sort(key=lambda entry: entry[0].value)
        low_mean, low_name, low_cell = scored[0]
        high_mean, high_name, high_cell = scored[-1]
        subject = capital(self._name_subject(metric))
        if len(scored) == 1:
            seeds = counted(len(high_cell.sample(metric.name)), "seed")
            return f"{subject} is {high_mean}, over {seeds} ({list_scores(high_cell, metric)})."
        if low_mean.value == high_mean.value:
            return f"{subject} is {high_mean.bare} in every cell."
        text = f"{subject} ranges from {low_mean} in {low_name} to {high_mean} in {high_name}"
        if len(scored) == 2:  # With more, the widest gap would be picked from many.
            gap = Comparison.of(high_cell, low_cell, metric, self.spec.paired)
            if gap.difference and gap.difference.interval:
                size = difference(gap.difference, metric)
                text += f", a difference of {size} ({word_evidence(gap.difference, NO_VERDICT, gap.seeds)})"
        return f"{text}."

    # Figures

    def _draw_figures(self) -> Iterator[Figure]:
        figures: dict[str, dict[str, Metric]] = {}
        for label, metric in self.metrics.items():
            if has_metric(self.runs, metric.name) and not self._is_manipulation_check(metric):
                figures.setdefault(self._choose_figure(label, metric), {})[label] = metric
        for metrics in figures.values():
            caption = f"{capital('; '.join(metrics))}. {DOTS}"
            yield Figure(f"means-{next(iter(metrics))}", caption, self._plot(metrics))

    def _choose_figure(self, label: str, metric: Metric) -> str:
        """With one factor, a score's sets and groups share a figure, and so do the probes' surprisals."""
        if len(self.by) > 1:
            return label
        column = _strip_set_and_group(metric)
        return "surprisal" if column.startswith("surprisal") else column

    def _plot(self, metrics: dict[str, Metric]) -> DotPlot:
        """Along the axis go the metrics if there are several, and otherwise the first factor. The rest make series."""
        y = next(iter(metrics.values()))
        on_axis = self.by[:1] if len(metrics) == 1 else []
        in_series = self.by[len(on_axis) :]
        x = on_axis[0] if on_axis else UNTITLED_AXIS
        legend = in_series[0] if len(in_series) == 1 else UNTITLED_LEGEND
        frames = []
        for label, metric in metrics.items():
            for levels, cell in self.cells:
                names = [UNSET if pd.isna(level) else self.spec.labels.get(level, level) for level in levels]
                series = names[-1] if len(in_series) == 1 else self._name_cell(in_series, levels[len(on_axis) :])
                frames.append(dots(cell, metric, y.name).assign(**{x: names[0] if on_axis else label, legend: series}))
        plot = DotPlot(pd.concat(frames), x, y, legend if in_series else "")
        if len(metrics) > 1:
            column, *others = {_strip_set_and_group(metric) for metric in metrics.values()}
            return plot._replace(y=y._replace(label="value" if others else self.runs.metric(column).label))
        constants = self.runs.values(f"constant_{y.name}")
        return plot._replace(floor=constants.max() if constants.nunique() == 1 else 0)

    # Contrasts

    def _run_contrast(self, contrast: Contrast) -> Iterator[ContrastResult]:
        if contrast.metric or contrast.against_metric:
            names = [self.spec.resolve(contrast.metric)]
        else:
            names = list(self.spec.shown().values())
        for sides in find_sides(self.runs, contrast, self.spec.within, self.spec.labels):
            for name in names:
                yield self._compare(contrast, sides, self.runs.metric(name))

    def _compare(self, contrast: Contrast, sides: Sides, metric: Metric) -> ContrastResult:
        spec, is_check = self.spec, self._is_manipulation_check(metric)
        against_metric = self.runs.metric(spec.resolve(contrast.against_metric)) if contrast.against_metric else metric
        fault = _explain_fault(sides.of, metric) or _explain_fault(sides.against, against_metric)
        if fault:
            why = NotEstimable(fault)
            comparison = Comparison(metric, why, why, why if spec.margin else None)
        else:
            same_runs = sides.of.frame["run"].tolist() == sides.against.frame["run"].tolist()
            margin = None if is_check else spec.margin
            comparison = Comparison.of(
                sides.of, sides.against, metric, spec.paired or same_runs, margin, against_metric
            )
        both = replace(self.runs, frame=pd.concat([sides.of.frame, sides.against.frame]))
        control = None if is_check else find_control(both, metric, paired=spec.paired)
        return ContrastResult(contrast.name, sides, comparison, against_metric, both, control)

    def _word_result(self, result: ContrastResult, families: dict[str, tuple[Family, Family]]) -> str:
        sides, comparison = result.sides, result.comparison
        family, tost_family = families[comparison.metric.name]
        if comparison.metric == result.against_metric:
            subject, preposition = self._name_subject(comparison.metric), "in"
            first, second = f"“{sides.of.title}”", f"“{sides.against.title}”"
        else:
            subject, preposition = "the mean", "for"
            first = self._name_metric_in(comparison.metric, sides.of)
            second = self._name_metric_in(result.against_metric, sides.against)
        text = comparison.sentence(family, subject, preposition, first, second, tost_family)
        if result.control:
            text += result.control.sentence(family)
        return f"With {sides.at}, {text}" if sides.at else capital(text)

    def _name_metric_in(self, metric: Metric, side: Runs) -> str:
        label = self._get_label(metric)
        return f"“{label}” in “{side.title}”" if side.title else f"“{label}”"

    def _tabulate_results(self, results: list[ContrastResult], families: dict[str, tuple[Family, Family]]) -> Table:
        rows = []
        for result in results:
            comparison = result.comparison
            row: dict[str, Any] = {"contrast": result.name}
            if result.sides.at:
                row["at"] = result.sides.at
            labels = [self._get_label(comparison.metric), self._get_label(result.against_metric)]
            row["metric"] = " against ".join(dict.fromkeys(labels))
            family, tost_family = families[comparison.metric.name] if result.control else (NO_VERDICT, NO_VERDICT)
            rows.append(row | comparison.row(family, tost_family))
        fullest = max(rows, key=len)
        columns = dict.fromkeys(fullest)
        how = "paired by seed" if self.spec.paired else "by Welch's t, or paired where both sides are the same runs"
        caption = f"Differences with 95% intervals, {how}. {UNPAIRED_D}"
        return Table("contrasts", caption, [columns | row for row in rows])


def _to_quantity(result: ContrastResult) -> Quantity:
    metric = result.comparison.metric
    return Quantity(result.name, difference(result.comparison.difference, metric), result.runs.frame, metric.name)


def _form_families(comparisons: Sequence[Comparison]) -> dict[str, tuple[Family, Family]]:
    """Return, by the metric's name, the family of the differences and that of their equivalence tests."""
    families = {}
    for name in {comparison.metric.name for comparison in comparisons}:
        own = [comparison for comparison in comparisons if comparison.metric.name == name]
        tost_ps = [part(comparison.equivalence, "p") for comparison in own if comparison.equivalence]
        families[name] = Family(comparison.p for comparison in own), Family(tost_ps)
    return families


def _strip_set_and_group(metric: Metric) -> str:
    """Return `em` for `test_em[category=a]`."""
    return parse(metric.name)[0].removeprefix("test_")


def _explain_fault(side: Runs, metric: Metric) -> str:
    factors = find_factors(side)
    if factors:
        return f"one side has cells that differ in {factors[0]}, which the analysis's `within` does not name"
    return explain_missing(side, metric.name)
