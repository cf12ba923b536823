"""BERT: the transformer's encoder and output layer, with no decoder between them."""

from jaxtyping import Array, Float

from cgjax.models.dropout import NO_DROPOUT, Dropout
from cgjax.models.kernels.embedding import embed
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.transformer import TransformerBase


class MaskedModel(TransformerBase):
    def __call__(self, rows: PackedTokens, dropout: Dropout = NO_DROPOUT) -> Float[Array, "row token vocab"]:  # type: ignore[override]
        encoded, _ = self.encoder(embed(self.embedding, rows.tokens, self.dtype), rows, dropout)
        return self.logits(encoded)
