"""The training peer as it runs in a worker: a grid's cell in PyTorch, on batches that cgjax also trains on."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from transformers import AutoModelForCausalLM, T5ForConditionalGeneration

import cgjax
from bench.interfaces.torch_decoder import TorchDecoder
from cgjax.engine.recipe import BatchOrder
from cgjax.models.architecture import DecoderArchitecture
from cgjax.models.causal.architecture import CausalArchitecture
from tests.support import peer, recurrent_twin, twins


class TorchTrainer:
    def __init__(self, own: peer.Peer, collate: Callable[..., peer.Batch], workload: Any, batches: np.ndarray) -> None:
        self._peer, self._collate, self._workload, self._batches = own, collate, workload, batches
        self._loaded: list[list[peer.Microbatch]] = []

    @classmethod
    def of_grid(cls, grid: Path, seeds: int, first: int, count: int, precision: str) -> Self:
        """Take `count` of the seeds' batches from update `first` on, evenly spread from the smallest to the largest."""
        from cgjax.planning.prepare import prepare

        (cell,) = prepare(cgjax.load_grid(grid, num_seeds=seeds))
        recipe, workload = cell.recipe, cell.workload
        orders = [BatchOrder(cell.manifest(seed).rows, seed, recipe.batch_size) for seed in cell.cell.seeds]
        batches = np.concatenate([order.batches(first, recipe.updates - first) for order in orders])
        by_tokens = batches[workload.corpus.sizes[batches].sum((1, 2)).argsort()]
        model, collate = _twin(workload, cell.cell.settings.train.dropout)
        return cls(peer.Peer(model, recipe, precision), collate, workload, spread_evenly(by_tokens, count))

    def count_flops(self) -> float:
        """Return the mean FLOPs of an update."""
        arch, sizes = self._workload.arch, self._workload.corpus.sizes[self._batches.ravel()]
        passes = 2 if arch.adapter_parameters else 3  # Frozen weights have no gradient.
        return float(passes * arch.forward_flops(*sizes.T.astype(float)).sum() / len(self._batches))

    def load(self, microbatches: int, count: int) -> None:
        """Pad `count` of the batches and put them on the device, so that `train` does not pay for it."""
        corpus, device = self._workload.corpus, self._peer.device
        batches = spread_evenly(self._batches, count)
        self._loaded = [peer.sort_and_split(self._collate, corpus, batch, microbatches, device) for batch in batches]

    def train(self, mode: str) -> None:
        losses = self._peer.train_in_microbatches(self._loaded, mode)
        if not np.isfinite(losses).all():
            raise FloatingPointError("The peer's loss is not finite.")

    def sees_gpu(self) -> bool:
        return torch.cuda.is_available()


def spread_evenly(items: np.ndarray, count: int) -> np.ndarray:
    """Return the middle item of each of `count` equal stretches."""
    return items[(2 * np.arange(count) + 1) * len(items) // (2 * count)]


def _twin(workload: Any, dropout: float) -> tuple[torch.nn.Module, Any]:
    """Return the workload's model in PyTorch, and the function that makes its batches."""
    arch = workload.arch
    if isinstance(arch, CausalArchitecture):
        return _gpt2(workload.family.location, arch.lora_rank, dropout), peer.prompted
    if isinstance(arch, DecoderArchitecture):
        sizes = workload.corpus.sizes
        one_label = bool((sizes == [sizes[0, 0], 1]).all())
        return TorchDecoder(arch, one_label), peer.prompted
    if arch.recurrent_layers:
        return recurrent_twin.Recurrent(arch, dropout, workload.loss_options.forced_fraction), peer.padded
    if not arch.decoder_layers:
        return twins.masked_bert(arch, dropout), peer.masked
    if arch.style == "bert":
        return twins.bert(arch, dropout), peer.padded
    return T5ForConditionalGeneration.from_pretrained(workload.family.location, dropout_rate=dropout), peer.padded


def _gpt2(location: str, lora_rank: int, dropout: float) -> torch.nn.Module:
    rates = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), dropout)
    model = AutoModelForCausalLM.from_pretrained(location, **rates)
    if not lora_rank:
        return model
    from peft import LoraConfig, get_peft_model

    modules = ["c_attn", "attn.c_proj"]
    return get_peft_model(
        model, LoraConfig(r=lora_rank, lora_alpha=lora_rank, target_modules=modules, fan_in_fan_out=True)
    )
