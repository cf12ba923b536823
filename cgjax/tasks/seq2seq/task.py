"""The sequence-to-sequence task: its batches and its loss. Its scores come from `scoring`."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from cgjax.engine.cpu import materialize
from cgjax.engine.mesh import ALL_ROWS, RowSlice
from cgjax.engine.task import Fused, Params
from cgjax.models.architecture import fused_parameters
from cgjax.models.dropout import NO_DROPOUT, Dropout, combine
from cgjax.models.kernels.bf16_params import BF16_PARAMS
from cgjax.models.packed_tokens import PackedTokens
from cgjax.tasks.batches import Batch, DeviceData, gather_teacher_forced
from cgjax.tasks.seq2seq.budget import MIN_MATMUL_BOUND_WIDTH, Budget
from cgjax.tasks.seq2seq.scoring import Scoring
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.tasks.workload import PLAIN_LOSS, LossOptions
from cgjax.text.microbatches import EqualMicrobatches, OneShape, Packer, count_microbatches
from cgjax.text.packing import BatchShapes


@dataclass(frozen=True, eq=False)
class Seq2Seq(Scoring):
    """The engine's `Task` for text. `engine.task` says what each method does."""

    pretrained: Params | None
    packer: Packer
    dropout: float
    loss_options: LossOptions = PLAIN_LOSS

    @classmethod
    def of(cls, workload: Seq2SeqWorkload, dropout: float, dtype: Any, accelerator: bool, memory: int) -> "Seq2Seq":
        family, arch, corpus = workload.family, workload.arch, workload.corpus
        model, pretrained = family.build(arch, dtype, corpus.tokenizer)
        frozen = None
        if arch.adapter_parameters:  # Under LoRA, the runs share the pretrained weights, and each has its own adapters.
            pretrained, frozen = None, model.cast_for_inference(pretrained)
        on_cpu = not accelerator
        return cls(
            corpus=corpus,
            model=model,
            sets=workload.sets,
            budget=Budget.of(arch, accelerator, memory),
            frozen=frozen,
            pretrained=pretrained,
            packer=choose_packer(workload, cpu=on_cpu, compact=on_cpu and model.takes_unpadded_tokens()),
            dropout=dropout,
            loss_options=workload.loss_options,
        )

    @property
    def fused(self) -> Fused:
        return fused_parameters(self.model.arch)

    def init_params(self, key: PRNGKeyArray) -> Params:
        token = _make_dummy_token()
        params = flatten_dict(self.model.init(key, token, token)["params"])
        frozen = flatten_dict(self.frozen or {})
        return unflatten_dict({path: array for path, array in params.items() if path not in frozen})

    def collate(self, examples: Int[np.ndarray, "lane update batch"]) -> Batch:
        indices, padded = self.packer.pack(self.corpus.sizes[examples])
        return Batch(examples.astype(np.int32), indices, self.packer.row, padded if self.packer.compact else None)

    def count_microbatches(self, batch: Batch) -> Int[Array, ""] | int:
        return batch.count_microbatches()

    def take_microbatch(self, batch: Batch, index: Int[Array, ""] | int) -> Batch:
        return batch.take_microbatch(index)

    def cast_params(self, params: Params) -> Any:
        if jnp.dtype(self.model.dtype) == jnp.float32 or self.frozen:
            return None
        # Each layer writes the copies that it reads to a Flax collection. XLA removes the rest of this dummy pass.
        token = _make_dummy_token()
        variables = {"params": materialize(params)}
        _, collections = self.model.apply(
            variables, token, token, token.tokens, NO_DROPOUT, NO_DROPOUT, method="losses", mutable=BF16_PARAMS
        )
        return collections.get(BF16_PARAMS)

    def loss(
        self,
        params: Params,
        data: DeviceData,
        batch: Batch,
        key: PRNGKeyArray,
        bf16_params: Any = None,
        rows: RowSlice = ALL_ROWS,
    ) -> Float[Array, ""]:
        """Return these rows' summed cross-entropy, divided by the batch's mean number of target tokens in a slice.

        The mean over the slices, summed over the microbatches, is then the whole batch's loss per token.
        """
        smoothing, forced_fraction = self.loss_options
        source, target, labels = materialize(gather_teacher_forced(data, batch.take_rows(rows)))
        variables = data.variables(params) | {BF16_PARAMS: bf16_params or {}}
        source_bits, target_bits = jax.random.bits(key, (2,), jnp.uint32)
        dropouts = self._make_dropout(source, source_bits), self._make_dropout(target, target_bits)
        if forced_fraction < 1:  # Scheduled sampling: some examples are fed the model's own outputs.
            is_forced = jax.random.bernoulli(jax.random.fold_in(key, 1), forced_fraction, batch.examples.shape)
            without_gradient = jax.lax.stop_gradient(variables)
            target = self.model.apply(
                without_gradient, source, target, is_forced[target.segments], *dropouts, method="feed_back_outputs"
            )
        losses: Any = self.model.apply(
            variables, source, target, labels, *dropouts, smoothing=smoothing, method="losses"
        )
        tokens_per_slice = data.target.lengths[batch.examples].sum() / rows.stride
        return jnp.where(target.segments >= 0, losses, 0).sum() / tokens_per_slice

    def _make_dropout(self, tokens: PackedTokens, bits: UInt32[Array, ""]) -> Dropout:
        """A token's mask follows from its example and its position there, so packing cannot change it."""
        return Dropout(self.dropout, combine(combine(bits, tokens.segments), tokens.positions))


def _make_dummy_token() -> PackedTokens:
    """Return one row of one token, which is enough to visit every parameter."""
    tokens, segments, positions = jnp.zeros((3, 1, 1), jnp.int32)
    return PackedTokens(tokens, segments, positions)


def choose_packer(workload: Seq2SeqWorkload, *, cpu: bool, compact: bool) -> Packer:
    """Choose how batches are packed. If `compact`, the layers other than attention work on unpadded tokens."""
    sizes, arch = workload.corpus.sizes[workload.dataset.pool], workload.arch
    count = count_microbatches(sizes, workload.batch_size // workload.accumulate, arch, cpu=cpu)
    if compact or count > 1:
        shapes = BatchShapes(sizes, math.ceil(workload.batch_size / count), arch, compact=compact)
    else:
        shapes = workload.shapes  # The planner has worked these out already.
    # For a narrow model on a CPU, compiling further shapes would cost more than the padding that they save.
    packer = OneShape(shapes) if cpu and arch.width < MIN_MATMUL_BOUND_WIDTH else shapes
    return packer if count == 1 else EqualMicrobatches(packer, count)
