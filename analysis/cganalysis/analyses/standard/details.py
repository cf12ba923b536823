"""A closer look at a few cells: learning curves, scores by category and example errors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.comparison import name_interval
from cganalysis.analyses.items import stability
from cganalysis.analyses.plots import LinePlot
from cganalysis.analyses.values import to_score
from cganalysis.results.examples import sampled_scores
from cganalysis.results.grouping import count_cells, find_factors, split_cells, split_data_sets, split_panels
from cganalysis.results.measured import choose_metric, explain_missing, find_main_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, name_column, natural_order, pluralize, truncate
from cganalysis.store.metrics import Metric

MAX_CELLS = 8
MAX_SEEDS = 3
"""Of a cell, whose curves are drawn."""
MAX_LABELS = 100
MAX_ERRORS = 6
MAX_UNFOLDED = 25
MAX_TEXT = 400
LOSS_POINTS = 80
CURVES = {"dev": "the in-distribution dev set", "gen": "the main evaluation set"}
LABELS = {
    "partition": {
        "iid": "no new pair (iid)",
        "near_ood": "up to half new (near_ood)",
        "far_ood": "over half new (far_ood)",
        "depth_ood": "deeper than any trained on (depth_ood)",
    }
}
"""What to call the groups whose stored labels do not speak for themselves."""


def sections(chapters: Sequence[Runs]) -> Iterator[Section]:
    for chapter in chapters:
        records = chapter.sources.records
        stored = chapter.only(chapter.frame["run"].map(records.__contains__).astype(bool))
        for runs, notes in _choose_featured(stored):
            cells = [cell for cell in split_cells(runs) if len(cell.done)]
            if not cells:
                continue
            blocks: list[Block] = [*_draw_curves(runs, cells), *_tabulate_groups(runs, cells), *_list_errors(cells)]
            if blocks:
                yield Section(runs, "A closer look", blocks=[*notes, *blocks])
            if not any(table["kind"] == "items" for table in chapter.grid.analyses):
                yield from stability(runs, cells)


def _choose_featured(chapter: Runs) -> Iterator[tuple[Runs, list[str]]]:
    """Yield all of a data set's cells if they are few, or else the longest-trained at some sizes, with a note."""
    for runs in split_data_sets(chapter):
        count = count_cells(runs)
        if count <= MAX_CELLS:
            yield runs, []
            continue
        panels = sorted(split_panels(runs), key=lambda panel: -len(panel.done))[:MAX_CELLS]
        if len(panels) > 2:
            largest = [cell for panel in panels for cell in _find_longest_trained(panel)[-1:]]
            views = [(runs.title, largest, "each kind's largest N_unique")]
        else:
            views = [(_join_titles(runs, panel), _find_longest_trained(panel), "their N_unique") for panel in panels]
        for title, cell_ids, where in views:
            chosen = [cell_ids[place] for place in _spread(len(cell_ids), MAX_CELLS)]
            note = f"These {len(chosen)} of the {count} cells trained longest at {where}. groups.csv has every run."
            yield replace(runs.only(runs.frame["cell"].isin(chosen)), title=title), [note]


def _find_longest_trained(panel: Runs) -> list[str]:
    """Return the id of one cell at each N_unique, from the least."""
    rows = panel.done[["n_unique", "updates", "cell"]].sort_values(["n_unique", "updates"])
    return rows.drop_duplicates("n_unique", keep="last")["cell"].tolist()


def _join_titles(runs: Runs, panel: Runs) -> str:
    return ", ".join(title for title in dict.fromkeys([runs.title, panel.title]) if title)


def _spread(length: int, limit: int) -> np.ndarray:
    """Return up to `limit` indices, in the middles of equal stretches."""
    count = min(length, limit)
    return ((np.arange(count) + 0.5) * length / max(count, 1)).astype(int)


# Learning curves


def _draw_curves(runs: Runs, cells: list[Runs]) -> Iterator[Figure]:
    trained = {cell.title: cell.done["run"][cell.done["updates"] > 0].tolist() for cell in cells}
    drawn = {title: names[:MAX_SEEDS] for title, names in trained.items() if names}
    if not drawn:
        return
    key, factors = "", find_factors(runs)
    if len(factors) == 1 and all(title.startswith(f"{name_column(factors[0])} ") for title in drawn):
        key = name_column(factors[0])
        drawn = {title.removeprefix(f"{key} "): names for title, names in drawn.items()}
    lines = "A line is a seed."
    if any(len(names) > MAX_SEEDS for names in trained.values()):
        lines = f"A line is one of a cell's first {MAX_SEEDS} seeds."
    stores = runs.sources.store_of
    losses = {title: [_smooth(stores[run].train_loss(run)) for run in names] for title, names in drawn.items()}
    yield Figure("train-loss", f"Training loss. {lines}", LinePlot(losses, runs.metric("loss"), key))
    points = {title: [stores[run].curves(run) for run in names] for title, names in drawn.items()}
    frames = [frame for own in points.values() for frame in own]
    log_x = "log" in runs.levels("train.curve_spacing")
    for split in ["gen"] if runs.main_figures_only else CURVES:
        metric = _choose_curve_metric(runs, frames, split)
        column = f"{split}_{metric.name}"
        if all(column in frame for frame in frames):
            plot = LinePlot(_read_curves(points, column, metric), metric, key, log_x)
            yield Figure(f"{split}-curves", f"{capitalize(metric.label)} on a sample of {CURVES[split]}. {lines}", plot)


