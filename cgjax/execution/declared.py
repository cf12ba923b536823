"""What a grid declares: its cells, and its analyses and tuning, bound to the identities of their runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cganalysis.store.launch import digest
from cganalysis.store.layout import cell_of
from cganalysis.store.paths import is_path
from cganalysis.store.tuning import list_subjects
from cgjax.config.grid import Grid, GridFile
from cgjax.config.seeds import extend_seeds
from cgjax.planning.prepare import PreparedCell
from cgjax.store.writer import run_id
from cgjax.tasks.workload import LOSS


def describe_cell(cell: PreparedCell, precision: str) -> dict[str, Any]:
    """Return the fields of a run's record that say what its cell is."""
    family = cell.workload.family
    unused = {key for key in cell.cell.settings.unused_keys([type(family)]) if key.startswith("model.")}
    return {
        "settings": {key: None if key in unused else value for key, value in cell.resolve_settings(precision).items()},
        "model_description": describe_model(cell),
        "changed": list(cell.resolve_settings(precision, defaults=False)),
        "whole_pool": cell.cell.settings.select.n_unique is None,
        "hashes": cell.hashes,
    }


def describe_model(cell: PreparedCell) -> list[list[str]]:
    """Return the name of each part of the cell's architecture, with a phrase for a report's methods."""
    return [list(part) for part in cell.workload.family.describe(cell.workload.arch).items()]


def analyses(grid: Grid, cells: Sequence[PreparedCell], precision: Callable[[str], str]) -> list[dict[str, Any]]:
    """Return each `[[analysis]]` table as written, plus its file's name, that file's runs, and its cells' names."""
    if not any(file.analyses for file in grid.files):
        return []
    identity = {}
    for prepared in cells:
        settings = prepared.cell.settings
        identity[settings] = prepared.identity(precision(settings.train.precision))
    declared = []
    for file in grid.files:
        runs = dict.fromkeys(run_id(identity[cell.settings], seed) for cell in file.cells for seed in cell.seeds)
        names: dict[str, list[str]] = {}
        for cell in file.own_cells:
            if not cell.name:
                continue
            own_names = names.setdefault(identity[cell.settings], [])
            if cell.name not in own_names:
                own_names.append(cell.name)
        about = {"grid": file.name, "runs": list(runs), "cell_names": names}
        declared += [{**_add_rule_seeds(table, file), **about} for table in file.analyses]
    return declared


def _add_rule_seeds(table: Mapping[str, Any], file: GridFile) -> Mapping[str, Any]:
    """Give a sequential rule the seeds that it may run. It first looks at the grid's own."""
    if table["kind"] != "sequential":
        return table
    seeds, max_seeds = file.cells[0].seeds, table["max_seeds"]
    first_look = min(max(len(seeds), 2), max_seeds)
    return {"first_look": first_look, **table, "seeds": list(extend_seeds(seeds, max_seeds))}


def keep_earlier_rules(tables: list[dict[str, Any]], earlier: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the analyses. A launch of only some of a sequential rule's seeds keeps the `earlier` record's rule."""

    def as_written(table: Mapping[str, Any]) -> dict[str, Any]:
        return {**table, "seeds": None, "first_look": None, "runs": set(map(cell_of, table["runs"]))}

    def choose(table: dict[str, Any]) -> dict[str, Any]:
        if table["kind"] != "sequential":
            return table
        for old in earlier.get("analyses", ()):
            if as_written(old) == as_written(table) and set(table["runs"]) < set(old["runs"]):
                return old
        return table

    return [choose(table) for table in tables]


def list_searches(cells: Sequence[PreparedCell], precision: Callable[[str], str]) -> list[dict[str, Any]]:
    """Return each set of cells that differ only in their tuned keys, with the score that chooses among them."""
    found: dict[Any, dict[str, Any]] = {}
    for prepared in cells:
        cell, scores = prepared.cell, prepared.workload.metrics
        if not cell.tuned:
            continue
        metric = next((metric for metric in (*scores, LOSS) if metric.name == cell.tune_on), scores[0])
        search = {"keys": list(cell.tuned), "metric": metric.name, "higher_is_better": metric.higher_is_better}
        untuned = {key: value for key, value in cell.settings.flat().items() if key not in cell.tuned}
        own_precision = precision(cell.settings.train.precision)
        key = repr((untuned, search))
        if key not in found:
            found[key] = search | {"of": [_hash_untuned(prepared, own_precision)], "cells": []}
        identity = prepared.identity(own_precision)
        if identity not in found[key]["cells"]:
            found[key]["cells"].append(identity)
    return list(found.values())


def _hash_untuned(cell: PreparedCell, precision: str) -> str:
    """Return a hash of all that makes a cell what it is, but for its tuned keys."""
    settings = cell.identifying_settings(precision).items()
    untuned = {key: value for key, value in settings if key not in cell.cell.tuned and not is_path(key, value)}
    return digest([untuned, cell.hashes])


def keep_earlier_searches(
    own: Sequence[Mapping[str, Any]], runs: Sequence[str], earlier: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return the searches of the grid's `earlier` record that still hold after a launch with these searches and runs.

    A launch of only some cells leaves the others' choices alone. A search ends when a launch tunes the same thing
    anew, or asks for all of its cells as they are.
    """
    tuned_anew = {name for search in own for name in list_subjects(search)}
    planned = {cell_of(run) for run in runs}
    return [
        search | {"earlier": True}
        for search in earlier.get("tuning", ())
        if tuned_anew.isdisjoint(list_subjects(search)) and not planned.issuperset(search["cells"])
    ]
