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


def next_state(cell: str, from_input: Array, from_output: Array, state: Array) -> Float[Array, "row state"]:
    """Apply the cell, given what its input and its last output add to each gate. The gates are in PyTorch's order."""
    if cell == "lstm":
        keep_new, keep_old, new, show = jnp.split(from_input + from_output, 4, -1)
        memory = jax.nn.sigmoid(keep_old) * jnp.split(state, 2, -1)[1] + jax.nn.sigmoid(keep_new) * jnp.tanh(new)
        return jnp.concatenate([jax.nn.sigmoid(show) * jnp.tanh(memory), memory], -1)
    width = state.shape[-1]
    reset, keep_old = jnp.split(jax.nn.sigmoid((from_input + from_output)[..., : 2 * width]), 2, -1)
    new = jnp.tanh(from_input[..., 2 * width :] + reset * from_output[..., 2 * width :])
    return (1 - keep_old) * new + keep_old * state


def times(x: Float[Array, "row input"], weights: Float[Array, "input output"]) -> Float[Array, "row output"]:
    return materialize(matmul("ri,io->ro", x.astype(weights.dtype), weights, jnp.float32))


def steps_needed(wanted: Bool[Array, "token row"]) -> Int[Array, ""]:
    """Return the number of columns up to the last with a wanted token, in this lane or any that shares its program."""
    return _most(jnp.where(wanted.any(1), jnp.arange(len(wanted)) + 1, 0).max())


@jax.custom_batching.custom_vmap
def _most(steps: Array) -> Array:
    """With a count for each lane, `vmap` would copy a loop's arrays in every step, to hold the ended lanes back."""
    return steps


_most.def_vmap(lambda lanes, batched, steps: (_most(steps.max(0)), False))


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
        before = materialize(jnp.where(starts[at, :, None], initial[at], state))
        from_output = times(before[:, : len(weights)], weights) + bias
        state = materialize(next_state(cell, from_inputs[at], from_output, before))
        return state, _set(states, state, at), _set(from_outputs, from_output, at)

    empty = jnp.zeros_like(initial[0]), jnp.zeros_like(initial), jnp.zeros_like(from_inputs)
    _, states, from_outputs = jax.lax.fori_loop(0, steps, step, empty)
    return states, (weights, sequences, states, from_outputs)


def _backward(cell: str, kept: Any, of_states: Array) -> tuple[Array, Array, Sequences]:
    weights, (from_inputs, initial, starts, steps), states, from_outputs = kept
    befores, of_states = materialize((jnp.where(starts[..., None], initial, jnp.roll(states, 1, 0)), of_states))
    width = len(weights)

    def step(count: Array, carry: tuple[Array, tuple[Array, ...]]) -> tuple[Array, tuple[Array, ...]]:
        at, (of_state, found) = steps - 1 - count, carry
        _, pull = jax.vjp(partial(next_state, cell), from_inputs[at], from_outputs[at], befores[at])
        of_input, of_output, of_before = materialize(pull(of_state + of_states[at]))
        through = materialize(matmul("ro,io->ri", of_output.astype(weights.dtype), weights, jnp.float32))
        of_before += jnp.pad(through, ((0, 0), (0, of_before.shape[1] - width)))
        found = tuple(map(partial(_set, at=at), found, (of_input, of_output, of_before)))
        return jnp.where(starts[at, :, None], 0, of_before), found

    empty = jnp.zeros_like(from_inputs), jnp.zeros_like(from_inputs), jnp.zeros_like(initial)
    _, (of_inputs, of_outputs, of_befores) = jax.lax.fori_loop(0, steps, step, (jnp.zeros_like(initial[0]), empty))
    outputs, of_outputs = befores[..., :width].reshape(-1, width), of_outputs.reshape(-1, weights.shape[1])
    _, pull = jax.vjp(lambda w: matmul_weights("ti,io->to", outputs.astype(w.dtype), w, jnp.float32), weights)
    of_initial: Any = jnp.where(starts[..., None], of_befores, 0)
    nothing: Any = None
    return pull(of_outputs)[0], of_outputs.sum(0), Sequences(of_inputs, of_initial, nothing, nothing)


recur.defvjp(_forward, _backward)


def _set(columns: Array, value: Array, at: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(columns, value, at, 0)
