"""One run as pure functions: its first state, and a chunk of AdamW updates."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from cgjax.engine.task import Params, Task


class RunState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    rounded: Any = None
    """The task's low-precision copies of `params`. They follow from those, and so are never saved."""


class RunConstants(NamedTuple):
    """Values rather than parts of the program, so that changing them compiles nothing."""

    dropout_key: UInt32[Array, "2"]
    weight_decay: Float[Array, ""]
    clip: Float[Array, ""]


class Step(NamedTuple):
    """What one update needs. An inactive one changes nothing: it fills a chunk, or its run has ended."""

    batch: Any
    update: Int[Array, ""]
    learning_rate: Float[Array, ""]
    active: Bool[Array, ""]


def optimizer(learning_rate: Any, weight_decay: Any, clip: Any) -> optax.GradientTransformation:
    return optax.chain(optax.clip_by_global_norm(clip), optax.adamw(learning_rate, weight_decay=weight_decay))


def threefry(data: UInt32[Array, "2"]) -> PRNGKeyArray:
    """Named outright: under `vmap`, the `rbg` generators would draw every run's numbers from the first key."""
    return jax.random.wrap_key_data(data, impl="threefry2x32")


@dataclass(frozen=True)
class InitState:
    task: Task

    def __call__(self, pretrained: Params | None, key: UInt32[Array, "2"]) -> RunState:
        params = self.task.draw_params(threefry(key)) if pretrained is None else pretrained
        return RunState(params, optimizer(0.0, 0.0, 1.0).init(params), self.task.rounded(params))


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
        self, data: Any, state: RunState, constants: RunConstants, steps: Step
    ) -> tuple[RunState, Float[Array, " update"]]:
        """Apply one chunk of updates to one run, and give the loss before each."""

        def update(state: RunState, step: Step) -> tuple[RunState, Float[Array, ""]]:
            key = jax.random.fold_in(threefry(constants.dropout_key), step.update)
            loss, gradients = jax.value_and_grad(self.task.loss)(state.params, data, step.batch, key, state.rounded)
            adamw = optimizer(step.learning_rate, constants.weight_decay, constants.clip)
            changes, moments = adamw.update(gradients, state.optimizer, state.params)
            updated = optax.apply_updates(state.params, changes), moments
            params, moments = jax.tree.map(lambda new, old: jnp.where(step.active, new, old), updated, state[:2])
            return RunState(params, moments, self.task.rounded(params)), loss

        return jax.lax.scan(update, state, steps)
