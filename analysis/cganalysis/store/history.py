"""A store's log of launches, and what follows from it: each grid as it now stands, and the runs that are superseded.

An entry is never changed or removed, and it names the entries that came before it. So two logs merge by their union,
in any order, and a launch can replace only what its store held when it began. No clock has a say.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cganalysis.store.inputs import Disk
from cganalysis.store.launch import Launch, LaunchedCell, address, digest
from cganalysis.store.unlogged import unlogged_launches

RecordOf = Callable[[str], Mapping[str, Any]]
"""Gives a stored run's record."""


@dataclass(frozen=True)
class History:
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
            return cls(logged | unlogged_launches(folder, unlogged, runs, cache(record_of)))
        return cls(logged)

    def adding(self, launch: Launch) -> "History":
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

    def standing(self, grid: str) -> dict[str, LaunchedCell]:
        """Return the cells that a grid has ever asked for and that nothing has replaced, by `LAUNCH/INDEX`."""
        own = {key: cell for key, cell in self._cells.items() if self._grid_of(key) == grid}
        return {key: cell for key, cell in own.items() if key not in self._replaced_by}

    def superseded(self, runs: Collection[str], is_finished: Callable[[str], bool]) -> set[str]:
        """Return those of the stored `runs` that an edit has replaced.

        That takes three things, of every grid that asked for the run: a later launch replaced the cell and asked for
        the same seed, that run is finished, and the files are not back as they were.
        """
        disk, find_replacements = Disk(), cache(self._replacements)
        found = set()
        for run in runs:
            identity, _, seed = run.partition("-")
            keys = self._keys.get(identity, [])  # One for each launch that asked for the cell.
            if self._replaced_by.keys().isdisjoint(keys):
                continue
            grids = {self._grid_of(key) for key in keys if int(seed) in self._cells[key].seeds}
            asking = [key for key in keys if self._grid_of(key) in grids]
            replacements = [find_replacements(key)[int(seed)] for key in asking]
            if not replacements or not all(any(map(is_finished, later_runs)) for later_runs in replacements):
                continue
            files_are_restored = any(disk.holds(self._cells[key].files) for key in keys)
            if not files_are_restored:
                found.add(run)
        return found

    def edited_since(self, identity: str, disk: Disk) -> list[str]:
        """Return the files that have changed since the latest launch that took this cell's place."""
        later = {each for key in self._keys[identity] for each in self._later(key)}
        latest = later - self._replaced_by.keys()
        return sorted({path for key in latest for path in disk.edited(self._cells[key].files)})

    @cached_property
    def _cells(self) -> dict[str, LaunchedCell]:
        launches = self.launches.items()
        return {f"{name}/{index}": cell for name, launch in launches for index, cell in enumerate(launch.cells)}

    @cached_property
    def _keys(self) -> dict[str, list[str]]:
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

    def _replacements(self, key: str) -> dict[int, list[str]]:
        """Return the runs that later launches asked for in place of a launched cell's, by seed."""
        found = defaultdict(list)
        for later_key in self._later(key):
            later = self._cells[later_key]
            if later.cell == self._cells[key].cell:
                continue
            for seed in later.seeds:
                found[seed].append(f"{later.cell}-{seed}")
        return found

    def _later(self, key: str) -> set[str]:
        """Return what replaced a launched cell, what replaced that, and so on."""
        found, unvisited = set[str](), [key]
        while unvisited:
            new = set(self._replaced_by.get(unvisited.pop(), ())) - found
            found |= new
            unvisited += new
        return found
