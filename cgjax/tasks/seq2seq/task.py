"""The sequence-to-sequence task, as the engine sees it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.fairness.similarity import similarities
from cgjax.models.rows import Rows
from cgjax.models.transformer import Transformer
from cgjax.tasks.seq2seq.buckets import Bucket, choose_buckets
from cgjax.tasks.seq2seq.decode import Decoder, Outputs
from cgjax.tasks.seq2seq.loss import batch_loss, rounded_weights
from cgjax.tasks.seq2seq.metrics import exact_match, token_accuracy
from cgjax.tasks.seq2seq.passes import OneShape, loss_over_passes
from cgjax.tasks.seq2seq.rows import Batch, DeviceData
from cgjax.tasks.seq2seq.verify import Verdicts, Verifier, row_shapes
from cgjax.tasks.seq2seq.workload import Budget
from cgjax.tasks.workload import Sets
from cgjax.text.corpus import Corpus
from cgjax.text.packing import BatchShapes
from cgjax.text.tokenizer import END


@dataclass(frozen=True)
class SetScores:
    """One run on one evaluation set, with an entry an example."""

    em: np.ndarray
    ta: np.ndarray
    loss: np.ndarray
    """Summed over the example's `tokens`."""
    tokens: np.ndarray
    predictions: list[str]
    matches: dict[str, np.ndarray]
    """The benchmark's further yes-or-no scores."""
    cut: np.ndarray
    """Whether decoding stopped before the end token, because the scores were settled."""


