"""A task's outcome as it is stored: scores overall and by group, and an array for each score."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from cgjax.data.dataset import Dataset
from cgjax.selection.manifest import Manifest
from cgjax.tasks.workload import Outcome, ScoredSet

Texts = tuple[tuple[str, ...], ...]


def scores(
    dataset: Dataset, outcome: Outcome, manifest: Manifest, save_set: Callable[[Texts], str]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The record's `scores`, and the arrays. `save_set` keeps a scored set's text, and gives its name."""
    record: dict[str, Any] = {}
    arrays = {}
    for name, scored in outcome.sets.items():
        examples, categories = _examples(dataset, name, tuple(scored.rows.tolist()))
        groupings = {grouping: labels[scored.rows] for grouping, labels in manifest.groupings.get(name, {}).items()}
        groups = {}
        for grouping, labels in (({"category": categories} if any(categories) else {}) | groupings).items():
            names, members = np.unique(labels, return_inverse=True)
            groups[grouping] = {str(label): _summary(scored, members == index) for index, label in enumerate(names)}
            arrays[f"{name}_group_{grouping}"] = members.astype(np.int32)
        record[name] = _summary(scored, slice(None)) | dict(scored.baselines)
        record[name] |= {"set": save_set(examples), "groups": groups}
        stored = {
            **scored.metrics,
            "rows": scored.rows.astype(np.int32),
            "loss": scored.loss,
            "tokens": scored.tokens,
            **scored.details,
        }
        arrays |= {f"{name}_{field}": values for field, values in stored.items()}
    return record, arrays


def _summary(scored: ScoredSet, members: np.ndarray | slice) -> dict[str, Any]:
    return {name: float(values[members].mean()) for name, values in scored.metrics.items()} | {
        "loss": float(scored.loss[members].sum() / scored.tokens[members].sum()),
        "examples": len(scored.loss[members]),
    }


@lru_cache(maxsize=8)
def _examples(dataset: Dataset, split: str, rows: tuple[int, ...]) -> tuple[Texts, np.ndarray]:
    """The text of a scored set, and its categories."""
    examples = tuple(dataset.splits[split][row][:3] for row in rows)
    return examples, np.array([example[2] for example in examples])
