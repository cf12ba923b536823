"""What the planner and the store know of a task: its metrics, its examples and its costs. JAX is not imported."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset
from cgjax.models.architecture import fused_parameters
from cgjax.models.protocol import ModelFamily
from cgjax.streams import Stream, permutation

CURVE_EXAMPLES = 256
OPTIMIZER_VALUES = 8
"""How many numbers the optimizer reads and writes for each parameter."""
LOSS = Metric("loss", "loss", is_share=False, higher_is_better=False)


CurvePoint = Mapping[str, Float[np.ndarray, " lane"]]
"""One point of each learning curve, by the curve's name."""


class Work(NamedTuple):
    flops: float
    """The FLOPs of the matmuls. Those of padding count only in `padded_update`."""
    values: float
    """How many numbers pass through memory."""


class LossOptions(NamedTuple):
    smoothing: float = 0.0
    forced_fraction: float = 1.0
    """The fraction of examples that are teacher-forced. The others are fed the model's own outputs."""


PLAIN_LOSS = LossOptions()


class ScoredSet(NamedTuple):
    """One run's scores on some rows of an evaluation split."""

    rows: Int[np.ndarray, " example"]
    metrics: Mapping[str, Float[np.ndarray, " example"]]
    """Scores that are averaged over examples."""
    loss: Float[np.ndarray, " example"]
    """Summed over the example's `tokens`."""
    tokens: Int[np.ndarray, " example"]
    details: Mapping[str, np.ndarray]
    """Further arrays to store."""
    baselines: Mapping[str, float]


class Outcome(NamedTuple):
    """What a task's `score` gives for one run, and the store keeps."""

    sets: Mapping[str, ScoredSet]
    """By the split's name."""
    probes: Mapping[str, float]
    arrays: Mapping[str, np.ndarray] = {}
    """Further arrays to store, under these names."""


class EvalSets(NamedTuple):
    """The examples of the final scores, and those of each point of the curves, numbered through all splits."""

    scored: Mapping[str, Int[np.ndarray, " example"]]
    on_curves: Mapping[str, Int[np.ndarray, " example"]]

    @classmethod
    def of(cls, dataset: Dataset, limit: int | None, on_curves: int = CURVE_EXAMPLES) -> "EvalSets":
        def sample(splits: tuple[str, ...], size: int | None) -> dict[str, np.ndarray]:
            offsets = dataset.offsets
            return {name: offsets[name] + dataset.subset(name, size) for name in splits if name in offsets}

        return cls(
            scored=sample(("gen", "test", *dataset.further, "dev"), limit),
            on_curves=sample(("gen", "dev"), min(limit or on_curves, on_curves)),
        )


def count_state_shards(per_run: int) -> int:
    """Return the number of parts that a run's state is sure to be in. Widths seldom divide but by a power of two."""
    return per_run if per_run.bit_count() == 1 else 1


def concatenate_sets(sets: Mapping[str, Int[np.ndarray, " example"]]) -> Int[np.ndarray, " all"]:
    """Return the examples of all the sets, one set after another."""
    return np.concatenate([np.zeros(0, int), *sets.values()])


def slices_by_set(sets: Mapping[str, np.ndarray]) -> dict[str, slice]:
    """Return each set's part of `concatenate_sets(sets)`."""
    ends = np.cumsum([len(examples) for examples in sets.values()])
    return {name: slice(end - len(examples), end) for (name, examples), end in zip(sets.items(), ends, strict=True)}


def sample_manifests(
    manifests: Sequence[Int[np.ndarray, " item"]], limit: int
) -> tuple[Int[np.ndarray, "lane sample"], Int[np.ndarray, " lane"]]:
    """Return a fixed sample of up to `limit` distinct items of each manifest, and each sample's size.

    A sample that is shorter than the others is repeated to their length.
    """
    samples = []
    for manifest in manifests:
        items = np.unique(manifest)
        samples.append(items[np.sort(permutation(len(items), 0, Stream.SPLIT, 40)[:limit])])
    counts = np.array([len(sample) for sample in samples])
    return np.stack([np.resize(sample, counts.max()) for sample in samples]), counts


