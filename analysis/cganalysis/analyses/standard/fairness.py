"""Scores by the fairness check's verdict."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.estimating import resolution
from cganalysis.analyses.plots import DotPlot, dots
from cganalysis.analyses.values import cell_mean, percent
from cganalysis.results.grouping import (
    describe_seeds,
    find_length_column,
    group_by,
    split_cells,
    split_data_sets,
    split_panels,
)
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, listed
from cganalysis.store.metrics import Metric

ITEMS = Metric("items", "share of the items")
VERDICTS = {"supported": "supported", "missing_cue": "no lexical cue", "missing_environment": "no environment"}
MAX_UNFOLDED = 14
EXPLANATION = (
    "An item is supported if the run's manifest has each of its words, links each to its category, and shows that "
    "category in the position that the item needs. The check reads no model. The verdicts hold different items in "
    "different runs, so a gap between them is a description, not an experiment."
)


def sections(chapters: Sequence[Runs]) -> Iterator[Section]:
    groups = chapters[0].sources.groups
    counts = groups[(groups["set"] == "gen") & (groups["grouping"] == "fairness")]
    if counts.empty:
        return
    counts = counts.pivot(index="run", columns="label", values="examples").reindex(columns=list(VERDICTS)).fillna(0)
    shares = counts.div(counts.sum(axis=1), axis=0)
    for chapter in chapters:
        # A masked language model's scores are of one hidden word, about which the check says nothing.
        parsers = chapter.done[chapter.values("surprisal_subject").isna()]
        checked = chapter.only(chapter.frame["cell"].isin(parsers["cell"][parsers["run"].isin(shares.index)]))
        yield from (_verdicts(runs, shares) for runs in split_data_sets(checked) if len(runs.frame))


def _verdicts(runs: Runs, shares: pd.DataFrame) -> Section:
    metric = runs.metric("em" if explain_missing(runs, "sem") else "sem")
    rows: list[dict[str, Any]] = []
    for cell in split_cells(runs):
        row: dict[str, Any] = {"cell": cell.title or "the only cell", "seeds": describe_seeds(cell)}
        for verdict, name in VERDICTS.items():
            row[f"items: {name}"] = percent(
                stats.mean(shares[verdict].reindex(cell.done["run"]), **resolution([cell], metric))
            )
            row[f"score: {name}"] = cell_mean(cell, cell.metric(f"{metric.name}[fairness={verdict}]")) or None
        rows.append(row)
    best = rows[pd.Series([cell.values(metric.name).mean() for cell in split_cells(runs)]).argmax()]
    parts = [
        f"{best[f'score: {name}']} on the {best[f'items: {name}'].bare} of items "
        + ("that the manifest supports" if verdict == "supported" else f"for which it has {name}")
        for verdict, name in VERDICTS.items()
        if best[f"score: {name}"]
    ]
    where = f"In the best cell ({best['cell']}), " if len(rows) > 1 else ""
    caption = (
        f"Each verdict's share of the items, and {metric.label} on them. Means over seeds, with 95% Wilson "
        "intervals. A score leaves out any seed that has no such item."
    )
    blocks: list[Block] = [EXPLANATION]
    for index, panel in enumerate(split_panels(runs)):
        if len(panel.levels("n_unique")) > 2 and not find_length_column(panel):
            about = f" ({panel.title})" if panel.title else ""
            score = f"{capital(metric.label)} by verdict{about}. A dot is a seed."
            blocks += [
                Figure(f"items-{index}", f"The items with each verdict{about}.", _plot(panel, shares, ITEMS)),
                Figure(f"scores-{index}", score, _plot(panel, shares, metric)),
            ]
    blocks.append(Table("verdicts", caption, rows, folded=len(rows) > MAX_UNFOLDED))
    finding = capital(f"{where}{metric.label} is {listed(parts)}.")
    return Section(runs, "Fair and unfair items", [finding], blocks)


def _plot(panel: Runs, shares: pd.DataFrame, metric: Metric) -> DotPlot:
    """Each verdict's score, or its share of the items, against N_unique."""
    frames = []
    for verdict, name in VERDICTS.items():
        for (size,), cell in group_by(panel, ["n_unique"]):
            if metric is ITEMS:
                own = cell.done["run"].map(shares[verdict])
                rows = dots(
                    cell, metric, mean=percent(stats.mean(own, **resolution([cell], cell.metric("em"))))
                ).assign(items=own)
            else:
                rows = dots(cell, metric._replace(name=f"{metric.name}[fairness={verdict}]"), metric.name)
            frames.append(rows.assign(n_unique=size, verdict=name))
    return DotPlot(pd.concat(frames), "n_unique", metric, "verdict")
