"""The searches that chose each cell's tuned settings. They show dev scores alone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.plots import DotPlot, dots
from cganalysis.analyses.values import Value, score
from cganalysis.results.grouping import group_by, split_cells
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, counted, describe, heading, level_text, listed
from cganalysis.store.layout import cell_of
from cganalysis.store.tuning import compared_runs, ranking, searches_of

MAX_DRAWN, MAX_NAMED, MAX_UNFOLDED = 12, 4, 30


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
        found = []
        for key in self.keys if len(self.ranked) > 1 else ():
            best, values = self.ranked[key].iloc[0], self.ranked[key]
            if pd.api.types.is_numeric_dtype(values) and values.dtype != bool and best in (values.min(), values.max()):
                end = "largest" if best == values.max() else "smallest"
                found += [f"{heading(key)} {level_text(key, best)} is the {end} tried"] * bool(best)
        return found


def searches(runs: Runs) -> list[Search]:
    """Return the search that each of these cells won."""
    loaded, launches, found = runs.sources.frame, runs.sources.launches, []
    planned, by_cell = set(map(cell_of, runs.grid.planned)), defaultdict(list)
    for search in searches_of(launches) + [each for launch in launches for each in searches_of([launch])]:
        for identity in search["cells"]:
            by_cell[identity].append(search)
    for cell in split_cells(runs) if by_cell and len(runs.frame) else ():
        identity = cell.frame["cell"].iloc[0]
        # The chapter's own search comes first, and then the widest.
        for search in sorted(by_cell[identity], key=lambda s: (not planned.issuperset(s["cells"]), -len(s["cells"]))):
            if identity in (ranked := ranking(search, loaded)).index[:1]:
                rows = compared_runs(search, loaded)
                ranked = ranked.join(rows.groupby("cell")[search["keys"]].first())
                found.append(Search(cell.title, search["keys"], search["metric"], replace(runs, frame=rows), ranked))
                break
    return found


def at_an_edge(found: Sequence[Search]) -> str:
    """The warning that a wider range might do better. It is empty if no search calls for it."""
    cells: dict[str, list[str]] = {}
    for each in found:
        if each.edges:
            cells.setdefault(" and ".join(each.edges), []).extend([f"“{each.title}”"] * bool(each.title))
    edges = [f"{edge} for {_some(titles)}" if titles else edge for edge, titles in cells.items()]
    rest = [f"and {len(edges) - MAX_NAMED} more such"] * (len(edges) > MAX_NAMED)
    warning = f"The best value is at the edge of its range: {'; '.join(edges[:MAX_NAMED] + rest)}."
    return f"{warning} A value beyond it may do better, so widen the range." * bool(edges)


def _some(titles: list[str]) -> str:
    return listed(titles) if len(titles) <= MAX_NAMED else counted(len(titles), "cell")


def sections(chapters: Sequence[Runs]) -> Iterator[Section]:
    for runs in chapters:
        if found := searches(runs):
            yield _section(runs, found)


def _section(runs: Runs, found: list[Search]) -> Section:
    keys = list(dict.fromkeys(key for each in found for key in each.keys))
    metric = runs.metric(f"dev_{found[0].metric}")
    finding = (
        f"In {counted(len(found), 'cell')}, {listed(keys)} was tuned by {metric.label}, and every other section uses "
        f"the best value's runs. {at_an_edge(found)}"
    )
    rows = [
        {"cell": each.title or "all"}
        | {heading(key): level_text(key, row[key]) for key in each.keys}
        | {metric.label: _known(row["score"], metric.is_share), "dev loss": _known(row["loss"], False)}
        | {"runs": row["runs"], "failed runs": row["failed"]}
        | {"chosen": "yes" if cell == each.ranked.index[0] else ""}
        for each in found
        for cell, row in each.ranked.sort_values(each.keys).to_dict("index").items()
    ]
    caption = "Means over seeds on the dev set. A value that fails less often wins, and the dev loss settles a tie."
    blocks: list[Block] = [Table("tuning", caption, rows, folded=len(rows) > MAX_UNFOLDED)]
    if len(found) <= MAX_DRAWN:
        frames = [
            dots(cell, metric, mean=score(cell.values(metric.name).mean(), metric)).assign(
                **{" ": describe(each.keys, key) if len(keys) > 1 else level_text(keys[0], key[0]), "  ": each.title}
            )
            for each in found
            for key, cell in group_by(each.runs, each.keys)
        ]
        frame = pd.concat(frames).rename(columns={" ": (x := keys[0] if len(keys) == 1 else " ")})
        caption = f"{capital(metric.label)} for each value tried. A dot is a seed, and an open mark is the mean."
        blocks.insert(0, Figure("tuning", caption, DotPlot(frame, x, metric, "  " * (len(found) > 1))))
    return Section(runs, "Tuning", [finding.strip()], blocks)


def _known(number: float, is_share: bool) -> Value | None:
    return None if pd.isna(number) else Value(number, percent=is_share)
