"""What is stored about a grid and about a run. docs/store.md lists the fields."""

import platform
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

import cgjax
from cgjax.engine.group import History
from cgjax.execution.declared import analyses
from cgjax.execution.outcomes import scores
from cgjax.planning.jobs import Run
from cgjax.planning.plan import Plan
from cgjax.selection.manifest import Manifest
from cgjax.tasks.workload import Outcome, Workload

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "tokenizers")
ONE_POINT = 0.01


def save_grid(plan: Plan) -> None:
    grid = plan.grid
    runs = [run.name for run in plan.runs]
    record: dict[str, Any] = {
        "grid": grid.name,
        "source": grid.source,
        "scale": grid.scale,
        "description": grid.description,
    }
    record |= {"metrics": {cell.identity: _metrics(cell.prepared.workload) for cell in plan.cells}}
    declared = analyses(grid, plan.written, plan.hardware.precision)
    plan.store.save_grid(grid.slug, record | {"overrides": grid.overrides, "runs": runs, "analyses": declared})


def save_run(
    plan: Plan, run: Run, manifest: Manifest, history: History, result: Any | None, training: Mapping[str, Any]
) -> dict[str, Any]:
    """Store a run that has ended, and return its record. The task gave it no `result` if it diverged."""
    cell = run.cell
    prepared, applied = cell.prepared, len(history.losses)
    outcome = Outcome({}, {}) if result is None else result
    record: dict[str, Any] = {
        "run": run.name,
        "cell": cell.identity,
        "cell_name": prepared.cell.name,
        "seed": run.seed,
        "grid": plan.grid.name,
        "scale": plan.grid.scale,
        "status": "failed" if result is None else "done",
        "failure": f"the loss was not finite at update {applied}" if result is None else None,
        "dataset": prepared.dataset.name,
        "benchmark": prepared.dataset.benchmark.record(),
        "n_unique": prepared.n_unique,
        "exposure": prepared.exposure,
        "manifest_size": len(manifest.rows),
        "manifest": dict(manifest.facts),
        "updates": applied,
        "example_passes": applied * prepared.recipe.batch_size,
        "plateau_update": _plateau(history),
        **training,
        "metrics": _metrics(prepared.workload),
        "scores": {},
        "probes": dict(outcome.probes),
        "settings": prepared.resolved(cell.precision),
        "changed": list(prepared.resolved(cell.precision, defaults=False)),
        "hashes": prepared.hashes,
        "versions": _versions(),
        "devices": plan.hardware.name,
    }
    arrays = {"manifest": manifest.rows.astype(np.int32), "train_loss": np.array(history.losses, np.float32)}
    arrays |= {f"manifest_{name}": values for name, values in manifest.arrays.items()}
    arrays |= {f"curve_{name}": np.array(values) for name, values in history.curves.items()}
    record["scores"], scored = scores(prepared.dataset, outcome, manifest, plan.store.save_set)
    plan.store.save_run(record, arrays | scored | dict(outcome.arrays))
    return record


def _metrics(workload: Workload) -> list[dict[str, Any]]:
    return [metric._asdict() for metric in workload.metrics]


def _plateau(history: History) -> int | None:
    """The first curve point at which dev accuracy was within a point of its best."""
    if not (accuracy := history.curves.get("dev_em") or history.curves.get("dev_success")):
        return None
    return int(history.curves["update"][np.argmax(np.array(accuracy) >= max(accuracy) - ONE_POINT)])


@cache
def _versions() -> dict[str, str]:
    return {"cgjax": cgjax.__version__, "python": platform.python_version()} | {
        name: version(name) for name in LIBRARIES
    }
