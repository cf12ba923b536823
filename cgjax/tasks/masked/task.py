"""The masked-language-model task, as the engine sees it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from cgjax.engine.placement import Placement
from cgjax.engine.task import Params
from cgjax.models.cpu import stored
from cgjax.models.dropout import Dropout, combine
from cgjax.models.output import cross_entropy
from cgjax.models.rows import Rows
from cgjax.tasks.masked.model import MaskedModel
from cgjax.tasks.masked.workload import MaskedWorkload, Readings
from cgjax.tasks.seq2seq.rows import Batch, lay_out
from cgjax.text.corpus import Side
from cgjax.text.packing import pack
from cgjax.text.tokenizer import END, START

MASK = START
"""No source holds the start token, and padding is told apart by its segment."""
CHOSEN, MASKED, REPLACED = 0.15, 0.8, 0.1
"""BERT's shares: of the words, those to predict; and of these, the masked and the randomly replaced."""
READ_TOGETHER = 128


class DeviceData(NamedTuple):
    """The arrays that stay on the devices."""

    sentences: Side
    hidden: Int[Any, " example"]
    prepositions: Bool[Any, " vocab"]


def corrupt(rows: Rows, keys: UInt32[Array, "row token"], vocab_size: int) -> tuple[Rows, Bool[Array, "row token"]]:
    """The model's input, and the words that it must predict. Each word's fate depends on its own key alone."""
    first, second, third = (combine(keys, jnp.array(draw)) for draw in range(3))
    chosen = (first < np.uint32(CHOSEN * 2**32)) & (rows.tokens > END)
    other = END + 1 + (third % np.uint32(vocab_size - END - 1)).astype(jnp.int32)
    shown = jnp.where(second < np.uint32((MASKED + REPLACED) * 2**32), other, rows.tokens)
    shown = jnp.where(second < np.uint32(MASKED * 2**32), MASK, shown)
    return rows._replace(tokens=jnp.where(chosen, shown, rows.tokens)), chosen


def _rows(data: DeviceData, batch: Batch) -> Rows:
    rows = lay_out(data.sentences, batch.examples, batch.seating, batch.shape.target)
    return stored(rows.compacted(batch.extent.target) if batch.extent else rows)


@dataclass(frozen=True)
class Read:
    """Masks each sentence's hidden word, and reads what the model expects there."""

    model: MaskedModel

    def __call__(self, shared: tuple[DeviceData, Batch], params: Params) -> Readings:
        data, batch = shared
        rows = _rows(data, batch)
        hidden = (rows.segments >= 0) & (rows.positions == data.hidden[batch.examples[rows.segments]])
        logits: Any = self.model.apply({"params": params}, rows._replace(tokens=jnp.where(hidden, MASK, rows.tokens)))
        places = (jnp.where(hidden, rows.segments, -1).ravel() == jnp.arange(len(batch.examples))[:, None]).argmax(-1)
        logits, gold = logits.reshape(-1, logits.shape[-1])[places], rows.tokens.ravel()[places]
        likeliest = jnp.where(data.prepositions, logits, -jnp.inf).argmax(-1)
        return Readings(cross_entropy(logits, gold), logits.argmax(-1) == gold, cross_entropy(logits, likeliest))


@dataclass(frozen=True, eq=False)
class Masked:
    workload: MaskedWorkload
    model: MaskedModel
    dropout: float
    pretrained: None = None

    @cached_property
    def data(self) -> DeviceData:
        return DeviceData(self.workload.corpus.source, self.workload.hidden, self.workload.prepositions)

    def draw_params(self, key: PRNGKeyArray) -> Params:
        return self.model.init(key, Rows(*jnp.zeros((3, 1, 1), jnp.int32)))["params"]

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Batch:
        seating, extent = self.workload.shapes.seat(self.workload.corpus.sizes[examples])
        return Batch(examples.astype(np.int32), seating, self.workload.shapes.row, extent)

    def rounded(self, params: Params) -> None:
        return None

    def loss(
        self, params: Params, data: DeviceData, batch: Batch, key: PRNGKeyArray, rounded: None = None
    ) -> Float[Array, ""]:
        """Mean cross-entropy over the batch's chosen words."""
        rows = _rows(data, batch)
        bits = jax.random.bits(key, (2, 1, 1), jnp.uint32)
        masking, dropping = combine(combine(bits, rows.segments), rows.positions)
        shown, chosen = corrupt(rows, masking, self.model.arch.vocab_size)
        logits: Any = self.model.apply({"params": params}, shown, Dropout(self.dropout, dropping))
        return jnp.where(chosen, cross_entropy(logits, rows.tokens), 0).sum() / jnp.maximum(chosen.sum(), 1)

    def probe(self, params: Params, placement: Placement) -> dict[str, Float[np.ndarray, " lane"]]:
        point: dict[str, np.ndarray] = {}
        for name, readings in self._read(self.workload.sets.probed, params, placement).items():
            point |= {f"{name}_loss": readings.surprisal.mean(-1), f"{name}_em": readings.restored.mean(-1)}
        return point

    def score(self, params: Params, placement: Placement, lanes: Collection[int]) -> list[dict[str, Readings] | None]:
        """None for a run whose loss is not finite."""
        found = self._read(self.workload.read, params, placement)
        runs = [{name: Readings(*(part[lane] for part in each)) for name, each in found.items()} for lane in lanes]
        return [run if all(np.isfinite(each.surprisal).all() for each in run.values()) else None for run in runs]

    def _read(self, sets: Mapping[str, np.ndarray], params: Params, placement: Placement) -> dict[str, Readings]:
        """Arrays of shape (lane, example). The sets are dealt out over the calls, which so have one shape."""
        examples, row = np.concatenate(list(sets.values())), self.workload.reading_row
        lots = np.resize(examples, (READ_TOGETHER, -(-len(examples) // READ_TOGETHER))).T.astype(np.int32)
        program, data = placement.compile(Read(self.model), in_turn=True), placement.share(self.data)
        calls = zip(lots, pack(self.workload.corpus.sizes[lots], row), strict=True)
        results = jax.device_get([program((data, Batch(lot, seating, row)), params) for lot, seating in calls])
        ends = np.cumsum([len(rows) for rows in sets.values()])
        parts = [
            np.split(np.stack(part, axis=-1).reshape(placement.lanes, -1), ends, axis=-1)
            for part in zip(*results, strict=True)
        ]
        return {name: Readings(*(part[index] for part in parts)) for index, name in enumerate(sets)}
