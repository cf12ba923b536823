"""Cells side by side, with the contrasts between them and any published means."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from cganalysis.analyses.base import Contrast
from cganalysis.analyses.blocks import Block, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import COHENS_D_NOTE, Comparison, list_scores, word_evidence, word_means_caption
from cganalysis.analyses.equal_updates import EqualUpdatesControl, find_control
from cganalysis.analyses.plots import DOTS, DotPlot, dots
from cganalysis.analyses.selectors import Sides, find_sides
from cganalysis.analyses.specs import Cells
from cganalysis.analyses.values import Value, quote_published, summarize_cell, to_difference
from cganalysis.results.columns import LENGTHS, resolve_column
from cganalysis.results.grouping import count_cells, describe_seeds, find_factors, group_by, split_data_sets
from cganalysis.results.measured import choose_metric, explain_missing, find_manifest_columns, has_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, describe_levels, format_level, name_column, pluralize
from cganalysis.stats import NotEstimable
from cganalysis.stats.multiplicity import NO_VERDICT, Family
from cganalysis.stats.samples import UNSET
from cganalysis.store.metrics import Metric, parse

MAX_UNDECLARED_CELLS = 48
"""More cells than this are set side by side only if a grid asks for it."""
MAX_SENTENCES = 4
"""For one contrast. Its further results are only in the table."""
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
    control: EqualUpdatesControl | None
    """None for a manipulation check."""
    is_manipulation_check: bool
    """Whether the metric describes the manifests, and not the models. It then gets no sentence and no verdict."""


class Families(NamedTuple):
    """The two sets of tests on one metric, each of which has its own Holm's correction."""

    difference: Family
    tost: Family


class CellMean(NamedTuple):
    mean: Value
    name: str
    cell: Runs


def sections(spec: Cells, runs: Runs) -> Iterator[Section]:
    title = "The cells compared" if count_cells(runs) != 1 else "The score"
    reasons = [explain_missing(runs, name) for name in spec.get_metric_names().values()]
    if all(reasons):
        yield Section(runs, title, [f"The mean is {NotEstimable(reasons[0])}."])
    else:
        yield CellsAnalysis(spec, runs).write_section(title)


def undeclared(runs: Runs) -> Iterator[Section]:
    """Show each data set's cells, unless they are a sweep of N_unique, which the analysis `dose` shows."""
    for data_set in split_data_sets(runs):
        by = find_factors(data_set)
        is_sweep = "n_unique" in by and set(by) <= {"n_unique", *LENGTHS}
        if not is_sweep and 0 < count_cells(data_set) <= MAX_UNDECLARED_CELLS:
            spec = Cells.model_construct(by=by or ["cell"], metric=choose_metric(data_set).name)
            yield from sections(spec, data_set)


