"""Divides the loaded runs into a report's chapters: one for each grid that declares analyses, and the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from cganalysis.results import checks, columns, exclusions
from cganalysis.results.columns import LENGTH_UNIT
from cganalysis.results.grouping import split_panels
from cganalysis.results.runs import GridReport, Runs
from cganalysis.results.wording import join_words
from cganalysis.store.layout import cell_of
from cganalysis.store.paths import published_override
from cganalysis.store.tuning import CHOSEN, TUNED, with_choices

STORED_WITH_AN_ANALYSIS = ("grid", "runs", "cell_names")
"""The keys that a launch adds to an `[[analysis]]` table when it stores it."""
PREFERRED_FACTORS = (
    *("dataset", "data.entropy", "data.size", "data.split", "data.pool"),
    *("model.name", "n_unique", "train.exposure", "train.updates"),
)
"""Where several settings would tell the same cells apart, the first of these names them.

The entropy and the size come before the split, since they determine it.
"""


def identify_cells(runs: Runs) -> Runs:
    """Give every run, whichever trainer it is from, a `cell`, a `run` name and the other columns of a store."""
    frame, settings = runs.frame.copy(), list(runs.settings)
    from_cgjax = columns.is_from_cgjax(frame)
    if from_cgjax:
        frame = columns.add_length_unit(frame)
        settings = list(
            dict.fromkeys([*(name for name in PREFERRED_FACTORS if name in settings), *settings, LENGTH_UNIT])
        )
    else:
        settings = _find_all_settings(runs)
        runs = checks.check_cells(replace(runs, settings=tuple(settings)), settings)
        if "cell" in settings:
            frame["cell_name"] = frame["cell"]
        settings = list(dict.fromkeys(map(columns.resolve_column, settings)))
    numbered = frame.groupby(settings, dropna=False).ngroup().astype(str)
    frame["cell"] = frame["cell"].where(frame["cell"].notna(), numbered) if from_cgjax else numbered
    for name in ("run", "grid", "scale", "data_note", "cell_name", "failure"):
        frame[name] = frame[name].astype(str).where(frame[name].notna(), "") if name in frame else ""
    named = (frame["run"] != "") & ~frame["run"].duplicated(keep=False)
    frame["run"] = frame["run"].where(named, runs.sources.origins)
    # pandas takes rows from each column of strings separately, but from all columns of objects at once.
    strings = [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.StringDtype)]
    frame = frame.astype(dict.fromkeys(strings, object)).copy()
    return replace(runs, frame=frame, settings=tuple(settings))


def declared_grids(runs: Runs, launches: Sequence[Mapping[str, Any]]) -> list[Runs]:
    """Return a chapter for each grid that declares analyses.

    It has the grid's planned runs, and any other seed that was run in all of its cells.
    """
    descriptions = {(launch["grid"], launch["scale"]): launch["description"] for launch in reversed(launches)}
    chapters: dict[tuple[str, str, frozenset[str]], Runs] = {}
    for launch in launches:
        for table in launch.get("analyses", ()):
            name, scale = table["grid"], launch["scale"]
            planned = frozenset(table["runs"]).difference(launch.get("superseded", ()))
            key = name, scale, frozenset(map(cell_of, planned))
            if key not in chapters:
                description = descriptions.get((name, scale), "")
                grid = GridReport(name, scale, description, _list_overrides(launch), planned, table["cell_names"])
                chapters[key] = _select_grid(runs, launch, grid)
            spec = {field: value for field, value in table.items() if field not in STORED_WITH_AN_ANALYSIS}
            if spec not in chapters[key].grid.analyses:
                chapters[key].grid.analyses.append(spec)
    return [replace(chapter, all_grids=list(chapters.values())) for chapter in chapters.values()]


def _select_grid(runs: Runs, launch: Mapping[str, Any], grid: GridReport) -> Runs:
    cells = {cell_of(run) for run in grid.planned}
    # Another grid may try other values on the same cells, so only this launch's own searches choose among them.
    rows = with_choices(runs.frame.drop(columns=[TUNED, CHOSEN], errors="ignore"), [launch])
    rows = rows[rows["cell"].isin(cells)]
    in_every_cell = rows.groupby("seed")["cell"].transform("size") == len(cells)
    rows = rows[rows["run"].isin(grid.planned) | in_every_cell]
    rows = rows.assign(cell_name=[grid.cell_names.get(cell, [""])[0] for cell in rows["cell"]])
    return exclusions.keep_best_on_dev(replace(runs, frame=rows, grid=grid))


def undeclared_grids(runs: Runs, declared: list[Runs], default_name: str) -> list[Runs]:
    """Return a chapter for each scale that has runs which no analysis covers.

    It also has the runs that differ from those only in N_unique or the length of training, to complete their curves.
    """
    covered = _find_covered_runs(runs, declared)
    without_analyses = [launch for launch in runs.sources.launches if not launch.get("analyses")]
    chapters = []
    for scale in dict.fromkeys([*runs.frame["scale"], *(launch["scale"] for launch in without_analyses)]):
        launches = [launch for launch in without_analyses if launch["scale"] == scale]
        planned = frozenset(run for launch in launches for run in launch["runs"])
        at_scale = runs.only(runs.frame["scale"] == scale)
        wanted = {*at_scale.frame["cell"][~at_scale.frame["run"].isin(covered)], *map(cell_of, planned)}
        if not wanted:
            continue
        panels = [set(panel.frame["cell"]) for panel in split_panels(at_scale)]
        cells = wanted.union(*(panel for panel in panels if panel & wanted))
        rows = runs.frame[runs.frame["cell"].isin(cells)]
        names = dict.fromkeys([*(launch["grid"] for launch in launches), *rows["grid"]])
        name = join_words(filter(None, names)) or default_name
        if declared and not launches:
            name = f"all launches of {name}"
        description = " ".join(launch["description"] for launch in launches)
        overrides = [override for launch in launches for override in _list_overrides(launch)]
        grid = GridReport(name, scale, description, overrides, planned)
        chapters.append(exclusions.keep_best_on_dev(replace(runs, frame=rows, grid=grid)))
    return chapters


def _find_covered_runs(runs: Runs, declared: list[Runs]) -> set[str]:
    """Return the declared grids' runs, and every seed of their cells that lost a search."""
    covered = {run for chapter in declared for run in (*chapter.frame["run"], *chapter.grid.planned)}
    if TUNED in runs.frame:
        lost = runs.frame[TUNED].notna() & ~columns.is_flagged(runs.frame, CHOSEN)
        in_covered_cell = runs.frame["cell"].isin({cell_of(run) for run in covered})
        covered.update(runs.frame["run"][lost & in_covered_cell])
    return covered


