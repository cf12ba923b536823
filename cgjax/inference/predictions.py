"""Predicts with a saved model, by plain greedy decoding with a cache."""

from typing import NamedTuple

import jax
import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import unflatten_dict
from jaxtyping import Int

from cgjax.errors import InputError
from cgjax.inference.inputs import Inputs, locate
from cgjax.inference.saved_model import WEIGHTS, SavedModel
from cgjax.tasks.batches import DeviceData
from cgjax.tasks.seq2seq.decode import Decode, DecodeBatch, power_of_two
from cgjax.text.corpus import Side

FIRST_CACHE = 64
"""A step's cost grows with the cache, so outputs that outgrow it start again in one that is four times as long."""
BATCH_TOKENS = 4096


class Prediction(NamedTuple):
    source: str
    prediction: str
    cut: bool
    """Whether it reached the limit before its end token."""


def decode(saved: SavedModel, inputs: Inputs) -> tuple[list[Prediction], list[str]]:
    """Return a prediction for each input, and a warning if any was cut short."""
    try:
        outputs = _greedy(saved, inputs)
    except FlaxError as error:
        raise InputError(
            f"{saved.folder / WEIGHTS} does not fit its model ({type(error).__name__}). Restore that folder."
        ) from None
    except OSError as error:
        raise InputError(f"The run's own code cannot read {error.filename}: {error.strerror}. Put it there.") from None
    predictions = [
        Prediction(example.source, inputs.tokenizer.decode(output), bool(output[-1] != inputs.tokenizer.end))
        for example, output in zip(inputs.examples, outputs, strict=True)
    ]
    if not (cut := [example for example, each in zip(inputs.examples, predictions, strict=True) if each.cut]):
        return predictions, []
    return predictions, [
        f"{len(cut):,} of {len(predictions):,} outputs had not ended after {inputs.limit:,} tokens, and stop there. "
        f"The first is for {locate(cut[0])}. --max-tokens sets that limit."
    ]


def _greedy(saved: SavedModel, inputs: Inputs) -> list[Int[np.ndarray, " token"]]:
    """Return each source's output, with its end token, or else as many tokens of it as the limit allows."""
    model, sources, limit = saved.network(), Side.of(inputs.sources), inputs.limit
    data = jax.device_put(DeviceData(sources, sources, inputs.tokenizer.spacing, saved.frozen()))
    limits, end = np.minimum(limit, saved.arch.longest_target(sources.lengths)), inputs.tokenizer.end
    limits = np.broadcast_to(limits, sources.lengths.shape).astype(np.int32)
    params = jax.device_put(unflatten_dict(saved.tensors(), sep="/"))
    outputs: dict[int, np.ndarray] = {}
    waiting, length = np.argsort(sources.lengths, kind="stable").tolist(), min(FIRST_CACHE, limit)
    while waiting:
        width = power_of_two(max(int(sources.lengths[waiting[-1]]), 16))
        rows = min(max(BATCH_TOKENS // max(length, width), 1), power_of_two(len(waiting)))
        program, tokens = jax.jit(Decode(model, width, end)), np.zeros((rows, length), np.int32)
        known, words = np.zeros(rows, np.int32), np.full(rows, length, np.int32)
        for start in range(0, len(waiting), rows):
            filled = np.resize(batch := waiting[start : start + rows], rows)
            begun = DecodeBatch(filled, tokens, known, np.minimum(limits[filled], length), words)
            done = jax.device_get(program(data, params, begun))
            outputs |= {index: done.tokens[row, : done.lengths[row]] for row, index in enumerate(batch)}
        waiting = [index for index in waiting if outputs[index][-1] != end and length < limits[index]]
        length = min(4 * length, limit)
    return [outputs[index] for index in range(len(outputs))]