class CellsAnalysis:
    """The cells of one analysis, and the metrics that it shows."""

    def __init__(self, spec: Cells, runs: Runs) -> None:
        self.spec, self.runs = spec, runs
        self.metrics = spec.describe_metrics(runs.metric)
        columns_with_values = [name for name in map(resolve_column, spec.by) if set(runs.levels(name)) - {""}]
        self.by = find_factors(runs, columns_with_values)
        self.cells = group_by(runs, self.by)

    def write_section(self, title: str) -> Section:
        by_contrast = [list(self._run_contrast(contrast)) for contrast in self.spec.contrasts]
        results = [result for own in by_contrast for result in own]
        families = _form_families([result.comparison for result in results if not result.is_manipulation_check])
        findings = []
        for own in by_contrast:
            sentences = [self._word_result(result, families) for result in own if not result.is_manipulation_check]
            if len(sentences) > MAX_SENTENCES:
                sentences[MAX_SENTENCES:] = [f"The table has {len(sentences) - MAX_SENTENCES} more."]
            if sentences:
                findings.append(" ".join(sentences))
        rows = [self._tabulate_cell(levels, cell) for levels, cell in self.cells]
        means = Table("means", word_means_caption([*self.metrics.values()]), rows)
        blocks: list[Block] = [*self._draw_figures(), means]
        if results:
            blocks.append(self._tabulate_results(results, families))
        quantities = [_to_quantity(result) for result in results]
        return Section(self.runs, title, findings or [self._summarize()], blocks, quantities)

    # Names

    def _name_cell(self, by: Sequence[str], levels: Sequence[Any]) -> str:
        return describe_levels(by, [self.spec.labels.get(level, level) for level in levels])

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
        return metric.name in find_manifest_columns(self.runs) and metric.name != self.spec.main_metric

    # Means

    def _tabulate_cell(self, levels: tuple[Any, ...], cell: Runs) -> dict[str, Any]:
        row: dict[str, Any] = {}
        for column, level in zip(self.by, levels, strict=True):
            row[name_column(column)] = self.spec.labels.get(level, format_level(column, level))
        row["seeds"] = describe_seeds(cell)
        published_means = [entry for entry in self.spec.published if not entry.statistic]
        for label, metric in self.metrics.items():
            row[label] = summarize_cell(cell, metric)
            entries = [entry for entry in published_means if self.spec.resolve_metric(entry.metric) == metric.name]
            if entries:
                own = [entry for entry in entries if _is_selected(cell, entry.cells)]
                row[f"{label}, published"] = quote_published(own[0].value, percent=metric.is_share) if own else None
            if len(self.metrics) == 1:
                row["each seed"] = list_scores(cell, metric)
        return row

    def _summarize(self) -> str:
        """Say what the means show where no contrast is declared, without a verdict."""
        metric = next(metric for metric in self.metrics.values() if has_metric(self.runs, metric.name))
        scored = []
        for levels, cell in self.cells:
            mean = summarize_cell(cell, metric)
            if mean:
                scored.append(CellMean(mean, f"“{self._name_cell(self.by, levels)}”", cell))
        scored.sort(key=lambda entry: entry.mean.value)
        low, high = scored[0], scored[-1]
        subject = capitalize(self._name_subject(metric))
        if len(scored) == 1:
            seeds = pluralize(len(high.cell.sample(metric.name)), "seed")
            return f"{subject} is {high.mean}, over {seeds} ({list_scores(high.cell, metric)})."
        if low.mean.value == high.mean.value:
            return f"{subject} is {high.mean.without_interval} in every cell."
        text = f"{subject} ranges from {low.mean} in {low.name} to {high.mean} in {high.name}"
        if len(scored) == 2:  # With more, the widest gap would be picked from many, and so be overstated.
            gap = Comparison.of(high.cell, low.cell, metric, paired=self.spec.paired)
            if gap.difference and gap.difference.interval:
                size = to_difference(gap.difference, metric)
                text += f", a difference of {size} ({word_evidence(gap.difference, NO_VERDICT, gap.seeds)})"
        return f"{text}."

    # Figures

    def _draw_figures(self) -> Iterator[Figure]:
        figures: dict[str, dict[str, Metric]] = {}
        for label, metric in self.metrics.items():
            if has_metric(self.runs, metric.name) and not self._is_manipulation_check(metric):
                figures.setdefault(self._choose_figure(label, metric), {})[label] = metric
        for metrics in figures.values():
            caption = f"{capitalize('; '.join(metrics))}. {DOTS}"
            yield Figure(f"means-{next(iter(metrics))}", caption, self._plot(metrics))

    def _choose_figure(self, label: str, metric: Metric) -> str:
        """Return a key, which is the same for the metrics that go in one figure.

        With one factor, a score's sets and groups share a figure, and so do the probes' surprisals.
        """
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
        baselines = self.runs.values(f"constant_{y.name}")  # What the best constant output scores.
        return plot._replace(floor=baselines.max() if baselines.nunique() == 1 else 0)

    # Contrasts

    def _run_contrast(self, contrast: Contrast) -> Iterator[ContrastResult]:
        if contrast.metric or contrast.against_metric:
            names = [self.spec.resolve_metric(contrast.metric)]
        else:
            names = list(self.spec.get_metric_names().values())
        for sides in find_sides(self.runs, contrast, self.spec.within, self.spec.labels):
            for name in names:
                yield self._compare(contrast, sides, self.runs.metric(name))

    def _compare(self, contrast: Contrast, sides: Sides, metric: Metric) -> ContrastResult:
        spec = self.spec
        is_check = self._is_manipulation_check(metric)
        against_metric = metric
        if contrast.against_metric:
            against_metric = self.runs.metric(spec.resolve_metric(contrast.against_metric))
        problem = _explain_unusable_side(sides.of, metric) or _explain_unusable_side(sides.against, against_metric)
        if problem:
            why = NotEstimable(problem)
            comparison = Comparison(metric, difference=why, cohens_d=why, equivalence=why if spec.margin else None)
        else:
            # Two metrics of the same runs are not independent, whatever the grid says.
            same_runs = sides.of.frame["run"].tolist() == sides.against.frame["run"].tolist()
            margin = None if is_check else spec.margin
            comparison = Comparison.of(
                sides.of, sides.against, metric, paired=spec.paired or same_runs, margin=margin, against=against_metric
            )
        both = replace(self.runs, frame=pd.concat([sides.of.frame, sides.against.frame]))
        control = None if is_check else find_control(both, metric, paired=spec.paired)
        return ContrastResult(
            contrast.name, sides, comparison, against_metric, both, control, is_manipulation_check=is_check
        )

    def _word_result(self, result: ContrastResult, families: dict[str, Families]) -> str:
        sides, comparison = result.sides, result.comparison
        own = families[comparison.metric.name]
        if comparison.metric == result.against_metric:
            subject, preposition = self._name_subject(comparison.metric), "in"
            first, second = f"“{sides.of.title}”", f"“{sides.against.title}”"
        else:
            subject, preposition = "the mean", "for"
            first = self._name_metric_in(comparison.metric, sides.of)
            second = self._name_metric_in(result.against_metric, sides.against)
        text = comparison.write_sentence(own.difference, subject, preposition, first, second, own.tost)
        if result.control:
            text += result.control.write_sentence(own.difference)
        return f"With {sides.at}, {text}" if sides.at else capitalize(text)

    def _name_metric_in(self, metric: Metric, side: Runs) -> str:
        label = self._get_label(metric)
        return f"“{label}” in “{side.title}”" if side.title else f"“{label}”"

    def _tabulate_results(self, results: list[ContrastResult], families: dict[str, Families]) -> Table:
        rows = []
        for result in results:
            comparison = result.comparison
            row: dict[str, Any] = {"contrast": result.name}
            if result.sides.at:
                row["at"] = result.sides.at
            labels = [self._get_label(comparison.metric), self._get_label(result.against_metric)]
            row["metric"] = " against ".join(dict.fromkeys(labels))
            if result.is_manipulation_check:
                row |= comparison.make_row(NO_VERDICT, NO_VERDICT)
            else:
                own = families[comparison.metric.name]
                row |= comparison.make_row(own.difference, own.tost)
            rows.append(row)
        longest = max(rows, key=len)  # It sets the order of the columns.
        empty_row = dict.fromkeys(longest)
        how = "paired by seed" if self.spec.paired else "by Welch's t, or paired where both sides are the same runs"
        caption = f"Differences with 95% intervals, {how}. {COHENS_D_NOTE}"
        return Table("contrasts", caption, [empty_row | row for row in rows])


