"""Adds one store to another. A run's name is a hash of its settings and data, so equal names are the same run."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from cganalysis.store import layout
from cgjax.store import folders
from cgjax.store.writer import StoreWriter


def merge_into(target: StoreWriter, source: Path) -> tuple[int, int]:
    """Copy what `target` lacks. Return how many of the source's runs were added, and how many it had already."""
    present, runs = target.runs(), layout.run_folders(source)
    for run in runs:
        layout.read_record(run)  # A damaged one is refused before anything is copied.
    for path in (source / layout.SETS).glob("*.json.gz"):
        layout.write_file(target.folder / layout.SETS / path.name, path.read_bytes())
    # A saved model is copied only with its own run, and before it.
    weights = [path for path in layout.whole_folders(source / layout.WEIGHTS) if path.name not in present]
    for folder in (*weights, *runs, *layout.whole_folders(source / layout.CHECKPOINTS)):
        if not folders.is_whole(target.folder / folder.parent.name / folder.name):
            target.worker.beat({})
            target.publish(folder.parent.name, folder.name, partial(layout.copy_files, folder))
    target.checkpoints.prune()
    for path in (source / layout.GRIDS).glob("*.json"):
        grid, existing = layout.read_grid(path), target.folder / layout.GRIDS / path.name
        target.save_grid(path.stem, _united(layout.read_grid(existing), grid) if existing.exists() else grid)
    added = sum(run.name not in present for run in runs)
    return added, len(runs) - added


def _united(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Combine two records of a grid or of an analysis, as when each machine took some of the seeds."""
    united = {**first, "runs": list(dict.fromkeys([*first["runs"], *second["runs"]]))}
    if "cell_names" in first:
        united["cell_names"] = second["cell_names"] | first["cell_names"]
    if "analyses" in first:
        analyses: dict[str, Any] = {}
        for analysis in (*first["analyses"], *second["analyses"]):
            declared = repr({**analysis, "runs": None, "cell_names": None})
            analyses[declared] = _united(analyses.get(declared, analysis), analysis)
        united["analyses"] = list(analyses.values())
    return united
