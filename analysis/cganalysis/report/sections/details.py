"""A closer look at a few cells: scores by category, learning curves and example errors."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from cganalysis import metrics
from cganalysis.report import plots
from cganalysis.report.content import Figure, Section, Table, capital, counted, mean
from cganalysis.report.scope import Scope, heading
from cganalysis.report.study import Study

ORDER = 85
MOST_PANELS, MOST_CELLS, MOST_SEEDS, MOST_LABELS, MOST_ERRORS = 4, 8, 3, 100, 6
LOSS_POINTS = 80
LONGEST_TEXT = 300
CURVES = {"dev": "the in-distribution dev set", "gen": "the main evaluation set"}


def sections(study: Study) -> Iterator[Section]:
    for chapter in study.chapters:
        stored = replace(chapter, runs=chapter.runs[chapter.runs["run"].isin(study.records.keys())])
        for scope, note in _featured(stored):
            cells = [cell for cell in scope.cells() if len(cell.done)]
            if cells and (blocks := [*_curves(scope, cells), *_groups(scope, cells), *_errors(scope, cells)]):
                yield Section(scope, scope.heading("A closer look"), blocks=[note] * bool(note) + blocks)


def _featured(chapter: Scope) -> Iterator[tuple[Scope, str]]:
    """All of a data set's cells if they are few, and otherwise the longest-trained at some sizes of some panels."""
    for _, scope in chapter.split(["dataset"] * (len(chapter.levels("dataset")) > 1)):
        count = scope.runs["cell"].nunique()
        if count <= MOST_CELLS:
            yield scope, ""
            continue
        for panel in sorted(scope.panels(), key=lambda panel: -len(panel.done))[:MOST_PANELS]:
            cells = panel.done.sort_values(["n_unique", "updates"]).drop_duplicates("n_unique", keep="last")["cell"]
            chosen = cells.iloc[
                np.unique(np.linspace(0, len(cells) - 1, min(len(cells), MOST_CELLS)).round().astype(int))
            ]
            note = (
                f"These are the longest-trained cells at their N_unique: {len(chosen)} of {count}. groups.csv has all."
            )
            title = ", ".join(filter(None, dict.fromkeys([scope.title, panel.title])))
            runs = panel.runs[panel.runs["cell"].isin(chosen)]
            yield replace(panel, runs=runs, title=title), note


def _groups(scope: Scope, cells: list[Scope]) -> Iterator[Table]:
    metric, groups = scope.metric, scope.study.groups
    groups = groups[(groups["set"] == "gen") & groups["run"].isin(scope.done["run"])]
    for grouping, rows in groups.groupby("grouping", sort=False) if metric in groups else ():
        sizes = rows.groupby("label")["examples"].mean()
        scores = dict(list(rows.groupby(["cell", "label"])[metric]))
        table: list[dict[Any, Any]] = []
        for label, size in sizes.nlargest(MOST_LABELS).sort_index().items():
            found = {
                cell.title or metrics.label(metric): scores.get((cell.runs["cell"].iloc[0], label)) for cell in cells
            }
            means = {name: None if values is None else mean(values, metric) for name, values in found.items()}
            table.append({grouping: label or "(none)", "examples": round(size)} | means)
        caption = f"{capital(metrics.label(metric))} by {grouping}, with 95% t intervals."
        caption += " The examples are a mean over runs." * bool(rows.groupby("label")["examples"].nunique().max() > 1)
        caption += f" These are the {MOST_LABELS} largest of {len(sizes):,}." * (len(sizes) > MOST_LABELS)
        yield Table(f"by-{grouping}", caption, pd.DataFrame(table), folded=len(table) > 25)