def _choose_curve_metric(runs: Runs, frames: Sequence[pd.DataFrame], split: str) -> Metric:
    """Return a score that leaves zero in some run, or else the loss."""
    for name in (find_main_metric(runs), "em", "success"):
        column = f"{split}_{name}"
        if any(column in frame and frame[column].any() for frame in frames):
            return runs.metric(name)
    return runs.metric("loss")


def _read_curves(points: Mapping[str, list[pd.DataFrame]], column: str, metric: Metric) -> dict[str, list[pd.Series]]:
    return {
        title: [pd.Series(metric.scale * frame[column].to_numpy(), frame["update"].to_numpy()) for frame in frames]
        for title, frames in points.items()
    }


def _smooth(losses: np.ndarray) -> pd.Series:
    """Return the mean loss of each of a few stretches of updates, indexed by the stretch's last update."""
    ends = np.unique(np.linspace(0, len(losses), LOSS_POINTS + 1).astype(int))
    return pd.Series(np.add.reduceat(losses.astype(float), ends[:-1]) / np.diff(ends), ends[1:])


# Scores by category, partition and fairness


def _tabulate_groups(runs: Runs, cells: list[Runs]) -> Iterator[Table]:
    metric, groups = choose_metric(runs), runs.sources.groups
    if metric.name not in groups:
        return
    groups = groups[groups["run"].isin(runs.done["run"])]
    for grouping, rows in groups[groups["set"] == "gen"].groupby("grouping", sort=False):
        yield _tabulate_grouping(runs, cells, metric, str(grouping), rows)


def _tabulate_grouping(runs: Runs, cells: list[Runs], metric: Metric, grouping: str, rows: pd.DataFrame) -> Table:
    sizes = rows.groupby("label")["examples"].agg(["mean", "nunique"])
    labels = sorted(sizes["mean"].nlargest(MAX_LABELS).index, key=natural_order)
    names = LABELS.get(grouping, {})
    table: list[dict[str, Any]] = [
        {grouping: names.get(label, label) or "(none)", "examples": round(sizes["mean"][label])} for label in labels
    ]
    values, counts = rows[metric.name].to_numpy(float), rows["examples"].to_numpy()
    places = rows.groupby(["cell", "label"]).indices
    for cell in cells:
        cell_id = cell.frame["cell"].iloc[0]
        for label, row in zip(labels, table, strict=True):
            own = places.get((cell_id, label), [])
            items = sampled_scores(cell, metric.name, grouping, [str(label)])
            examples = float(np.median(counts[own])) if len(own) else 1
            mean = to_score(estimating.estimate_mean_of(values[own], items, metric, examples), metric)
            row[cell.title or metric.label] = mean or None
    caption = f"{capitalize(metric.label)} by {grouping}, with {name_interval(metric)} intervals."
    if grouping == "partition":
        caption += _explain_partitions(runs)
    if sizes["nunique"].max() > 1:
        caption += " Which examples a group holds depends on the run, so their number is a mean."
    if len(sizes) > MAX_LABELS:
        caption += f" These are the {MAX_LABELS} largest of {len(sizes):,}."
    return Table(f"by-{grouping}", caption, table, folded=len(table) > MAX_UNFOLDED)


def _explain_partitions(runs: Runs) -> str:
    measures = runs.sources.records[runs.done["run"].iloc[0]]["benchmark"]["measures"]
    meaning = f" (here: {measures['pairs'].rstrip('.')})" if measures.get("pairs") else ""
    return (
        f" These are all examples of the main evaluation set, divided by how many of their pairs{meaning} are new, "
        "that is, in no example that the run trained on."
    )


# Errors


def _list_errors(cells: list[Runs]) -> Iterator[Table]:
    """From the first seed of the best cell: errors of middling length, in the categories that have the most."""
    match = "em" if all(explain_missing(cell, "sem") for cell in cells) else "sem"
    scored = [cell for cell in cells if not explain_missing(cell, match)]
    if not scored:
        return
    best = max(scored, key=lambda cell: (cell.values(match).mean(), cell.values("ta").mean()))
    run, seed = best.done["run"].iloc[0], best.done["seed"].iloc[0]
    examples = best.sources.store_of[run].examples(run)
    wrong = examples[examples[match] == 0].sort_values("target", key=lambda texts: texts.map(len), kind="stable")
    if wrong.empty or "prediction" not in wrong:
        return
    categories = wrong["category"].value_counts().index[:MAX_ERRORS]
    errors, rows = wrong.to_dict("records"), []
    for category in categories:
        own = [error for error in errors if error["category"] == category]
        for place in _spread(len(own), MAX_ERRORS // len(categories)):
            rows.append(_describe_error(own[place], with_category=any(categories)))
    cell = f" of the best cell ({best.title})" if best.title else ""
    caption = (
        f"Some of the {pluralize(len(wrong), 'error')} that seed {seed}{cell} makes on {len(examples):,} "
        "examples. An ellipsis marks a text that is cut short."
    )
    yield Table("errors", caption, rows)


def _describe_error(error: Mapping[Any, Any], *, with_category: bool) -> dict[str, str]:
    texts = {"category": error["category"]} if with_category else {}
    texts |= {"input": error["source"], "gold": error["target"], "output": error["prediction"]}
    if error["cut"]:
        texts["output"] += " \N{HORIZONTAL ELLIPSIS}"
    return {name: truncate(text, MAX_TEXT) for name, text in texts.items()}
