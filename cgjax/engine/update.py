"""One run as pure functions: its first state, and a chunk of updates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from cgjax.engine.cpu import materialize
from cgjax.engine.mesh import Split
from cgjax.engine.optimizers import NEED_WHOLE_ARRAYS, stepped, transformation
from cgjax.engine.recipe import Optimizer
from cgjax.engine.task import Params, Task


class RunState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    rounded: Any = None
    """The task's low-precision copies of `params`. They follow from those, and so are never saved.

    A run that is split over devices has none. Nor has one on a CPU, which would write them in a pass of their own.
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
    scale = jnp.where(norm < most, 1, most / norm)
    return jax.tree.map(lambda gradient: gradient * scale, gradients)


def accumulated(in_turn: Callable[[Any], tuple[Array, Params]], turns: int, like: Params) -> tuple[Array, Params]:
    """Return the mean of the turns' losses, and of their gradients. Only one turn's activations are held at a time."""
    if turns == 1:
        return in_turn(0)

    def add(turn: Array, total: Any) -> Any:
        return jax.tree.map(lambda total, own: total + own / turns, total, in_turn(turn))

    return jax.lax.fori_loop(0, turns, add, (jnp.zeros(()), jax.tree.map(jnp.zeros_like, like)))


def threefry(data: UInt32[Array, "2"]) -> PRNGKeyArray:
    """Return a Threefry key. Under `vmap`, the `rbg` generators would draw every run's numbers from the first key."""
    return jax.random.wrap_key_data(data, impl="threefry2x32")


@dataclass(frozen=True)
class InitState:
    task: Task
    optimizer: Optimizer
    rounding: bool = True

    def __call__(self, pretrained: Params | None, key: UInt32[Array, "2"]) -> RunState:
        params = self.task.draw_params(threefry(key)) if pretrained is None else pretrained
        moments = transformation(self.optimizer, 0.0, 0.0, self.task.fused).init(params)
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
    optimizer: Optimizer

    def __call__(
        self, split: Split, data: Any, state: RunState, constants: RunConstants, steps: Step
    ) -> tuple[RunState, Float[Array, " update"]]:
        """Apply one chunk of updates to this device's part of one run, and return the loss before each."""
        weights = split.within("params")
        if split.devices > 1:
            weights = weights.sending_as(
                jax.eval_shape(self.task.rounded, jax.eval_shape(weights.gather, state.params))
            )

        def update(state: RunState, step: Step) -> tuple[RunState, Float[Array, ""]]:
            key, whole = jax.random.fold_in(threefry(constants.dropout_key), step.update), weights.gather(state.params)

            def in_turn(turn: Any) -> tuple[Float[Array, ""], Params]:
                part = split.part(turn, self.optimizer.accumulate)
                return jax.value_and_grad(self.task.loss)(whole, data, step.batch, key, state.rounded, part)

            loss, gradients = accumulated(in_turn, self.optimizer.accumulate, whole)
            loss, gradients = split.mean(loss), weights.average(gradients)
            gradients = clipped(gradients, weights.norm(gradients), constants.clip)
            rates = step.learning_rate, constants.weight_decay
            params, moments = materialize(self._stepped(split, state, gradients, *rates, step.active))
            return RunState(params, moments, state.rounded and self.task.rounded(params)), loss

        return jax.lax.scan(update, state, steps)

    def _stepped(self, split: Split, state: RunState, gradients: Params, *settings: Array) -> tuple[Params, Any]:
        """Return this device's parts of what `stepped` returns."""
        weights, kept = split.within("params"), split.within("optimizer")
        params, moments = state[:2]
        if gathered := self.optimizer.name in NEED_WHOLE_ARRAYS:
            params, gradients, moments = weights.gather(params), weights.gather(gradients), kept.gather(moments)
        rate, decay, active = settings
        params, moments = stepped(self.optimizer, params, moments, gradients, rate, decay, active, self.task.fused)
        return (weights.own(params), kept.own(moments)) if gathered else (params, moments)
