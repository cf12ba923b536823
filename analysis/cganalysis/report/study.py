"""All that a report draws on: the runs, in a chapter for each grid, with the analyses that the grids declare."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from cganalysis.analyses import validate
from cganalysis.analyses.base import Analysis
from cganalysis.report.content import listed
from cganalysis.report.scope import HELD, Chapter, Scope, column_of
from cganalysis.results import Results, columns
from cganalysis.store import metrics
from cganalysis.store.layout import cell_of
from cganalysis.store.metadata import GROUP_KEYS
from cganalysis.store.reader import TRAILING, Store

MOST_IN_FULL = 8
STORED_WITH_AN_ANALYSIS = ("grid", "runs", "cell_names")
FIRST = ("dataset", "data.split", "data.pool", "model.name", "n_unique", "train.exposure", "train.updates")
BOOKKEEPING = (*TRAILING, *columns.DOSES, *columns.SAID_ELSEWHERE, "seed", "examples", "constant_em", "constant_ta")


class Study:
    def __init__(self, results: Results, name: str) -> None:
        self.loaded, self.stores, self.name = results, results.stores, name
        self.records = {run: record for store in self.stores for run, record in store.records.items()}
        self.launches = results.launches
        self.results, self.factors, self.notes = _with_cells(results)
        self.whole = Scope(self, Chapter(""), self.results)
        self._grouped: dict[str, dict[Any, float]] = {}
        self._files: list[Scope] = []
        self.analyses: list[Scope] = []
        for launch in self.launches:
            for table in launch.get("analyses", ()):
                self._declare(table, launch)

    def store_of(self, run: str) -> Store:
        return next(store for store in self.stores if run in store.records)

    @cached_property
    def groups(self) -> pd.DataFrame:
        frames = [ledger.groups() for ledger in self.loaded.ledgers] or [pd.DataFrame(columns=GROUP_KEYS)]
        return pd.concat(frames, ignore_index=True).drop_duplicates(GROUP_KEYS)

    @cached_property
    def scores(self) -> list[str]:
        """The columns that were measured: exact match, then the other scores, then the rest."""
        numeric = self.results.select_dtypes("number").columns
        found = [name for name in numeric if name not in (*self.factors, *BOOKKEEPING, "column_1")]
        return sorted(found, key=lambda name: (name != "em", not metrics.is_share(name) or "coverage" in name)) or [
            "em"
        ]

    @cached_property
    def facts(self) -> set[str]:
        """The columns that describe a run's manifest, and not what it learned."""
        named = filter(columns.FACT.fullmatch, self.results.columns) if HELD in self.results else ()
        return {name for record in self.records.values() for name in record["manifest"]}.union(named)

    def grouped(self, metric: str) -> dict[str, float]:
        if metric not in self._grouped:
            ledgers = self.loaded.ledgers
            self._grouped[metric] = {run: x for ledger in ledgers for run, x in ledger.grouped(metric).items()}
        return self._grouped[metric]

    def declared(self, kind: type[Analysis]) -> Iterator[Scope]:
        """The runs of each `[[analysis]]` table of that kind."""
        return (scope.where(scope.analysis.where) for scope in self.analyses if isinstance(scope.analysis, kind))

    @cached_property
    def undeclared(self) -> list[Scope]:
        """At each scale, the runs that no analysis covers, with any that differ from them only in their doses."""
        covered = {run for scope in self._files for run in scope.runs["run"]}
        launches = [launch for launch in self.launches if not launch.get("analyses")]
        scopes = []
        for scale in dict.fromkeys([*self.results["scale"], *(launch["scale"] for launch in launches)]):
            own = [launch for launch in launches if launch["scale"] == scale]
            planned = frozenset(run for launch in own for run in launch["runs"])
            at_scale = replace(self.whole, runs=self.results[self.results["scale"] == scale])
            wanted = set(at_scale.runs["cell"][~at_scale.runs["run"].isin(covered)]) | {cell_of(run) for run in planned}
            panels = [panel.runs for panel in at_scale.panels() if wanted.intersection(panel.runs["cell"])]
            runs = self.results[self.results["cell"].isin(wanted.union(*(panel["cell"] for panel in panels)))]
            if planned or len(runs):
                grids = dict.fromkeys([*(launch["grid"] for launch in own), *runs["grid"]])
                name = listed(filter(None, grids)) or self.name
                description = " ".join(launch["description"] for launch in own)
                overrides = [override for launch in own for override in launch["overrides"]]
                title = f"all launches of {name}" if self._files and not own else name
                scopes.append(Scope(self, Chapter(title, scale, description, overrides, planned), runs))
        return scopes

    @property
    def scopes(self) -> list[Scope]:
        """The runs of each chapter, in the page's order: a grid comes after those that it includes."""
        return sorted(self._files, key=lambda scope: scope not in self.chapters) + self.undeclared

    @cached_property
    def chapters(self) -> list[Scope]:
        """The runs of each chapter, leaving out any that only gathers others."""
        plans = [scope.chapter.planned for scope in self._files]
        gathered = [plan == frozenset().union(*(other for other in plans if other < plan)) for plan in plans]
        return [scope for scope, skip in zip(self._files, gathered, strict=True) if not skip] + self.undeclared

    @property
    def crowded(self) -> bool:
        """Whether there are so many chapters that each should draw only its main figures."""
        return len(self.chapters) > MOST_IN_FULL

    def named(self, scope: Scope, name: str) -> pd.DataFrame:
        """The runs of a scope's cell `NAME`, or of another grid's cell `GRID/NAME` at the same scale."""
        grid, _, name = name.rpartition("/")
        if grid:
            others = [s for s in self._files if (s.chapter.grid, s.chapter.scale) == (grid, scope.chapter.scale)]
            if not others:
                return scope.runs[:0]
            scope = max(others, key=lambda other: other.chapter.overrides == scope.chapter.overrides)
        cells = [cell for cell, names in scope.chapter.names.items() if name in names]
        return scope.runs[scope.runs["cell"].isin(cells)].assign(cell_name=name)

    def _declare(self, table: Mapping[str, Any], launch: Mapping[str, Any]) -> None:
        """An analysis takes its planned runs, and any other seed that has been run in all of its cells."""
        own = {key: value for key, value in table.items() if key not in STORED_WITH_AN_ANALYSIS}
        analysis = validate(own, f"The stored analysis of the grid {table['grid']}")
        planned = frozenset(table["runs"])
        identity = table["grid"], launch["scale"], {cell_of(run) for run in planned}
        for scope in self._files:
            if (scope.chapter.grid, scope.chapter.scale, {cell_of(run) for run in scope.chapter.planned}) == identity:
                break
        else:
            runs = self.results[self.results["cell"].isin(identity[2])]
            whole = runs.groupby("seed")["cell"].transform("size") == len(identity[2])
            runs = runs[runs["run"].isin(planned) | whole]
            names = [table["cell_names"].get(cell, [""])[0] for cell in runs["cell"]]
            about = next((g["description"] for g in self.launches if (g["grid"], g["scale"]) == identity[:2]), "")
            chapter = Chapter(*identity[:2], about, launch["overrides"], planned, table["cell_names"])
            self._files.append(scope := Scope(self, chapter, runs.assign(cell_name=names)))
        if not any(other.chapter is scope.chapter and other.analysis == analysis for other in self.analyses):
            self.analyses.append(replace(scope, analysis=analysis))