class Scores(dict[str, SetScores]):
    """One run's scores on each set, and what its weights show."""

    probes: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Seq2Seq:
    corpus: Corpus
    model: Transformer
    pretrained: Params | None
    shapes: BatchShapes | OneShape
    dropout: float
    sets: Sets
    budget: Budget

    @cached_property
    def data(self) -> DeviceData:
        return DeviceData(self.corpus.source, self.corpus.target, self.corpus.tokenizer.spacing)

    def draw_params(self, key: PRNGKeyArray) -> Params:
        zeros = jnp.zeros((1, 1), jnp.int32)
        rows = Rows(zeros, zeros, zeros)
        return self.model.init(key, rows, rows)["params"]

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Batch:
        seating, extent = self.shapes.seat(self.corpus.sizes[examples])
        return Batch(examples.astype(np.int32), seating, self.shapes.row, extent if self.shapes.compact else None)

    def rounded(self, params: Params) -> Any:
        return rounded_weights(self.model, params)

    def loss(
        self, params: Params, data: DeviceData, batch: Batch, key: PRNGKeyArray, rounded: Any = None
    ) -> Float[Array, ""]:
        def loss(params: Params, batch: Batch) -> Float[Array, ""]:
            return batch_loss(self.model, self.dropout, params, rounded, data, batch, key)

        return loss_over_passes(loss, params, data, batch) if isinstance(self.shapes, OneShape) else loss(params, batch)

    def probe(self, params: Params, placement: Placement) -> dict[str, Float[np.ndarray, " lane"]]:
        """Loss, and the share of examples whose every token is the model's first choice. Nothing is decoded."""
        verdicts, point = self._curve_verifier(params, placement.share(self.data), placement), {}
        for name, part in _parts(self.sets.probed).items():
            examples = self.sets.probed[name]
            lengths = self.corpus.target.lengths[examples]
            right = (verdicts.prefix_length[:, part] == lengths) & self.corpus.writable[examples]
            point[f"{name}_loss"] = verdicts.loss[:, part].sum(-1) / lengths.sum()
            point[f"{name}_em"] = right.mean(-1)
        return point

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[Scores | None]:
        """None for a run whose loss is not finite."""
        data = placement.share(self.data)
        verdicts = self._verifier(params, data, placement)
        outputs = {lane: self._prefixes(verdicts, lane) for lane in lanes if np.isfinite(verdicts.loss[lane]).all()}
        self._decoder.finish(params, data, placement, outputs)
        results = {}
        for lane, written in outputs.items():
            parts = _parts(self.sets.scored).items()
            results[lane] = Scores(
                {name: self._scores(name, written[part], verdicts.loss[lane, part]) for name, part in parts}
            )
            results[lane].probes = self._similarities(params, lane)
        return [results.get(lane) for lane in lanes]

    def _similarities(self, params: Params, lane: int) -> dict[str, float]:
        """A user's model may have no table of either name."""
        table = params.get("source_embedding", params.get("embedding"))
        return (
            {} if table is None else similarities(self.corpus.dataset, self.corpus.tokenizer, np.asarray(table)[lane])
        )

    def _prefixes(self, verdicts: Verdicts, lane: int) -> Outputs:
        """What greedy decoding would write, as far as the teacher-forced pass shows it."""
        outputs, target, examples = [], self.corpus.target, _together(self.sets.scored)
        columns = target.starts[examples], target.lengths[examples], *(found[lane] for found in verdicts[1:])
        for start, length, prefix_length, wrong_token in np.column_stack(columns).tolist():
            output = target.tokens[start : start + min(prefix_length + 1, length)].copy()
            if prefix_length < length:
                output[-1] = wrong_token
            outputs.append(output)
        return outputs

    def _scores(self, name: str, outputs: Outputs, loss: np.ndarray) -> SetScores:
        examples = self.sets.scored[name]
        predictions = [self.corpus.tokenizer.decode(output) for output in outputs]
        pairs = list(zip(predictions, (self.corpus.examples[example].target for example in examples), strict=True))
        cut = np.array([output[-1] for output in outputs]) != END
        match = self.corpus.dataset.benchmark.matches
        found = [match(text, self.corpus.examples[row]) for text, row in zip(predictions, examples, strict=True)]
        return SetScores(
            em=np.array([exact_match(*pair) for pair in pairs]),
            ta=np.array([token_accuracy(*pair) for pair in pairs]),
            loss=loss,
            tokens=self.corpus.target.lengths[examples],
            predictions=predictions,
            matches={name: np.array([each[name] for each in found]) & ~cut for name in found[0]},
            cut=cut,
        )

    @cached_property
    def _evaluated_sizes(self) -> Int[np.ndarray, "example 2"]:
        """The curves and the final scores take their shapes from these, and so share their programs."""
        return self.corpus.sizes[np.union1d(_together(self.sets.scored), _together(self.sets.probed))]

    @cached_property
    def _buckets(self) -> list[Bucket]:
        return choose_buckets(self._evaluated_sizes, self.model.arch)

    @cached_property
    def _curve_verifier(self) -> Verifier:
        return self._verifier_of(self.sets.probed)

    @cached_property
    def _verifier(self) -> Verifier:
        return self._verifier_of(self.sets.scored)

    def _verifier_of(self, sets: Mapping[str, np.ndarray]) -> Verifier:
        shapes = row_shapes(self._evaluated_sizes, self._buckets)
        return Verifier(self.model, self.corpus, _together(sets), shapes, self.budget.verify_tokens)

    @cached_property
    def _decoder(self) -> Decoder:
        tokens, rows = self.budget.decode_tokens, self.budget.decode_rows
        return Decoder(self.model, self.corpus, _together(self.sets.scored), self._buckets, tokens, rows)


def _together(sets: Mapping[str, Int[np.ndarray, " example"]]) -> Int[np.ndarray, " all"]:
    """Return the examples of all the sets, which share their calls."""
    return np.concatenate([np.zeros(0, int), *sets.values()])


def _parts(sets: Mapping[str, Int[np.ndarray, " example"]]) -> dict[str, slice]:
    """Return each set's place among the examples of all the sets."""
    ends = accumulate(map(len, sets.values()))
    return {name: slice(end - len(examples), end) for (name, examples), end in zip(sets.items(), ends, strict=True)}
