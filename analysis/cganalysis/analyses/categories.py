"""A score against the category of the examples, such as their length, with a series for each cell."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.comparison import word_means_caption
from cganalysis.analyses.plots import DOTS, DotPlot
from cganalysis.analyses.specs import Categories
from cganalysis.analyses.values import Value, summarize_cell, to_score
from cganalysis.results.examples import sampled_scores
from cganalysis.results.grouping import count_cells, find_factors, group_by, split_data_sets
from cganalysis.results.measured import explain_missing, find_main_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import NUMBER, capitalize, describe_levels, name_column, natural_order
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.store.metrics import Metric, split_column

MAX_CELLS = 12
MAX_LABELS = 200
MAX_UNFOLDED = 25
MIN_UNDECLARED_LABELS = 3
MAX_NAMED_CELLS = 5
LENGTH_SETTING = "data.max_length"
"""The longest training example of a benchmark whose categories are lengths."""
PARTITIONS = (
    "An example is iid if the run's training examples have all of its pairs, near_ood if they have at least half, "
    "far_ood if they have fewer, and depth_ood if it is deeper than any of them."
)


def sections(spec: Categories, runs: Runs) -> Iterator[Section]:
    for data_set in split_data_sets(runs):
        yield analyse(data_set, data_set.metric(spec.metric), spec.grouping)


def undeclared(runs: Runs) -> Iterator[Section]:
    """Only where the categories are numbers, and so have an order."""
    for data_set in split_data_sets(runs):
        if count_cells(data_set) <= MAX_CELLS:
            metric = data_set.metric(find_main_metric(data_set))
            labels = _find_scores(data_set, metric, "category")["label"].unique()
            if MIN_UNDECLARED_LABELS <= len(labels) <= MAX_LABELS and _are_numbers(labels):
                yield analyse(data_set, metric, "category")


def analyse(runs: Runs, metric: Metric, grouping: str) -> Section:
    rows = _find_scores(runs, metric, grouping)
    labels = sorted(rows["label"].unique(), key=natural_order)
    axis = "length" if grouping == "category" and runs.levels(LENGTH_SETTING) and _are_numbers(labels) else grouping
    title = f"{capitalize(metric.label)} by {axis}"
    fault = _explain_fault(runs, metric, grouping, labels)
    if fault:
        return Section(runs, title, [f"The score by {axis} is {NotEstimable(fault)}."])
    named = len(runs.levels("cell_name")) == count_cells(runs) > 1
    by = find_factors(runs, ["cell_name"] if named else [])
    legend = by[0] if len(by) == 1 else "cell_name"
    cells, means, frames = {}, {}, []
    for levels, cell in group_by(runs, by):
        own = rows[rows["run"].isin(cell.done["run"])]
        if len(own):
            cells[cell.title], means[cell.title] = cell, _estimate_means(cell, own, metric, grouping)
            series = levels[0] if len(by) == 1 and not pd.isna(levels[0]) else describe_levels(by, levels) or "unset"
            frames.append(own.assign(mean=own["label"].map(means[cell.title]), **{legend: series}))
    points = pd.concat(frames).rename(columns={"score": metric.name})
    points = points.sort_values("label", key=lambda column: column.map(labels.index), kind="stable")
    points[axis] = pd.to_numeric(points["label"]) if _are_numbers(labels) else points["label"].replace("", "(none)")
    plot = DotPlot(points, axis, metric, legend if by else "", scale="linear" if _are_numbers(labels) else "category")
    caption = f"{capitalize(metric.label)} against the {axis} of the evaluation examples. {DOTS}"
    if grouping == "partition":
        caption += f" {PARTITIONS}"
    trained_on = runs.levels(LENGTH_SETTING) if axis == "length" else []
    if len(trained_on) == 1:
        caption += f" The longest training examples have length {trained_on[0]:g}."
        findings = _word_lengths(cells, metric, labels, trained_on[0])
    else:
        findings = [_word_overall(cells, metric, f"Over every {axis}"), _word_ends(means, labels, axis, metric)]
    blocks: list[Block] = [Figure(f"against-{axis}", caption, plot), _tabulate_means(means, labels, axis, metric)]
    return Section(runs, title, findings, blocks)


def _find_scores(runs: Runs, metric: Metric, grouping: str) -> pd.DataFrame:
    """Return the `run`, `label`, `examples` and `score` of each finished run on each group."""
    groups = runs.sources.groups
    evaluation_set, column = split_column(metric.name, groups["set"].unique())
    wanted = (groups["set"] == evaluation_set) & (groups["grouping"] == grouping) & groups["run"].isin(runs.done["run"])
    rows = groups[wanted].reindex(columns=["run", "label", "examples", column]).dropna()
    seeds = runs.done.reindex(columns=["run", "seed"]).set_index("run")["seed"]
    return rows.rename(columns={column: "score"}).assign(seed=rows["run"].map(seeds))


def _are_numbers(labels: Iterable[str]) -> bool:
    return all(re.fullmatch(NUMBER, label) for label in labels)


def _explain_fault(runs: Runs, metric: Metric, grouping: str, labels: Sequence[str]) -> str:
    if not labels:
        return explain_missing(runs, metric.name) or (
            f"these runs have no {metric.name} by {grouping}. A copy of a store needs its groups.csv"
        )
    if len(labels) > MAX_LABELS:
        return f"{grouping} has {len(labels):,} values, and the limit is {MAX_LABELS}"
    if count_cells(runs) > MAX_CELLS:
        return f"there are {count_cells(runs)} cells, and the limit is {MAX_CELLS}. Choose some with `where`"
    return ""


def _estimate_means(cell: Runs, rows: pd.DataFrame, metric: Metric, grouping: str) -> dict[str, Maybe[Value]]:
    """Return the cell's mean over seeds on each group, by its label."""
    means = {}
    for label, own in rows.groupby("label"):
        items = sampled_scores(cell, metric.name, grouping, [str(label)])
        examples = max(float(np.median(own["examples"])), 1)
        means[str(label)] = to_score(
            estimating.estimate_mean_of(own["score"].to_numpy(float), items, metric, examples), metric
        )
    return means


