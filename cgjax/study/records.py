"""What is stored about a grid and about a run. docs/store.md lists the fields."""

import platform
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np
from jaxtyping import Int

import cgjax
from cgjax.engine.group import History
from cgjax.store.writer import run_id
from cgjax.study.plan import CellPlan, Plan
from cgjax.tasks.seq2seq.metrics import constant_token_accuracy
from cgjax.tasks.seq2seq.task import SetScores
from cgjax.tasks.seq2seq.workload import Workload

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
    manifest: Int[np.ndarray, " manifest"],
    history: History,
    scores: dict[str, SetScores] | None,
    seconds: float,
) -> dict[str, Any]:
    """Store a run that has ended, and return its record. It has no scores if it diverged."""
    prepared, applied = cell.prepared, len(history.losses)
    record: dict[str, Any] = {
        "run": run_id(cell.identity, seed),
        "cell": cell.identity,
        "cell_name": prepared.cell.name,
        "seed": seed,
        "grid": plan.grid.name,
        "scale": plan.grid.scale,
        "status": "done" if scores else "failed",
        "failure": None if scores else f"the loss was not finite at update {applied}",
        "dataset": prepared.dataset.name,
        "n_unique": prepared.n_unique,
        "exposure": prepared.exposure,
        "manifest_size": len(manifest),
        "updates": applied,
        "example_passes": applied * prepared.recipe.batch_size,
        "plateau_update": _plateau(history),
        "seconds": round(seconds, 3),
        "scores": {},
        "settings": prepared.resolved(cell.precision),
        "hashes": prepared.hashes,
        "versions": _versions(),
        "devices": plan.hardware.name,
    }
    arrays = {"manifest": manifest.astype(np.int32), "train_loss": np.array(history.losses, np.float32)}
    arrays |= {f"curve_{name}": np.array(values) for name, values in history.curves.items()}
    for name, scored in (scores or {}).items():
        examples, categories, constant = _describe_set(prepared.workload, name)
        record["scores"][name] = _summary(scored, slice(None)) | {
            "constant_ta": constant,
            "set": plan.store.save_set(examples),
            "categories": {category: _summary(scored, rows) for category, rows in categories.items()},
        }
        arrays |= {f"{name}_{field}": getattr(scored, field) for field in ("em", "ta", "loss", "tokens", "cut")}
        arrays[f"{name}_predictions"] = np.frombuffer("".join(f"{p}\n" for p in scored.predictions).encode(), np.uint8)
    plan.store.save_run(record, arrays)
    return record


def _summary(scores: SetScores, rows: np.ndarray | slice) -> dict[str, Any]:
    return {
        "em": float(scores.em[rows].mean()),
        "ta": float(scores.ta[rows].mean()),
        "loss": float(scores.loss[rows].sum() / scores.tokens[rows].sum()),
        "examples": len(scores.em[rows]),
    }


def _plateau(history: History) -> int | None:
    """The first curve point at which dev accuracy was within a point of its best."""
    if not (accuracy := history.curves.get("dev_em")):
        return None
    return int(history.curves["update"][np.argmax(np.array(accuracy) >= max(accuracy) - ONE_POINT)])


@cache
def _describe_set(workload: Workload, name: str) -> tuple[tuple[tuple[str, ...], ...], dict[str, np.ndarray], float]:
    """A scored set's examples, the rows of each category, and the best constant output's token accuracy."""
    examples = [workload.corpus.examples[example] for example in workload.sets.scored[name]]
    rows: dict[str, list[int]] = {}
    for row, example in enumerate(examples):
        rows.setdefault(example.category, []).append(row)
    categories = {category: np.array(rows[category]) for category in sorted(rows)} if any(rows) else {}
    constant = constant_token_accuracy([example.target for example in examples])
    return tuple(example[:3] for example in examples), categories, constant


@cache
def _versions() -> dict[str, str]:
    return {"cgjax": cgjax.__version__, "python": platform.python_version()} | {
        name: version(name) for name in LIBRARIES
    }
