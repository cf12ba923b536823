"""The trainers that the speed benchmark compares. Each lives in a process of its own, and gets the same batches."""

import ctypes
import resource
import tempfile
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cgjax.config import grid
from cgjax.engine.recipe import BatchOrder
from cgjax.models.causal.architecture import CausalArchitecture
from cgjax.planning.prepare import prepare
from cgjax.text.packing import round_up


@dataclass(frozen=True)
class Trial:
    grid: str
    overrides: tuple[str, ...]
    seeds: int
    rounds: int
    updates: int
    """Of each seed, in a round."""
    accelerator: bool


class Contender:
    """`start` pays every cost that is paid once, so that `train` times the steady state."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        (self.cell,) = prepare(grid.load(trial.grid, overrides=trial.overrides, num_seeds=trial.seeds))
        self.work: Any = self.cell.workload
        self.corpus, self.recipe, self.seeds = self.work.corpus, self.cell.recipe, self.cell.cell.seeds
        self.dropout = self.cell.cell.settings.train.dropout
        self.precision = "bf16" if trial.accelerator else "fp32"
        self.manifests = [self.cell.manifest(seed).rows for seed in self.seeds]
        orders = [
            BatchOrder(rows, seed, self.recipe.batch_size)
            for rows, seed in zip(self.manifests, self.seeds, strict=True)
        ]
        self.batches = np.stack([order.batches(0, trial.rounds * trial.updates) for order in orders])
        """By seed, update and item."""
        self.slots = 0

    def timed(self, method: str, *arguments: Any) -> tuple[float, Any]:
        start = time.perf_counter()
        result = getattr(self, method)(*arguments)
        return time.perf_counter() - start, result

    def round(self, index: int) -> np.ndarray:
        batches = self.batches[:, index * self.trial.updates :][:, : self.trial.updates]
        return batches.reshape(-1, self.recipe.batch_size)

    def facts(self) -> dict[str, float]:
        sizes = self.corpus.sizes[self.batches.ravel()].astype(float)
        passes = 2 if self.work.arch.adapter_parameters else 3
        flops = passes * self.work.arch.forward_flops(*sizes.T).mean() * self.recipe.batch_size
        return {"flops": flops, "fill": sizes.sum() / self.slots, "memory": self.peak_memory()}

    def peak_memory(self) -> float:
        return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def rest(self) -> None:
        """Leave the memory to the others."""
        ctypes.CDLL(None).malloc_trim(0)


class OnJax(Contender):
    @cached_property
    def plan(self) -> Any:
        from cgjax.planning.cell_plan import CellPlan
        from cgjax.planning.hardware import Hardware

        hardware = Hardware.detect()
        return CellPlan(self.cell, replace(hardware, devices=hardware.devices[:1]))

    def task(self, precision: str) -> Any:
        from cgjax.planning.hardware import DTYPES
        from cgjax.tasks.factory import make_task

        return make_task(self.work, self.dropout, DTYPES[precision], self.trial.accelerator, self.plan.hardware.memory)

    def peak_memory(self) -> float:
        return (self.plan.hardware.devices[0].memory_stats() or {}).get("peak_bytes_in_use") or super().peak_memory()


class Cgjax(OnJax):
    """The engine as a launch drives it, packing included."""

    def begin(self) -> None:
        from cgjax.engine.block import Lane
        from cgjax.engine.group import Group
        from cgjax.engine.mesh import mesh_of

        lanes = [Lane(seed, rows, self.recipe) for seed, rows in zip(self.seeds, self.manifests, strict=True)]
        mesh, chunk = mesh_of(self.plan.hardware.devices[:1]), self.plan.chunk(len(lanes))
        self.group = Group(self.task(self.precision), lanes, mesh, chunk)

    def start(self) -> None:
        from cgjax.engine.placement import lanes_in_a_call

        self.begin()
        task, lanes, chunk = self.group.task, len(self.group.lanes), self.group.chunk
        width = lanes_in_a_call(self.plan.hardware.platform, 1, lanes)
        by_chunk = self.batches.reshape(lanes, -1, chunk, self.recipe.batch_size).swapaxes(0, 1)
        self._calls = by_chunk.reshape(-1, width, chunk, self.recipe.batch_size)
        padded_shapes = [task.shapes.pack(self.corpus.sizes[call])[1] for call in self._calls]
        self.slots = sum(padded.source + padded.target for padded in padded_shapes) * width * chunk
        # The commonest shape comes last, as a launch beside this process may have put its program in the cache by then.
        # The heap is still growing in the second call, so the first program runs twice.
        for padded in [*sorted(set(padded_shapes), key=padded_shapes.count), padded_shapes[0]]:
            self._train(padded_shapes.index(padded) * width // lanes * chunk, chunk)

    def train(self, index: int) -> None:
        self._train(index * self.trial.updates, self.trial.updates)

    def rest(self) -> None:
        """A round may be a single call, so giving its memory back would time the first call of a launch."""

    def machine(self) -> tuple[str, float]:
        return self.plan.hardware.name, self.plan.hardware.matmul_rate(self.precision)

    def overheads(self) -> tuple[float, float]:
        """The seconds that the host spends on packing one seed's update, and on one checkpoint of all seeds."""
        from cgjax.store.checkpoints import Checkpoints

        start = time.perf_counter()
        for call in self._calls:
            self.group.task.collate(call)
        packed = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            checkpoints = Checkpoints(Path(folder, "kept"), Path(folder, "scratch"), lambda _: False)
            checkpoints.save([[str(seed)] for seed in self.seeds], self.group.snapshot())
            return (packed - start) / self.batches[..., 0].size, time.perf_counter() - packed

    def profile(self) -> dict[str, float]:
        from bench.trace import shares

        return shares(lambda: self._train(0, self.group.chunk))

    def _train(self, start: int, count: int) -> None:
        self.group.update = start
        list(self.group.train(start + count))  # It ends by reading the losses, and so waits for the device.


