"""What is stored about a grid and about a run. docs/store.md lists the fields."""

import platform
from functools import cache, lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np

import cgjax
from cgjax.data.dataset import Dataset
from cgjax.engine.group import History
from cgjax.selection.manifest import Manifest
from cgjax.store.writer import run_id
from cgjax.study.plan import CellPlan, Plan
from cgjax.tasks.workload import Outcome, ScoredSet

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "tokenizers")
ONE_POINT = 0.01


def save_grid(plan: Plan) -> None:
    grid = plan.grid
    runs = [run_id(cell.identity, seed) for cell in plan.cells for seed in cell.prepared.cell.seeds]
    record = {"grid": grid.name, "scale": grid.scale, "description": grid.description, "overrides": grid.overrides}
    plan.store.save_grid(grid.slug, record | {"runs": runs})


def save_run(
    plan: Plan,
    cell: CellPlan,
    seed: int,
    manifest: Manifest,
    history: History,
    result: Any | None,
    seconds: float,
) -> dict[str, Any]:
    """Store a run that has ended, and return its record. The task gave it no `result` if it diverged."""
    prepared, applied = cell.prepared, len(history.losses)
    outcome = Outcome({}, {}) if result is None else prepared.workload.outcome(result)
    record: dict[str, Any] = {
        "run": run_id(cell.identity, seed),
        "cell": cell.identity,
        "cell_name": prepared.cell.name,
        "seed": seed,
        "grid": plan.grid.name,
        "scale": plan.grid.scale,
        "status": "failed" if result is None else "done",
        "failure": f"the loss was not finite at update {applied}" if result is None else None,
        "dataset": prepared.dataset.name,
        "n_unique": prepared.n_unique,
        "exposure": prepared.exposure,
        "manifest_size": len(manifest.rows),
        "manifest": dict(manifest.facts),
        "updates": applied,
        "example_passes": applied * prepared.recipe.batch_size,
        "plateau_update": _plateau(history),
        "seconds": round(seconds, 3),
        "scores": {},
        "probes": dict(outcome.probes),
        "settings": prepared.resolved(cell.precision),
        "hashes": prepared.hashes,
        "versions": _versions(),
        "devices": plan.hardware.name,
    }
    arrays = {"manifest": manifest.rows.astype(np.int32), "train_loss": np.array(history.losses, np.float32)}
    arrays |= {f"manifest_{name}": values for name, values in manifest.arrays.items()}
    arrays |= {f"curve_{name}": np.array(values) for name, values in history.curves.items()}
    for name, scored in outcome.sets.items():
        examples, categories = _examples(prepared.dataset, name, tuple(scored.rows.tolist()))
        groupings = {grouping: labels[scored.rows] for grouping, labels in manifest.groupings.get(name, {}).items()}
        groups = {}
        for grouping, labels in (({"category": categories} if any(categories) else {}) | groupings).items():
            names, members = np.unique(labels, return_inverse=True)
            groups[grouping] = {str(label): _summary(scored, members == index) for index, label in enumerate(names)}
            arrays[f"{name}_group_{grouping}"] = members.astype(np.int32)
        record["scores"][name] = _summary(scored, slice(None)) | dict(scored.baselines)
        record["scores"][name] |= {"set": plan.store.save_set(examples), "groups": groups}
        stored = {
            **scored.metrics,
            "rows": scored.rows.astype(np.int32),
            "loss": scored.loss,
            "tokens": scored.tokens,
            **scored.details,
        }
        arrays |= {f"{name}_{field}": values for field, values in stored.items()}
    plan.store.save_run(record, arrays)
    return record


def _summary(scored: ScoredSet, members: np.ndarray | slice) -> dict[str, Any]:
    return {name: float(values[members].mean()) for name, values in scored.metrics.items()} | {
        "loss": float(scored.loss[members].sum() / scored.tokens[members].sum()),
        "examples": len(scored.loss[members]),
    }


def _plateau(history: History) -> int | None:
    """The first curve point at which dev accuracy was within a point of its best."""
    if not (accuracy := history.curves.get("dev_em")):
        return None
    return int(history.curves["update"][np.argmax(np.array(accuracy) >= max(accuracy) - ONE_POINT)])


@lru_cache(maxsize=8)
def _examples(dataset: Dataset, split: str, rows: tuple[int, ...]) -> tuple[tuple[tuple[str, ...], ...], np.ndarray]:
    """The text of a scored set, and its categories."""
    examples = tuple(dataset.splits[split][row][:3] for row in rows)
    return examples, np.array([example[2] for example in examples])


@cache
def _versions() -> dict[str, str]:
    return {"cgjax": cgjax.__version__, "python": platform.python_version()} | {
        name: version(name) for name in LIBRARIES
    }
