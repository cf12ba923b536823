"""Behaviour cloning, as the engine sees it. Episodes are simulated inside the program, and never stored."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from cgjax.data.tabletop import Scene
from cgjax.engine.mesh import ALL_ROWS, RowSlice
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params, Task
from cgjax.models.dropout import ItemDropout
from cgjax.tasks.imitation import world
from cgjax.tasks.imitation.observations import observe, render
from cgjax.tasks.imitation.workload import ROLLOUT_BATCH, SEEN_ROLLOUTS, STEPS_SHOWN, ImitationWorkload
from cgjax.tasks.workload import CurvePoint, Outcome, ScoredSet, sample_manifests

SEEN = "seen"
PICTURED = 6
"""How many rollouts are stored in full, for the report's figure."""
Policy = Any
"""The Flax module from `PolicyFamily.build`."""


class Rollouts(NamedTuple):
    success: Bool[Any, "*episode"]
    grasp: Bool[Any, "*episode"]
    """Whether the named block was picked up."""
    loss: Float[Any, "*episode"]
    """The cloning loss, on `STEPS_SHOWN` steps of the expert's episode in the same context."""
    gripper: Float[Any, "*episode step 2"]
    holding: Bool[Any, "*episode step"]
    frame: UInt8[Any, "*episode y x 3"]
    """The episode's first camera image."""


class DeviceData(NamedTuple):
    """The arrays that stay on the devices."""

    scenes: Scene
    encoder: Any
    """The frozen image encoder, if there is one. All runs share it."""


class Episodes(NamedTuple):
    contexts: Int[Any, "*call episode"]
    repeats: Int[Any, "*call episode"]
    """Each episode's number among its context's. Training counts up from 0, and evaluation down from -1."""

    def begin(self, data: DeviceData) -> tuple[Scene, Float[Array, "step episode 2"]]:
        """Return the episodes' scenes and their noise."""
        scenes = jax.tree.map(lambda leaf: leaf[self.contexts], data.scenes)
        return scenes, world.noise(self.contexts, self.repeats)


def cloning_losses(
    policy: Policy,
    params: Params,
    data: DeviceData,
    episodes: Episodes,
    items: Int[Array, " item"],
    key: PRNGKeyArray,
    dropout_key: PRNGKeyArray | None,
) -> Float[Array, " item"]:
    """Return the loss on random steps of the expert's episodes. Its moves are noisy, but its labels are not.

    `STEPS_SHOWN` steps are drawn from each episode. `items` picks among them, by `step * episodes + episode`.
    """
    scene, noise = episodes.begin(data)
    states = world.play(world.expert, scene, noise)
    lengths = (~world.ended(scene, states)).sum(0)
    drawn = jax.random.randint(key, (STEPS_SHOWN, len(lengths)), 0, lengths).ravel()
    step, episode = drawn[items], items % len(lengths)
    scene = jax.tree.map(lambda leaf: leaf[episode], scene)
    state = jax.tree.map(lambda leaf: leaf[step, episode], states)
    dropout = None if dropout_key is None else ItemDropout(dropout_key, items, len(drawn))
    outputs: Any = policy.apply({"params": params}, observe(scene, state, policy.arch), data.encoder, dropout)
    if policy.arch.says == "subgoal":
        losses = optax.huber_loss((outputs - world.subgoal(scene, state)) / world.NEAR).sum(-1)
    else:
        action = world.expert(scene, state)
        losses = jnp.square(outputs[:, :2] - action.move).sum(-1)
        losses += optax.sigmoid_binary_cross_entropy(outputs[:, 2], action.closed)
    return losses


@dataclass(frozen=True)
class RollOut:
    """The program that lets a policy act in a batch of episodes."""

    policy: Policy

    def __call__(self, data: DeviceData, params: Params, episodes: Episodes) -> Rollouts:
        def act(scene: Scene, state: world.State) -> world.Action:
            seen = observe(scene, state, self.policy.arch)
            outputs: Any = self.policy.apply({"params": params}, seen, data.encoder)
            if self.policy.arch.says == "subgoal":
                return world.control(outputs, seen.gripper, seen.holding)
            return world.Action(outputs[:, :2], outputs[:, 2] > 0)

        scene, noise = episodes.begin(data)
        states = world.play(act, scene, noise)
        first_frame = render(scene.goal, jax.tree.map(lambda leaf: leaf[0], states))
        items = jnp.arange(STEPS_SHOWN * len(episodes.contexts))
        key = jax.random.key(0, impl="threefry2x32")  # Every run's loss is of the same steps.
        losses = cloning_losses(self.policy, params, data, episodes, items, key, dropout_key=None)
        return Rollouts(
            success=world.solved(scene, states)[-1],
            grasp=(states.held == scene.instruction).any(0),
            loss=losses.reshape(STEPS_SHOWN, -1).mean(0),
            gripper=states.gripper.swapaxes(0, 1),
            holding=(states.held != world.NOTHING).T,
            frame=jnp.round(255 * jnp.moveaxis(first_frame, 0, -1)).astype(jnp.uint8),
        )


