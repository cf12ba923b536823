"""The analyses and the tuning that a grid declares, bound to the identities of the runs that they are about."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from cgjax.config.grid import Grid, Part
from cgjax.config.seeds import extended
from cgjax.planning.prepare import PreparedCell
from cgjax.store.writer import run_id
from cgjax.tasks.workload import LOSS


def analyses(grid: Grid, cells: Sequence[PreparedCell], precision: Callable[[str], str]) -> list[dict[str, Any]]:
    """Return each `[[analysis]]` table as written, plus its file's name, that file's runs, and its cells' names."""
    if not any(part.analyses for part in grid.parts):
        return []
    identity = {c.cell.settings: c.identity(precision(c.cell.settings.train.precision)) for c in cells}
    declared = []
    for part in grid.parts:
        runs = dict.fromkeys(run_id(identity[cell.settings], seed) for cell in part.cells for seed in cell.seeds)
        names: dict[str, list[str]] = {}
        for cell in part.cells[: part.own]:
            if cell.name and cell.name not in names.setdefault(identity[cell.settings], []):
                names[identity[cell.settings]].append(cell.name)
        about = {"grid": part.name, "runs": list(runs), "cell_names": names}
        declared += [{**_completed(table, part), **about} for table in part.analyses]
    return declared


def _completed(table: Mapping[str, Any], part: Part) -> Mapping[str, Any]:
    """Give a sequential rule the seeds that it may run. It first looks at the grid's own."""
    if table["kind"] != "sequential":
        return table
    own, most = part.cells[0].seeds, table["max_seeds"]
    return {"first_look": min(max(len(own), 2), most), **table, "seeds": list(extended(own, most))}


def searches(cells: Sequence[PreparedCell], precision: Callable[[str], str]) -> list[dict[str, Any]]:
    """Return each set of cells that differ only in their tuned keys, with the score that chooses among them."""
    found: dict[Any, dict[str, Any]] = {}
    for each in (each for each in cells if each.cell.tuned):
        cell, metrics = each.cell, each.workload.metrics
        metric = next((metric for metric in (*metrics, LOSS) if metric.name == cell.tune_on), metrics[0])
        rest = {key: value for key, value in cell.settings.flat().items() if key not in cell.tuned}
        search = {"keys": list(cell.tuned), "metric": metric.name, "higher_is_better": metric.higher_is_better}
        rivals = found.setdefault(repr((rest, search)), search | {"cells": []})["cells"]
        if (identity := each.identity(precision(cell.settings.train.precision))) not in rivals:
            rivals.append(identity)
    return list(found.values())