def _word_overall(cells: Mapping[str, Runs], metric: Metric, scope: str) -> str:
    """Give the best cell and the worst on a metric. `scope` says which examples that is of."""
    means = {title: summarize_cell(cell, metric) for title, cell in cells.items()}
    known = {title: mean for title, mean in means.items() if mean}
    if not known:
        return f"{scope}, {metric.label} is {next(iter(means.values()))}."
    ranked = sorted(known, key=lambda title: -metric.oriented(known[title].value))
    best, worst = ranked[0], ranked[-1]
    if len(known) == 1:
        return f"{scope}, {metric.label} is {known[best]}."
    if known[best].value == known[worst].value:
        return f"{scope}, {metric.label} is {known[best].without_interval} in every cell."
    return f"{scope}, {metric.label} is best in “{best}”, at {known[best]}, and worst in “{worst}”, at {known[worst]}."


def _word_lengths(
    cells: Mapping[str, Runs], metric: Metric, labels: Sequence[str], longest_trained: float
) -> list[str]:
    """Compare the cells beyond the training lengths, and then within them."""
    beyond = [label for label in labels if float(label) > longest_trained]
    within = [label for label in labels if float(label) <= longest_trained]
    findings = []
    for lengths, scope in ((beyond, "Beyond the training lengths"), (within, "Up to the longest training length")):
        if lengths:
            on_lengths = metric._replace(name=f"{metric.name}[category={'|'.join(lengths)}]")
            span = f"{lengths[0]} to {lengths[-1]}" if len(lengths) > 1 else lengths[0]
            findings.append(_word_overall(cells, on_lengths, f"{scope} ({span})"))
    return findings


def _word_ends(
    means: Mapping[str, Mapping[str, Maybe[Value]]], labels: Sequence[str], axis: str, metric: Metric
) -> str:
    """Give the first few cells' scores at the ends of a numeric axis, or else their lowest and highest."""
    sentences = []
    for title, by_label in list(means.items())[:MAX_NAMED_CELLS]:
        in_order = {label: by_label.get(label) for label in labels}
        known = {label: mean for label, mean in in_order.items() if mean}
        if not known:
            continue
        order = list(known) if _are_numbers(known) else sorted(known, key=lambda label: known[label].value)
        first, last = (f"{known[label]} at {axis} {label or '(none)'}" for label in (order[0], order[-1]))
        subject = f"In “{title}”, {metric.label}" if title else capitalize(metric.label)
        sentences.append(f"{subject} goes from {first} to {last}.")
    return " ".join(sentences)


def _tabulate_means(
    means: Mapping[str, Mapping[str, Maybe[Value]]], labels: Sequence[str], axis: str, metric: Metric
) -> Table:
    rows = [
        {
            name_column(axis): label or "(none)",
            **{title or metric.label: own.get(label) for title, own in means.items()},
        }
        for label in labels
    ]
    caption = f"{capitalize(metric.label)} by {axis}. {word_means_caption([metric])}"
    return Table(f"against-{axis}", caption, rows, folded=len(rows) > MAX_UNFOLDED)