@dataclass(frozen=True, eq=False)
class Imitation(Task):
    workload: ImitationWorkload
    policy: Policy
    encoder: Any
    pretrained: None = None

    @classmethod
    def of(cls, workload: ImitationWorkload, dropout: float, dtype: Any, *_: Any) -> "Imitation":
        policy, encoder = workload.family.build(dtype, dropout)
        return cls(workload, policy, encoder)

    @cached_property
    def data(self) -> DeviceData:
        return DeviceData(self.workload.scenes, self.encoder)

    def init_params(self, key: PRNGKeyArray) -> Params:
        scene = jax.tree.map(lambda leaf: jnp.zeros_like(leaf[:1]), self.data.scenes)
        state = world.State(scene.goal, scene.blocks, scene.instruction)
        return self.policy.init(key, observe(scene, state, self.policy.arch), self.encoder)["params"]

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Episodes:
        return Episodes(*self.workload.episodes(examples))

    def loss(
        self,
        params: Params,
        data: DeviceData,
        batch: Episodes,
        key: PRNGKeyArray,
        bf16_params: None = None,
        rows: RowSlice = ALL_ROWS,
    ) -> Float[Array, ""]:
        count = STEPS_SHOWN * len(batch.contexts)
        items = rows.take(jnp.arange(count))
        steps_key, dropout_key = jax.random.split(key)
        losses = cloning_losses(self.policy, params, data, batch, items, steps_key, dropout_key)
        return jnp.where(items >= 0, losses, 0).sum() / (count / rows.stride)

    def measure_curve_point(self, params: Params, placement: Placement) -> CurvePoint:
        point: dict[str, np.ndarray] = {}
        for name, contexts in self.workload.sets.on_curves.items():
            found = self._roll_out(params, placement, contexts)
            point |= {f"{name}_loss": found.loss.mean(-1), f"{name}_success": found.success.mean(-1)}
        return point

    def make_manifest_scorer(
        self, manifests: Sequence[Int[np.ndarray, " item"]], limit: int = ROLLOUT_BATCH
    ) -> Callable[[Params, Placement], CurvePoint]:
        """Return a function that gives each lane's `train_loss` and `train_success`, in its own contexts."""
        contexts, counts = sample_manifests([self.workload.episodes(items)[0] for items in manifests], limit)
        in_sample = np.arange(contexts.shape[1]) < counts[:, None]

        def score_manifests(params: Params, placement: Placement) -> CurvePoint:
            own = np.minimum(np.arange(placement.lanes), len(contexts) - 1)  # A padding lane repeats the last one.
            rollouts = self._roll_out(params, placement, contexts[own])
            return {
                "train_loss": rollouts.loss.mean(-1, where=in_sample[own]),
                "train_success": rollouts.success.mean(-1, where=in_sample[own]),
            }

        return score_manifests

    def score(self, params: Params, placement: Placement, lanes: Mapping[int, np.ndarray]) -> list[Outcome | None]:
        """Roll out on the evaluation sets, and on an even spread of each run's own contexts with new noise."""
        found = {name: self._roll_out(params, placement, rows) for name, rows in self.workload.sets.scored.items()}
        seen = np.zeros((placement.lanes, SEEN_ROLLOUTS), np.int32)
        for lane, items in lanes.items():
            own = np.unique(self.workload.episodes(items)[0])
            seen[lane] = own[np.arange(SEEN_ROLLOUTS) * len(own) // SEEN_ROLLOUTS]
        found[SEEN] = self._roll_out(params, placement, seen, repeats=-1 - np.arange(SEEN_ROLLOUTS))
        return [self._outcome(jax.tree.map(itemgetter(lane), found)) for lane in lanes]

    def _outcome(self, found: Mapping[str, Rollouts]) -> Outcome | None:
        if not all(np.isfinite(each.loss).all() for each in found.values()):
            return None
        workload, sets = self.workload, {}
        for name, contexts in workload.sets.scored.items():
            sets[name] = ScoredSet(
                rows=contexts - workload.dataset.offsets[name],
                metrics={"success": found[name].success, "grasp": found[name].grasp},
                loss=STEPS_SHOWN * found[name].loss,
                tokens=np.full(len(contexts), STEPS_SHOWN, np.int32),
                details={},
                baselines={},
            )
        shown = {name: getattr(found["gen"], name) for name in ("success", "gripper", "holding", "frame")}
        shown["instruction"] = workload.scenes.instruction[workload.sets.scored["gen"]]
        pictures = {f"rollout_{name}": values[:PICTURED] for name, values in shown.items()}
        return Outcome(sets, {"seen_success": float(found[SEEN].success.mean())}, pictures)

    def _roll_out(self, params: Params, placement: Placement, contexts: np.ndarray, repeats: Any = -1) -> Rollouts:
        """Return arrays whose first axes are lane and episode. Every call has one shape."""
        count = contexts.shape[-1]

        def split_into_calls(values: Any) -> list[Int[np.ndarray, "lane episode"]]:
            by_lane = np.broadcast_to(values, (placement.lanes, count)).astype(np.int32)
            padded = np.pad(by_lane, ((0, 0), (0, -count % ROLLOUT_BATCH)))
            return np.split(padded, padded.shape[1] // ROLLOUT_BATCH, axis=1)

        calls = map(Episodes, split_into_calls(contexts), split_into_calls(repeats))
        program, data = placement.jit_evaluation(RollOut(self.policy)), placement.replicate_once(self.data)
        results = jax.device_get([program(data, params, episodes) for episodes in calls])
        return jax.tree.map(lambda *by_call: np.concatenate(by_call, axis=1)[:, :count], *results)
