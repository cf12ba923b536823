"""Predicts with a saved model, by greedy decoding."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.errors import FlaxError
from flax.traverse_util import unflatten_dict

from cgjax.engine import program_cache
from cgjax.engine.mesh import mesh_of
from cgjax.engine.placement import Placement
from cgjax.errors import InputError
from cgjax.inference.inputs import Inputs, locate
from cgjax.inference.saved_model import WEIGHTS, SavedModel
from cgjax.planning.hardware import Hardware
from cgjax.tasks.batches import DeviceData
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.generation import Output, PlacedModel, Sources, generate
from cgjax.text.corpus import Side

USUAL_OUTPUT = 64
"""The length of the first cache. A step's cost grows with it, and a longer output starts again in a longer one."""


class Prediction(NamedTuple):
    source: str
    prediction: str
    cut: bool
    """Whether it reached the limit before its end token."""


class Predictor:
    """Holds a saved model's weights on the first device, for any number of calls."""

    def __init__(self, saved: SavedModel) -> None:
        program_cache.use()
        self._saved, hardware = saved, Hardware.detect()
        self._budget = Budget.of(saved.arch, hardware.accelerator, hardware.memory)
        self._placement = Placement(mesh_of(hardware.devices[:1]), 1, threads=hardware.cores)
        with self._naming_faults():
            self._model, self._frozen = saved.network(), self._placement.share(saved.frozen())
        one_lane = jax.tree.map(lambda array: array[None], unflatten_dict(saved.tensors(), sep="/"))
        self._params: Any = self._placement.split(one_lane)

    def predict(self, inputs: Inputs) -> tuple[list[Prediction], list[str]]:
        """Return a prediction for each input, and a warning if any was cut short."""
        with self._naming_faults():
            outputs = self._generate(inputs)
        predictions = [
            Prediction(example.source, inputs.tokenizer.decode(output), inputs.tokenizer.is_cut(output))
            for example, output in zip(inputs.examples, outputs, strict=True)
        ]
        cut = [example for example, each in zip(inputs.examples, predictions, strict=True) if each.cut]
        if not cut:
            return predictions, []
        return predictions, [
            f"{len(cut):,} of {len(predictions):,} outputs had not ended after {inputs.limit:,} tokens, and stop "
            f"there. The first is for {locate(cut[0])}. --max-tokens sets that limit."
        ]

    def _generate(self, inputs: Inputs) -> list[Output]:
        side, items = Side.of(inputs.sources), np.arange(len(inputs.sources))
        limits = np.minimum(np.full(len(items), inputs.limit), self._saved.arch.longest_target(side.lengths))
        expected = np.full(len(items), min(self._saved.longest_target, USUAL_OUTPUT))
        sources = Sources(items, side.lengths, limits, expected, inputs.tokenizer.ends)
        resident = self._placement.share(side.padded())
        data = DeviceData(resident, resident, self._frozen)
        outputs = generate(PlacedModel(self._model, self._params, data, self._placement, self._budget), sources)[0]
        return [outputs[item] for item in items.tolist()]

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except FlaxError as error:
            weights = self._saved.folder / WEIGHTS
            raise InputError(
                f"{weights} does not fit its model ({type(error).__name__}). Restore that folder."
            ) from None
        except OSError as error:
            raise InputError(
                f"The run's own code cannot read {error.filename}: {error.strerror}. Put it there."
            ) from None
