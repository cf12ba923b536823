"""A user's file of metrics, `data.metrics`: functions of whole outputs. JAX is not imported.

They are applied to stored outputs, after training (`execution/user_metrics.py`), and so are no part of any identity.
"""

import hashlib
import json
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from cganalysis.store.metrics import Metric
from cganalysis.store.user_metrics import RESERVED_NAMES
from cgjax.data.benchmark import Example
from cgjax.errors import InputError
from cgjax.tasks.registry import TASKS
from cgjax.tasks.workload import Workload
from cgjax.user_code import run_file

TRIED_EXAMPLES = 5
NAME = re.compile(r"[^\s.,=|\[\]]([^\t\n\r.,=|\[\]]{0,78}[^\s.,=|\[\]])?")
"""A dot marks a setting's column, and the other characters have a meaning in the analysis's options."""


class Reference(NamedTuple):
    """What a metric is given besides the output: the example, with one of its right answers."""

    source: str
    target: str
    category: str


@dataclass(frozen=True)
class OutputMetric:
    """A number for each output, whose mean over a set is a run's score."""

    function: Callable[[str, Reference], float]
    _: KW_ONLY
    label: str = ""
    """What to call it in a sentence. The default is its name."""
    higher_is_better: bool = True
    proportion: bool = False
    """Whether it lies from 0 to 1, and is shown in percent."""


class MetricsFile:
    """A Python file that sets `METRICS` to a dict, from each name to a function or to an `OutputMetric`."""

    def __init__(self, path: Path) -> None:
        self.path, self._code = path, run_file(path)
        table = getattr(self._code.module, "METRICS", None)
        if not isinstance(table, Mapping):
            raise InputError(
                f"{path} does not set METRICS to a dict of functions. Add, for example: "
                'METRICS = {"words": lambda output, example: len(output.split())}'
            )
        self.metrics = {name: self._check_entry(name, entry) for name, entry in table.items()}

    @property
    def declared(self) -> tuple[Metric, ...]:
        """The metrics as the store and the analysis know them."""
        return tuple(
            Metric(name, str(metric.label or name), bool(metric.proportion), bool(metric.higher_is_better))
            for name, metric in self.metrics.items()
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the file, and of those that it had imported or read when this was first asked for."""
        return hashlib.sha256(json.dumps(self._code.hashes(), sort_keys=True).encode()).hexdigest()[:16]

    def check_names(self, taken: Collection[str], sets: Collection[str]) -> None:
        """Refuse a name that is one of these columns, or that reads as a score on one of these evaluation sets."""
        prefixes = tuple(f"{name}_" for name in sets if name != "gen")
        for name in self.metrics:
            if name in taken or name.startswith(prefixes):
                raise InputError(
                    f"{self.path}: the metric '{name}' would be mistaken for a column that the results have. "
                    f"Rename it, for example to 'my_{name}'."
                )

    def try_on(self, examples: Sequence[Example]) -> None:
        """Score a few gold outputs, so that most faults show before any training or decoding."""
        tried = examples[:TRIED_EXAMPLES]
        references = [[Reference(each.source, each.target, each.category)] for each in tried]
        self.score([each.target for each in tried], references)

    def score(
        self, outputs: Sequence[str], references: Sequence[Sequence[Reference]]
    ) -> dict[str, Float[np.ndarray, " example"]]:
        """Return each metric's value for each output, which is the best over its references."""
        scores = {}
        for name, metric in self.metrics.items():
            best = max if metric.higher_is_better else min
            values = []
            try:
                with self._code.running():
                    for output, own in zip(outputs, references, strict=True):
                        values.append(best(self._call(metric, output, reference) for reference in own))
            except InputError as error:
                output, source = outputs[len(values)], references[len(values)][0].source
                raise InputError(
                    f"The metric '{name}' failed on the output {output[:60]!r}, of the source {source[:60]!r}. {error}"
                ) from None
            scores[name] = np.array(values, float)
        return scores

    def _call(self, metric: OutputMetric, output: str, reference: Reference) -> float:
        value = metric.function(output, reference)
        is_number = hasattr(value, "__float__") and not np.ndim(value) and not isinstance(value, str)
        if not (is_number and math.isfinite(value)):
            raise InputError(f"It returned {value!r:.60}. Make it return one finite number, in {self.path}.")
        if metric.proportion and not 0 <= value <= 1:
            raise InputError(f"It returned {value}, and a proportion lies from 0 to 1. Correct {self.path}.")
        return float(value)

    def _check_entry(self, name: Any, entry: Any) -> OutputMetric:
        if not (isinstance(name, str) and NAME.fullmatch(name)):
            raise InputError(
                f"{self.path}: {name!r} cannot name a metric. Use up to 80 characters, without any of . , = | [ ] and "
                "with no space at either end."
            )
        if name in RESERVED_NAMES or name.startswith(("group_", "constant_")):
            raise InputError(f"{self.path}: the results have a column '{name}' already. Rename the metric 'my_{name}'.")
        metric = entry if isinstance(entry, OutputMetric) else OutputMetric(entry)
        if not callable(metric.function):
            raise InputError(f"{self.path}: the metric '{name}' is no function. Give a function of (output, example).")
        return metric


def load_metrics_files(cells: Sequence[tuple[str | None, Workload]]) -> list[MetricsFile | None]:
    """Return the file for each cell's `data.metrics` and workload, or None if it has none or writes no text.

    Each file is run once, and tried on each of its data sets.
    """
    uses = [(path, workload.dataset) for path, workload in cells if path and _writes_text(workload)]
    files: dict[str, MetricsFile] = {}
    for path, dataset in dict.fromkeys(uses):
        if path not in files:
            files[path] = MetricsFile(Path(path).resolve())
        files[path].try_on(dataset.splits["gen"])
    for named, workload in cells:
        if named and named not in files:
            raise InputError(
                f"data.metrics scores the text that a model writes, and {workload.family.settings.name} writes none. "
                "Remove it."
            )
    return [files[path] if path and _writes_text(workload) else None for path, workload in cells]


def _writes_text(workload: Workload) -> bool:
    return TASKS[workload.family.task].writes_text
