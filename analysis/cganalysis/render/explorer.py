"""The data behind the page's controls: every run's scores, and each seed's output on as many examples as fit.

docs/report.md states the limits. `templates/explorer.js` reads both objects.
"""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cganalysis.results.grids import only_gathers
from cganalysis.results.grouping import find_factors, group_by
from cganalysis.results.measured import choose_metric, list_measured
from cganalysis.results.runs import Runs
from cganalysis.results.wording import heading, level_text, natural_order
from cganalysis.store.metrics import set_of

MAX_METRICS, MAX_CATEGORIES = 40, 100
MAX_EXAMPLES, MAX_OUTPUTS, MAX_BYTES = 5000, 300_000, 4_000_000
"""Of one set; of all runs together; and of their compressed text."""
IN_DISTRIBUTION = ("dev", "test")


def scores(chapters: Sequence[Runs]) -> dict[str, Any]:
    """Return each chapter's factors, metrics and cells, and the scores of the runs that its analyses count."""
    own = [runs for runs in chapters if len(runs.done) and not only_gathers(runs)]
    return {"chapters": [*map(_chapter, own)], "categories": _categories(own)}


def _chapter(runs: Runs) -> dict[str, Any]:
    named = ["cell_name"] if len(runs.levels("cell_name")) > 1 else []
    factors = find_factors(runs, [*named, *(["n_unique"] if len(runs.levels("n_unique")) > 1 else [])])
    leading = choose_metric(runs).name
    names = [name for name in dict.fromkeys([leading, *list_measured(runs)]) if runs.values(name).notna().any()]
    values = pd.DataFrame({name: runs.values(name) for name in names[:MAX_METRICS]}, runs.done.index)
    sets = runs.sources.groups["set"].unique()
    return {
        "title": runs.grid.title,
        "factors": [
            {
                "name": heading(name),
                "levels": [*dict.fromkeys(level_text(name, key[0]) for key, _ in group_by(runs, [name]))],
            }
            for name in factors
        ],
        "x": factors.index("n_unique") if "n_unique" in factors else 0,
        "metrics": [
            {"name": name, "label": metric.label, "scale": metric.scale, "grouped": "/".join(set_of(name, sets))}
            for name, metric in zip(values.columns, map(runs.metric, values.columns), strict=True)
        ],
        "cells": [
            {
                "title": cell.title or "all runs",
                "levels": [level_text(name, level) for name, level in zip(factors, key, strict=True)],
                "runs": cell.done["run"].tolist(),
                "seeds": [level_text("seed", seed) for seed in cell.done.get("seed", range(1, len(cell.done) + 1))],
                "values": _numbers(values.loc[cell.done.index].to_numpy().T),
            }
            for key, cell in group_by(runs, factors)
            if len(cell.done)
        ],
    }


def _categories(chapters: Sequence[Runs]) -> dict[str, Any]:
    """For each set and score, as in `gen/em`: the largest categories, and each run's score on them."""
    groups, found = chapters[0].sources.groups if chapters else pd.DataFrame(columns=["grouping", "run", "set"]), {}
    shown = {run for runs in chapters for run in runs.done["run"]}
    groups = groups[(groups["grouping"] == "category") & groups["run"].isin(shown)]
    for name, rows in groups.groupby("set"):
        labels = sorted(rows.groupby("label")["examples"].max().nlargest(MAX_CATEGORIES).index, key=natural_order)
        for score in rows.columns[rows.columns.get_loc("examples") + 1 :]:  # type: ignore[operator]
            table = rows.pivot(index="run", columns="label", values=score).reindex(columns=labels).dropna(how="all")
            found[f"{name}/{score}"] = {"labels": labels, "runs": dict(zip(table.index, _numbers(table), strict=True))}
    return found


def _numbers(table: Any) -> list[list[float | None]]:
    return [[float(f"{x:.7g}") if np.isfinite(x) else None for x in row] for row in np.asarray(table, float).tolist()]


def examples(chapters: Sequence[Runs]) -> str:
    """Return the examples and outputs as gzipped JSON in base64, or nothing if no run has any outputs."""
    members: dict[str, list[tuple[str, str]]] = defaultdict(list)
    titles, sources = dict[str, str](), chapters[0].sources if chapters else None
    for run, dataset in {
        row[0]: row[1] for runs in chapters for row in runs.done[["run", "dataset"]].to_numpy()
    }.items():
        for name, scored in sources.records.get(run, {}).get("scores", {}).items() if sources else ():
            if name not in IN_DISTRIBUTION:
                members[scored["set"]].append((run, name))
                titles.setdefault(scored["set"], f"{'held-out' if name == 'gen' else name} (data set {dataset})")
    most = min(max(MAX_OUTPUTS // max(sum(map(len, members.values())), 1), 1), MAX_EXAMPLES)
    sets = [found for key, runs in members.items() if (found := _read(chapters[0], key, titles[key], runs, most))]
    step = 1
    while sets:
        packed = gzip.compress(json.dumps([_thinned(each, step) for each in sets]).encode(), 6, mtime=0)
        if len(packed) <= MAX_BYTES or step >= most:
            return base64.b64encode(packed).decode()
        step = max(step + 1, step * len(packed) // MAX_BYTES)
    return ""


def _read(runs: Runs, key: str, title: str, members: Sequence[tuple[str, str]], most: int) -> dict[str, Any]:
    stores, outputs = runs.sources.store_of, {}
    texts = stores[members[0][0]].texts(key)
    chosen = np.unique(np.linspace(0, len(texts) - 1, most).astype(int))
    for run, name in members:
        if written := stores[run].predictions(run, name):
            arrays = stores[run].example_scores(run, name)
            outputs[run] = [(written[at], int(arrays["em"][at]), int(arrays["cut"][at])) for at in chosen]
    found = {"title": title, "total": len(texts), "examples": texts.iloc[chosen].to_numpy().tolist(), "runs": outputs}
    return found if outputs else {}


def _thinned(found: dict[str, Any], step: int) -> dict[str, Any]:
    """Keep every so many examples. Each lists its distinct outputs, as text, right and cut, and a run has its index."""
    examples, runs = found["examples"][::step], {run: outputs[::step] for run, outputs in found["runs"].items()}
    distinct: list[dict[tuple[str, int, int], int]] = [{} for _ in examples]
    indices = {
        run: [known.setdefault(output, len(known)) for known, output in zip(distinct, outputs, strict=True)]
        for run, outputs in runs.items()
    }
    listed = [[*example, list(known)] for example, known in zip(examples, distinct, strict=True)]
    return found | {"examples": listed, "runs": indices}
