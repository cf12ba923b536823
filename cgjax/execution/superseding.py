"""Finds the stored runs that a launch replaces: those of its grid, seeds and settings, made from other files."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cganalysis.store import layout, paths
from cgjax.cache import cache_folder
from cgjax.config.frames import FRAMES
from cgjax.config.settings import READING_KEYS
from cgjax.execution.rounds import has_rule
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.plan import Plan


def superseded(plan: Plan) -> list[str]:
    """Return the runs that this launch or an earlier one of its grid has replaced, and that it does not plan again."""
    store, grid = plan.store, plan.grid
    stored, planned = store.runs(), {run.name for run in plan.runs}
    if not (others := stored - planned):
        return []
    earlier = layout.read_grids(store.folder).get(grid.slug, {})
    cells = defaultdict(list)
    for run in plan.runs:
        cells[str(run.seed)].append(run.cell)
    identities = {cell.identity for cell in plan.cells}
    found = {
        name for name in others.intersection(earlier.get("superseded", ())) if layout.cell_of(name) not in identities
    }
    for name in others - found:
        seeded = cells.get(name.partition("-")[2], [])
        if layout.cell_of(name) not in identities and (seeded or has_rule(plan)):
            record = store.record(name)
            candidates = plan.cells if record.get("added") else seeded  # A rule adds seeds that no launch plans.
            own = (record["grid"], record["scale"]) == (grid.name, grid.scale) or name in earlier.get("runs", ())
            if own and any(_has_same_settings(record, cell, grid.folder) for cell in candidates):
                found.add(name)
    return sorted(found)


def _has_same_settings(record: Mapping[str, Any], cell: CellPlan, folder: str | None) -> bool:
    """Whether a stored run was launched with the cell's settings, as they were written."""
    old = {key: record["settings"][key] for key in record["changed"]}
    new = cell.prepared.resolved(cell.precision, defaults=False)
    keys = (old.keys() | new.keys()) - {*READING_KEYS}
    if record.get("whole_pool") and cell.prepared.cell.settings.select.n_unique is None:
        keys -= {"select.n_unique"}  # It follows the file.

    frames = cache_folder(FRAMES).resolve()

    def is_same(key: str, was: Any, now: Any) -> bool:
        if not (paths.is_path(key, was) and paths.is_path(key, now)):
            return bool(was == now)
        before, after = ([each] if isinstance(each, str) else list(each) for each in (was, now))
        # A data frame's file is named by its content, so a changed frame counts as a changed file.
        moved = all(Path(path).is_relative_to(frames) or not Path(path).exists() for path in before)
        return before == after or (moved and paths.published(was, record.get("folder")) == paths.published(now, folder))

    return all(is_same(key, old.get(key), new.get(key)) for key in keys)
