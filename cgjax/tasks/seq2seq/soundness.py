"""Checks that a user's network is causal, keeps packed examples apart, and decodes as it was trained.

Scores rest on all three. The weights are drawn afresh here, since the initial ones may hold a leak shut at first.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from cgjax.errors import InputError
from cgjax.models.network import SequenceModel
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.text.tokenizer import END, START

LONGEST = 6
TOLERANCE = 1e-3
"""Of a difference in logits, relative to their spread."""
FAULTS = {
    "future": "is not causal: a target position sees later tokens, so training would leak the answer. Let each "
    "position see only itself and those before it, as with padding='CAUSAL' in a convolution",
    "neighbours": "leaks between the examples that are packed in one row or batch. Mask by `segments`, and count "
    "places by `positions`",
    "decoding": "gives other logits when it decodes a token at a time than in training. Keep what it needs of earlier "
    "tokens in the cache, which `empty_cache` makes",
}


def check(workload: Seq2SeqWorkload) -> None:
    """Raise `InputError` if the model's own code breaks one of the three rules."""
    family, rng = workload.family, np.random.default_rng(0)
    if not (family.code and family.has_own_network):
        return
    _ = family.hashes  # First, so that the identity does not depend on whether this check has run.
    with family.code.running(), jax.default_matmul_precision("highest"):
        model = family.network(workload.arch, jnp.float32, family.code)
        drawn = jax.tree.map(lambda leaf: _draw(leaf, rng), model.parameter_shapes())
        length = min(LONGEST, workload.arch.max_length)
        sources, targets = rng.integers(END, workload.arch.vocab_size, (2, 6, length), np.int32)
        differences = jax.jit(lambda params: _measure_leaks(model, params, sources, targets))
        # A gate may open for one sign only, and a root or a logarithm needs positive weights.
        found = [differences(jax.tree.map(sign, drawn)) for sign in (np.positive, np.negative, np.abs)]
    for name, fault in FAULTS.items():
        if any(each[name] > TOLERANCE for each in found):
            raise InputError(f"The model in {family.code.path} {fault}.")


def _draw(leaf: Any, rng: np.random.Generator) -> np.ndarray:
    fan_in = np.prod(leaf.shape[:-1])
    return (rng.standard_normal(leaf.shape, np.float32) / np.sqrt(fan_in)).astype(leaf.dtype)


def _measure_leaks(model: SequenceModel, params: Any, sources: np.ndarray, targets: np.ndarray) -> dict[str, Array]:
    """Return how far the logits of example 0 move under each change that must leave them alone."""
    length = sources.shape[1]
    targets = np.concatenate([np.full_like(targets[:, :1], START), targets[:, 1:]], axis=1)

    def logits(layout: list[list[int]], targets: np.ndarray = targets) -> Float[Array, "token vocab"]:
        """Example 0's, where each row of the layout lists its examples, and -1 is padding."""
        row, slot = np.argwhere(np.array(layout) == 0)[0]
        whole: Any = model.apply({"params": params}, _lay_out(sources, layout), _lay_out(targets, layout))
        return whole[row, slot * length : (slot + 1) * length]

    def distance(a: Array, b: Array) -> Array:
        return jnp.abs(a - b).max() / (jnp.abs(a - a.mean()).max() + 1e-30)

    alone = logits([[0]])
    half = length // 2
    other_ending = targets.copy()
    other_ending[0, half:] = np.where(targets[0, half:] == END, END + 1, END)
    memory = model.bind({"params": params}).encode(_lay_out(sources, [[0]]))

    def step(cache: Any, position: Array) -> tuple[Any, Array]:
        token = PackedTokens(
            jnp.asarray(targets)[0, position][None, None], jnp.zeros((1, 1), int), position[None, None]
        )
        bound = model.bind({"params": params})
        hidden, cache = bound.decode(token, memory, cache=cache, start=position)
        return cache, bound.logits(hidden)[0, 0]

    _, decoded = jax.lax.scan(step, model.empty_cache(1, length + 2), jnp.arange(length))
    return {
        "future": distance(alone[:half], logits([[0]], other_ending)[:half]) if half else jnp.zeros(()),
        "neighbours": distance(alone, logits([[1, 2, 3, -1], [4, 0, 5, -1]])),
        "decoding": distance(alone, decoded),
    }


def _lay_out(tokens: np.ndarray, layout: list[list[int]]) -> PackedTokens:
    rows, length = len(layout), tokens.shape[1]
    segments = np.repeat(np.array(layout, np.int32), length, axis=1)
    positions = np.tile(np.arange(length, dtype=np.int32), (rows, len(layout[0])))
    positions[segments < 0] = 0
    laid_out = np.where(segments >= 0, tokens[segments, positions], START)
    return PackedTokens(jnp.asarray(laid_out), jnp.asarray(segments), jnp.asarray(positions))
