"""The data behind the page's controls: every run's scores, and the seeds' outputs on as many examples as fit.

docs/report.md states the limits. `templates/explorer.js` reads the scores, and `templates/examples.js` the outputs.
"""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cganalysis.results.grids import only_includes_others
from cganalysis.results.grouping import find_factors, group_by
from cganalysis.results.measured import choose_metric, list_measured
from cganalysis.results.runs import GridReport, Runs
from cganalysis.results.sources import Sources
from cganalysis.results.wording import format_level, name_column, natural_order
from cganalysis.store.metrics import split_column

MAX_METRICS = 40
MAX_CATEGORIES = 100
MAX_EXAMPLES = 5000
"""Of one set."""
MAX_RUNS, MIN_SEEDS = 300, 5
"""Outputs are read for so many runs in all, or else for each cell's first few seeds."""
MAX_OUTPUTS, MAX_BYTES = 300_000, 4_000_000
"""Of all runs together, and of their compressed text."""
IN_DISTRIBUTION = ("dev", "test")

Output = tuple[str, int, int]
"""A run's text for one example, whether that is right, and whether it was cut short."""


class ExampleSet(NamedTuple):
    title: str
    total: int
    examples: list[list[str]]
    """The source, gold and category of those that were chosen."""
    outputs: dict[str, list[Output]]
    """By the run's name."""


# Scores


def gather_scores(chapters: Mapping[Runs, str | None], first: GridReport | None) -> dict[str, Any]:
    """Return each chapter's factors, metrics and cells, and the scores of the runs that its analyses count.

    `chapters` gives each its main metric, if it declares one. The page opens on the chapter of the grid `first`.
    """
    shown = [runs for runs in chapters if len(runs.done) and not only_includes_others(runs)]
    if not shown:
        return {"chapters": []}
    groups = shown[0].sources.groups
    sets = groups["set"].unique().tolist()
    return {
        "chapters": [_describe_chapter(runs, chapters[runs] or choose_metric(runs).name, sets) for runs in shown],
        "first": next((index for index, runs in enumerate(shown) if runs.grid is first), 0),
        "categories": _gather_categories(groups, {run for runs in shown for run in runs.done["run"].tolist()}),
    }


def _describe_chapter(runs: Runs, main_metric: str, sets: Sequence[str]) -> dict[str, Any]:
    factors = find_factors(runs, [name for name in ("cell_name", "n_unique") if len(runs.levels(name)) > 1])
    scores = {name: runs.values(name) for name in dict.fromkeys([main_metric, *list_measured(runs)])}
    names = [name for name, values in scores.items() if values.notna().any()][:MAX_METRICS]
    table = pd.DataFrame({name: scores[name] for name in names}, runs.done.index)
    return {
        "title": runs.grid.title,
        "factors": [{"name": name_column(factor), "levels": _list_levels(runs, factor)} for factor in factors],
        "x": factors.index("n_unique") if "n_unique" in factors else 0,
        "metrics": [
            {"label": metric.label, "scale": metric.scale, "grouped": "/".join(split_column(metric.name, sets))}
            for metric in map(runs.metric, names)
        ],
        "cells": [_describe_cell(cell, factors, key, table) for key, cell in group_by(runs, factors) if len(cell.done)],
    }


def _list_levels(runs: Runs, column: str) -> list[str]:
    levels = [np.nan, *runs.levels(column)] if runs.frame[column].isna().any() else runs.levels(column)
    return list(dict.fromkeys(format_level(column, level) for level in levels))


def _describe_cell(cell: Runs, factors: Sequence[str], levels: Sequence[Any], scores: pd.DataFrame) -> dict[str, Any]:
    seeds = cell.done["seed"].tolist() if "seed" in cell.done else range(1, len(cell.done) + 1)
    return {
        "title": cell.title or "all runs",
        "levels": [format_level(name, level) for name, level in zip(factors, levels, strict=True)],
        "runs": cell.done["run"].tolist(),
        "seeds": [format_level("seed", seed) for seed in seeds],
        "values": _round_for_json(scores.to_numpy(float)[scores.index.get_indexer(cell.done.index)].T),
    }


