"""Makes up the log of a grid that was launched before stores had one, from its record and those of its runs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cganalysis.store.launch import Launch, LaunchedCell, address, digest


def unlogged_launches(
    folder: Path, grids: Mapping[str, Any], runs: Collection[str], record_of: Callable[[str], Mapping[str, Any]]
) -> dict[str, Launch]:
    """Return one launch for each of these records of `grids/`, by name."""
    cells, by_cell, trained_by = {}, defaultdict(list), defaultdict(set)
    for run in sorted(runs):
        by_cell[layout.cell_of(run)].append(run)
        trained_by[record_of(run)["grid"], record_of(run)["scale"]].add(layout.cell_of(run))
    for identity, own_runs in by_cell.items():
        cell = LaunchedCell.of(record_of(own_runs[0]), (record_of(run)["seed"] for run in own_runs))
        time = layout.saved_at(folder / layout.RUNS / own_runs[0]) if cell.paths else 0
        cells[identity] = replace(cell, files=dict.fromkeys(cell.named_files, time))
    found = {}
    for slug, grid in grids.items():
        superseded = set(grid.get("superseded", ()))
        named = trained_by[grid["grid"], grid["scale"]].union(map(layout.cell_of, [*grid["runs"], *superseded]))
        own = [cells[identity] for identity in sorted(named & cells.keys())]
        name = digest([slug, grid, [cell.cell for cell in own]])
        command_file = folder / layout.COMMANDS / f"{slug}.json"
        command = layout.read_grid(command_file) if command_file.exists() else {}
        found[name] = Launch(slug, _without(grid, superseded), command, address(folder), _linked(name, own, grid), [])
    return found


def _linked(name: str, cells: list[LaunchedCell], grid: Mapping[str, Any]) -> list[LaunchedCell]:
    """Have each planned cell replace those that the record lists as superseded, if they are of the very same paths."""
    planned, superseded = (set(map(layout.cell_of, grid.get(key, ()))) for key in ("runs", "superseded"))
    older = [(f"{name}/{index}", cell) for index, cell in enumerate(cells) if cell.cell in superseded - planned]
    linked = []
    for cell in cells:
        same = [key for key, old in older if (old.settings, old.paths) == (cell.settings, cell.paths)]
        linked.append(replace(cell, replaces=same) if cell.cell in planned else cell)
    return linked


def _without(grid: Mapping[str, Any], superseded: Collection[str]) -> dict[str, Any]:
    """Return the record with no mention of these runs."""
    record = {key: value for key, value in grid.items() if key != "superseded"}
    record["analyses"] = [
        table | {"runs": [run for run in table["runs"] if run not in superseded]} for table in grid.get("analyses", ())
    ]
    return record