@dataclass(frozen=True, eq=False)
class Workload(ABC):
    """A model on a data set. Cells that share one, a dropout rate and a precision share their compiled programs."""

    max_batch_size: ClassVar[int] = 4096
    dataset: Dataset
    family: ModelFamily
    arch: Any
    """The family's architecture, which counts its `parameters` and `layers`."""
    _: KW_ONLY
    batch_size: int = 1
    accumulate: int = 1
    """The number of microbatches into which the user has each device split its batch."""
    eval_limit: int | None = None
    loss_options: LossOptions = PLAIN_LOSS

    @classmethod
    @abstractmethod
    def of(cls, dataset: Dataset, family: Any, prefix: str = "") -> Self:
        """Do the slow preparation, such as tokenizing. `replace` then sets the keyword fields."""

    @property
    @abstractmethod
    def metrics(self) -> tuple[Metric, ...]:
        """The scores that a run gets. The first is the main one."""

    @property
    @abstractmethod
    def update(self) -> Work:
        """The mean cost of one update of one run."""

    @property
    def padded_update(self) -> Work:
        """The same, with the padding of its rows. A few long examples make every row long, and attention costly."""
        return self.update

    @property
    @abstractmethod
    def curve_point(self) -> Work:
        """The cost of one point of a run's learning curves."""

    @property
    @abstractmethod
    def score(self) -> Work:
        """The cost of one run's final scores."""

    @abstractmethod
    def activation_bytes(self, batches: int, compute_bytes: int) -> int:
        """Return the peak memory of one run's activations, in a program that takes `batches` batches a call."""

    def training_bytes(self, batches: int, compute_bytes: int, per_run: int = 1) -> int:
        """Return one run's peak memory, on each of the `per_run` devices that share it."""
        state_bytes = 16 / count_state_shards(per_run)  # A weight, its two moments and its gradient.
        copy_bytes = 4 if per_run == 1 else compute_bytes  # For casts and transposes, or as it was gathered.
        activations = self.largest_slice(per_run * self.accumulate) * self.activation_bytes(batches, compute_bytes)
        return int((state_bytes + copy_bytes) * self.trained_parameters + activations)

    @property
    def trained_parameters(self) -> int:
        """The number of parameters that each run has to itself."""
        return self.arch.parameters

    @property
    def microbatches(self) -> int:
        """The least number of microbatches that the task splits a batch into, besides those of `accumulate`."""
        return 1

    @property
    def recurrent_steps(self) -> int:
        """The number of steps of recurrent layers that an update must take one after another."""
        return 0

    @property
    def resident_bytes(self) -> int:
        """The most memory for what a device holds once for all its runs, such as frozen weights."""
        return 4 * (self.arch.parameters - self.trained_parameters)

    def largest_slice(self, parts: int) -> float:
        """Return the fraction of a batch's work that is in the largest of this many parts."""
        return math.ceil(self.batch_rows / parts) / self.batch_rows

    @property
    def batch_rows(self) -> int:
        """The number of pieces in which a usual batch can be dealt out to devices."""
        return self.batch_size

    @cached_property
    def sets(self) -> EvalSets:
        return EvalSets.of(self.dataset, self.eval_limit)

    @property
    def hashes(self) -> Mapping[str, str]:
        """The hashes of all that makes the model what it is, besides its settings."""
        return self.family.hashes

    def revisions(self, optimizer: str) -> dict[str, int]:
        """Return a name and a number for each correction of cgjax that changed how these runs train or score.

        They are a part of a run's identity, so that a run from before a correction is never taken for one after it.
        """
        revisions = dict(self.family.revisions)
        if optimizer == "adafactor" and fused_parameters(self.arch):
            revisions["adafactor"] = 1
        return revisions

    @property
    def result_bytes(self) -> int:
        """The size of one run's outcome in the store."""
        return 8 * sum(map(len, self.sets.scored.values()))

    def items(self, rows: Int[np.ndarray, " manifest"]) -> Int[np.ndarray, " manifest"]:
        """Return the training items that batches are drawn from, one for each row of a manifest."""
        return rows
