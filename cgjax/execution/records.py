"""Builds and stores the records of a grid and of a run. docs/store.md lists the fields."""

import platform
from collections.abc import Mapping
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from cganalysis.store import layout
from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset
from cgjax.engine.group import History
from cgjax.engine.recipe import Recipe
from cgjax.engine.task import Params
from cgjax.execution import declared, launch_log
from cgjax.inference import saved_model
from cgjax.planning.jobs import Run
from cgjax.planning.plan import Plan
from cgjax.selection.candidates import Candidates
from cgjax.selection.manifest import Manifest
from cgjax.store import folders
from cgjax.store.grid_records import save_history
from cgjax.store.writer import StoreWriter
from cgjax.tasks.workload import Outcome, ScoredSet
from cgjax.version import __version__

LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "tokenizers")
PLATEAU_TOLERANCE = 0.01


def save_grid(plan: Plan) -> None:
    """Add the launch to the store's log, and write the grid's record."""
    save_history(plan.store, launch_log.add_launch(plan.store.history(), plan), [plan.grid.slug])


def save_run(
    plan: Plan, run: Run, manifest: Manifest, history: History, result: Outcome | None, training: Mapping[str, Any]
) -> dict[str, Any]:
    """Store a run that has ended, and return its record. `result` is None if it diverged.

    `training` has the record's fields that say how and where it was trained.
    """
    prepared = run.cell.prepared
    record = _build_record(plan, run, manifest, history, result, training)
    arrays = {"manifest": manifest.rows.astype(np.int32), "train_loss": np.array(history.losses, np.float32)}
    arrays |= {f"manifest_{name}": values for name, values in manifest.arrays.items()}
    arrays |= {f"curve_{name}": np.array(values) for name, values in history.curves.items()}
    if manifest.request.candidates is not None:
        record["candidates"] = _save_candidates(plan.store, manifest.request.candidates)
    if result is not None:
        for name, scored in result.sets.items():
            groupings = manifest.groupings.get(name, {})
            record["scores"][name], by_example = build_set_record(plan.store, prepared.dataset, name, scored, groupings)
            arrays |= {f"{name}_{field}": values for field, values in by_example.items()}
        arrays |= result.arrays
    plan.store.save_run(record, arrays)
    return record


