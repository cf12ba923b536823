"""Greedy decoding in its plainest form: one example a row, no cache, and a whole forward pass for each token.

It shares only the model with the code that scores a launch, so it can stand as the reference for that code.
"""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from cgjax.models.packed_tokens import PackedTokens
from cgjax.text.tokenizer import START


class PlainDecoder:
    """Runs a model on a fixed list of sources, for outputs of up to `length` tokens."""

    def __init__(self, model: Any, sources: Sequence[Sequence[int]], length: int, device: Any) -> None:
        self._source, self._length, self._device = _padded(sources), length, device
        self._forward = jax.jit(lambda params, *rows: jax.nn.log_softmax(model.apply({"params": params}, *rows)))

    def decode(self, params: Any) -> Float[np.ndarray, "example step vocab"]:
        """Return the log-probabilities at each step. The output is their argmax, up to the first end token."""
        params = jax.device_put(params, self._device)
        tokens = np.full((len(self._source.tokens), self._length), START, np.int32)
        steps = []
        for step in range(self._length):
            steps.append(self._log_probabilities(params, tokens)[:, step])
            tokens[:, step] = steps[-1].argmax(-1)
        return np.stack(steps, axis=1)

    def losses(self, params: Any, targets: Sequence[Sequence[int]]) -> Float[np.ndarray, " example"]:
        """Return the cross-entropy of each target, summed over its tokens."""
        gold = _padded(targets, self._length)
        tokens = np.asarray(gold.tokens)
        found = self._log_probabilities(jax.device_put(params, self._device), tokens)
        return -np.sum(np.take_along_axis(found, tokens[..., None], -1)[..., 0], -1, where=gold.segments >= 0)

    def _log_probabilities(self, params: Any, outputs: Int[np.ndarray, "example step"]) -> np.ndarray:
        """Return each step's log-probabilities, given the outputs before that step."""
        inputs = _padded([[START, *output[:-1]] for output in outputs.tolist()])
        return np.asarray(self._forward(params, self._source, inputs))


def _padded(sequences: Sequence[Sequence[int]], length: int | None = None) -> PackedTokens:
    places = np.arange(length or max(map(len, sequences)))
    real = places < np.array([len(sequence) for sequence in sequences])[:, None]
    tokens = np.full(real.shape, START)
    tokens[real] = np.concatenate(sequences)
    arrays: Any = np.array([tokens, np.where(real, 0, -1), np.where(real, places, 0)], np.int32)
    return PackedTokens(*arrays)
