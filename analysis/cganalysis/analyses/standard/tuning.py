"""The searches that chose each cell's tuned settings. They show dev scores alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.plots import NO_AXIS_TITLE, NO_LEGEND_TITLE, DotPlot, dots
from cganalysis.analyses.values import Value, to_score
from cganalysis.results.grouping import group_by, split_cells
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, describe_levels, format_level, join_words, name_column, pluralize
from cganalysis.store.layout import cell_of
from cganalysis.store.metrics import Metric
from cganalysis.store.tuning import list_searches, rank_cells, select_compared_runs

MAX_DRAWN = 12
MAX_NAMED = 4
MAX_UNFOLDED = 30


class Search(NamedTuple):
    title: str
    keys: list[str]
    metric: str
    runs: Runs
    """Of all its cells."""
    ranked: pd.DataFrame
    """Each cell's tuned settings and dev scores, the best first."""

    @property
    def edges(self) -> list[str]:
        """Where the best value of a number is the least or the greatest that was tried, unless that is 0."""
        if len(self.ranked) < 2:
            return []
        edges = []
        for key in self.keys:
            values = self.ranked[key]
            best = values.iloc[0]
            is_number = pd.api.types.is_numeric_dtype(values) and values.dtype != bool
            if is_number and best != 0 and best in (values.min(), values.max()):
                end = "largest" if best == values.max() else "smallest"
                edges.append(f"{name_column(key)} {format_level(key, best)} is the {end} tried")
        return edges


def find_searches(runs: Runs) -> list[Search]:
    """Return the search that each of these cells won."""
    loaded, launches = runs.sources.frame, runs.sources.launches
    by_cell = defaultdict(list)
    for search in list_searches(launches) + [each for launch in launches for each in list_searches([launch])]:
        for cell_id in search["cells"]:
            by_cell[cell_id].append(search)
    if by_cell.keys().isdisjoint(runs.frame["cell"].tolist()):
        return []
    planned = {cell_of(run) for run in runs.grid.planned}
    won = []
    for cell in split_cells(runs):
        cell_id = cell.frame["cell"].iloc[0]
        # The chapter's own search comes first, and then the widest.
        for search in sorted(by_cell[cell_id], key=lambda s: (not planned.issuperset(s["cells"]), -len(s["cells"]))):
            ranked = rank_cells(search, loaded)
            if cell_id in ranked.index[:1]:
                rows = select_compared_runs(search, loaded)
                ranked = ranked.join(rows.groupby("cell")[search["keys"]].first())
                won.append(Search(cell.title, search["keys"], search["metric"], replace(runs, frame=rows), ranked))
                break
    return won


def warn_of_edges(searches: Sequence[Search]) -> str:
    """Return the warning that a wider range might do better. It is empty if no search calls for it."""
    titles_by_edge = defaultdict(list)
    for search in searches:
        if search.edges:
            titles_by_edge[" and ".join(search.edges)].append(search.title)
    if not titles_by_edge:
        return ""
    edges = [edge + _name_cells(titles) for edge, titles in titles_by_edge.items()]
    if len(edges) > MAX_NAMED:
        edges[MAX_NAMED:] = [f"and {len(edges) - MAX_NAMED} more such"]
    return (
        f"The best value is at the edge of its range: {'; '.join(edges)}. A value beyond it may do better, so widen "
        "the range."
    )


def _name_cells(titles: list[str]) -> str:
    quoted = [f"“{title}”" for title in titles if title]
    if not quoted:
        return ""
    return f" for {join_words(quoted) if len(quoted) <= MAX_NAMED else pluralize(len(quoted), 'cell')}"


def sections(chapters: Sequence[Runs]) -> Iterator[Section]:
    for runs in chapters:
        searches = find_searches(runs)
        if searches:
            yield _write_section(runs, searches)


def _write_section(runs: Runs, searches: list[Search]) -> Section:
    keys = list(dict.fromkeys(key for search in searches for key in search.keys))
    metric = runs.metric(f"dev_{searches[0].metric}")
    finding = (
        f"In {pluralize(len(searches), 'cell')}, {join_words(keys)} was tuned by {metric.label}, and every other "
        f"section uses the best value's runs. {warn_of_edges(searches)}"
    )
    blocks: list[Block] = [_draw(searches, keys, metric)] if len(searches) <= MAX_DRAWN else []
    rows = [row for search in searches for row in _list_values_tried(search, metric)]
    caption = "Means over seeds on the dev set. A value that fails less often wins, and the dev loss settles a tie."
    blocks.append(Table("tuning", caption, rows, folded=len(rows) > MAX_UNFOLDED))
    return Section(runs, "Tuning", [finding.strip()], blocks)


def _list_values_tried(search: Search, metric: Metric) -> Iterator[dict[str, Any]]:
    for cell_id, tried in search.ranked.sort_values(search.keys).to_dict("index").items():
        row: dict[str, Any] = {"cell": search.title or "all"}
        row |= {name_column(key): format_level(key, tried[key]) for key in search.keys}
        row[metric.label] = None if pd.isna(tried["score"]) else Value(tried["score"], percent=metric.is_share)
        row["dev loss"] = None if pd.isna(tried["loss"]) else Value(tried["loss"])
        row |= {"runs": tried["runs"], "failed runs": tried["failed"]}
        yield row | {"chosen": "yes" if cell_id == search.ranked.index[0] else ""}


def _draw(searches: list[Search], keys: list[str], metric: Metric) -> Figure:
    x = keys[0] if len(keys) == 1 else NO_AXIS_TITLE
    frames = []
    for search in searches:
        for levels, cell in group_by(search.runs, search.keys):
            tried = format_level(x, levels[0]) if len(keys) == 1 else describe_levels(search.keys, levels)
            mean = to_score(cell.values(metric.name).mean(), metric)
            frames.append(dots(cell, metric, mean=mean).assign(**{x: tried, NO_LEGEND_TITLE: search.title}))
    caption = f"{capitalize(metric.label)} for each value tried. A dot is a seed, and an open mark is the mean."
    return Figure("tuning", caption, DotPlot(pd.concat(frames), x, metric, NO_LEGEND_TITLE))
