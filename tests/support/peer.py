"""The peer: transformers and PyTorch, one seed at a time, written as an experienced user would."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from cgjax.engine.recipe import Recipe
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import END, START

Batch = dict[str, torch.Tensor]
NO_LABEL = -100


class Microbatch(NamedTuple):
    inputs: Batch
    weight: float
    """Its fraction of the batch's labels."""


def padded(corpus: Corpus, examples: Sequence[int] | np.ndarray, device: str = "cpu") -> Batch:
    """A batch padded to its own longest source and target."""
    source, target = (
        [torch.from_numpy(side.row(example)).long() for example in examples] for side in (corpus.source, corpus.target)
    )
    batch = {
        "input_ids": pad_sequence(source, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in source], batch_first=True),
        "labels": pad_sequence(target, batch_first=True, padding_value=NO_LABEL),
    }
    return {name: tensor.to(device) for name, tensor in batch.items()}


def prompted(corpus: Corpus, examples: Sequence[int] | np.ndarray, device: str = "cpu") -> Batch:
    """A causal language model's batch, padded to its own longest example. Only the targets have labels."""
    pairs = [[torch.from_numpy(side.row(row)).long() for side in (corpus.source, corpus.target)] for row in examples]
    whole = [torch.cat(pair) for pair in pairs]
    labels = [torch.cat([torch.full_like(prompt, NO_LABEL), target]) for prompt, target in pairs]
    batch = {
        "input_ids": pad_sequence(whole, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in whole], batch_first=True),
        "labels": pad_sequence(labels, batch_first=True, padding_value=NO_LABEL),
    }
    return {name: tensor.to(device) for name, tensor in batch.items()}


def masked(corpus: Corpus, examples: Sequence[int] | np.ndarray, device: str = "cpu") -> Batch:
    """A masked language model's batch, with every seventh word hidden. Which they are does not change its cost."""
    batch = padded(corpus, examples, device)
    words = batch["input_ids"]
    hidden = (words > END) & (torch.arange(words.shape[1], device=device) % 7 == 0)
    return batch | {"input_ids": words.masked_fill(hidden, START), "labels": words.masked_fill(~hidden, NO_LABEL)}


def sort_and_split(
    collate: Callable[..., Batch], corpus: Corpus, examples: np.ndarray, count: int, device: str = "cpu"
) -> list[Microbatch]:
    """Split a batch by length into `count` microbatches, which have less padding and give the same gradient."""
    by_length = examples[np.argsort(corpus.sizes[examples].sum(-1), kind="stable")]
    parts = [collate(corpus, part, device) for part in np.array_split(by_length, count)]
    labels = [int((part["labels"] != NO_LABEL).sum()) for part in parts]
    return [Microbatch(part, own / sum(labels)) for part, own in zip(parts, labels, strict=True)]


class Peer:
    """One model and optimizer. An update takes the same time whichever seed's weights it holds."""

    def __init__(self, model: torch.nn.Module, recipe: Recipe, precision: str) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = model.to(self.device).train()
        self._forwards: dict[str, Callable[..., Any]] = {"eager": self.model}
        self._trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        kind = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}[recipe.optimizer.name]
        self._optimizer = kind(self._trained, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda update: min((update + 1) / max(recipe.warmup, 1), 1)
        )
        self._clip, self._bf16 = recipe.clip, precision == "bf16"

    def train(self, batches: Sequence[Batch]) -> list[float]:
        """Return the loss of each update."""
        return self.train_in_microbatches([[Microbatch(batch, 1.0)] for batch in batches])

    def train_in_microbatches(self, batches: Sequence[Sequence[Microbatch]], mode: str = "eager") -> list[float]:
        """Return the loss of each update. The device is waited for once, at the end.

        `mode` is "eager", or one of `torch.compile`'s.
        """
        if mode not in self._forwards:
            # A CUDA graph has one shape.
            self._forwards[mode] = torch.compile(self.model, dynamic=mode != "reduce-overhead", mode=mode)
        losses = []
        for batch in batches:
            if mode == "reduce-overhead":
                torch.compiler.cudagraph_mark_step_begin()
            self._optimizer.zero_grad()
            losses.append(sum(self._add_gradient(self._forwards[mode], part) for part in batch))
            if self._clip:
                torch.nn.utils.clip_grad_norm_(self._trained, self._clip)
            self._optimizer.step()
            self._schedule.step()
        return torch.stack(losses).tolist()

    def _add_gradient(self, forward: Callable[..., Any], part: Microbatch) -> torch.Tensor:
        with torch.autocast(self.device, torch.bfloat16, enabled=self._bf16):
            loss = part.weight * forward(**part.inputs, use_cache=False).loss
        loss.backward()
        return loss.detach()