def only_includes_others(runs: Runs) -> bool:
    """Whether a declared grid has no runs but those of the smaller grids that it includes."""
    included = [other.grid.planned for other in runs.all_grids if other.grid.planned < runs.grid.planned]
    return bool(runs.grid.analyses) and runs.grid.planned == frozenset().union(*included)


def _list_overrides(launch: Mapping[str, Any]) -> list[str]:
    return [published_override(override, None) for override in launch["overrides"]]


def _find_all_settings(runs: Runs) -> list[str]:
    """Return the settings of another trainer's runs, with those that `find_settings` cannot see.

    It finds a setting by a seed that repeats, and none does if each cell has seeds of its own. Splitting a cell by a
    column that is no setting does less harm than pooling two cells. So any text counts as a setting, and so does a
    number that divides the cells into groups of several runs.
    """
    frame, settings = runs.frame, list(runs.settings)
    for name in columns.find_possible_settings(frame):
        if name in (*settings, *runs.sources.fractions, *runs.sources.parse_errors):
            continue
        sizes = frame.groupby([*settings, name], dropna=False).size()
        divides = sizes.min() > 1 and len(sizes) > frame.groupby(settings, dropna=False).ngroups
        if divides or not is_numeric_dtype(frame[name]):
            settings.append(name)
    return settings
