"""Plain greedy decoding with a cache, for inputs that have no gold to verify."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from cgjax.models.rows import Rows
from cgjax.models.transformer import Transformer
from cgjax.text.tokenizer import END, START

FIRST_CACHE = 64
"""A step's cost grows with the cache, so outputs that outgrow it start again in one that is four times as long."""
BATCH_TOKENS = 4096


def first_choice(logits: Float[Array, "*token vocab"]) -> Int[Array, "*token"]:
    """Return the argmax. On a CPU, XLA vectorises a maximum and a minimum, but not an argmax."""

    def in_two_passes(logits: Array) -> Array:
        best = (logits == logits.max(-1, keepdims=True)) | jnp.isnan(logits)
        return jnp.where(best, jnp.arange(logits.shape[-1]), logits.shape[-1] - 1).min(-1)

    return jax.lax.platform_dependent(logits, cpu=in_two_passes, default=partial(jnp.argmax, axis=-1))


def greedy(
    model: Transformer, params: Mapping[str, Any], sources: Sequence[Sequence[int]], limit: int
) -> list[Int[np.ndarray, " token"]]:
    """Each source's output, up to and with its end token, or else `limit` tokens of it."""
    params = jax.device_put(params)
    outputs: dict[int, np.ndarray] = {}
    waiting, length = sorted(range(len(sources)), key=lambda index: len(sources[index])), min(FIRST_CACHE, limit)
    while waiting:
        width = _power_of_two(max(len(sources[waiting[-1]]), 16))
        rows = min(max(BATCH_TOKENS // max(length, width), 1), _power_of_two(len(waiting)))
        for start in range(0, len(waiting), rows):
            batch = waiting[start : start + rows]
            tokens = np.full((rows, width), -1, np.int32)
            for row, index in enumerate(batch):
                tokens[row, : len(sources[index])] = sources[index]
            for index, output in zip(batch, np.asarray(_decode(model, params, tokens, length)), strict=False):
                outputs[index] = output[: np.append(output, END).tolist().index(END) + 1]
        waiting = [index for index in waiting if outputs[index][-1] != END and length < limit]
        length = min(4 * length, limit)
    return [outputs[index] for index in range(len(sources))]


@partial(jax.jit, static_argnames=("model", "length"))
def _decode(model: Transformer, params: Any, tokens: Int[Array, "row token"], length: int) -> Int[Array, "row length"]:
    """`tokens` is padded with -1."""
    real, rows = tokens >= 0, len(tokens)
    source = Rows(jnp.where(real, tokens, START), jnp.where(real, 0, -1), real * jnp.arange(tokens.shape[1]))
    memory = model.bind({"params": params}).encode(source)

    def step(carry: tuple[Array, Any, Array, Array]) -> tuple[Array, Any, Array, Array]:
        position, cache, outputs, ended = carry
        bound, column = model.bind({"params": params}), jnp.zeros((rows, 1), jnp.int32)
        previous = jnp.where(position > 0, outputs[:, position - 1], START)
        hidden, cache = bound.decode(
            Rows(previous[:, None], column, column + position), memory, cache=cache, start=position
        )
        choice = first_choice(bound.logits(hidden)[:, 0])
        return position + 1, cache, outputs.at[:, position].set(choice), ended | (choice == END)

    start = jnp.int32(0), model.empty_cache(rows, length), jnp.zeros((rows, length), jnp.int32), ~real[:, 0]
    return jax.lax.while_loop(lambda carry: (carry[0] < length) & ~carry[3].all(), step, start)[2]


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()
