"""The grid files that follow up an attribution study. Each repeats the study's settings, and needs no other file."""

import json
import math
import os
import textwrap
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

from cganalysis.analyses.links import Study
from cganalysis.store.paths import is_path

FIRST_LINE = "# Written by `cganalysis attribute`."
REPLACED = ("select.strategy", "select.n_unique", "train.exposure")


def write_confirmation(study: Study, count: int, metric: str, header: str) -> str:
    """Return a grid with a cell that has every candidate, and a cell without each of the `count` leading ones.

    The predictions go into the grid, so that more runs of the study cannot change what is tested.
    """
    tables = [_write_table("[cells.all]", {"select.strategy": "fixed"})]
    predictions = []
    for number, candidate in enumerate(study.leading[:count], start=1):
        links = study.find_main_links(candidate)
        cell, name = f"without_{number}", study.outcomes.candidates["name"].iloc[candidate]
        tables.append(_write_table(f"[cells.{cell}]", {"select.strategy": "fixed", "select.leave_out": name}))
        effect, examples = round(float(links["effect"].mean()), 4), sorted(links["example"].tolist())
        prediction = {"cell": cell, "candidate": links["train_source"].iloc[0], "effect": effect, "examples": examples}
        predictions.append(_write_table("[[analysis.predictions]]", prediction))
    analysis = {"kind": "confirmation", "metric": metric, "baseline": "all", "examples": study.outcomes.set_name}
    return "\n".join([header, *tables, _write_table("[[analysis]]", analysis), *predictions])


def write_comparison(ranked: Sequence[str], set_name: str, metric: str, header: str) -> str:
    """Return a grid with a cell of the `ranked` candidates, and cells of as many random and greedy ones."""
    size = {"select.n_candidates": len(ranked)}
    analysis = {"kind": "ranking", "metric": metric, "ranked": "ranked", "against": ["random", "greedy"]}
    tables = [
        _write_table("[cells.ranked]", {"select.strategy": "fixed", "select.keep": list(ranked)}),
        _write_table("[cells.random]", {"select.strategy": "random", **size}),
        _write_table("[cells.greedy]", {"select.strategy": "greedy", "select.cover": "pool", **size}),
        _write_table("[[analysis]]", analysis | {"examples": set_name}),
    ]
    return "\n".join([header, *tables])


def write_header(record: Mapping[str, Any], description: str, seeds: Sequence[int], folder: Path) -> str:
    """Return the start of a grid in `folder`, with the settings of the study's run that has this record."""
    keys = [key for key in record["changed"] if key not in REPLACED]
    if "train.optimizer" in keys:
        keys.append("train.weight_decay")  # Its default depends on the optimizer.
    settings = {key: _make_relative(key, record["settings"][key], folder) for key in keys}
    if record["settings"]["train.updates"] is None:
        # Manifests differ in size, so an exposure would give each cell its own number of updates.
        passes = record["n_unique"] * Fraction(str(record["settings"]["train.exposure"]))
        batch_size = record["settings"]["train.batch_size"] * record["settings"]["train.accumulate"]
        settings["train.updates"] = math.ceil(passes / batch_size)
    return _write_table(FIRST_LINE, {"description": description, "seeds": list(seeds), **settings})


def _make_relative(key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, list):
        return [_make_relative(key, item, folder) for item in value]
    if not is_path(key, value):
        return value
    # A name that starts with ./ cannot be taken for a hub model or a benchmark.
    return os.path.join(os.curdir, os.path.relpath(value, folder.resolve()))


def _write_table(heading: str, values: Mapping[str, Any]) -> str:
    return "".join([f"{heading}\n", *(f"{key} = {_write_value(value)}\n" for key, value in values.items())])


def _write_value(value: Any) -> str:
    """JSON's strings and numbers are TOML's too, but for the delete character."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if not isinstance(value, list) or len(text) < 100:
        return text
    if isinstance(value[0], str):
        return "[\n" + "".join(f"    {_write_value(item)},\n" for item in value) + "]"
    return "[\n" + textwrap.fill(text[1:-1], 110, initial_indent="    ", subsequent_indent="    ") + "\n]"
