"""cgjax's recurrent model in PyTorch, on `torch.nn`'s layers, written as an experienced user would."""

import random
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import nn

from cgjax.models.recurrent.architecture import RecurrentArchitecture
from cgjax.text.tokenizer import START


class Recurrent(nn.Module):
    """It takes a batch as T5 does. A teacher-forced batch is one call of the decoder, and any other a call a token."""

    def __init__(self, arch: RecurrentArchitecture, dropout: float = 0.0, forced_share: float = 1.0) -> None:
        super().__init__()
        kind, width = nn.LSTM if arch.cell == "lstm" else nn.GRU, arch.width
        self.source_embedding, self.embedding = (nn.Embedding(arch.vocab_size, width) for _ in range(2))
        self.encoder, self.decoder = (
            kind(width, width, arch.recurrent_layers, batch_first=True, dropout=dropout) for _ in range(2)
        )
        self.query, self.mix = (
            (nn.Linear(width, width), nn.Linear(2 * width, width)) if arch.attention else (None, None)
        )
        self.output, self.dropout, self.forced_share = (
            nn.Linear(width, arch.vocab_size),
            nn.Dropout(dropout),
            forced_share,
        )

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, labels: torch.Tensor, **_: Any) -> Any:
        embedded = self.dropout(self.source_embedding(input_ids))
        if len(input_ids) == 1:
            encoded, state = self.encoder(embedded)
        else:
            lengths = attention_mask.sum(1).cpu()
            packed, state = self.encoder(nn.utils.rnn.pack_padded_sequence(embedded, lengths, True, False))
            encoded, _ = nn.utils.rnn.pad_packed_sequence(packed, batch_first=True)

        def decode(inputs: torch.Tensor, state: Any) -> tuple[torch.Tensor, Any]:
            x, state = self.decoder(self.dropout(self.embedding(inputs)), state)
            if self.query:
                scores = (self.query(x) @ encoded.mT).masked_fill(attention_mask[:, None] == 0, -torch.inf)
                x = torch.tanh(self.mix(torch.cat([x, scores.softmax(-1) @ encoded], -1)))
            return self.output(x), state

        inputs = torch.full_like(labels[:, :1], START)
        if random.random() < self.forced_share:
            logits, _ = decode(torch.cat([inputs, labels[:, :-1].clamp(min=0)], 1), state)
        else:
            steps = []
            for _ in range(labels.shape[1]):
                step, state = decode(inputs, state)
                steps.append(step)
                inputs = step.argmax(-1)
            logits = torch.cat(steps, 1)
        return SimpleNamespace(logits=logits, loss=nn.functional.cross_entropy(logits.mT, labels))


def by_their_names(params: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return one run's parameters, or their gradients, as the twin's state."""
    named = {}
    for name, value in params.items():
        if name.endswith("embedding"):
            named[f"{name}.weight"] = value
        elif "kernel" in value:
            named |= {f"{name}.weight": value["kernel"].T, f"{name}.bias": value["bias"]}
        else:
            side, _, layer = name.partition("_")
            for ours, theirs in (("input", "ih"), ("recurrent", "hh")):
                named[f"{side}.weight_{theirs}_l{layer}"] = value[ours]["kernel"].T
                named[f"{side}.bias_{theirs}_l{layer}"] = value[ours]["bias"]
    return {name: np.array(value) for name, value in named.items()}
