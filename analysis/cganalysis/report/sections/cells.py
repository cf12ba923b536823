"""Cells side by side, with the contrasts between them and any published means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cganalysis import stats
from cganalysis.analyses.base import Contrast
from cganalysis.analyses.cells import Cells
from cganalysis.report import comparison, plots
from cganalysis.report.content import Figure, P, Quantity, Section, Table, Value, capital, p_value, quoted
from cganalysis.report.scope import LENGTHS, Scope, column_of, describe, heading, level_text
from cganalysis.report.study import Study
from cganalysis.stats import NotEstimable
from cganalysis.stats.estimates import ALPHA
from cganalysis.store import metrics

ORDER = 10
MOST_DRAWN = 48
MOST_SENTENCES = 4


@dataclass
class Compared:
    row: dict[str, Any]
    quantity: Quantity
    sentence: str
    """Empty for a fact about the manifests, which only checks the manipulation."""


def sections(study: Study) -> Iterator[Section]:
    yield from map(_section, study.declared(Cells))
    for whole in study.undeclared:
        for scope in whole.data_sets():
            by = scope.factors()
            only_doses = set(by) <= {"n_unique", *LENGTHS} and "n_unique" in by
            if not only_doses and 0 < scope.runs["cell"].nunique() <= MOST_DRAWN:
                analysis = Cells(kind="cells", by=by or ["cell"]).model_copy(update={"metric": scope.metric})
                yield _section(replace(scope, analysis=analysis))


def _section(scope: Scope) -> Section:
    analysis: Cells = scope.analysis
    title = scope.heading("The cells compared" if scope.runs["cell"].nunique() != 1 else "The score")
    if all(reasons := [scope.lacks(metric) for metric in analysis.shown().values()]):
        return Section(scope, title, [f"The mean is {NotEstimable(reasons[0])}."])
    given = [column for column in map(column_of, analysis.by) if any(level != "" for level in scope.levels(column))]
    by = scope.factors(given)
    cells = scope.split(by)
    means = Table("means", "Means over seeds, with 95% t intervals.", pd.DataFrame([_row(by, *cell) for cell in cells]))
    contrasts = [list(_contrasts(scope, contrast)) for contrast in analysis.contrasts]
    compared = [one for found in contrasts for one in found]
    _correct(compared)
    findings = []
    for found in contrasts:
        if sentences := [one.sentence for one in found if one.sentence]:
            if rest := sentences[MOST_SENTENCES:]:
                sentences[MOST_SENTENCES:] = [f"The table has {len(rest)} more."]
            findings.append(" ".join(sentences))
    blocks: list[Any] = [*_figures(scope, by), means, *([_contrast_table(analysis, compared)] if compared else [])]
    return Section(scope, title, findings or [_range(scope, by, cells)], blocks, [one.quantity for one in compared])


def _name(scope: Scope, by: Sequence[str], key: Sequence[Any]) -> str:
    return describe(by, [scope.analysis.labels.get(level, level) for level in key])


def _is_check(scope: Scope, metric: str) -> bool:
    return metric in scope.study.facts and metric != scope.metric


def _row(by: list[str], key: tuple[Any, ...], cell: Scope) -> dict[str, Any]:
    analysis: Cells = cell.analysis
    texts = [analysis.labels.get(level, level_text(column, level)) for column, level in zip(by, key, strict=True)]
    row: dict[str, Any] = dict(zip(map(heading, by), texts, strict=True)) | {"seeds": cell.seeds}
    for label, metric in analysis.shown().items():
        row[label] = cell.mean(metric)
        entries = [e for e in analysis.published if not e.statistic and analysis.resolve(e.metric) == metric]
        if entries:
            own = [entry for entry in entries if cell.runs["run"].isin(cell.where(entry.cells).runs["run"]).all()]
            row[f"{label}, published"] = quoted(own[0].value, percent=metrics.is_share(metric)) if own else None
    return row


def _range(scope: Scope, by: list[str], cells: list[tuple[tuple[Any, ...], Scope]]) -> str:
    label, metric = next(item for item in scope.analysis.shown().items() if not scope.lacks(item[1]))
    means = [(cell.mean(metric), _name(scope, by, key)) for key, cell in cells]
    found = sorted(((value, name) for value, name in means if isinstance(value, Value)), key=lambda pair: pair[0].value)
    (least, worst), (most, best) = found[0], found[-1]
    subject = capital(_subject(label, metric))
    if least.value == most.value:
        return f"{subject} is {most.bare} in every cell." if len(found) > 1 else f"{subject} is {most}."
    return f"{subject} ranges from {least} in “{worst}” to {most} in “{best}”."


def _subject(label: str, metric: str) -> str:
    column, grouping, _ = metrics.parse(metric)
    if label == metrics.label(metric):
        return label
    return f"{metrics.label(column)} on “{label}”" if grouping else f"“{label}”"


def _figures(scope: Scope, by: list[str]) -> Iterator[Figure]:
    """With one factor, a score's groups share a figure, and so do the probes."""
    together: dict[str, dict[str, str]] = {}
    for label, metric in scope.analysis.shown().items():
        if not (scope.lacks(metric) or _is_check(scope, metric)):
            kind = metrics.parse(metric).column.removeprefix("test_") if metrics.is_share(metric) else ""
            together.setdefault(kind if len(by) <= 1 else label, {})[label] = metric
    for chosen in together.values():
        caption = f"{capital('; '.join(chosen))}. {plots.DOTS}"
        yield Figure(f"means-{next(iter(chosen))}", caption, partial(_draw, scope, by, chosen))


