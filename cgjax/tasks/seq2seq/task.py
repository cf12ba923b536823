"""The sequence-to-sequence task: its batches and its loss. Its scores come from `scoring`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from cgjax.engine.mesh import parts
from cgjax.engine.task import Params
from cgjax.models.dropout import NO_DROPOUT, Dropout, combine
from cgjax.models.kernels.cpu import stored
from cgjax.models.kernels.rounded import ROUNDED
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.batches import Batch, DeviceData, teacher_forcing
from cgjax.tasks.seq2seq.passes import OneShape, sum_over_passes
from cgjax.tasks.seq2seq.scoring import WIDE, Budget, Scoring
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.text.packing import BatchShapes


@dataclass(frozen=True, eq=False)
class Seq2Seq(Scoring):
    pretrained: Params | None
    is_trainable: Callable[[str], bool]
    shapes: BatchShapes | OneShape
    dropout: float

    @classmethod
    def of(cls, workload: Seq2SeqWorkload, dropout: float, dtype: Any, accelerator: bool, memory: int) -> "Seq2Seq":
        family, arch, corpus, rows = workload.family, workload.arch, workload.corpus, workload.shapes
        model, pretrained = family.build(arch, dtype, corpus.tokenizer)
        if not accelerator and model.takes_unpadded_tokens():
            rows = BatchShapes(corpus.sizes[corpus.dataset.pool], workload.batch_size, arch, compact=True)
        shapes = rows if accelerator or arch.width >= WIDE else OneShape(rows)
        budget = Budget.of(arch, accelerator, memory)
        return cls(corpus, model, workload.sets, budget, pretrained, family.is_trainable, shapes, dropout)

    def draw_params(self, key: PRNGKeyArray) -> Params:
        token = PackedTokens(*jnp.zeros((3, 1, 1), jnp.int32))
        return self.model.init(key, token, token)["params"]

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Batch:
        indices, padded = self.shapes.pack(self.corpus.sizes[examples])
        return Batch(examples.astype(np.int32), indices, self.shapes.row, padded if self.shapes.compact else None)

    def rounded(self, params: Params) -> Any:
        if jnp.dtype(self.model.dtype) == jnp.float32:
            return None
        token = PackedTokens(*jnp.zeros((3, 1, 1), jnp.int32))
        arguments = token, token, token.tokens, NO_DROPOUT, NO_DROPOUT
        _, written = self.model.apply({"params": stored(params)}, *arguments, method="losses", mutable=ROUNDED)
        return written.get(ROUNDED)

    def loss(
        self, params: Params, data: DeviceData, batch: Batch, key: PRNGKeyArray, rounded: Any = None
    ) -> Float[Array, ""]:
        """Return the mean cross-entropy over the batch's target tokens."""
        tokens, batch = data.target.lengths[batch.examples].sum() / parts(), batch.own_rows()

        def dropout(side: PackedTokens, bits: Array) -> Dropout:
            return Dropout(self.dropout, combine(combine(bits, side.segments), side.positions))

        def loss(params: Params, batch: Batch) -> Float[Array, ""]:
            source, target, labels = stored(teacher_forcing(data, batch))
            bits = jax.random.bits(key, (2,), jnp.uint32)
            arguments = source, target, labels, dropout(source, bits[0]), dropout(target, bits[1])
            losses: Any = self.model.apply({"params": params, ROUNDED: rounded or {}}, *arguments, method="losses")
            return jnp.where(target.segments >= 0, losses, 0).sum() / tokens

        return sum_over_passes(loss, params, batch) if isinstance(self.shapes, OneShape) else loss(params, batch)
