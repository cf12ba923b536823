"""A store's log of launches, and what follows from it: each grid as it now stands, and the runs that are superseded.

An entry is never changed or removed, and it names the entries that came before it. So two logs merge by their union,
in any order, and a launch can replace only what its store held when it began. No clock is needed.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cganalysis.store.launch import Disk, Launch, LaunchedCell, address, digest

RecordOf = Callable[[str], Mapping[str, Any]]
"""Gives a stored run's record."""


@dataclass(frozen=True)
class History:
    """A `key` names a cell as one launch asked for it: `LAUNCH/INDEX`."""

    launches: Mapping[str, Launch]
    """By name."""

    @classmethod
    def read(cls, folder: Path, runs: Collection[str], record_of: RecordOf) -> "History":
        # A launch writes its entry before its grid's record, so a record that is read first never seems to lack one.
        store, grids = address(folder), layout.read_grids(folder)
        files = sorted((folder / layout.LAUNCHES).glob("*.json"), key=str)
        logged = {path.stem: Launch.read(path, store) for path in files}
        with_a_log = {launch.grid for launch in logged.values()}
        unlogged = {slug: grid for slug, grid in grids.items() if slug not in with_a_log}
        if unlogged:
            return cls(logged | _reconstruct_launches(folder, unlogged, runs, cache(record_of)))
        return cls(logged)

    def with_launch(self, launch: Launch) -> "History":
        """Return the log with one more launch, unless that only repeats the grid's latest."""
        latest = list(self.latest(launch.grid).values())
        if len(latest) == 1 and launch.repeats(latest[0]):
            return self
        return History({**self.launches, digest(launch.as_json()): launch})

    def latest(self, grid: str) -> dict[str, Launch]:
        """Return the launches of a grid that no other came after. There are several if they did not see each other."""
        earlier = {name for launch in self.launches.values() for name in launch.after}
        own = sorted(name for name, launch in self.launches.items() if launch.grid == grid and name not in earlier)
        return {name: self.launches[name] for name in own}

    def current_cells(self, grid: str) -> dict[str, LaunchedCell]:
        """Return the cells that a grid has ever asked for and that nothing has replaced, by key."""
        own = {key: cell for key, cell in self._cells.items() if self._grid_of(key) == grid}
        return {key: cell for key, cell in own.items() if key not in self._replaced_by}

    def superseded(self, runs: Collection[str], is_finished: Callable[[str], bool]) -> set[str]:
        """Return those of the stored `runs` that an edit has replaced.

        That takes three things, of every grid that asked for the run: a later launch replaced the cell and asked for
        the same seed, that run is finished, and the files are not back as they were.
        """
        disk, find_replacements = Disk(), cache(self._find_replacements)
        found = set()
        for run in runs:
            identity, _, seed = run.partition("-")
            keys = self._keys_by_identity.get(identity, [])  # One for each launch that asked for the cell.
            if self._replaced_by.keys().isdisjoint(keys):
                continue
            grids = {self._grid_of(key) for key in keys if int(seed) in self._cells[key].seeds}
            replacements = [find_replacements(key)[int(seed)] for key in keys if self._grid_of(key) in grids]
            all_are_replaced = all(any(map(is_finished, later_runs)) for later_runs in replacements)
            if not (replacements and all_are_replaced):
                continue
            files_are_restored = any(disk.holds(self._cells[key].files) for key in keys)
            if not files_are_restored:
                found.add(run)
        return found

    def edited_since(self, identity: str, disk: Disk) -> list[str]:
        """Return the files that have changed since the latest launch that took this cell's place."""
        later = {each for key in self._keys_by_identity[identity] for each in self._find_successors(key)}
        latest = later - self._replaced_by.keys()
        return sorted({path for key in latest for path in disk.edited(self._cells[key].files)})

    @cached_property
    def _cells(self) -> dict[str, LaunchedCell]:
        launches = self.launches.items()
        return {f"{name}/{index}": cell for name, launch in launches for index, cell in enumerate(launch.cells)}

    @cached_property
    def _keys_by_identity(self) -> dict[str, list[str]]:
        """Each time that a cell was asked for, by its identity."""
        found = defaultdict(list)
        for key, cell in self._cells.items():
            found[cell.cell].append(key)
        return dict(found)

    @cached_property
    def _replaced_by(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for key, cell in self._cells.items():
            for earlier in cell.replaces:
                found[earlier].append(key)
        return dict(found)

    def _grid_of(self, key: str) -> str:
        return self.launches[key.partition("/")[0]].grid

    def _find_replacements(self, key: str) -> dict[int, list[str]]:
        """Return the runs that later launches asked for in place of a launched cell's, by seed."""
        found = defaultdict(list)
        for later_key in self._find_successors(key):
            later = self._cells[later_key]
            if later.cell == self._cells[key].cell:
                continue
            for seed in later.seeds:
                found[seed].append(f"{later.cell}-{seed}")
        return found

    def _find_successors(self, key: str) -> set[str]:
        """Return what replaced a launched cell, what replaced that, and so on."""
        found: set[str] = set()
        unvisited = [key]
        while unvisited:
            new = set(self._replaced_by.get(unvisited.pop(), ())) - found
            found |= new
            unvisited += new
        return found


def _reconstruct_launches(
    folder: Path, grids: Mapping[str, Any], runs: Collection[str], record_of: RecordOf
) -> dict[str, Launch]:
    """Return a launch, by name, for each of these records of `grids/`, which were written before stores had a log."""
    runs_by_cell, cells_by_grid = defaultdict(list), defaultdict(set)
    for run in sorted(runs):
        record = record_of(run)
        runs_by_cell[layout.cell_of(run)].append(run)
        cells_by_grid[record["grid"], record["scale"]].add(layout.cell_of(run))
    cells = {}
    for identity, own_runs in runs_by_cell.items():
        cell = LaunchedCell.of(record_of(own_runs[0]), (record_of(run)["seed"] for run in own_runs))
        time = layout.saved_at(folder / layout.RUNS / own_runs[0]) if cell.paths else 0
        cells[identity] = replace(cell, files=dict.fromkeys(cell.named_files, time))

    launches = {}
    for slug, grid in grids.items():
        superseded = set(grid.get("superseded", ()))
        listed = {layout.cell_of(run) for run in (*grid["runs"], *superseded)}
        identities = (cells_by_grid[grid["grid"], grid["scale"]] | listed) & cells.keys()
        name = digest([slug, grid, sorted(identities)])
        own_cells = _link_replacements(name, [cells[identity] for identity in sorted(identities)], grid)
        command_file = folder / layout.COMMANDS / f"{slug}.json"
        command = layout.read_grid(command_file) if command_file.exists() else {}
        launches[name] = Launch(slug, _drop_runs(grid, superseded), command, address(folder), own_cells, after=[])
    return launches


def _link_replacements(name: str, cells: list[LaunchedCell], grid: Mapping[str, Any]) -> list[LaunchedCell]:
    """Have each planned cell replace those that the record lists as superseded, if they are of the very same paths."""
    planned = {layout.cell_of(run) for run in grid["runs"]}
    superseded = {layout.cell_of(run) for run in grid.get("superseded", ())} - planned
    older = {f"{name}/{index}": cell for index, cell in enumerate(cells) if cell.cell in superseded}
    linked = []
    for cell in cells:
        same = [key for key, old in older.items() if (old.settings, old.paths) == (cell.settings, cell.paths)]
        linked.append(replace(cell, replaces=same) if cell.cell in planned else cell)
    return linked


def _drop_runs(grid: Mapping[str, Any], superseded: Collection[str]) -> dict[str, Any]:
    """Return the record with no mention of these runs."""
    record = {key: value for key, value in grid.items() if key != "superseded"}
    record["analyses"] = [
        table | {"runs": [run for run in table["runs"] if run not in superseded]} for table in grid.get("analyses", ())
    ]
    return record
