"""The sections that draw on the others: the storyboard, and our numbers against the published ones."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis.analyses.base import Analysis, Published
from cganalysis.analyses.blocks import Figure, MultiPanelFigure, Section, Table
from cganalysis.analyses.plots import DOTS
from cganalysis.analyses.values import Value, quote_published, summarize_cell
from cganalysis.results.columns import resolve_column
from cganalysis.results.grouping import count_cells
from cganalysis.results.runs import FULL_SCALE, GridReport, Runs
from cganalysis.results.wording import describe_levels
from cganalysis.stats import Maybe, NotEstimable

MAX_UNFOLDED = 50


def make_storyboards(sections: Sequence[Section]) -> Iterator[Section]:
    for scale in dict.fromkeys(section.runs.grid.scale for section in sections):
        panels: dict[str, tuple[Figure, Runs]] = {}
        for section in sections:
            figures = [block for block in section.blocks if isinstance(block, Figure)]
            if section.spec.storyboard and figures and section.runs.grid.scale == scale:
                panels.setdefault(section.spec.storyboard, (figures[0], section.runs))
        if len(panels) > 1:
            name = "storyboard" if scale == FULL_SCALE else f"storyboard-{scale}"
            board = MultiPanelFigure(
                name, f"The experiments in order. {DOTS}", {key: panels[key][0] for key in sorted(panels)}
            )
            yield Section(_join_chapters([runs for _, runs in panels.values()]), "Storyboard", blocks=[board])


def compare_with_published(declared: Sequence[tuple[Analysis, Runs]], sections: Sequence[Section]) -> Iterator[Section]:
    """`declared` has each spec with the runs of its grid."""
    rows = [_compare(spec, runs, entry, sections) for spec, runs in declared for entry in spec.published]
    if not rows:
        return
    text = (
        "Ours are measured in these runs. The published values are copied from their sources, whose training may "
        "differ. Where ours is not estimable, a published statistic of scores is shown as a fraction."
    )
    caption = "Our numbers, with 95% intervals over seeds, against the published ones."
    if any(row["scale"] != FULL_SCALE for row in rows):
        caption += " A row whose runs a scale shrinks, or that has changed settings, is no reproduction."
    table = Table("published", caption, rows, folded=len(rows) > MAX_UNFOLDED)
    quoting = _join_chapters([runs for spec, runs in declared if spec.published])
    yield Section(quoting, "Against the published numbers", blocks=[text, table])


def _join_chapters(subsets: Sequence[Runs]) -> Runs:
    """Return the runs of several chapters, under all of their notices."""
    overrides = list(dict.fromkeys(override for runs in subsets for override in runs.grid.overrides))
    grid = GridReport(overrides=overrides, planned=frozenset().union(*(runs.grid.planned for runs in subsets)))
    return replace(
        subsets[0], frame=pd.concat(runs.frame for runs in subsets).drop_duplicates("run"), grid=grid, title=""
    )


def _compare(spec: Analysis, runs: Runs, entry: Published, sections: Sequence[Section]) -> dict[str, Any]:
    ours = _find_ours(spec, runs.select(spec.where).select(entry.cells), entry, sections)
    unit = ours or Value(0, percent=not entry.statistic and runs.metric(spec.resolve_metric(entry.metric)).is_share)
    return {
        "grid": runs.grid.name,
        "quantity": entry.label or _name_quantity(spec, runs, entry),
        "ours": ours,
        "published": quote_published(entry.value, percent=unit.percent, signed=unit.signed),
        "scale": f"{runs.grid.scale}, changed" if runs.grid.overrides else runs.grid.scale,
        "source": entry.source or spec.source,
    }


def _find_ours(spec: Analysis, chosen: Runs, entry: Published, sections: Sequence[Section]) -> Maybe[Value]:
    metric = spec.resolve_metric(entry.metric)
    if chosen.frame.empty:
        return NotEstimable("no such cell has been run at this scale")
    if not entry.statistic:
        several = NotEstimable("several cells match, and the entry's `cells` does not say which")
        return several if count_cells(chosen) > 1 else summarize_cell(chosen, chosen.metric(metric))
    own = [quantity for section in sections if section.spec is spec for quantity in section.quantities]
    named = [quantity for quantity in own if quantity.statistic == entry.statistic and quantity.metric in ("", metric)]
    found = [quantity.value for quantity in named if quantity.rows["run"].isin(chosen.frame["run"]).any()]
    if len(found) > 1:
        return NotEstimable("there are several, and the entry's `cells` does not say which")
    return found[0] if found else NotEstimable("its analysis gives no such statistic for these runs")


def _name_quantity(spec: Analysis, runs: Runs, entry: Published) -> str:
    names = getattr(spec, "labels", {})
    metric = runs.metric(spec.resolve_metric(entry.metric))
    levels = [names.get(values[0], values[0]) for values in entry.cells.values()]
    cells = describe_levels([resolve_column(name) for name in entry.cells], levels)
    what = next((label for label, shown in spec.describe_metrics(runs.metric).items() if shown == metric), metric.label)
    statistic = entry.statistic.replace("eta_sq", "partial eta squared of")
    parts = [statistic, cells] if statistic and not entry.metric else [statistic, what, cells]
    return ", ".join(part for part in parts if part)