def _with_cells(results: Results) -> tuple[pd.DataFrame, list[str], tuple[str, ...]]:
    """The runs with every column that a report counts on; the columns that define a cell, plainest first; notes."""
    frame, factors, notes = results.frame.copy(), list(results.settings), results.notes
    if columns.is_ours(frame):
        frame[HELD] = frame["train.exposure"].notna().map({True: "exposure", False: "updates"})
        factors = [name for name in FIRST if name in factors] + [name for name in factors if name not in FIRST] + [HELD]
    else:
        factors = _with_hidden_settings(results)
        notes = replace(results, settings=tuple(factors)).compared(factors).notes
        shares = [name for name in results.fractions if not metrics.is_share(name) and name not in factors]
        frame = frame.rename(columns={name: f"{name} %" for name in shares})
        if "cell" in factors:
            frame["cell_name"] = frame["cell"]
        factors = list(dict.fromkeys(column_of(name) for name in factors))
    numbered = frame.groupby(factors, dropna=False).ngroup().astype(str)
    frame["cell"] = frame["cell"].where(frame["cell"].notna(), numbered) if HELD in frame else numbered
    for name in ("run", "grid", "scale", "data_note", "cell_name", "failure"):
        frame[name] = frame[name].astype(str).where(frame[name].notna(), "") if name in frame else ""
    frame["run"] = frame["run"].where((frame["run"] != "") & ~frame["run"].duplicated(keep=False), results.origins)
    return frame, factors, notes


def _with_hidden_settings(results: Results) -> list[str]:
    """Another trainer's cells may each have seeds of their own, so that no repeated seed gives a setting away.

    Splitting a cell by a column that is no setting costs less than pooling two cells. So text counts as one, and so
    does a number that divides the cells into groups of several runs.
    """
    frame, factors = results.frame, list(results.settings)
    for name in columns.possible_settings(frame):
        if name in (*factors, *results.fractions, *results.faults):
            continue
        sizes = frame.groupby([*factors, name], dropna=False).size()
        divides = sizes.min() > 1 and len(sizes) > frame.groupby(factors, dropna=False).ngroups
        if divides or not is_numeric_dtype(frame[name]):
            factors.append(name)
    return factors
