"""One run as pure functions: its initial state, and a chunk of updates, which is one `lax.scan`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from cgjax.engine.cpu import materialize, on_cpu
from cgjax.engine.mesh import ALL_ROWS, RowSlice, RunSharding
from cgjax.engine.optimizers.registry import Optimizer
from cgjax.engine.optimizers.rule import UpdateRule
from cgjax.engine.task import Params, Task


class RunState(NamedTuple):
    params: Params
    optimizer: optax.OptState
    bf16_params: Any = None
    """The task's bfloat16 copies of `params`. They follow from those, and so are never saved.

    A run that is sharded over devices has none. Nor has one on a CPU, where writing them would be an extra pass.
    """


class RunConstants(NamedTuple):
    """A run's settings that are inputs of the program, so that changing them compiles nothing."""

    dropout_key: UInt32[Array, "2"]
    weight_decay: Float[Array, ""]
    clip: Float[Array, ""]


class Step(NamedTuple):
    """What one update needs. An inactive one changes nothing: it pads a chunk, or its run has ended."""

    batch: Any
    update: Int[Array, ""]
    learning_rate: Float[Array, ""]
    active: Bool[Array, ""]


@dataclass(frozen=True)
class InitState:
    """Makes one run's initial state. It is a class, and not a closure, so that equal ones share a compiled program."""

    task: Task
    optimizer: Optimizer
    with_bf16_params: bool = True

    def __call__(self, pretrained: Params | None, key: UInt32[Array, "2"]) -> RunState:
        params = self.task.init_params(wrap_key(key)) if pretrained is None else pretrained
        rule = self.optimizer.make_rule(learning_rate=0.0, weight_decay=0.0, fused=self.task.fused)
        optimizer_state = rule.build().init(params)  # Neither rate bears on the initial state.
        bf16_params = self.task.cast_params(params) if self.with_bf16_params else None
        return RunState(params, optimizer_state, bf16_params)


@dataclass(frozen=True)
class InitFromParams:
    """Makes the initial state of a run that brings its own parameters."""

    init_state: InitState

    def __call__(self, _shared: None, params: Params) -> RunState:
        return self.init_state(params, key=jnp.zeros(2, jnp.uint32))  # The key is not used.


@dataclass(frozen=True)
class CastParams:
    """Makes a restored run's `bf16_params`, which a checkpoint does not hold."""

    task: Task

    def __call__(self, _shared: None, params: Params) -> Any:
        return self.task.cast_params(params)


@dataclass(frozen=True)
class TrainSteps:
    """Applies a chunk of updates to one run. On a single device, each of `sharding`'s collectives is the identity."""

    task: Task
    optimizer: Optimizer

    def __call__(
        self, sharding: RunSharding, data: Any, state: RunState, constants: RunConstants, steps: Step
    ) -> tuple[RunState, Float[Array, " update"]]:
        """Return this device's shards of the next state, and the loss before each update."""
        param_sharding = sharding.of_field("params")
        if sharding.devices > 1:
            whole_shapes = jax.eval_shape(param_sharding.all_gather, state.params)
            param_sharding = param_sharding.with_transfer_dtypes(jax.eval_shape(self.task.cast_params, whole_shapes))

        def update(state: RunState, step: Step) -> tuple[RunState, Float[Array, ""]]:
            key = jax.random.fold_in(wrap_key(constants.dropout_key), step.update)
            loss, gradients = accumulate_gradients(
                self.task,
                param_sharding.all_gather(state.params),
                data,
                step.batch,
                key,
                bf16_params=state.bf16_params,
                rows=sharding.local_rows(),
                accumulate=self.optimizer.accumulate,
            )
            loss = sharding.pmean(loss)
            gradients = param_sharding.reduce_scatter_mean(gradients)
            gradients = clip_by_norm(gradients, param_sharding.global_norm(gradients), constants.clip)
            rule = self.optimizer.make_rule(step.learning_rate, constants.weight_decay, self.task.fused)
            params, optimizer_state = materialize(_apply_gradients(rule, sharding, state, gradients, step.active))
            bf16_params = self.task.cast_params(params) if state.bf16_params else state.bf16_params
            return RunState(params, optimizer_state, bf16_params), loss

        return scan_active_steps(update, state, steps)


