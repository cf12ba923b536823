"""A closer look at a few cells: learning curves, scores by category and example errors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.comparison import interval_name
from cganalysis.analyses.items import stability
from cganalysis.analyses.plots import LinePlot
from cganalysis.analyses.values import score
from cganalysis.results.examples import sampled_scores
from cganalysis.results.grouping import count_cells, find_factors, split_cells, split_data_sets, split_panels
from cganalysis.results.measured import choose_metric, explain_missing, find_main_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, clipped, counted, heading, natural_order

MAX_CELLS, MAX_SEEDS, MAX_LABELS, MAX_ERRORS = 8, 3, 100, 6
MAX_UNFOLDED = 25
LOSS_POINTS = 80
LONGEST_TEXT = 400
CURVES = {"dev": "the in-distribution dev set", "gen": "the main evaluation set"}


def sections(chapters: Sequence[Runs]) -> Iterator[Section]:
    for chapter in chapters:
        stored = chapter.only(chapter.frame["run"].isin(chapter.sources.records.keys()))
        for runs, notes in _featured(stored):
            if cells := [cell for cell in split_cells(runs) if len(cell.done)]:
                blocks: list[Block] = [*_curves(runs, cells), *_groups(runs, cells), *_errors(runs, cells)]
                if blocks:
                    yield Section(runs, "A closer look", blocks=[*notes, *blocks])
                if not any(table["kind"] == "items" for table in chapter.grid.analyses):
                    yield from stability(runs, cells)


def _featured(chapter: Runs) -> Iterator[tuple[Runs, list[str]]]:
    """All of a data set's cells if they are few, and otherwise the longest-trained at some of its sizes."""
    for runs in split_data_sets(chapter):
        count = count_cells(runs)
        if count <= MAX_CELLS:
            yield runs, []
            continue
        panels = sorted(split_panels(runs), key=lambda panel: -len(panel.done))[:MAX_CELLS]
        longest = [p.done.sort_values(["n_unique", "updates"]).drop_duplicates("n_unique", keep="last") for p in panels]
        if len(panels) > 2:
            views = [(runs.title, pd.concat(rows[-1:] for rows in longest), "each kind's largest N_unique")]
        else:
            titles = [", ".join(filter(None, dict.fromkeys([runs.title, panel.title]))) for panel in panels]
            views = [(title, rows, "their N_unique") for title, rows in zip(titles, longest, strict=True)]
        for title, rows, where in views:
            chosen = rows["cell"].iloc[_spaced(len(rows), MAX_CELLS)]
            note = f"These {len(chosen)} of the {count} cells trained longest at {where}. groups.csv has every run."
            yield replace(runs.only(runs.frame["cell"].isin(chosen)), title=title), [note]


def _spaced(length: int, most: int) -> np.ndarray:
    """Places in the middles of equal stretches."""
    count = min(length, most)
    return ((np.arange(count) + 0.5) * length / max(count, 1)).astype(int)


def _groups(runs: Runs, cells: list[Runs]) -> Iterator[Table]:
    metric, groups = choose_metric(runs), runs.sources.groups
    groups = groups[groups["run"].isin(runs.done["run"]) & (groups["set"] == "gen")]
    columns = {cell.title or metric.label: (cell.frame["cell"].iloc[0], cell) for cell in cells}
    for grouping, rows in groups.groupby("grouping", sort=False) if metric.name in groups else ():
        sizes = rows.groupby("label")["examples"].agg(["mean", "nunique"])
        values, places = rows[metric.name].to_numpy(float), rows.groupby(["cell", "label"]).indices
        table = []
        counts = rows["examples"].to_numpy()
        for label in sorted(sizes["mean"].nlargest(MAX_LABELS).index, key=natural_order):
            row: dict[Any, Any] = {grouping: label or "(none)", "examples": round(sizes["mean"][label])}
            for name, (identity, cell) in columns.items():
                own, items = (
                    places.get((identity, label), []),
                    sampled_scores(cell, metric.name, str(grouping), [str(label)]),
                )
                examples = float(np.median(counts[own])) if len(own) else 1
                row[name] = score(estimating.mean_of(values[own], items, metric, examples), metric) or None
            table.append(row)
        caption = f"{capital(metric.label)} by {grouping}, with {interval_name(metric)} intervals."
        if sizes["nunique"].max() > 1:
            caption += " Which examples a group holds depends on the run, so their number is a mean."
        if len(sizes) > MAX_LABELS:
            caption += f" These are the {MAX_LABELS} largest of {len(sizes):,}."
        yield Table(f"by-{grouping}", caption, table, folded=len(table) > MAX_UNFOLDED)


