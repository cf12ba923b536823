"""Finds the stored runs that a launch replaces: those of its grid, seeds and settings, made from other files."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cganalysis.store import layout, paths
from cgjax.config.settings import READING_KEYS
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
    found = others.intersection(earlier.get("superseded", ()))
    for name in others - found:
        if candidates := cells.get(name.partition("-")[2]):
            record = store.record(name)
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

    def is_same(key: str, was: Any, now: Any) -> bool:
        if not (paths.is_path(key, was) and paths.is_path(key, now)):
            return bool(was == now)
        before, after = ([each] if isinstance(each, str) else list(each) for each in (was, now))
        moved = not any(Path(path).exists() for path in before)
        return before == after or (moved and paths.published(was, record.get("folder")) == paths.published(now, folder))

    return all(is_same(key, old.get(key), new.get(key)) for key in keys)
