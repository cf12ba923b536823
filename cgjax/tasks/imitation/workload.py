"""The imitation task's metrics, its episodes, and its costs."""

from functools import cached_property
from typing import Self

import numpy as np
from jaxtyping import Int

from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset
from cgjax.data.tabletop import Scene
from cgjax.models.protocol import PolicyArchitecture, PolicyFamily
from cgjax.tasks.workload import LOSS, OPTIMIZER_VALUES, EvalSets, Work, Workload, concatenate_sets

HORIZON = 28
"""The most steps in an episode."""
STEPS_SHOWN = 4
"""How many of an episode's steps a batch holds. They are drawn afresh on each pass."""
ROLLOUT_BATCH = 64
"""The number of rollouts in one call, and in one point of a learning curve."""
SEEN_ROLLOUTS = 128
SIMULATION_VALUES = 100
"""About how many numbers one step of one episode reads and writes."""


class ImitationWorkload(Workload):
    family: PolicyFamily
    arch: PolicyArchitecture

    @classmethod
    def of(cls, dataset: Dataset, family: PolicyFamily, prefix: str = "") -> Self:
        return cls(dataset, family, family.arch)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        seen = Metric("seen_success", "success on seen contexts")
        return Metric("success", "success"), Metric("grasp", "grasps of the named block"), seen, LOSS

    @cached_property
    def scenes(self) -> Scene:
        """Every context's scene, numbered through all splits."""
        return Scene.of([example for split in self.dataset.offsets for example in self.dataset.splits[split]])

    @cached_property
    def sets(self) -> EvalSets:
        return EvalSets.of(self.dataset, self.eval_limit, ROLLOUT_BATCH)

    def items(self, rows: Int[np.ndarray, " manifest"]) -> Int[np.ndarray, " manifest"]:
        """Number the episodes, so that each repeat of a context is another one. `rows` must be sorted."""
        repeats = np.arange(len(rows)) - np.searchsorted(rows, rows)
        return repeats.astype(np.int64) * len(self.scenes.goal) + rows

    def episodes(self, items: Int[np.ndarray, "*item"]) -> tuple[Int[np.ndarray, "*item"], Int[np.ndarray, "*item"]]:
        """Return each item's context, and its number among that context's episodes."""
        repeats, contexts = np.divmod(items, len(self.scenes.goal))
        return contexts.astype(np.int32), repeats.astype(np.int32)

    @property
    def result_bytes(self) -> int:
        return super().result_bytes + 10_000

    @cached_property
    def update(self) -> Work:
        arch, shown = self.arch, self.batch_size * STEPS_SHOWN
        simulated = SIMULATION_VALUES * self.batch_size * HORIZON
        values = 3 * shown * arch.activations + simulated + OPTIMIZER_VALUES * arch.parameters
        return Work(shown * (3 * arch.trained_flops + arch.frozen_flops), values)

    @cached_property
    def curve_point(self) -> Work:
        return self._cost_rollouts(ROLLOUT_BATCH * len(self.sets.on_curves))

    @cached_property
    def score(self) -> Work:
        return self._cost_rollouts(SEEN_ROLLOUTS + len(concatenate_sets(self.sets.scored)))

    def activation_bytes(self, batches: int, compute_bytes: int) -> int:
        rollout_step = self._cost_rollouts(ROLLOUT_BATCH).values / HORIZON
        return int(4 * max(self.update.values, rollout_step))

    def _cost_rollouts(self, episodes: int) -> Work:
        arch, steps = self.arch, episodes * (HORIZON + STEPS_SHOWN)
        return Work(steps * (arch.trained_flops + arch.frozen_flops), steps * arch.activations)