class PlainJax(OnJax):
    """The same Flax model and dropout, jitted for one seed, with an example a row in one padded shape."""

    def start(self) -> None:
        import jax
        import optax

        from cgjax.tasks.batches import Batch
        from cgjax.text.packing import RowShape

        task, recipe = replace(self.task(self.precision), shapes=self.work.shapes), self.recipe
        shape = RowShape(*(round_up(size, 8) for size in self.corpus.sizes[self.batches.ravel()].max(0)), 1)
        adamw = optax.adamw(recipe.learning_rate, weight_decay=recipe.weight_decay)
        adamw = optax.chain(optax.clip_by_global_norm(recipe.clip), adamw)

        def update(state: Any, data: Any, examples: Any, number: Any) -> Any:
            batch = Batch(examples, jax.numpy.arange(recipe.batch_size)[:, None], shape)
            gradients = jax.grad(task.loss)(state[0], data, batch, jax.random.key(number))
            changes, moments = adamw.update(gradients, state[1], state[0])
            return optax.apply_updates(state[0], changes), moments

        params = jax.device_put(task.pretrained or jax.jit(task.draw_params)(jax.random.key(0)))
        self._state, self._data = (params, adamw.init(params)), jax.device_put(task.data)
        self._update, self.slots = jax.jit(update, donate_argnums=0), self.batches.size * sum(shape[:2])
        self._train(self.round(0)[:1])

    def train(self, index: int) -> None:
        self._train(self.round(index))

    def _train(self, batches: np.ndarray) -> None:
        import jax

        for number, examples in enumerate(batches):
            self._state = self._update(self._state, self._data, examples, number)
        jax.block_until_ready(self._state)


class Torch(Contender):
    """Its batches are padded and on the device before the clock starts."""

    compiled = False

    def start(self) -> None:
        from bench.peer import Peer, padded, prompted

        causal = isinstance(self.work.arch, CausalArchitecture)
        collate = prompted if causal else padded
        self._peer = peer = Peer(self._model(), self.recipe, self.precision, compiled=self.compiled)
        if self.trial.accelerator and peer.device == "cpu":
            raise RuntimeError("PyTorch sees no GPU, so there is nothing to compare. Install a CUDA build of torch.")
        rounds = map(self.round, range(self.trial.rounds))
        self._rounds = [[collate(self.corpus, examples, peer.device) for examples in batches] for batches in rounds]
        batches = [batch for each in self._rounds for batch in each]
        self.slots = sum(batch["input_ids"].numel() + batch["labels"].numel() * (not causal) for batch in batches)
        # A GPU plans its kernels anew for each shape.
        shapes = {(batch["input_ids"].shape, batch["labels"].shape): batch for batch in batches}
        peer.train(list(shapes.values())[: None if self.trial.accelerator else 1 + self.compiled])

    def _model(self) -> Any:
        from transformers import AutoModelForCausalLM, T5ForConditionalGeneration

        from bench import recurrent_twin, twins

        arch, family = self.work.arch, self.work.family
        if arch.recurrent_layers:
            return recurrent_twin.Recurrent(arch, self.dropout, self.work.loss_options.forced_share)
        if arch.style == "bert":
            return twins.bert(arch, self.dropout)
        if arch.style == "t5":
            return T5ForConditionalGeneration.from_pretrained(family.location, dropout_rate=self.dropout)
        from peft import LoraConfig, get_peft_model

        rates = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), self.dropout)
        modules = {"target_modules": ["c_attn", "attn.c_proj"], "fan_in_fan_out": True}
        adapters = LoraConfig(r=arch.lora_rank, lora_alpha=arch.lora_rank, **modules)
        return get_peft_model(AutoModelForCausalLM.from_pretrained(family.location, **rates), adapters)

    def train(self, index: int) -> None:
        self._peer.train(self._rounds[index])

    def peak_memory(self) -> float:
        import torch

        return torch.cuda.max_memory_allocated() if self.trial.accelerator else super().peak_memory()


class CompiledTorch(Torch):
    compiled = True