def scan_active_steps(
    update: Callable[[RunState, Step], tuple[RunState, Float[Array, ""]]], state: RunState, steps: Step
) -> tuple[RunState, Float[Array, " update"]]:
    """Scan `update` over a chunk, whose active steps are consecutive.

    A CPU skips the others, so a chunk that pauses for curve points costs no more than its updates. An accelerator
    computes and discards them, since a loop of unknown length would make it wait for the host after every update.
    """
    if not on_cpu() or len(steps.active) == 1:
        return jax.lax.scan(update, state, steps)

    def apply_step(index: Array, carry: tuple[RunState, Array]) -> tuple[RunState, Array]:
        state, losses = carry
        state, loss = update(state, jax.tree.map(lambda leaf: leaf[index], steps))
        return state, losses.at[index].set(loss)

    first = steps.active.argmax()
    return jax.lax.fori_loop(first, first + steps.active.sum(), apply_step, (state, jnp.zeros(len(steps.active))))


def accumulate_gradients(
    task: Task,
    params: Params,
    data: Any,
    batch: Any,
    key: PRNGKeyArray,
    *,
    bf16_params: Any = None,
    rows: RowSlice = ALL_ROWS,
    accumulate: int = 1,
) -> tuple[Float[Array, ""], Params]:
    """Return the loss and its gradients on these rows of a batch, holding one microbatch's activations at a time.

    The task may have packed the batch as several microbatches, and `accumulate` splits each of them further.
    """

    def differentiate(index: Any) -> tuple[Float[Array, ""], Params]:
        microbatch = task.take_microbatch(batch, index // accumulate)
        microbatch_rows = rows.subdivide(index % accumulate, accumulate) if accumulate > 1 else rows
        return jax.value_and_grad(task.loss)(params, data, microbatch, key, bf16_params, microbatch_rows)

    def add_microbatch(index: Int[Array, ""], totals: Any) -> Any:
        return jax.tree.map(lambda total, value: total + value / accumulate, totals, differentiate(index))

    count = task.count_microbatches(batch) * accumulate
    if isinstance(count, int) and count == 1:
        return differentiate(0)
    zeros = jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)
    return jax.lax.fori_loop(0, count, add_microbatch, zeros)


def clip_by_norm(gradients: Params, norm: Float[Array, ""], limit: Float[Array, ""]) -> Params:
    """Scale gradients of this norm down to `limit`. Optax would take the norm of one device's shards alone."""
    scale = jnp.where(norm < limit, 1, limit / norm)
    return jax.tree.map(lambda gradient: gradient * scale, gradients)


def wrap_key(data: UInt32[Array, "2"]) -> PRNGKeyArray:
    """Return a Threefry key. Under `vmap`, the `rbg` generators would draw every run's numbers from the first key."""
    return jax.random.wrap_key_data(data, impl="threefry2x32")


def _apply_gradients(
    rule: UpdateRule, sharding: RunSharding, state: RunState, gradients: Params, active: Bool[Array, ""]
) -> tuple[Params, optax.OptState]:
    """Return this device's shards of the next parameters and optimizer state."""
    if not rule.settings.entry.needs_whole_arrays:
        return rule.apply_gradients(state.params, state.optimizer, gradients, active)
    # Such an optimizer, as Adafactor is, takes statistics across an array, which one shard cannot give.
    param_sharding = sharding.of_field("params")
    optimizer_sharding = sharding.of_field("optimizer")
    params, optimizer_state = rule.apply_gradients(
        param_sharding.all_gather(state.params),
        optimizer_sharding.all_gather(state.optimizer),
        param_sharding.all_gather(gradients),
        active,
    )
    return param_sharding.take_local_shards(params), optimizer_sharding.take_local_shards(optimizer_state)
