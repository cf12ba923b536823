"""Scores by the fairness check's verdict."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.estimating import make_stats_keywords
from cganalysis.analyses.plots import DotPlot, dots
from cganalysis.analyses.values import Value, summarize_cell, to_percent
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
from cganalysis.results.wording import capitalize, join_words
from cganalysis.store.metrics import Metric

ITEMS = Metric("items", "fraction of the items")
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
    fractions = counts.div(counts.sum(axis=1), axis=0)
    for chapter in chapters:
        # A masked language model's scores are of one hidden word, about which the check says nothing.
        parsers = chapter.done[chapter.values("surprisal_subject").isna()]
        checked = chapter.only(chapter.frame["cell"].isin(parsers["cell"][parsers["run"].isin(fractions.index)]))
        yield from (_write_section(runs, fractions) for runs in split_data_sets(checked) if len(runs.frame))


def _write_section(runs: Runs, fractions: pd.DataFrame) -> Section:
    """`fractions` has a row for each run, with the fraction of the items that has each verdict."""
    metric = runs.metric("em" if explain_missing(runs, "sem") else "sem")
    cells = split_cells(runs)
    rows = [_tabulate_cell(cell, fractions, metric) for cell in cells]
    blocks: list[Block] = [EXPLANATION]
    for index, panel in enumerate(split_panels(runs)):
        if len(panel.levels("n_unique")) > 2 and not find_length_column(panel):
            about = f" ({panel.title})" if panel.title else ""
            items, scores = _plot_verdicts(panel, fractions, metric)
            blocks.append(Figure(f"items-{index}", f"The items with each verdict{about}.", items))
            caption = f"{capitalize(metric.label)} by verdict{about}. A dot is a seed."
            blocks.append(Figure(f"scores-{index}", caption, scores))
    caption = (
        f"Each verdict's fraction of the items, and {metric.label} on them. Means over seeds, with 95% Wilson "
        "intervals. A score leaves out any seed that has no such item."
    )
    blocks.append(Table("verdicts", caption, rows, folded=len(rows) > MAX_UNFOLDED))
    best = rows[np.nanargmax([cell.values(metric.name).mean() for cell in cells])]
    where = f"In the best cell ({best['cell']}), " if len(rows) > 1 else ""
    finding = capitalize(f"{where}{metric.label} is {join_words(_describe_scores(best))}.")
    return Section(runs, "Fair and unfair items", [finding], blocks)


def _estimate_fraction(cell: Runs, fractions: pd.Series, metric: Metric) -> stats.Maybe[Value]:
    return to_percent(stats.mean(fractions.reindex(cell.done["run"]), **make_stats_keywords([cell], metric)))


def _tabulate_cell(cell: Runs, fractions: pd.DataFrame, metric: Metric) -> dict[str, Any]:
    row: dict[str, Any] = {"cell": cell.title or "the only cell", "seeds": describe_seeds(cell)}
    for verdict, name in VERDICTS.items():
        row[f"items: {name}"] = _estimate_fraction(cell, fractions[verdict], metric)
        row[f"score: {name}"] = summarize_cell(cell, cell.metric(f"{metric.name}[fairness={verdict}]")) or None
    return row


def _describe_scores(row: dict[str, Any]) -> Iterator[str]:
    for verdict, name in VERDICTS.items():
        if row[f"score: {name}"]:
            which = "that the manifest supports" if verdict == "supported" else f"for which it has {name}"
            yield f"{row[f'score: {name}']} on the {row[f'items: {name}'].without_interval} of items {which}"


def _plot_verdicts(panel: Runs, fractions: pd.DataFrame, metric: Metric) -> tuple[DotPlot, DotPlot]:
    """Plot each verdict's fraction of the items against N_unique, and its score."""
    cells, items, scores = group_by(panel, ["n_unique"]), [], []
    for verdict, name in VERDICTS.items():
        on_verdict = metric._replace(name=f"{metric.name}[fairness={verdict}]")
        for (size,), cell in cells:
            mean = _estimate_fraction(cell, fractions[verdict], metric)
            own = cell.done["run"].map(fractions[verdict])
            items.append(dots(cell, ITEMS, mean=mean).assign(items=own, n_unique=size, verdict=name))
            scores.append(dots(cell, on_verdict, metric.name).assign(n_unique=size, verdict=name))
    return (
        DotPlot(pd.concat(items), "n_unique", ITEMS, "verdict"),
        DotPlot(pd.concat(scores), "n_unique", metric, "verdict"),
    )
