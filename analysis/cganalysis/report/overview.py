"""The sections that draw on the others: ours against published numbers, and the storyboard."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis import metrics
from cganalysis.analyses.base import Published
from cganalysis.report import plots
from cganalysis.report.content import Board, Figure, Section, Table, Value, counted, quoted
from cganalysis.report.scope import FULL_SCALE, Scope, column_of, describe
from cganalysis.report.study import Study
from cganalysis.stats import Maybe, NotEstimable


def storyboard(study: Study, sections: Sequence[Section]) -> Iterator[Section]:
    for scale in dict.fromkeys(section.scope.chapter.scale for section in sections):
        panels: dict[str, tuple[Figure, Scope]] = {}
        for section in sections:
            title = getattr(section.scope.analysis, "storyboard", "")
            figures = [block for block in section.blocks if isinstance(block, Figure)]
            if title and figures and section.scope.chapter.scale == scale:
                panels.setdefault(title, (figures[0], section.scope))
        if len(panels) > 1:
            runs = pd.concat(scope.runs for _, scope in panels.values()).drop_duplicates("run")
            caption = f"The experiments in order. {plots.DOTS}"
            board = Board(_named("storyboard", scale), caption, {title: panels[title][0] for title in sorted(panels)})
            yield Section(replace(study.whole, runs=runs), "Storyboard", blocks=[board])


def published(study: Study, sections: Sequence[Section]) -> Iterator[Section]:
    rows, scopes = [], [scope for scope in study.analyses if scope.analysis.published]
    for scope in scopes:
        own = [section for section in sections if section.scope.analysis is scope.analysis]
        for entry in scope.analysis.published:
            ours = _ours(scope, entry, own)
            # A statistic's unit is known only from ours.
            share = not entry.statistic and metrics.is_share(scope.analysis.resolve(entry.metric))
            like = ours if isinstance(ours, Value) else Value(0, percent=share)
            row: dict[str, Any] = {"grid": scope.chapter.grid, "scale": scope.chapter.scale}
            row |= {"quantity": entry.label or _label(scope, entry), "ours": ours}
            row |= {"published": quoted(entry.value, percent=like.percent, signed=like.signed)}
            rows.append(row | {"source": entry.source or scope.analysis.source})
    if rows:
        reduced = any(row["scale"] != FULL_SCALE for row in rows)
        text = (
            f"The grids state {counted(len(rows), 'published value')}. Ours are measured in these runs, with 95% "
            "intervals over seeds; the published ones are copied from their sources, whose training may differ."
        )
        text += " A row at a reduced scale comes from a smaller experiment, and is no reproduction." * reduced
        table = Table("published", "Our numbers against the published ones.", pd.DataFrame(rows))
        runs = pd.concat(scope.runs for scope in scopes).drop_duplicates("run")
        yield Section(replace(study.whole, runs=runs), "Against the published numbers", blocks=[text, table])


def _named(name: str, scale: str) -> str:
    return name if scale == FULL_SCALE else f"{name}-{scale}"


def _ours(scope: Scope, entry: Published, sections: Sequence[Section]) -> Maybe[Value]:
    chosen, metric = scope.where(scope.analysis.where).where(entry.cells), scope.analysis.resolve(entry.metric)
    if chosen.runs.empty:
        return NotEstimable("no such cell has been run at this scale")
    if not entry.statistic:
        several = NotEstimable("several cells match, and the entry's `cells` does not say which")
        return several if chosen.runs["cell"].nunique() > 1 else chosen.mean(metric)
    found = [
        quantity.value
        for section in sections
        for quantity in section.quantities
        if quantity.statistic == entry.statistic
        and quantity.metric in ("", metric)
        and quantity.runs["run"].isin(chosen.runs["run"]).any()
    ]
    if len(found) > 1:
        return NotEstimable("there are several, and the entry's `cells` does not say which")
    return found[0] if found else NotEstimable("its analysis gives no such statistic for these runs")


def _label(scope: Scope, entry: Published) -> str:
    names = getattr(scope.analysis, "labels", {})
    levels = [names.get(values[0], values[0]) for values in entry.cells.values()]
    metric = scope.analysis.resolve(entry.metric)
    what = next((label for label, name in scope.analysis.shown().items() if name == metric), metrics.label(metric))
    statistic = entry.statistic.replace("eta_sq", "partial eta squared of")
    parts = [statistic, what * (not statistic or bool(entry.metric)), describe([*map(column_of, entry.cells)], levels)]
    return ", ".join(filter(None, parts))
