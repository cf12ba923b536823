"""The values of a user's metrics in a store: `metrics/SET/RUN.npz`.

A run's own folder never changes. These files are worked out from its outputs, and replaced after an edit to a metric.
"""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cganalysis.io.errors import InputError
from cganalysis.store import layout
from cganalysis.store.metrics import Metric

RESERVED_NAMES = frozenset(
    {"run", "cell", "seed", "status", "set", "groups", "grouping", "label", "examples", "added", "decoding"}
    | {"source", "target", "category", "prediction", "predictions", "rows", "places", "tokens", "cut"}
    | {"em", "ta", "loss", "train_em", "train_loss", "unknown_words", "trained_on"}
)
"""What a set's scores and examples are called already."""


class StoredMetric(NamedTuple):
    """One metric's values, for one run on one evaluation set."""

    declared: Metric
    file: str
    fingerprint: str
    """The path of the metric's Python file, and a hash of its code."""
    mean: float
    groups: dict[str, dict[str, float]]
    """The mean by grouping and label."""
    values: np.ndarray | None = None
    """One for each example, unless they were not asked for."""


def file_of(store: Path, evaluation_set: str, run: str) -> Path:
    return store / layout.USER_METRICS / evaluation_set / f"{run}.npz"


def list_files(store: Path) -> Iterator[tuple[str, str]]:
    """Yield the set and the run of each file."""
    for path in sorted((store / layout.USER_METRICS).glob("*/*.npz"), key=str):
        yield path.parent.name, path.stem


def write(path: Path, scores: Mapping[str, Any], metrics: Mapping[str, StoredMetric]) -> None:
    """Replace a file with these metrics, which were worked out from the outputs that have these `scores`."""
    record = {
        "outputs": _identify_outputs(scores),
        "metrics": [each._replace(values=None) for each in metrics.values()],
    }
    content = io.BytesIO()
    np.savez_compressed(content, record=json.dumps(record), values=np.array([each.values for each in metrics.values()]))
    layout.write_file(path, content.getvalue())


def read(path: Path, scores: Mapping[str, Any] | None = None, *, values: bool = False) -> dict[str, StoredMetric]:
    """Return a file's metrics by name. There are none if it is of other outputs than those with these `scores`."""
    try:
        with np.load(io.BytesIO(layout.read_file(path))) as arrays:
            record = json.loads(arrays["record"].item())
            rows = arrays["values"] if values else [None] * len(record["metrics"])
    except FileNotFoundError:
        return {}
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
        raise InputError(f"{path} is damaged. Delete it: the next launch or evaluation writes it anew.") from None
    if scores is not None and record["outputs"] != _identify_outputs(scores):
        return {}
    metrics = [StoredMetric(*fields) for fields in record["metrics"]]
    metrics = [
        each._replace(declared=Metric(*each.declared), values=row) for each, row in zip(metrics, rows, strict=True)
    ]
    return {each.declared.name: each for each in metrics}


def add_to_scores(scores: dict[str, Any], metrics: Mapping[str, StoredMetric]) -> None:
    """Put the metrics' means beside a set's own scores, overall and by group."""
    for name, metric in metrics.items():
        scores[name] = metric.mean
        for grouping, means in metric.groups.items():
            for label, mean in means.items():
                scores["groups"][grouping][label][name] = mean


def _identify_outputs(scores: Mapping[str, Any]) -> list[Any]:
    """Return what changes if a run, or an evaluation, is deleted and made again with other outputs."""
    return [scores.get(key) for key in ("set", "decoding", "em", "ta", "loss")]
