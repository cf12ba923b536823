"""Runs a saved model on new inputs, for its outputs or its hidden states."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from flax.errors import FlaxError
from jaxtyping import Float

from cgjax.engine import program_cache
from cgjax.engine.mesh import make_mesh
from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.errors import InputError
from cgjax.inference.inputs import Inputs, locate
from cgjax.inference.saved_model import WEIGHTS, SavedModel, as_one_lane
from cgjax.models.network import SequenceModel
from cgjax.planning.hardware import Hardware
from cgjax.tasks.batches import Batch, DeviceData, gather_teacher_forced
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.decoding import GREEDY, Strategy
from cgjax.tasks.seq2seq.generation import Output, PlacedModel, Sources, generate
from cgjax.text.corpus import Side
from cgjax.text.packing import RowShape, round_length

USUAL_OUTPUT = 64
"""The length of the first cache. A step's cost grows with it, and a longer output starts again in a longer one."""
STATE_TOKENS = 1024
"""About how many tokens' hidden states are computed in one call."""


class Prediction(NamedTuple):
    source: str
    prediction: str
    cut: bool
    """Whether it reached the limit before its end token."""


class ExampleStates(NamedTuple):
    """One example's hidden states. Each side has an array for the embeddings, and then one for each layer."""

    source: list[Float[np.ndarray, "source_token width"]]
    target: list[Float[np.ndarray, "target_token width"]]
    """Row `i` is the state from which the model predicts the target's token `i`."""
    source_tokens: list[str]
    target_tokens: list[str]
    """Each token's text. That of an end token is empty."""


@dataclass(frozen=True)
class ReadStates:
    """The program that returns the hidden states of a batch with one example in each row."""

    network: SequenceModel

    def __call__(self, data: DeviceData, params: Params, batch: Batch) -> Any:
        source, target, _ = gather_teacher_forced(data, batch)
        return self.network.hidden_states(data.variables(params), source, target)


class Predictor:
    """Holds a saved model's weights on the first device, for any number of calls."""

    def __init__(self, saved: SavedModel) -> None:
        program_cache.use()
        hardware = Hardware.detect()
        self._saved = saved
        self._budget = Budget.of(saved.arch, hardware.accelerator, hardware.memory)
        self._placement = Placement(make_mesh(hardware.devices[:1]), 1, threads=hardware.cores)
        with self._explaining_errors():
            self._network = saved.network()
            self._frozen = self._placement.replicate(saved.frozen())
        self._params = self._placement.shard_state(as_one_lane(saved.tensors()))

    def predict(self, inputs: Inputs, strategy: Strategy | None = None) -> tuple[list[Prediction], list[str]]:
        """Return a prediction for each input, and a warning if any was cut short."""
        outputs, tokenizer = self._generate(inputs, strategy or GREEDY), inputs.tokenizer
        predictions = [
            Prediction(example.source, tokenizer.decode(output), tokenizer.is_cut(output))
            for example, output in zip(inputs.examples, outputs, strict=True)
        ]
        cut = [example for example, each in zip(inputs.examples, predictions, strict=True) if each.cut]
        if not cut:
            return predictions, []
        return predictions, [
            f"{len(cut):,} of {len(predictions):,} outputs had not ended after {inputs.limit:,} tokens, and stop "
            f"there. The first is for {locate(cut[0])}. --max-tokens sets that limit."
        ]

    def hidden_states(self, inputs: Inputs, targets: Sequence[list[int]] | None) -> list[ExampleStates]:
        """Return each input's states in a teacher-forced pass over its target, or else over its greedy output."""
        if targets is None:
            targets = [output.tolist() for output in self._generate(inputs, GREEDY)]
        source_side, target_side = Side.of(inputs.sources), Side.of(targets)
        data = self._placement.replicate(DeviceData.of(source_side, target_side, self._frozen))
        program = self._placement.jit_evaluation(ReadStates(self._network))
        shape = RowShape(round_length(source_side.lengths.max()), round_length(target_side.lengths.max()), slots=1)
        rows = max(STATE_TOKENS // (shape.source + shape.target), 1)
        pieces, results = inputs.tokenizer.pieces, []
        for first in range(0, len(targets), rows):
            examples = np.minimum(np.arange(first, first + rows, dtype=np.int32), len(targets) - 1)
            batch = Batch(examples[None], np.arange(rows, dtype=np.int32).reshape(1, rows, 1), shape)
            with self._explaining_errors():
                states = jax.device_get(program(data, self._params, batch))
            for row, example in enumerate(range(first, min(first + rows, len(targets)))):
                source, target = inputs.sources[example], targets[example]
                results.append(
                    ExampleStates(
                        source=[layer[0, row, : len(source)].copy() for layer in states.source],
                        target=[layer[0, row, : len(target)].copy() for layer in states.target],
                        source_tokens=[pieces[token] for token in source],
                        target_tokens=[pieces[token] for token in target],
                    )
                )
        return results

    def _generate(self, inputs: Inputs, strategy: Strategy) -> list[Output]:
        side, count = Side.of(inputs.sources), len(inputs.sources)
        limits = np.minimum(np.full(count, inputs.limit), self._saved.arch.longest_target(side.lengths))
        expected = np.full(count, min(self._saved.longest_target, USUAL_OUTPUT))
        sources = Sources(np.arange(count), side.lengths, limits, expected, inputs.tokenizer.ends)
        on_device = self._placement.replicate(side.padded())
        data = DeviceData(source=on_device, target=on_device, frozen=self._frozen)  # Generating reads no target.
        model = PlacedModel(self._network, self._params, data, self._placement, self._budget)
        with self._explaining_errors():
            outputs = generate(model, sources, strategy)[0]
        return [outputs[item] for item in range(count)]

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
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
