"""All that a study knows of a task: what it costs, how to make it, and what its results mean. No JAX is imported."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset

if TYPE_CHECKING:
    from cgjax.engine.task import Task

CURVE_EXAMPLES = 256
LOSS = Metric("loss", "loss", is_share=False, higher_is_better=False)


class Work(NamedTuple):
    flops: float
    """In matrix products over real tokens."""
    values: float
    """Numbers that pass through memory."""


class ScoredSet(NamedTuple):
    """One run on some rows of an evaluation split."""

    rows: Int[np.ndarray, " example"]
    metrics: Mapping[str, Float[np.ndarray, " example"]]
    """Scores that are averaged over examples."""
    loss: Float[np.ndarray, " example"]
    """Summed over the example's `tokens`."""
    tokens: Int[np.ndarray, " example"]
    details: Mapping[str, np.ndarray]
    """Further arrays to store."""
    baselines: Mapping[str, float]


class Sets(NamedTuple):
    """The examples behind the final scores, and behind each point of the curves, numbered through all splits."""

    scored: Mapping[str, Int[np.ndarray, " example"]]
    probed: Mapping[str, Int[np.ndarray, " example"]]

    @classmethod
    def of(cls, dataset: Dataset, limit: int | None, on_curves: int = CURVE_EXAMPLES) -> "Sets":
        def samples(splits: tuple[str, ...], most: int | None) -> dict[str, np.ndarray]:
            offsets = dataset.offsets
            return {name: offsets[name] + dataset.subset(name, most) for name in splits if name in offsets}

        return cls(samples(("gen", "test"), limit), samples(("gen", "dev"), min(limit or on_curves, on_curves)))


class Outcome(NamedTuple):
    sets: Mapping[str, ScoredSet]
    """By the split's name."""
    probes: Mapping[str, float]
    arrays: Mapping[str, np.ndarray] = {}
    """Any more to store, under these names."""


class Workload(Protocol):
    """Cells that share a workload, a dropout rate and a precision share their compiled programs."""

    @property
    def dataset(self) -> Dataset: ...

    @property
    def hashes(self) -> Mapping[str, str]:
        """Of the files that the model is made from."""

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The scores that a run gets. The first is the main one."""

    @property
    def can_save_model(self) -> bool:
        """Whether `--keep-weights` applies to its runs."""

    @property
    def parameters(self) -> int: ...

    @property
    def layers(self) -> int: ...

    @property
    def update(self) -> Work:
        """One run's mean update."""

    @property
    def probe(self) -> Work:
        """One point of a run's learning curves."""

    @property
    def score(self) -> Work:
        """One run's final scoring."""

    @property
    def result_bytes(self) -> int:
        """What one run's outcome takes in the store."""

    def training_bytes(self, batches: int, compute_bytes: int) -> int:
        """One run's peak memory, in a program that takes `batches` batches a call."""

    def items(self, rows: Int[np.ndarray, " manifest"]) -> Int[np.ndarray, " manifest"]:
        """What the task's batches are made of, for a manifest's rows."""

    def warnings(self) -> list[str]:
        """What is legal in the data, but would skew a score."""

    def task(self, dropout: float, dtype: Any, accelerator: bool, memory: int) -> "Task":
        """Load any weights, and make the task for devices that each have `memory` bytes."""

    def outcome(self, result: Any) -> Outcome:
        """What to store of one run's result from the task's `score`."""