def _gather_categories(groups: pd.DataFrame, runs: set[str]) -> dict[str, Any]:
    """Return, for each set and score, as in `gen/em`, the largest categories and each run's score on them."""
    groups = groups[(groups["grouping"] == "category") & groups["run"].isin(runs)]
    categories = {}
    for name, rows in groups.groupby("set"):
        labels = sorted(rows.groupby("label")["examples"].max().nlargest(MAX_CATEGORIES).index, key=natural_order)
        scores = rows.columns[list(rows.columns).index("examples") + 1 :]
        tables = rows.pivot(index="run", columns="label", values=list(scores))
        for score in scores:
            table = pd.DataFrame(tables[score]).reindex(columns=labels).dropna(how="all")
            by_run = dict(zip(table.index, _round_for_json(table.to_numpy(float)), strict=True))
            categories[f"{name}/{score}"] = {"labels": labels, "runs": by_run}
    return categories


def _round_for_json(table: np.ndarray) -> list[list[float | None]]:
    """Keep seven significant digits, and turn what is not finite into null."""
    with np.errstate(all="ignore"):
        scale = 10 ** np.clip(6 - np.floor(np.log10(abs(table))), 0, 22)
        rounded = np.round(table * scale) / scale
    return np.where(np.isfinite(rounded), rounded, np.array(None)).tolist()


# Outputs


def pack_examples(chapters: Sequence[Runs]) -> str:
    """Return the examples and outputs as gzipped JSON in base64, or nothing if no run has any outputs."""
    if not (chapters and chapters[0].sources.stores):
        return ""
    sources = chapters[0].sources
    members: dict[str, list[tuple[str, str]]] = defaultdict(list)
    titles: dict[str, str] = {}
    for run, dataset in _choose_runs(chapters).items():
        for name, scored in sources.records.get(run, {}).get("scores", {}).items():
            if name not in IN_DISTRIBUTION:
                members[scored["set"]].append((run, name))
                titles.setdefault(scored["set"], f"{'held-out' if name == 'gen' else name} (data set {dataset})")
    if not members:
        return ""
    limit = min(max(MAX_OUTPUTS // sum(map(len, members.values())), 1), MAX_EXAMPLES)
    sets = [_read_set(sources, key, titles[key], members[key], limit) for key in members]
    sets = [each for each in sets if each.outputs]
    if not sets:
        return ""
    step = 1
    while True:
        packed = gzip.compress(json.dumps([_index_outputs(each, step) for each in sets]).encode(), 6, mtime=0)
        if len(packed) <= MAX_BYTES or step >= limit:
            return base64.b64encode(packed).decode()
        step = max(step + 1, step * len(packed) // MAX_BYTES)


def _choose_runs(chapters: Sequence[Runs]) -> dict[str, str]:
    """Return the data set of each run whose outputs go on the page."""
    runs = pd.concat(chapter.done[["run", "cell", "dataset"]] for chapter in chapters).drop_duplicates("run")
    if len(runs) > MAX_RUNS:
        runs = runs.groupby("cell").head(max(MAX_RUNS // runs["cell"].nunique(), MIN_SEEDS))
    return dict(zip(runs["run"], runs["dataset"], strict=True))


def _read_set(sources: Sources, key: str, title: str, members: Sequence[tuple[str, str]], limit: int) -> ExampleSet:
    """Read up to `limit` evenly spaced examples. `members` has each run, and its name for the set."""
    texts = sources.store_of[members[0][0]].texts(key)
    chosen = np.unique(np.linspace(0, len(texts) - 1, limit).astype(int))
    outputs = {}
    for run, name in members:
        written, right, cut = sources.store_of[run].outputs(run, name)
        if written:
            flags = (array[chosen].astype(int).tolist() for array in (right, cut))
            outputs[run] = list(zip([written[row] for row in chosen.tolist()], *flags, strict=True))
    return ExampleSet(title, len(texts), texts.iloc[chosen].to_numpy().tolist(), outputs)


def _index_outputs(found: ExampleSet, step: int) -> dict[str, Any]:
    """Keep every so many examples. Each lists its distinct outputs, and a run has an index into each list."""
    examples = found.examples[::step]
    distinct: list[dict[Output, int]] = [{} for _ in examples]
    indices = {
        run: [known.setdefault(output, len(known)) for known, output in zip(distinct, outputs[::step], strict=True)]
        for run, outputs in found.outputs.items()
    }
    listed = [[*example, list(known)] for example, known in zip(examples, distinct, strict=True)]
    return {"title": found.title, "total": found.total, "examples": listed, "runs": indices}
