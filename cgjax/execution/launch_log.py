"""A launch's entry in its store's log: what it asks for, from which files, and which earlier cells it replaces."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

from cganalysis.store.history import History
from cganalysis.store.launch import Disk, Launch, LaunchedCell, address
from cganalysis.store.paths import published_override
from cgjax.execution import declared
from cgjax.planning.plan import Plan
from cgjax.planning.prepare import PreparedCell
from cgjax.store.grid_records import current_record
from cgjax.user_code.dependencies import files_used_by


def add_launch(history: History, plan: Plan) -> History:
    return history.with_launch(_make_entry(plan, history))


def predict_superseded(plan: Plan) -> set[str]:
    """Return the stored runs that are current now, and will be superseded once the plan's runs have finished."""
    store = plan.store
    stored = store.runs()
    if not stored:
        return set()  # An empty store needs no identity, and so no download of weights.
    history, pending = store.history(), {run.name for run in plan.runs} - stored

    def is_finished(run: str) -> bool:
        return run in stored and store.record(run)["status"] == "done"

    later = add_launch(history, plan)
    after = later.superseded(stored, lambda run: run in pending or is_finished(run))
    return after - history.superseded(after, is_finished)


def _make_entry(plan: Plan, history: History) -> Launch:
    grid, disk = plan.grid, Disk()
    current_by_settings = defaultdict(list)
    for key, cell in history.current_cells(grid.slug).items():
        current_by_settings[cell.settings_key].append((key, cell))
    record = _build_grid_record(plan, current_record(history, grid.slug))
    rule_seeds = [seed for table in record["analyses"] if table["kind"] == "sequential" for seed in table["seeds"]]
    cells = []
    for prepared in plan.grid_cells:
        precision = plan.hardware.precision(prepared.cell.settings.train.precision)
        cell = _describe_cell(prepared, precision, [*prepared.cell.seeds, *rule_seeds], disk)
        replaced = [key for key, earlier in current_by_settings[cell.settings_key] if _replaces(cell, earlier, disk)]
        cells.append(replace(cell, replaces=replaced))
    command = {"source": grid.source, "overrides": grid.overrides}
    return Launch(grid.slug, record, command, address(plan.store.folder), cells, list(history.latest(grid.slug)))


def _describe_cell(prepared: PreparedCell, precision: str, seeds: list[int], disk: Disk) -> LaunchedCell:
    cell = LaunchedCell.of({"cell": prepared.identity(precision), **declared.describe_cell(prepared, precision)}, seeds)
    used = [str(file) for path in cell.named_files for file in files_used_by(Path(path))]
    digests = {path: disk.digest(path) for path in (*cell.named_files, *used)}
    return replace(cell, files={path: digest for path, digest in digests.items() if digest})


def _replaces(cell: LaunchedCell, earlier: LaunchedCell, disk: Disk) -> bool:
    """Whether a cell takes the place of an earlier one with the same settings.

    It does if it is the same cell, even with its files moved. Another cell does only after an edit to the very same
    files: not if it has other files or data frames, and not if its identity differs because cgjax does.
    """
    if cell.cell == earlier.cell:
        left_behind = set(earlier.named_files).difference(cell.named_files)
        return not any(map(os.path.exists, left_behind))
    return cell.paths == earlier.paths and cell.differs_in_content(earlier) and bool(disk.edited(earlier.files))


def _build_grid_record(plan: Plan, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Return the record that `grids/` publishes. `earlier` is the one that it has now, if any."""
    grid, precision = plan.grid, plan.hardware.precision
    runs = [run.name for run in plan.runs]
    searches = declared.list_searches(plan.grid_cells, precision)
    return {
        "grid": grid.name,
        "source": PurePath(grid.source).name,
        "scale": grid.scale,
        "description": grid.description,
        "metrics": {cell.identity: [metric._asdict() for metric in cell.prepared.metrics] for cell in plan.cells},
        "models": {cell.identity: declared.describe_model(cell.prepared) for cell in plan.cells},
        "overrides": [published_override(override, grid.folder) for override in grid.overrides],
        "runs": runs,
        "analyses": declared.keep_earlier_rules(declared.analyses(grid, plan.grid_cells, precision), earlier),
        "tuning": searches + declared.keep_earlier_searches(searches, runs, earlier),
    }
