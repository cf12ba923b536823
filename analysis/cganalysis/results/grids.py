"""Divides the loaded runs into a report's chapters: one for each grid that declares analyses, and the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from cganalysis.results import checks, columns, counted
from cganalysis.results.columns import HELD
from cganalysis.results.grouping import split_panels
from cganalysis.results.runs import GridReport, Runs
from cganalysis.results.wording import listed
from cganalysis.store.layout import cell_of
from cganalysis.store.paths import published_override
from cganalysis.store.tuning import CHOSEN, TUNED, with_choices

STORED_WITH_AN_ANALYSIS = ("grid", "runs", "cell_names")
FIRST = ("dataset", "data.split", "data.pool", "model.name", "n_unique", "train.exposure", "train.updates")
"""The settings by which cells are told apart, where there is a choice."""


def identify_cells(runs: Runs) -> Runs:
    """Give every run, whichever trainer it is from, a `cell`, a `run` name and the other columns of a store."""
    frame, settings = runs.frame.copy(), list(runs.settings)
    if ours := columns.is_ours(frame):
        frame = columns.with_held(frame)
        settings = list(dict.fromkeys([*(name for name in FIRST if name in settings), *settings, HELD]))
    else:
        settings = _with_hidden_settings(runs)
        runs = checks.compared(replace(runs, settings=tuple(settings)), settings)
        if "cell" in settings:
            frame["cell_name"] = frame["cell"]
        settings = list(dict.fromkeys(map(columns.column_of, settings)))
    numbered = frame.groupby(settings, dropna=False).ngroup().astype(str)
    frame["cell"] = frame["cell"].where(frame["cell"].notna(), numbered) if ours else numbered
    for name in ("run", "grid", "scale", "data_note", "cell_name", "failure"):
        frame[name] = frame[name].astype(str).where(frame[name].notna(), "") if name in frame else ""
    named = (frame["run"] != "") & ~frame["run"].duplicated(keep=False)
    frame["run"] = frame["run"].where(named, runs.sources.origins)
    return replace(runs, frame=frame, settings=tuple(settings))


def declared_grids(runs: Runs, launches: Sequence[Mapping[str, Any]]) -> list[Runs]:
    """For each grid that declares analyses: its planned runs, and any other seed that was run in all of its cells."""
    descriptions = {(launch["grid"], launch["scale"]): launch["description"] for launch in reversed(launches)}
    found: dict[tuple[str, str, frozenset[str]], Runs] = {}
    for launch in launches:
        for table in launch.get("analyses", ()):
            name, scale, names = table["grid"], launch["scale"], table["cell_names"]
            planned = frozenset(table["runs"]).difference(launch.get("superseded", ()))
            cells = frozenset(map(cell_of, planned))
            if (name, scale, cells) not in found:
                rows = _as_chosen_by(launch, runs)
                rows = rows[rows["cell"].isin(cells)]
                rows = rows[rows["run"].isin(planned) | (rows.groupby("seed")["cell"].transform("size") == len(cells))]
                rows = rows.assign(cell_name=[names.get(cell, [""])[0] for cell in rows["cell"]])
                grid = GridReport(name, scale, descriptions.get((name, scale), ""), _overrides(launch), planned, names)
                found[name, scale, cells] = counted.best_on_dev(replace(runs, frame=rows, grid=grid))
            own = {key: value for key, value in table.items() if key not in STORED_WITH_AN_ANALYSIS}
            if own not in (analyses := found[name, scale, cells].grid.analyses):
                analyses.append(own)
    return [replace(each, all_grids=list(found.values())) for each in found.values()]


def undeclared_grids(runs: Runs, declared: list[Runs], default_name: str) -> list[Runs]:
    """At each scale, the runs that no analysis covers, with any that differ from them only in their doses."""
    covered = {run for each in declared for run in (*each.frame["run"], *each.grid.planned)}
    lost = columns.flagged(runs.frame, CHOSEN).eq(False) & runs.frame.reindex(columns=[TUNED])[TUNED].notna()
    covered.update(runs.frame["run"][lost & runs.frame["cell"].isin({*map(cell_of, covered)})])  # Whatever their seeds.
    launches = [launch for launch in runs.sources.launches if not launch.get("analyses")]
    found = []
    for scale in dict.fromkeys([*runs.frame["scale"], *(launch["scale"] for launch in launches)]):
        own = [launch for launch in launches if launch["scale"] == scale]
        planned = frozenset(run for launch in own for run in launch["runs"])
        at_scale = runs.only(runs.frame["scale"] == scale)
        wanted = {*at_scale.frame["cell"][~at_scale.frame["run"].isin(covered)], *map(cell_of, planned)}
        panels = [set(panel.frame["cell"]) for panel in split_panels(at_scale)]
        rows = runs.frame[runs.frame["cell"].isin(wanted.union(*(cells for cells in panels if cells & wanted)))]
        if planned or len(rows):
            names = dict.fromkeys([*(launch["grid"] for launch in own), *rows["grid"]])
            name = "all launches of " * bool(declared and not own) + (listed(filter(None, names)) or default_name)
            description = " ".join(launch["description"] for launch in own)
            overrides = [override for launch in own for override in _overrides(launch)]
            grid = GridReport(name, scale, description, overrides, planned)
            found.append(counted.best_on_dev(replace(runs, frame=rows, grid=grid)))
    return found


def only_gathers(runs: Runs) -> bool:
    """Whether a declared grid has no runs but those of the smaller grids that it includes."""
    included = [other.grid.planned for other in runs.all_grids if other.grid.planned < runs.grid.planned]
    return bool(runs.grid.analyses) and runs.grid.planned == frozenset().union(*included)


def _as_chosen_by(launch: Mapping[str, Any], runs: Runs) -> pd.DataFrame:
    """The runs, with the choices of one grid's own searches. Another grid may try other values on the same cells."""
    return with_choices(runs.frame.drop(columns=[TUNED, CHOSEN], errors="ignore"), [launch])


def _overrides(launch: Mapping[str, Any]) -> list[str]:
    return [published_override(override, None) for override in launch["overrides"]]


def _with_hidden_settings(runs: Runs) -> list[str]:
    """The settings of another trainer's runs, whose cells may share no seed, so that no repeat gives one away.

    Splitting a cell by a column that is no setting costs less than pooling two cells. So text counts as one, and so
    does a number that divides the cells into groups of several runs.
    """
    frame, settings = runs.frame, list(runs.settings)
    for name in columns.possible_settings(frame):
        if name in (*settings, *runs.sources.fractions, *runs.sources.faults):
            continue
        sizes = frame.groupby([*settings, name], dropna=False).size()
        divides = sizes.min() > 1 and len(sizes) > frame.groupby(settings, dropna=False).ngroups
        if divides or not is_numeric_dtype(frame[name]):
            settings.append(name)
    return settings