def _is_selected(cell: Runs, selector: Mapping[str, Sequence[Any]]) -> bool:
    """Whether the selector matches every run of the cell."""
    return bool(cell.frame["run"].isin(cell.select(selector).frame["run"]).all())


def _to_quantity(result: ContrastResult) -> Quantity:
    metric = result.comparison.metric
    return Quantity(result.name, to_difference(result.comparison.difference, metric), result.runs.frame, metric.name)


def _form_families(comparisons: Sequence[Comparison]) -> dict[str, Families]:
    """Group the tests by the name of their metric. A metric's tests are not corrected for another metric's."""
    families = {}
    for name in {comparison.metric.name for comparison in comparisons}:
        own = [comparison for comparison in comparisons if comparison.metric.name == name]
        families[name] = Families(
            difference=Family(comparison.p for comparison in own),
            tost=Family(comparison.equivalence.p for comparison in own if comparison.equivalence),
        )
    return families


def _strip_set_and_group(metric: Metric) -> str:
    """Return `em` for `test_em[category=a]`."""
    return parse(metric.name)[0].removeprefix("test_")


def _explain_unusable_side(side: Runs, metric: Metric) -> str:
    """Say why a side of a contrast is not one cell with scores. The text is empty if it is."""
    factors = find_factors(side)
    if factors:
        return f"one side has cells that differ in {factors[0]}, which the analysis's `within` does not name"
    return explain_missing(side, metric.name)
