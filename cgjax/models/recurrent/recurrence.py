"""Runs an LSTM's or a GRU's cell along packed rows, with the backward pass written out.

The loops stop at the last real token, which JAX could not differentiate. And the gradient of the recurrent weights is
one matmul after the loop, where JAX would add to the whole matrix at every token.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from cgjax.engine.cpu import materialize
from cgjax.models.kernels.matmul import matmul, matmul_weights


def apply_cell(cell: str, from_input: Array, from_output: Array, state: Array) -> Float[Array, "row state"]:
    """Apply the cell, given what its input and its last output add to each gate. The gates are in PyTorch's order."""
    if cell == "lstm":
        input_gate, forget_gate, new, output_gate = jnp.split(from_input + from_output, 4, -1)
        _, memory = jnp.split(state, 2, -1)
        memory = jax.nn.sigmoid(forget_gate) * memory + jax.nn.sigmoid(input_gate) * jnp.tanh(new)
        return jnp.concatenate([jax.nn.sigmoid(output_gate) * jnp.tanh(memory), memory], -1)
    width = state.shape[-1]
    reset_gate, update_gate = jnp.split(jax.nn.sigmoid((from_input + from_output)[..., : 2 * width]), 2, -1)
    new = jnp.tanh(from_input[..., 2 * width :] + reset_gate * from_output[..., 2 * width :])
    return (1 - update_gate) * new + update_gate * state


def project(x: Float[Array, "row input"], weights: Float[Array, "input output"]) -> Float[Array, "row output"]:
    return materialize(matmul("ri,io->ro", x.astype(weights.dtype), weights, jnp.float32))


def count_steps(wanted: Bool[Array, "token row"]) -> Int[Array, ""]:
    """Return the number of columns up to the last with a wanted token, in this lane or any that shares its program."""
    return _max_over_lanes(jnp.where(wanted.any(1), jnp.arange(len(wanted)) + 1, 0).max())


@jax.custom_batching.custom_vmap
def _max_over_lanes(steps: Array) -> Array:
    """With a count for each lane, `vmap` would copy a loop's arrays in every step, to hold the ended lanes back."""
    return steps


_max_over_lanes.def_vmap(lambda lanes, batched, steps: (_max_over_lanes(steps.max(0)), False))


class Sequences(NamedTuple):
    """A layer's input. A row holds one example after another."""

    from_inputs: Float[Array, "token row gates"]
    initial: Float[Array, "token row state"]
    """The state from which each token's example starts."""
    starts: Bool[Array, "token row"]
    steps: Int[Array, ""]


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def recur(
    cell: str, weights: Float[Array, "width gates"], bias: Float[Array, " gates"], sequences: Sequences
) -> Float[Array, "token row state"]:
    """Return the state after each token. Past `sequences.steps`, it is zero."""
    return _forward(cell, weights, bias, sequences)[0]


def _forward(cell: str, weights: Array, bias: Array, sequences: Sequences) -> tuple[Array, Any]:
    from_inputs, initial, starts, steps = materialize(sequences)

    def step(at: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        state, states, from_outputs = carry
        previous = materialize(jnp.where(starts[at, :, None], initial[at], state))
        from_output = project(previous[:, : len(weights)], weights) + bias
        state = materialize(apply_cell(cell, from_inputs[at], from_output, previous))
        return state, _set_column(states, state, at), _set_column(from_outputs, from_output, at)

    empty = jnp.zeros_like(initial[0]), jnp.zeros_like(initial), jnp.zeros_like(from_inputs)
    _, states, from_outputs = jax.lax.fori_loop(0, steps, step, empty)
    return states, (weights, sequences, states, from_outputs)


def _backward(cell: str, residuals: Any, states_grad: Array) -> tuple[Array, Array, Sequences]:
    weights, (from_inputs, initial, starts, steps), states, from_outputs = residuals
    previous = jnp.where(starts[..., None], initial, jnp.roll(states, 1, 0))
    previous, states_grad = materialize((previous, states_grad))
    width, gates = weights.shape

    def step(count: Array, carry: tuple[Array, tuple[Array, ...]]) -> tuple[Array, tuple[Array, ...]]:
        state_grad, grads = carry
        at = steps - 1 - count
        _, cell_vjp = jax.vjp(partial(apply_cell, cell), from_inputs[at], from_outputs[at], previous[at])
        input_grad, output_grad, previous_grad = materialize(cell_vjp(state_grad + states_grad[at]))
        through_weights = materialize(matmul("ro,io->ri", output_grad.astype(weights.dtype), weights, jnp.float32))
        previous_grad += jnp.pad(through_weights, ((0, 0), (0, previous_grad.shape[1] - width)))
        grads = jax.tree.map(partial(_set_column, at=at), grads, (input_grad, output_grad, previous_grad))
        return jnp.where(starts[at, :, None], 0, previous_grad), grads

    zeros = jnp.zeros_like(from_inputs), jnp.zeros_like(from_inputs), jnp.zeros_like(initial)
    _, (inputs_grad, outputs_grad, previous_grad) = jax.lax.fori_loop(
        0, steps, step, (jnp.zeros_like(initial[0]), zeros)
    )
    outputs = previous[..., :width].reshape(-1, width).astype(weights.dtype)
    outputs_grad = outputs_grad.reshape(-1, gates)
    _, matmul_vjp = jax.vjp(lambda weights: matmul_weights("ti,io->to", outputs, weights, jnp.float32), weights)
    (weights_grad,) = matmul_vjp(outputs_grad)
    initial_grad: Any = jnp.where(starts[..., None], previous_grad, 0)
    no_grad: Any = None
    return weights_grad, outputs_grad.sum(0), Sequences(inputs_grad, initial_grad, no_grad, no_grad)


recur.defvjp(_forward, _backward)


def _set_column(columns: Array, value: Array, at: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(columns, value, at, 0)
