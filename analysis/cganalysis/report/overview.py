"""The sections that draw on the others: ours against published numbers, and the storyboard."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from cganalysis.analyses.base import Published
from cganalysis.report import plots
from cganalysis.report.content import Board, Figure, Section, Table, Value, quoted
from cganalysis.report.scope import FULL_SCALE, Chapter, Scope, column_of, describe
from cganalysis.report.study import Study
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.store import metrics

MOST_UNFOLDED = 50


def storyboard(study: Study, sections: Sequence[Section]) -> Iterator[Section]:
    for scale in dict.fromkeys(section.scope.chapter.scale for section in sections):
        panels: dict[str, tuple[Figure, Scope]] = {}
        for section in sections:
            title = getattr(section.scope.analysis, "storyboard", "")
            figures = [block for block in section.blocks if isinstance(block, Figure)]
            if title and figures and section.scope.chapter.scale == scale:
                panels.setdefault(title, (figures[0], section.scope))
        if len(panels) > 1:
            name = "storyboard" if scale == FULL_SCALE else f"storyboard-{scale}"
            caption = f"The experiments in order. {plots.DOTS}"
            board = Board(name, caption, {title: panels[title][0] for title in sorted(panels)})
            yield Section(_across(study, [scope for _, scope in panels.values()]), "Storyboard", blocks=[board])


def published(study: Study, sections: Sequence[Section]) -> Iterator[Section]:
    scopes = [scope for scope in study.analyses if scope.analysis.published]
    rows = [_row(scope, entry, sections) for scope in scopes for entry in scope.analysis.published]
    if not rows:
        return
    text = (
        "Ours are measured in these runs. The published values are copied from their sources, whose training may "
        "differ. Where ours is not estimable, a published statistic of scores is shown as a fraction."
    )
    caption = "Our numbers, with 95% intervals over seeds, against the published ones."
    if any(row["scale"] != FULL_SCALE for row in rows):
        caption += " A row at a reduced scale, or with changed settings, is no reproduction."
    blocks: list[Any] = [text, Table("published", caption, pd.DataFrame(rows), folded=len(rows) > MOST_UNFOLDED)]
    yield Section(_across(study, scopes), "Against the published numbers", blocks=blocks)


def _across(study: Study, scopes: Sequence[Scope]) -> Scope:
    """The runs of several chapters, under all of their notices."""
    overrides = list(dict.fromkeys(override for scope in scopes for override in scope.chapter.overrides))
    chapter = Chapter("", overrides=overrides, planned=frozenset().union(*(s.chapter.planned for s in scopes)))
    return Scope(study, chapter, pd.concat(scope.runs for scope in scopes).drop_duplicates("run"))


def _row(scope: Scope, entry: Published, sections: Sequence[Section]) -> dict[str, Any]:
    chapter, analysis = scope.chapter, scope.analysis
    ours = _ours(scope, entry, [section for section in sections if section.scope.analysis is analysis])
    share = not entry.statistic and metrics.is_share(analysis.resolve(entry.metric))
    unit = ours if isinstance(ours, Value) else Value(0, percent=share)
    return {
        "grid": chapter.grid,
        "quantity": entry.label or _label(scope, entry),
        "ours": ours,
        "published": quoted(entry.value, percent=unit.percent, signed=unit.signed),
        "scale": f"{chapter.scale}, changed" if chapter.overrides else chapter.scale,
        "source": entry.source or analysis.source,
    }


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
    cells = describe([*map(column_of, entry.cells)], levels)
    return ", ".join(filter(None, [statistic, what if entry.metric or not statistic else "", cells]))