def _build_record(
    plan: Plan, run: Run, manifest: Manifest, history: History, result: Outcome | None, training: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a run's record, with its `scores` still empty."""
    cell, prepared = run.cell, run.cell.prepared
    applied = len(history.losses)  # Fewer updates than planned, if the run stopped early or diverged.
    return {
        "run": run.name,
        "cell": cell.identity,
        "cell_name": prepared.cell.name,
        "seed": run.seed,
        "grid": plan.grid.name,
        "scale": plan.grid.scale,
        "folder": plan.grid.folder,
        **({"added": True} if plan.adds_seeds else {}),
        "status": "failed" if result is None else "done",
        "failure": f"the loss was not finite at update {applied}" if result is None else None,
        "dataset": prepared.dataset.name,
        "benchmark": prepared.dataset.benchmark.record(),
        "n_unique": prepared.n_unique,
        "exposure": prepared.exposure,
        **{f"overlap_{kind}": count for kind, count in prepared.dataset.overlap._asdict().items()},
        "overlap_kept_of": _find_sets_in_pool(prepared.dataset),
        "manifest_size": len(manifest.rows),
        "manifest": dict(manifest.facts),
        "updates": applied,
        "example_passes": applied * prepared.recipe.batch_size,
        "plateau_update": find_plateau_update(history.curves, prepared.workload.metrics[0]),
        "scored_update": None if result is None else _find_scored_update(history, prepared.recipe),
        **training,
        "metrics": [metric._asdict() for metric in prepared.workload.metrics],
        "scores": {},
        "probes": {} if result is None else dict(result.probes),
        **declared.describe_cell(prepared, cell.precision),
        "versions": _read_versions(),
        "devices": plan.hardware.name,
    }


def save_model(store: StoreWriter, run: Run, params: Params) -> None:
    """Save a run's weights. Call it before `save_run`, so that a stored run never lacks them."""
    if not store.is_stored(run.name):  # Any weights are those of a launch that died before it stored the run.
        folders.remove(store.folder / layout.WEIGHTS / run.name, store.worker.scratch)

    def write(folder: Path) -> None:
        folder.mkdir()
        saved_model.write(folder, run.cell.prepared.workload, params)

    store.publish(layout.WEIGHTS, run.name, write)


@lru_cache(maxsize=8)
def _find_sets_in_pool(dataset: Dataset) -> str | None:
    """Return the names of the evaluation sets that have an example in the training pool, if any has."""
    if not dataset.overlap.kept:
        return None
    train = dataset.splits["train"]
    pool = {(train[row].source, train[row].target) for row in dataset.pool.tolist()}
    names = []
    for name, examples in dataset.splits.items():
        if name != "train" and any((example.source, example.target) in pool for example in examples):
            names.append(name)
    return ", ".join(names)


def _find_scored_update(history: History, recipe: Recipe) -> int:
    if recipe.restore_best:
        return int(history.curves["update"][recipe.best_point(history.curves)])
    return len(history.losses)


def find_plateau_update(curves: Mapping[str, list[float]], metric: Metric) -> int | None:
    """Return the first update at which a proportion on the dev set was within one percentage point of its best."""
    curve = curves.get(f"dev_{metric.name}")
    if not (metric.is_share and curve):
        return None
    scores = np.array(curve) if metric.higher_is_better else -np.array(curve)
    return int(curves["update"][np.argmax(scores >= scores.max() - PLATEAU_TOLERANCE)])


def build_set_record(
    store: StoreWriter, dataset: Dataset, split: str, scored: ScoredSet, labelled: Mapping[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return an evaluation set's scores, overall and by group, and the arrays that hold each example's.

    The set's text is saved too. The examples are grouped by category, and by each entry of
    `labelled`, which has a label for each of the split's rows.
    """
    set_name, categories = _save_examples(store, dataset, split, tuple(scored.rows.tolist()))
    groupings = {"category": categories} if any(categories) else {}
    groupings |= {grouping: labels[scored.rows] for grouping, labels in labelled.items()}
    groups, arrays = {}, {}
    for grouping, labels in groupings.items():
        names, members = np.unique(labels, return_inverse=True)
        groups[grouping] = {str(label): _average_scores(scored, members == index) for index, label in enumerate(names)}
        arrays[f"group_{grouping}"] = members.astype(np.int32)
    arrays |= {**scored.metrics, "rows": scored.rows.astype(np.int32), "loss": scored.loss, "tokens": scored.tokens}
    first_rows = dataset.example_rows(split)
    if len(first_rows) < len(dataset.splits[split]):  # Some examples have several references, and so several rows.
        arrays["places"] = np.searchsorted(first_rows, scored.rows).astype(np.int32)
    record = {**_average_scores(scored, slice(None)), **scored.baselines, "set": set_name, "groups": groups}
    return record, arrays | dict(scored.details)


def _average_scores(scored: ScoredSet, members: np.ndarray | slice) -> dict[str, Any]:
    return {name: float(values[members].mean()) for name, values in scored.metrics.items()} | {
        "loss": float(scored.loss[members].sum() / scored.tokens[members].sum()),
        "examples": len(scored.loss[members]),
    }


@lru_cache(maxsize=8)
def _save_examples(store: StoreWriter, dataset: Dataset, split: str, rows: tuple[int, ...]) -> tuple[str, np.ndarray]:
    """Store the text of these rows, once for all the runs scored on them. Return its name, and their categories."""
    examples = dataset.texts(split, rows)
    return store.save_set(examples), np.array([category for _, _, category in examples])


@lru_cache(maxsize=8)
def _save_candidates(store: StoreWriter, candidates: Candidates) -> str:
    """Store the text of an attribution study's candidates, once for all of its runs, and return its name."""
    return store.save_set(candidates.texts)


@cache
def _read_versions() -> dict[str, str]:
    return {"cgjax": __version__, "python": platform.python_version()} | {name: version(name) for name in LIBRARIES}
