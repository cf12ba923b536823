"""One run as pure functions: its first state, and a chunk of AdamW updates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from cgjax.engine.mesh import Split, mean_over_parts, parts
from cgjax.engine.task import Params, Task


class RunState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    rounded: Any = None
    """The task's low-precision copies of `params`. They follow from those, and so are never saved.

    A run that is split over devices has none.
    """


class RunConstants(NamedTuple):
    """A run's settings that are inputs of the program, so that changing them compiles nothing."""

    dropout_key: UInt32[Array, "2"]
    weight_decay: Float[Array, ""]
    clip: Float[Array, ""]


class Step(NamedTuple):
    """What one update needs. An inactive one changes nothing: it fills a chunk, or its run has ended."""

    batch: Any
    update: Int[Array, ""]
    learning_rate: Float[Array, ""]
    active: Bool[Array, ""]


def clipped(gradients: Params, norm: Float[Array, ""], most: Float[Array, ""]) -> Params:
    """Scale gradients of this norm down to `most`. Optax would take the norm of one device's parts alone."""
    return jax.tree.map(lambda gradient: jnp.where(norm < most, gradient, gradient / norm * most), gradients)


def threefry(data: UInt32[Array, "2"]) -> PRNGKeyArray:
    """Return a Threefry key. Under `vmap`, the `rbg` generators would draw every run's numbers from the first key."""
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def trainable(task: Task, params: Params) -> Params:
    """Return `params` with None for each frozen array, which then has no gradient and no optimizer state."""

    def keep(path: Any, leaf: Array) -> Array | None:
        return leaf if task.is_trainable(jax.tree_util.keystr(path, simple=True, separator="/")) else None

    return jax.tree.map_with_path(keep, params)


def with_frozen(trained: Params, params: Params) -> Params:
    """Undo `trainable`, taking the frozen arrays from `params`."""
    return jax.tree.map(lambda old, new: old if new is None else new, params, trained)


@dataclass(frozen=True)
class InitState:
    task: Task
    rounding: bool = True

    def __call__(self, pretrained: Params | None, key: UInt32[Array, "2"]) -> RunState:
        params = self.task.draw_params(threefry(key)) if pretrained is None else pretrained
        moments = optax.adamw(0.0).init(trainable(self.task, params))
        return RunState(params, moments, self.task.rounded(params) if self.rounding else None)


@dataclass(frozen=True)
class RoundParams:
    task: Task

    def __call__(self, _: None, params: Params) -> Any:
        """Make the part of a run's state that is not saved."""
        return self.task.rounded(params)


@dataclass(frozen=True)
class TrainSteps:
    task: Task

    def __call__(
        self, split: Split, data: Any, state: RunState, constants: RunConstants, steps: Step
    ) -> tuple[RunState, Float[Array, " update"]]:
        """Apply one chunk of updates to this device's part of one run, and return the loss before each."""
        if parts() > 1:
            split = split.sending_as(jax.eval_shape(self.task.rounded, jax.eval_shape(split.gather, state.params)))

        def update(state: RunState, step: Step) -> tuple[RunState, Float[Array, ""]]:
            key, whole = jax.random.fold_in(threefry(constants.dropout_key), step.update), split.gather(state.params)

            def loss_of(trained: Params) -> Float[Array, ""]:
                return self.task.loss(with_frozen(trained, whole), data, step.batch, key, state.rounded)

            loss, gradients = jax.value_and_grad(loss_of)(trainable(self.task, whole))
            loss, gradients = mean_over_parts(loss), split.average(gradients)
            gradients = clipped(gradients, split.norm(gradients), constants.clip)
            adamw = optax.adamw(step.learning_rate, weight_decay=constants.weight_decay)
            changes, moments = adamw.update(gradients, state.optimizer, trained := trainable(self.task, state.params))
            old, new = (trained, state.optimizer), (optax.apply_updates(trained, changes), moments)
            trained, moments = jax.tree.map(lambda new, old: jnp.where(step.active, new, old), new, old)
            params = with_frozen(trained, state.params)
            return RunState(params, moments, state.rounded and self.task.rounded(params)), loss

        return jax.lax.scan(update, state, steps)
