"""Writes a store's log of launches, and the record of each grid that follows from it."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from cganalysis.store import layout
from cganalysis.store.history import History
from cganalysis.store.launch import address
from cgjax.store.writer import StoreWriter


def save_history(store: StoreWriter, history: History, grids: Iterable[str]) -> None:
    """Add the launches that the store's log lacks, and write the records of these grids anew."""
    logged = {path.stem for path in (store.folder / layout.LAUNCHES).glob("*.json")}
    for name, launch in history.launches.items():
        if name not in logged:
            store.save_json(f"{layout.LAUNCHES}/{name}.json", replace(launch, store=address(store.folder)).as_json())
    for grid in grids:
        latest = next(iter(history.latest(grid).values()))
        if latest.command:
            store.save_json(f"{layout.COMMANDS}/{grid}.json", latest.command)
        store.save_grid(grid, current_record(history, grid))


def current_record(history: History, grid: str) -> dict[str, Any]:
    """Return the record of a grid's latest launch, or those of several united. It is empty if there is none."""
    records = [launch.record for launch in history.latest(grid).values()]
    return reduce(_unite_records, records) if records else {}


def _unite_records(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Combine two records of a grid, as when each machine took some of the seeds or some of the tuned values."""
    analyses: dict[str, Any] = {}
    for analysis in (*first["analyses"], *second["analyses"]):
        declared = repr({**analysis, "runs": None, "cell_names": None})
        earlier = analyses.get(declared, analysis)
        names = analysis["cell_names"] | earlier["cell_names"]
        analyses[declared] = earlier | {"runs": _union(earlier["runs"], analysis["runs"]), "cell_names": names}
    searches = {repr(search): search for record in (first, second) for search in record.get("tuning", ())}
    return {
        **first,
        "runs": _union(first["runs"], second["runs"]),
        "metrics": second.get("metrics", {}) | first.get("metrics", {}),
        "models": second.get("models", {}) | first.get("models", {}),
        "analyses": list(analyses.values()),
        "tuning": list(searches.values()),
    }


def _union(first: Iterable[str], second: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*first, *second]))
