"""A closer look at a few cells: learning curves, scores by category and example errors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from cganalysis.report import plots
from cganalysis.report.content import Figure, Section, Table, capital, clipped, counted, mean
from cganalysis.report.scope import Scope, heading
from cganalysis.report.study import Study
from cganalysis.store import metrics

ORDER = 85
MOST_CELLS, MOST_SEEDS, MOST_LABELS, MOST_ERRORS = 8, 3, 100, 6
MOST_UNFOLDED = 25
LOSS_POINTS = 80
LONGEST_TEXT = 400
CURVES = {"dev": "the in-distribution dev set", "gen": "the main evaluation set"}


def sections(study: Study) -> Iterator[Section]:
    for chapter in study.chapters:
        stored = replace(chapter, runs=chapter.runs[chapter.runs["run"].isin(study.records.keys())])
        for scope, notes in _featured(stored):
            if cells := [cell for cell in scope.cells() if len(cell.done)]:
                blocks: list[Figure | Table] = [*_curves(scope, cells), *_groups(scope, cells), *_errors(scope, cells)]
                if blocks:
                    yield Section(scope, scope.heading("A closer look"), blocks=[*notes, *blocks])


def _featured(chapter: Scope) -> Iterator[tuple[Scope, list[str]]]:
    """All of a data set's cells if they are few, and otherwise the longest-trained at some of its sizes."""
    for scope in chapter.data_sets():
        count = scope.runs["cell"].nunique()
        if count <= MOST_CELLS:
            yield scope, []
            continue
        panels = sorted(scope.panels(), key=lambda panel: -len(panel.done))[:MOST_CELLS]
        longest = [p.done.sort_values(["n_unique", "updates"]).drop_duplicates("n_unique", keep="last") for p in panels]
        if len(panels) > 2:
            views = [(scope.title, pd.concat(rows[-1:] for rows in longest), "each kind's largest N_unique")]
        else:
            titles = [", ".join(filter(None, dict.fromkeys([scope.title, panel.title]))) for panel in panels]
            views = [(title, rows, "their N_unique") for title, rows in zip(titles, longest, strict=True)]
        for title, rows, where in views:
            chosen = rows["cell"].iloc[_spaced(len(rows), MOST_CELLS)]
            note = f"These {len(chosen)} of the {count} cells trained longest at {where}. groups.csv has every run."
            yield replace(scope, runs=scope.runs[scope.runs["cell"].isin(chosen)], title=title), [note]


def _spaced(length: int, most: int) -> np.ndarray:
    """Places in the middles of equal stretches."""
    count = min(length, most)
    return ((np.arange(count) + 0.5) * length / max(count, 1)).astype(int)


def _groups(scope: Scope, cells: list[Scope]) -> Iterator[Table]:
    metric, groups = scope.metric, scope.study.groups
    groups = groups[groups["run"].isin(scope.done["run"]) & (groups["set"] == "gen")]
    columns = {cell.title or metrics.label(metric): cell.runs["cell"].iloc[0] for cell in cells}
    for grouping, rows in groups.groupby("grouping", sort=False) if metric in groups else ():
        sizes = rows.groupby("label")["examples"].agg(["mean", "nunique"])
        values, places = rows[metric].to_numpy(float), rows.groupby(["cell", "label"]).indices
        table = []
        for label, size in sizes["mean"].nlargest(MOST_LABELS).sort_index().items():
            row: dict[Any, Any] = {grouping: label or "(none)", "examples": round(size)}
            for name, cell in columns.items():
                row[name] = mean(values[places[cell, label]], metric) if (cell, label) in places else None
            table.append(row)
        caption = f"{capital(metrics.label(metric))} by {grouping}, with 95% t intervals."
        if sizes["nunique"].max() > 1:
            caption += " Which examples a group holds depends on the run, so their number is a mean."
        if len(sizes) > MOST_LABELS:
            caption += f" These are the {MOST_LABELS} largest of {len(sizes):,}."
        yield Table(f"by-{grouping}", caption, pd.DataFrame(table), folded=len(table) > MOST_UNFOLDED)