def _curves(runs: Runs, cells: list[Runs]) -> Iterator[Figure]:
    trained = {cell.title: cell.done["run"][cell.done["updates"] > 0] for cell in cells}
    drawn = {title: names.head(MAX_SEEDS).tolist() for title, names in trained.items() if len(names)}
    if not drawn:
        return
    key, stores = "", runs.sources.store_of
    if len(by := find_factors(runs)) == 1 and all(title.startswith(f"{heading(by[0])} ") for title in drawn):
        key = heading(by[0])
        drawn = {title.removeprefix(f"{key} "): names for title, names in drawn.items()}
    some = max(map(len, trained.values())) > MAX_SEEDS
    which = f"A line is one of a cell's first {MAX_SEEDS} seeds." if some else "A line is a seed."
    losses = {name: [_smoothed(stores[run].train_loss(run)) for run in names] for name, names in drawn.items()}
    yield Figure("train-loss", f"Training loss. {which}", LinePlot(losses, runs.metric("loss"), key))
    points = {name: [stores[run].curves(run).set_index("update") for run in names] for name, names in drawn.items()}
    frames = [frame for found in points.values() for frame in found]
    for split in ["gen"] if runs.crowded else CURVES:
        risen = {name for frame in frames for name in frame if frame[name].any()}
        scores = (name for name in (find_main_metric(runs), "em", "success") if f"{split}_{name}" in risen)
        metric = runs.metric(next(scores, "loss"))
        if all((column := f"{split}_{metric.name}") in frame for frame in frames):
            curves = {name: [metric.scale * frame[column] for frame in found] for name, found in points.items()}
            caption = f"{capital(metric.label)} on a sample of {CURVES[split]}. {which}"
            yield Figure(f"{split}-curves", caption, LinePlot(curves, metric, key))


def _smoothed(losses: np.ndarray) -> pd.Series:
    """The mean loss of each of a few stretches of updates, indexed by the stretch's last update."""
    ends = np.unique(np.linspace(0, len(losses), LOSS_POINTS + 1).astype(int))
    return pd.Series(np.add.reduceat(losses.astype(float), ends[:-1]) / np.diff(ends), ends[1:])


def _errors(runs: Runs, cells: list[Runs]) -> Iterator[Table]:
    """From the first seed of the best cell: errors of middling length, in the categories that have the most."""
    match = "em" if explain_missing(runs, "sem") else "sem"
    if not (scored := [cell for cell in cells if not explain_missing(cell, match)]):
        return
    best = max(scored, key=lambda cell: (cell.values(match).mean(), cell.values("ta").mean()))
    run = best.done.iloc[0]
    examples = runs.sources.store_of[run["run"]].examples(run["run"])
    wrong = examples[examples[match] == 0].sort_values("target", key=lambda texts: texts.map(len), kind="stable")
    if wrong.empty or "prediction" not in wrong:
        return
    kinds = wrong["category"].value_counts().index[:MAX_ERRORS]
    rows = []
    for kind in kinds:
        found = wrong[wrong["category"] == kind]
        for example in found.iloc[_spaced(len(found), MAX_ERRORS // len(kinds))].to_dict("records"):
            output = example["prediction"] + (" \N{HORIZONTAL ELLIPSIS}" if example["cut"] else "")
            texts = {"category": kind} if any(kinds) else {}
            texts |= {"input": example["source"], "gold": example["target"], "output": output}
            rows.append({name: clipped(text, LONGEST_TEXT) for name, text in texts.items()})
    cell = f" of the best cell ({best.title})" if best.title else ""
    caption = (
        f"Some of the {counted(len(wrong), 'error')} that seed {run['seed']}{cell} makes on {len(examples):,} "
        "examples. An ellipsis marks a text that is cut short."
    )
    yield Table("errors", caption, rows)
