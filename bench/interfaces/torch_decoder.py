"""The peer of the decoder from scratch: a plain PyTorch decoder, which computes no output that has no label."""

from types import SimpleNamespace
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from cgjax.models.architecture import DecoderArchitecture
from tests.support.peer import NO_LABEL


class Layer(nn.Module):
    def __init__(self, arch: DecoderArchitecture) -> None:
        super().__init__()
        norm = nn.LayerNorm if arch.norm_place == "pre" else nn.Identity
        self.heads = arch.heads
        self.attention_norm, self.feed_forward_norm = norm(arch.width), norm(arch.width)
        self.query = nn.Linear(arch.width, arch.width, arch.has_biases)
        self.key_value = nn.Linear(arch.width, 2 * arch.width, arch.has_biases)
        self.out = nn.Linear(arch.width, arch.width, arch.has_biases)
        self.up = nn.Linear(arch.width, arch.hidden, arch.has_feed_forward_biases)
        self.down = nn.Linear(arch.hidden, arch.width, arch.has_feed_forward_biases)

    def attend(self, x: torch.Tensor, only_last: bool) -> torch.Tensor:
        """Return the residual stream after attention, at every position or only at the last."""
        normed = self.attention_norm(x)
        keys, values = self.key_value(normed).chunk(2, -1)
        if only_last:
            x, normed = x[:, -1:], normed[:, -1:]
        heads = [part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (self.query(normed), keys, values)]
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=not only_last)
        return x + self.out(mixed.transpose(1, 2).flatten(2))

    def feed_forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + self.down(self.up(self.feed_forward_norm(x)).relu_())


class TorchDecoder(nn.Module):
    """It has learned positions, ReLU and no dropout. Padding follows an example, so a causal mask hides it."""

    def __init__(self, arch: DecoderArchitecture, one_label: bool) -> None:
        """With `one_label`, all examples have one length, and only their last token has a label."""
        super().__init__()
        self.one_label = one_label
        self.embedding = nn.Embedding(arch.vocab_size, arch.width)
        self.positions = nn.Parameter(arch.table_std * torch.randn(arch.max_length, arch.width))
        self.layers = nn.ModuleList(Layer(arch) for _ in range(arch.layers))
        self.norm = nn.LayerNorm(arch.width) if arch.norm_place == "pre" else nn.Identity()
        self.output = nn.Linear(arch.width, arch.vocab_size, arch.has_biases)
        nn.init.normal_(self.embedding.weight, std=arch.table_std)
        if arch.tied:
            self.output.weight = self.embedding.weight

    def forward(self, input_ids: torch.Tensor, labels: torch.Tensor, **_: Any) -> SimpleNamespace:
        inputs, labels = input_ids[:, :-1], labels[:, 1:]
        x = self.embedding(inputs) + self.positions[: inputs.shape[1]]
        for layer in self.layers[:-1]:
            x = layer.feed_forward(layer.attend(x, only_last=False))
        x = self.layers[-1].attend(x, only_last=self.one_label)
        if self.one_label:
            x, labels = x[:, 0], labels[:, -1]
        else:
            has_label = labels != NO_LABEL
            x, labels = x[has_label], labels[has_label]
        logits = self.output(self.norm(self.layers[-1].feed_forward(x)))
        return SimpleNamespace(loss=functional.cross_entropy(logits, labels))
