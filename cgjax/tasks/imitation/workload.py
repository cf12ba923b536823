"""What a policy is evaluated on, and what its work costs in FLOPs and bytes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset
from cgjax.data.tabletop import Scene
from cgjax.errors import InputError
from cgjax.models.families import DEPTH, ENCODER, FAMILIES, Family
from cgjax.models.hub import file_hash, find, read_tensors
from cgjax.models.settings import Model
from cgjax.tasks.workload import LOSS, Outcome, ScoredSet, Sets, Work

if TYPE_CHECKING:
    from cgjax.tasks.imitation.task import Imitation

HORIZON = 28
"""The most steps in an episode."""
STEPS_SHOWN = 4
"""How many of an episode's steps a batch holds. They are drawn afresh on each pass."""
LOT = 64
"""The rollouts of one call, and of one point on a learning curve."""
SEEN_ROLLOUTS = 128
PICTURED = 6
SEEN = "seen"


class Rollouts(NamedTuple):
    success: Bool[Any, "*episode"]
    grasp: Bool[Any, "*episode"]
    """Whether the named block was picked up."""
    loss: Float[Any, "*episode"]
    """Of cloning, on `STEPS_SHOWN` steps of the expert's episode in the same context."""
    gripper: Float[Any, "*episode step 2"]
    holding: Bool[Any, "*episode step"]
    frame: UInt8[Any, "*episode y x 3"]
    """The first."""


@dataclass(frozen=True, eq=False)
class ImitationWorkload:
    dataset: Dataset
    model: Model
    batch_size: int
    eval_limit: int | None

    @property
    def family(self) -> Family:
        return FAMILIES[self.model.name]

    @cached_property
    def hashes(self) -> dict[str, str]:
        return {"encoder": file_hash(self._encoder_file)} if self._is_pretrained else {}

    @property
    def parameters(self) -> int:
        return self.family.parameters

    @property
    def layers(self) -> int:
        return DEPTH // 2

    @cached_property
    def scenes(self) -> Scene:
        """Numbered through all splits."""
        return Scene.of([example for split in self.dataset.offsets for example in self.dataset.splits[split]])

    @cached_property
    def sets(self) -> Sets:
        return Sets.of(self.dataset, self.eval_limit, LOT)

    def items(self, rows: Int[np.ndarray, " manifest"]) -> Int[np.ndarray, " manifest"]:
        """Each repeat of a context is another episode. `rows` is sorted."""
        takes = np.arange(len(rows)) - np.searchsorted(rows, rows)
        return takes.astype(np.int64) * len(self.scenes.goal) + rows

    def episodes(self, items: Int[np.ndarray, "*item"]) -> tuple[Int[np.ndarray, "*item"], Int[np.ndarray, "*item"]]:
        """Each item's context, and its number among that context's episodes."""
        takes, contexts = np.divmod(items, len(self.scenes.goal))
        return contexts.astype(np.int32), takes.astype(np.int32)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        seen = Metric("seen_success", "success on seen contexts")
        return Metric("success", "success"), Metric("grasp", "grasps of the named block"), seen, LOSS

    @property
    def can_save_model(self) -> bool:
        return False

    def task(self, dropout: float, dtype: Any, accelerator: bool, memory: int) -> "Imitation":
        from cgjax.models import resnet
        from cgjax.tasks.imitation.policies import Policy
        from cgjax.tasks.imitation.task import Imitation

        encoder = None
        if self._is_pretrained:
            encoder = resnet.convert(read_tensors(self._encoder_file), self.model.image_encoder)
        elif self.family.sees == "features":
            encoder = resnet.untrained()
        return Imitation(self, Policy(self.family, dtype, dropout), encoder)

    def outcome(self, result: Mapping[str, Rollouts]) -> Outcome:
        sets = {}
        for name, contexts in self.sets.scored.items():
            found, steps = result[name], np.full(len(contexts), STEPS_SHOWN, np.int32)
            scores = {"success": found.success, "grasp": found.grasp}
            sets[name] = ScoredSet(
                contexts - self.dataset.offsets[name], scores, STEPS_SHOWN * found.loss, steps, {}, {}
            )
        shown = {name: getattr(result["gen"], name) for name in ("success", "gripper", "holding", "frame")}
        shown["instruction"] = self.scenes.instruction[self.sets.scored["gen"]]
        pictures = {f"rollout_{name}": values[:PICTURED] for name, values in shown.items()}
        return Outcome(sets, {"seen_success": float(result[SEEN].success.mean())}, pictures)

    def warnings(self) -> list[str]:
        return []

    @property
    def result_bytes(self) -> int:
        return 10_000 + 8 * sum(map(len, self.sets.scored.values()))

    @cached_property
    def update(self) -> Work:
        family, shown = self.family, self.batch_size * STEPS_SHOWN
        values = 3 * shown * family.activations + 100 * self.batch_size * HORIZON + 8 * self.parameters
        return Work(shown * (3 * family.trained_flops + family.frozen_flops), values)

    @cached_property
    def probe(self) -> Work:
        return self._rollouts(LOT * len(self.sets.probed))

    @cached_property
    def score(self) -> Work:
        return self._rollouts(SEEN_ROLLOUTS + sum(map(len, self.sets.scored.values())))

    def training_bytes(self, batches: int, compute_bytes: int) -> int:
        return int(20 * self.parameters + 4 * max(self.update.values, self._rollouts(LOT).values / HORIZON))

    @property
    def _is_pretrained(self) -> bool:
        return self.family.sees == "features" and self.model.pretrained

    @cached_property
    def _encoder_file(self) -> Path:
        if not (path := find(self.model.image_encoder, "model.safetensors", "model.image_encoder")):
            raise InputError(
                f"The encoder '{self.model.image_encoder}' has no model.safetensors. Set model.image_encoder "
                f"to a ResNet-18 of timm's, such as {ENCODER}, or to a folder with that file."
            )
        return path

    def _rollouts(self, episodes: int) -> Work:
        family, steps = self.family, episodes * (HORIZON + STEPS_SHOWN)
        return Work(steps * (family.trained_flops + family.frozen_flops), steps * family.activations)