def _draw(scope: Scope, by: list[str], chosen: dict[str, str], axes: Axes) -> None:
    """Along the axis go the metrics if there are several, and otherwise the first factor. The rest make series."""
    y, along = next(iter(chosen.values())), by[:1] if len(chosen) == 1 else []
    series, frames = by[len(along) :], []
    for label, metric in chosen.items():
        for key, cell in scope.split(by):
            levels = ["unset" if pd.isna(level) else scope.analysis.labels.get(level, level) for level in key]
            name = levels[-1] if len(series) == 1 else _name(scope, series, key[len(along) :])
            frames.append(pd.DataFrame({y: cell.values(metric), "x": levels[0] if along else label, "series": name}))
    x, key_name = along[0] if along else " ", series[0] if len(series) == 1 else "  "
    plots.dots(axes, pd.concat(frames).rename(columns={"x": x, "series": key_name}), x, y, key_name if series else None)
    if len(chosen) > 1:
        columns = {metrics.parse(metric).column.removeprefix("test_") for metric in chosen.values()}
        axes.set_ylabel(plots.axis_label(*columns) if len(columns) == 1 else "Value")
    elif (constants := scope.values(f"constant_{y}")).nunique() == 1:
        plots.floor(axes, constants.max())


def _contrasts(scope: Scope, contrast: Contrast) -> Iterator[Compared]:
    analysis: Cells = scope.analysis
    within = [column for column in map(column_of, analysis.within) if scope.levels(column)]
    one = contrast.metric or contrast.against_metric
    for key, level in scope.split(within):
        a, b = level.where(contrast.of), level.where(contrast.against or contrast.of)
        if within and a.runs.empty and b.runs.empty:
            continue
        for metric in [analysis.resolve(contrast.metric)] if one else analysis.shown().values():
            yield _compare(contrast, a, b, metric, _name(scope, within, key))


def _compare(contrast: Contrast, a: Scope, b: Scope, metric: str, at: str) -> Compared:
    analysis: Cells = a.analysis
    other = analysis.resolve(contrast.against_metric) if contrast.against_metric else metric
    labels = {metric: label for label, metric in analysis.shown().items()}
    names = [labels.get(name, metrics.label(name)) for name in (metric, other)]
    first, second, fault = a.sample(metric), b.sample(other), _fault(a, metric) or _fault(b, other)
    paired = analysis.paired or a.runs["run"].tolist() == b.runs["run"].tolist()
    estimate = NotEstimable(fault) if fault else stats.contrast(first, second, paired=paired)
    row: dict[str, Any] = {"contrast": contrast.name, "at": at} if at else {"contrast": contrast.name}
    row["metric"] = " against ".join(dict.fromkeys(names))
    row |= comparison.row(estimate, metric, estimate if fault else stats.cohens_d(first, second))
    quantity = Quantity(contrast.name, row["difference"], pd.concat([a.runs, b.runs]), metric)
    if _is_check(a, metric):
        return Compared(row, quantity, "")
    sides = [_side(a, selector) for selector in (contrast.of, contrast.against or contrast.of)]
    if metric == other:
        sentence = comparison.sentence(estimate, metric, _subject(names[0], metric), "in", *(f"“{s}”" for s in sides))
    else:
        both = [f"“{name}” in “{side}”" if side else f"“{name}”" for name, side in zip(names, sides, strict=True)]
        sentence = comparison.sentence(estimate, metric, "the mean", "for", *both)
    if analysis.margin:
        tost = estimate if isinstance(estimate, NotEstimable) else stats.equivalence(estimate, analysis.margin)
        row["TOST p"] = tost if isinstance(tost, NotEstimable) else p_value(tost.p)
        row["verdict"] = tost if isinstance(tost, NotEstimable) else tost.verdict
        sentence += comparison.verdict(tost, metric)
    return Compared(row, quantity, f"With {at}, {sentence}" if at else capital(sentence))


def _fault(side: Scope, metric: str) -> str:
    if apart := side.factors():
        return f"one side has cells that differ in {apart[0]}, which the analysis's `within` does not name"
    return side.lacks(metric)


def _side(scope: Scope, selector: dict[str, list[Any]]) -> str:
    return _name(scope, [*map(column_of, selector)], [values[0] for values in selector.values()])


def _correct(compared: list[Compared]) -> None:
    """Add Holm's p to each test among several, and say so where a difference does not survive it."""
    tested = [one for one in compared if one.sentence and isinstance(one.row["p"], P)]
    if len(tested) < 2:
        return
    for one, p in zip(tested, stats.holm([one.row["p"].value for one in tested]), strict=True):
        one.row["Holm p"] = P(p)
        if one.row["p"].value < ALPHA <= p:
            one.sentence += f" That may be chance: after Holm's correction for {len(tested)} contrasts, p is {P(p)}."


def _contrast_table(analysis: Cells, compared: list[Compared]) -> Table:
    frame = pd.DataFrame([one.row for one in compared])
    if "Holm p" in frame:
        frame.insert(list(frame).index("p") + 1, "Holm p", frame.pop("Holm p"))
    method = "paired by seed" if analysis.paired else "by Welch's t, or paired where both sides are the same runs"
    return Table("contrasts", f"Differences with 95% intervals, {method}. {comparison.UNPAIRED_D}", frame)
