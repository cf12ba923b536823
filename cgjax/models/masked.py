"""BERT: the transformer's encoder and output layer, with no decoder between them."""

import flax.linen as nn
from jaxtyping import Array, Float

from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.embedding import embed
from cgjax.models.layers import Dense, initializer, norm
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.transformer import Stack, Transformer


class MaskedModel(Transformer):
    def setup(self) -> None:
        arch = self.arch
        self.output_embedding = self.param("embedding", initializer(arch, 1.0), (arch.vocab_size, arch.width))
        self.encoder = Stack(arch, self.dtype, causal=False)
        self.head, self.head_norm = Dense(arch, self.dtype, arch.width), norm(arch)
        self.output_bias = self.param("output_bias", nn.initializers.zeros, (arch.vocab_size,))

    def __call__(self, rows: PackedTokens, dropout: Dropout = NO_DROPOUT) -> Float[Array, "row token vocab"]:  # type: ignore[override]
        embedded = embed(self.output_embedding, rows.tokens, self.dtype)
        return self.logits(self.encoder(embedded, rows, dropout)[0])
