"""Cells side by side, with the contrasts between them and any published means."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from cganalysis.analyses.base import Contrast
from cganalysis.analyses.blocks import Block, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import UNPAIRED_D, Comparison, each_seed, evidence, means_caption
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.plots import DOTS, DotPlot, dots
from cganalysis.analyses.specs import Cells
from cganalysis.analyses.values import cell_mean, difference, part, quoted
from cganalysis.results.columns import LENGTHS, column_of
from cganalysis.results.grouping import count_cells, describe_seeds, find_factors, group_by, split_data_sets
from cganalysis.results.measured import choose_metric, explain_missing, find_manifest_columns
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, counted, describe, heading, level_text
from cganalysis.stats import NotEstimable
from cganalysis.stats.multiplicity import Family
from cganalysis.stats.samples import UNSET
from cganalysis.store.metrics import Metric, parse

MAX_DRAWN = 48
MAX_SENTENCES = 4
NO_VERDICT = Family(exploratory=True)


@dataclass
class Compared:
    heading: dict[str, str]
    comparison: Comparison
    quantity: Quantity
    sentence: Callable[[Family, Family], str] | None = None
    """None for a fact about the manifests, which only checks the manipulation."""


def sections(spec: Cells, runs: Runs) -> Iterator[Section]:
    title = "The cells compared" if count_cells(runs) != 1 else "The score"
    if all(reasons := [explain_missing(runs, name) for name in spec.shown().values()]):
        yield Section(runs, title, [f"The mean is {NotEstimable(reasons[0])}."])
    else:
        yield SideBySide(spec, runs).section(title)


def undeclared(runs: Runs) -> Iterator[Section]:
    for each in split_data_sets(runs):
        by = find_factors(each)
        only_doses = set(by) <= {"n_unique", *LENGTHS} and "n_unique" in by
        if not only_doses and 0 < count_cells(each) <= MAX_DRAWN:
            yield from sections(Cells.model_construct(by=by or ["cell"], metric=choose_metric(each).name), each)


class SideBySide:
    def __init__(self, spec: Cells, runs: Runs) -> None:
        self.spec, self.runs, self.shown = spec, runs, spec.labelled(runs.metric)
        self.by = find_factors(runs, [name for name in map(column_of, spec.by) if set(runs.levels(name)) - {""}])
        self.cells = group_by(runs, self.by)

    def section(self, title: str) -> Section:
        contrasts = [list(self._contrasts(contrast)) for contrast in self.spec.contrasts]
        compared, findings = [one for found in contrasts for one in found], []
        families = _families([one.comparison for one in compared if one.sentence])
        for found in contrasts:
            if sentences := [one.sentence(*families[one.comparison.metric.name]) for one in found if one.sentence]:
                if rest := sentences[MAX_SENTENCES:]:
                    sentences[MAX_SENTENCES:] = [f"The table has {len(rest)} more."]
                findings.append(" ".join(sentences))
        means = Table("means", means_caption([*self.shown.values()]), [self._row(*cell) for cell in self.cells])
        blocks: list[Block] = [*self._figures(), means]
        if compared:
            blocks.append(self._table(compared, families))
        return Section(self.runs, title, findings or [self._summary()], blocks, [one.quantity for one in compared])

    def _table(self, compared: list[Compared], families: dict[str, tuple[Family, Family]]) -> Table:
        how = "paired by seed" if self.spec.paired else "by Welch's t, or paired where both sides are the same runs"
        rows = [
            one.heading | one.comparison.row(*(families[one.comparison.metric.name] if one.sentence else [NO_VERDICT]))
            for one in compared
        ]
        fullest = max(rows, key=len)
        columns = dict.fromkeys(fullest)
        return Table(
            "contrasts", f"Differences with 95% intervals, {how}. {UNPAIRED_D}", [columns | row for row in rows]
        )

    def _name(self, by: Sequence[str], key: Sequence[Any]) -> str:
        return describe(by, [self.spec.labels.get(level, level) for level in key])

    def _is_check(self, metric: Metric) -> bool:
        return metric.name in find_manifest_columns(self.runs) and metric.name != self.spec.resolve(None)

    def _subject(self, label: str, metric: Metric) -> str:
        column, grouping, _ = parse(metric.name)
        if label == metric.label:
            return label
        return f"{self.runs.metric(column).label} on “{label}”" if grouping else f"“{label}”"

    def _row(self, key: tuple[Any, ...], cell: Runs) -> dict[str, Any]:
        spec, levels = self.spec, zip(self.by, key, strict=True)
        row: dict[str, Any] = {heading(name): spec.labels.get(x, level_text(name, x)) for name, x in levels}
        row["seeds"] = describe_seeds(cell)
        for label, metric in self.shown.items():
            row[label] = cell_mean(cell, metric)
            if entries := [e for e in spec.published if not e.statistic and spec.resolve(e.metric) == metric.name]:
                own = [e for e in entries if cell.frame["run"].isin(cell.select(e.cells).frame["run"]).all()]
                row[f"{label}, published"] = quoted(own[0].value, percent=metric.is_share) if own else None
            if len(self.shown) == 1:
                row["each seed"] = each_seed(cell, metric)
        return row

    def _summary(self) -> str:
        """What the means show where no contrast is declared, without a verdict."""
        label, metric = next(item for item in self.shown.items() if not explain_missing(self.runs, item[1].name))
        scored = [
            (mean, f"“{self._name(self.by, key)}”", cell)
            for key, cell in self.cells
            if (mean := cell_mean(cell, metric))
        ]
        scored.sort(key=lambda each: each[0].value)
        (least, lowest, low), (most, highest, high) = scored[0], scored[-1]
        subject = capital(self._subject(label, metric))
        if len(scored) == 1:
            seeds = counted(len(high.sample(metric.name)), "seed")
            return f"{subject} is {most}, over {seeds} ({each_seed(high, metric)})."
        if least.value == most.value:
            return f"{subject} is {most.bare} in every cell."
        text = f"{subject} ranges from {least} in {lowest} to {most} in {highest}"
        if len(scored) == 2:  # With more, the widest gap would be picked from many.
            found = Comparison.of(high, low, metric, self.spec.paired)
            if found.difference and found.difference.interval:
                size = difference(found.difference, metric)
                text += f", a difference of {size} ({evidence(found.difference, NO_VERDICT, found.seeds)})"
        return f"{text}."

    def _figures(self) -> Iterator[Figure]:
        """With one factor, a score's groups share a figure, and so do the probes."""
        together: dict[str, dict[str, Metric]] = {}
        for label, metric in self.shown.items():
            if not (explain_missing(self.runs, metric.name) or self._is_check(metric)):
                kind = _column(metric) if metric.is_share else ""
                together.setdefault(kind if len(self.by) <= 1 else label, {})[label] = metric
        for chosen in together.values():
            yield Figure(f"means-{next(iter(chosen))}", f"{capital('; '.join(chosen))}. {DOTS}", self._plot(chosen))

    def _plot(self, chosen: dict[str, Metric]) -> DotPlot:
        """Along the axis go the metrics if there are several, and otherwise the first factor. The rest make series."""
        y, along = next(iter(chosen.values())), self.by[:1] if len(chosen) == 1 else []
        series, frames = self.by[len(along) :], []
        # A name of white space gives an axis or a legend no title.
        x, legend = along[0] if along else " ", series[0] if len(series) == 1 else "  "
        for label, metric in chosen.items():
            for key, cell in self.cells:
                levels = [UNSET if pd.isna(level) else self.spec.labels.get(level, level) for level in key]
                name = levels[-1] if len(series) == 1 else self._name(series, key[len(along) :])
                place = {x: levels[0] if along else label, legend: name}
                frames.append(dots(cell, metric, y.name).assign(**place))
        plot = DotPlot(pd.concat(frames), x, y, legend if series else "")
        if len(chosen) > 1:
            column, *others = {_column(metric) for metric in chosen.values()}
            return plot._replace(y=y._replace(label="value" if others else self.runs.metric(column).label))
        constants = self.runs.values(f"constant_{y.name}")
        return plot._replace(floor=constants.max() if constants.nunique() == 1 else 0)

    def _contrasts(self, contrast: Contrast) -> Iterator[Compared]:
        within = [column for column in map(column_of, self.spec.within) if self.runs.levels(column)]
        one = contrast.metric or contrast.against_metric
        for key, level in group_by(self.runs, within):
            a, b = level.select(contrast.of), level.select(contrast.against or contrast.of)
            if not (within and a.frame.empty and b.frame.empty):
                for name in [self.spec.resolve(contrast.metric)] if one else self.spec.shown().values():
                    yield self._compare(contrast, a, b, self.runs.metric(name), self._name(within, key))

    def _compare(self, contrast: Contrast, a: Runs, b: Runs, metric: Metric, at: str) -> Compared:
        spec, labels = self.spec, {metric: label for label, metric in self.shown.items()}
        other = self.runs.metric(spec.resolve(contrast.against_metric)) if contrast.against_metric else metric
        names = [labels.get(each, each.label) for each in (metric, other)]
        if fault := _fault(a, metric) or _fault(b, other):
            why = NotEstimable(fault)
            found = Comparison(metric, why, why, why if spec.margin else None)
        else:
            paired = spec.paired or a.frame["run"].tolist() == b.frame["run"].tolist()
            margin = None if self._is_check(metric) else spec.margin
            found = Comparison.of(a, b, metric, paired, margin, other)
        row = {"contrast": contrast.name} | ({"at": at} if at else {})
        row["metric"] = " against ".join(dict.fromkeys(names))
        both = replace(self.runs, frame=pd.concat([a.frame, b.frame]))
        quantity = Quantity(contrast.name, difference(found.difference, metric), both.frame, metric.name)
        if self._is_check(metric):
            return Compared(row, found, quantity)
        selectors = contrast.of, contrast.against or contrast.of
        sides = [self._name([*map(column_of, side)], [values[0] for values in side.values()]) for side in selectors]
        words = [self._subject(names[0], metric), "in", *(f"“{side}”" for side in sides)]
        if metric != other:
            named = [f"“{name}” in “{side}”" if side else f"“{name}”" for name, side in zip(names, sides, strict=True)]
            words = ["the mean", "for", *named]
        control = Control(both, metric, paired=spec.paired)

        def sentence(family: Family, tost_family: Family) -> str:
            subject, preposition, first, second = words
            text = found.sentence(family, subject, preposition, first, second, tost_family) + control.sentence(family)
            return f"With {at}, {text}" if at else capital(text)

        return Compared(row, found, quantity, sentence)


def _families(comparisons: Sequence[Comparison]) -> dict[str, tuple[Family, Family]]:
    """Return, by the metric's name, the family of the differences and that of their equivalence tests."""
    families = {}
    for name in {each.metric.name for each in comparisons}:
        own = [each for each in comparisons if each.metric.name == name]
        tosts = [part(each.equivalence, "p") for each in own if each.equivalence]
        families[name] = Family(each.p for each in own), Family(tosts)
    return families


def _column(metric: Metric) -> str:
    return parse(metric.name)[0].removeprefix("test_")


def _fault(side: Runs, metric: Metric) -> str:
    if apart := find_factors(side):
        return f"one side has cells that differ in {apart[0]}, which the analysis's `within` does not name"
    return explain_missing(side, metric.name)
