"""The sequence-to-sequence task: its batches and its loss. Its scores come from `scoring`."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int, PRNGKeyArray

from cgjax.engine.cpu import materialize
from cgjax.engine.mesh import WHOLE_BATCH, Part
from cgjax.engine.optimizers import Fused
from cgjax.engine.task import Params
from cgjax.models.architecture import fused_parameters
from cgjax.models.dropout import NO_DROPOUT, Dropout, combine
from cgjax.models.kernels.rounded import ROUNDED
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.batches import Batch, DeviceData, teacher_forcing
from cgjax.tasks.seq2seq.budget import WIDE, Budget
from cgjax.tasks.seq2seq.passes import OneShape, sum_over_passes
from cgjax.tasks.seq2seq.scoring import Scoring
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.tasks.workload import PLAIN_LOSS, LossOptions
from cgjax.text.packing import BatchShapes


@dataclass(frozen=True, eq=False)
class Seq2Seq(Scoring):
    pretrained: Params | None
    shapes: BatchShapes | OneShape
    dropout: float
    loss_options: LossOptions = PLAIN_LOSS

    @classmethod
    def of(cls, workload: Seq2SeqWorkload, dropout: float, dtype: Any, accelerator: bool, memory: int) -> "Seq2Seq":
        family, arch, corpus, rows = workload.family, workload.arch, workload.corpus, workload.shapes
        model, pretrained = family.build(arch, dtype, corpus.tokenizer)
        frozen = None
        if arch.adapter_parameters:
            pretrained, frozen = None, model.for_reading(pretrained)
        if not accelerator and model.takes_unpadded_tokens():
            rows = BatchShapes(corpus.sizes[corpus.dataset.pool], workload.batch_size, arch, compact=True)
        shapes = rows if accelerator or arch.width >= WIDE else OneShape(rows)
        scoring = corpus, model, workload.sets, Budget.of(arch, accelerator, memory)
        return cls(*scoring, pretrained, shapes, dropout, workload.loss_options, frozen=frozen)

    @property
    def fused(self) -> Fused:
        return fused_parameters(self.model.arch)

    def draw_params(self, key: PRNGKeyArray) -> Params:
        token = PackedTokens(*jnp.zeros((3, 1, 1), jnp.int32))
        drawn, frozen = flatten_dict(self.model.init(key, token, token)["params"]), flatten_dict(self.frozen or {})
        return unflatten_dict({path: array for path, array in drawn.items() if path not in frozen})

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Batch:
        indices, padded = self.shapes.pack(self.corpus.sizes[examples])
        return Batch(examples.astype(np.int32), indices, self.shapes.row, padded if self.shapes.compact else None)

    def rounded(self, params: Params) -> Any:
        if jnp.dtype(self.model.dtype) == jnp.float32 or self.frozen:
            return None
        token = PackedTokens(*jnp.zeros((3, 1, 1), jnp.int32))
        arguments = token, token, token.tokens, NO_DROPOUT, NO_DROPOUT
        _, written = self.model.apply({"params": materialize(params)}, *arguments, method="losses", mutable=ROUNDED)
        return written.get(ROUNDED)

    def loss(
        self,
        params: Params,
        data: DeviceData,
        batch: Batch,
        key: PRNGKeyArray,
        rounded: Any = None,
        part: Part = WHOLE_BATCH,
    ) -> Float[Array, ""]:
        """Return the mean cross-entropy over the batch's target tokens."""
        tokens, batch = data.target.lengths[batch.examples].sum() / part.parts, batch.rows_of(part)
        smoothing, forced_share = self.loss_options

        def dropout(side: PackedTokens, bits: Array) -> Dropout:
            return Dropout(self.dropout, combine(combine(bits, side.segments), side.positions))

        def loss(params: Params, batch: Batch) -> Float[Array, ""]:
            source, target, labels = materialize(teacher_forcing(data, batch))
            bits = jax.random.bits(key, (2,), jnp.uint32)
            variables = data.variables(params) | {ROUNDED: rounded or {}}
            dropouts = dropout(source, bits[0]), dropout(target, bits[1])
            if forced_share < 1:
                coins = jax.random.bernoulli(jax.random.fold_in(key, 1), forced_share, batch.examples.shape)
                arguments = source, target, coins[target.segments], *dropouts
                target = self.model.apply(jax.lax.stop_gradient(variables), *arguments, method="own_inputs")
            losses: Any = self.model.apply(
                variables, source, target, labels, *dropouts, smoothing=smoothing, method="losses"
            )
            return jnp.where(target.segments >= 0, losses, 0).sum() / tokens

        return sum_over_passes(loss, params, batch) if isinstance(self.shapes, OneShape) else loss(params, batch)