def _curves(scope: Scope, cells: list[Scope]) -> Iterator[Figure]:
    trained = {cell.title: cell.done["run"][cell.done["updates"] > 0] for cell in cells}
    runs = {title: names.head(MOST_SEEDS).tolist() for title, names in trained.items() if len(names)}
    if not runs:
        return
    key, shades = "", list(plots.colours(list(runs)).values())
    if len(by := scope.factors()) == 1 and all(title.startswith(f"{heading(by[0])} ") for title in runs):
        key, shades = heading(by[0]), list(plots.colours(range(len(runs))).values())
        runs = {title.removeprefix(f"{key} "): names for title, names in runs.items()}
    some = max(map(len, trained.values())) > MOST_SEEDS
    which = f"A line is one of a cell's first {MOST_SEEDS} seeds." if some else "A line is a seed."
    store = scope.study.store_of
    losses = {name: [_smoothed(store(run).train_loss(run)) for run in names] for name, names in runs.items()}
    yield Figure("train-loss", f"Training loss. {which}", partial(_draw, losses, shades, key, "loss"))
    probes = {name: [store(run).curves(run).set_index("update") for run in names] for name, names in runs.items()}
    frames = [frame for found in probes.values() for frame in found]
    for split in ["gen"] if scope.study.crowded else CURVES:
        risen = {name for frame in frames for name in frame if frame[name].any()}
        metric = next((name for name in ("em", "success") if f"{split}_{name}" in risen), "loss")
        column, unit = f"{split}_{metric}", plots.unit(metric)
        if all(column in frame for frame in frames):
            curves = {name: [unit * frame[column] for frame in found] for name, found in probes.items()}
            caption = f"{capital(metrics.label(metric))} on a sample of {CURVES[split]}. {which}"
            yield Figure(f"{split}-curves", caption, partial(_draw, curves, shades, key, metric))


def _smoothed(losses: np.ndarray) -> pd.Series:
    """The mean loss of each of a few stretches of updates, indexed by the stretch's last update."""
    ends = np.unique(np.linspace(0, len(losses), LOSS_POINTS + 1).astype(int))
    return pd.Series(np.add.reduceat(losses.astype(float), ends[:-1]) / np.diff(ends), ends[1:])


def _draw(curves: dict[str, list[pd.Series]], shades: list[str], key: str, metric: str, axes: Axes) -> None:
    plots.lines(axes, curves, shades, key)
    axes.set(xlabel="update", ylabel=plots.axis_label(metric), xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    values = pd.concat(curve for found in curves.values() for curve in found)
    if metric == "loss" and values.min() > 0 and values.max() > 20 * values.min():
        axes.set_yscale("log")
        plots.decades(axes.yaxis)
    else:
        axes.set_ylim(0, max(axes.get_ylim()[1], 1))


def _errors(scope: Scope, cells: list[Scope]) -> Iterator[Table]:
    """From the first seed of the best cell: errors of middling length, in the categories that have the most."""
    match = "em" if scope.lacks("sem") else "sem"
    if not (scored := [cell for cell in cells if not cell.lacks(match)]):
        return
    best = max(scored, key=lambda cell: (cell.values(match).mean(), cell.values("ta").mean()))
    run = best.done.iloc[0]
    examples = scope.study.store_of(run["run"]).examples(run["run"])
    wrong = examples[examples[match] == 0].sort_values("target", key=lambda texts: texts.map(len), kind="stable")
    if wrong.empty or "prediction" not in wrong:
        return
    kinds = wrong["category"].value_counts().index[:MOST_ERRORS]
    rows = []
    for kind in kinds:
        found = wrong[wrong["category"] == kind]
        for example in found.iloc[_spaced(len(found), MOST_ERRORS // len(kinds))].to_dict("records"):
            output = example["prediction"] + (" \N{HORIZONTAL ELLIPSIS}" if example["cut"] else "")
            texts = {"category": kind, "input": example["source"], "gold": example["target"], "output": output}
            rows.append({name: clipped(text, LONGEST_TEXT) for name, text in texts.items()})
    cell = f" of the best cell ({best.title})" if best.title else ""
    caption = (
        f"Some of the {counted(len(wrong), 'error')} that seed {run['seed']}{cell} makes on {len(examples):,} "
        "examples. An ellipsis marks a text that is cut short."
    )
    yield Table("errors", caption, pd.DataFrame(rows).drop(columns=[] if any(kinds) else "category"))