def _curves(scope: Scope, cells: list[Scope]) -> Iterator[Figure]:
    trained = [cell for cell in cells if cell.done["updates"].max() > 0]
    runs = {cell.title: cell.done["run"].head(MOST_SEEDS).tolist() for cell in trained}
    if not runs:
        return
    key, shades = "", list(plots.colours(list(runs)).values())
    if len(by := scope.factors()) == 1 and all(title.startswith(f"{heading(by[0])} ") for title in runs):
        key, shades = heading(by[0]), list(plots.colours(range(len(runs))).values())
        runs = {title.removeprefix(f"{key} "): names for title, names in runs.items()}
    which = (
        f"A line is a seed{f': the first {MOST_SEEDS} of each cell' * any(len(c.done) > MOST_SEEDS for c in cells)}."
    )
    store = scope.study.store_of
    losses = {name: [_smoothed(store(run).train_loss(run)) for run in names] for name, names in runs.items()}
    yield Figure("train-loss", f"Training loss. {which}", partial(_draw, losses, shades, key, "loss"))
    probes = {name: [store(run).curves(run).set_index("update") for run in names] for name, names in runs.items()}
    frames = [frame for found in probes.values() for frame in found]
    for split, words in CURVES.items():
        accurate = any(frame.get(f"{split}_em", pd.Series()).any() for frame in frames)
        metric = "em" if accurate else "loss"
        if all(f"{split}_{metric}" in frame for frame in frames):
            curves = {
                name: [plots.unit(metric) * f[f"{split}_{metric}"] for f in found] for name, found in probes.items()
            }
            caption = f"{capital(metrics.label(metric))} on a sample of {words}. {which}"
            yield Figure(f"{split}-curves", caption, partial(_draw, curves, shades, key, metric))


def _smoothed(losses: np.ndarray) -> pd.Series:
    """The mean loss of each of a few stretches of updates, indexed by the stretch's last update."""
    stretches = np.array_split(losses, min(len(losses), LOSS_POINTS))
    return pd.Series([stretch.mean() for stretch in stretches], np.cumsum([len(stretch) for stretch in stretches]))


def _draw(curves: dict[str, list[pd.Series]], shades: list[str], key: str, metric: str, axes: Axes) -> None:
    plots.lines(axes, curves, shades, key)
    axes.set(xlabel="update", ylabel=plots.axis_label(metric), xlim=(0, None))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    values = pd.concat(curve for found in curves.values() for curve in found)
    if metric == "loss" and values.min() > 0 and values.max() > 20 * values.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
    else:
        axes.set_ylim(0, max(axes.get_ylim()[1], 1))


def _errors(scope: Scope, cells: list[Scope]) -> Iterator[Table]:
    """From the first seed of the best cell: a middling error in each of the categories that have the most."""
    if scope.lacks("em"):
        return
    best = max(cells, key=lambda cell: (cell.values("em").mean(), cell.values("ta").mean()))
    run = best.done.iloc[0]
    examples = scope.study.store_of(run["run"]).examples(run["run"])
    wrong = examples[~examples["sem" if "sem" in examples else "em"].astype(bool)]
    if wrong.empty or "prediction" not in wrong:
        return
    wrong = wrong.iloc[np.argsort(wrong["target"].str.len().to_numpy(), kind="stable")]
    kinds = wrong["category"].value_counts().index[:MOST_ERRORS]
    each = MOST_ERRORS // len(kinds)
    rows = []
    for kind in kinds:
        found = wrong[wrong["category"] == kind]
        for place in np.unique(((np.arange(each) + 0.5) / each * len(found)).astype(int)):
            example = found.iloc[place]
            texts = {"input": example["source"], "gold": example["target"]}
            texts["output"] = example["prediction"] + " \N{HORIZONTAL ELLIPSIS}" * bool(example["cut"])
            row = {"category": kind} if kind else {}
            rows.append(row | {name: plots.clipped(text, LONGEST_TEXT) for name, text in texts.items()})
    caption = (
        f"Some of the {counted(len(wrong), 'error')} on {len(examples):,} examples that seed {run['seed']} of the best "
        f"cell{f' ({best.title})' * bool(best.title)} makes. Decoding stops once an output is longer than the gold."
    )
    yield Table("errors", caption, pd.DataFrame(rows))
