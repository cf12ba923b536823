"""The peer: transformers and PyTorch, one seed at a time, written as an experienced user would."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from cgjax.engine.recipe import Recipe
from cgjax.text.corpus import Corpus

Batch = dict[str, torch.Tensor]


def padded(corpus: Corpus, examples: Sequence[int] | np.ndarray, device: str = "cpu") -> Batch:
    """A batch padded to its own longest source and target."""
    source, target = (
        [torch.from_numpy(side.row(example)).long() for example in examples] for side in (corpus.source, corpus.target)
    )
    batch = {
        "input_ids": pad_sequence(source, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in source], batch_first=True),
        "labels": pad_sequence(target, batch_first=True, padding_value=-100),
    }
    return {name: tensor.to(device) for name, tensor in batch.items()}


def prompted(corpus: Corpus, examples: Sequence[int] | np.ndarray, device: str = "cpu") -> Batch:
    """A causal language model's batch, padded to its own longest example. Only the targets have labels."""
    pairs = [[torch.from_numpy(side.row(row)).long() for side in (corpus.source, corpus.target)] for row in examples]
    whole = [torch.cat(pair) for pair in pairs]
    labels = [torch.cat([torch.full_like(prompt, -100), target]) for prompt, target in pairs]
    batch = {
        "input_ids": pad_sequence(whole, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in whole], batch_first=True),
        "labels": pad_sequence(labels, batch_first=True, padding_value=-100),
    }
    return {name: tensor.to(device) for name, tensor in batch.items()}


class Peer:
    """One model and optimizer. An update takes the same time whichever seed's weights it holds."""

    def __init__(self, model: torch.nn.Module, recipe: Recipe, precision: str, *, compiled: bool = False) -> None:
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.model = model.to(self.device).train()
        self._forward = torch.compile(self.model, dynamic=True) if compiled else self.model
        self._trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        kind = {"adamw": torch.optim.AdamW, "adam": torch.optim.Adam}[recipe.optimizer.name]
        self._optimizer = kind(self._trained, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer, lambda update: min((update + 1) / max(recipe.warmup, 1), 1)
        )
        self._clip, self._bf16 = recipe.clip, precision == "bf16"

    def train(self, batches: Sequence[Batch]) -> list[float]:
        """The loss of each update. The device is waited for once, at the end."""
        losses = []
        for batch in batches:
            with torch.autocast(self.device, torch.bfloat16, enabled=self._bf16):
                loss = self._forward(**batch, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._trained, self._clip)
            self._optimizer.step()
            self._schedule.step()
            self._optimizer.zero_grad()
            losses.append(loss.detach())
        return torch.stack(losses).tolist()

    @torch.inference_mode()
    def generate(self, batch: Batch) -> np.ndarray:
        """Cached greedy decoding, which gives up at the length of the batch's longest gold."""
        inputs = {name: batch[name] for name in ("input_ids", "attention_mask")}
        with torch.autocast(self.device, torch.bfloat16, enabled=self._bf16):
            tokens = self.model.eval().generate(**inputs, max_new_tokens=batch["labels"].shape[1], do_sample=False)
        return tokens.cpu().numpy()
