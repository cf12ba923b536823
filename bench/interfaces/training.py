"""The rows that time an update of one seed.

cgjax is timed from outside: the difference between a longer and a shorter launch leaves out all that is paid once.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from bench.interfaces.checkout import Checkout, launch_arguments, write_grid
from bench.interfaces.race import Race, Timing, Variant
from bench.interfaces.workbench import Workbench
from bench.workers import CORES, Workers

TRAINER = "bench.interfaces.torch_trainer:TorchTrainer.of_grid"
LITTLE_SCORING = {"train.curve_points": 0, "data.eval_limit": 1}
MICROBATCHES = 1, 2, 4
EAGER, COMPILED, CUDA_GRAPHS = "eager", "default", "reduce-overhead"
MODE_NAMES = {EAGER: "eager", COMPILED: "compiled", CUDA_GRAPHS: "CUDA graphs"}


@dataclass(frozen=True)
class Training:
    settings: Mapping[str, Any]
    updates: tuple[int, int]
    """Of the shorter and of the longer launch."""
    peer_updates: int
    """Of each of the peer's processes in a round. With 0, there is no peer."""
    small: bool = False
    """Whether the peer is a single-threaded process on each core, and not one process on all."""
    seeds: int = 2
    microbatches: tuple[int, ...] = MICROBATCHES
    """The numbers that the peer tries."""

    def __call__(self, bench: Workbench) -> Race:
        settings = {"train.batch_size": 32, "train.precision": "fp32", **LITTLE_SCORING, **self.settings}
        if settings["model.name"] == "t5-small":
            settings["model.name"] = bench.t5
        if bench.rehearsal and settings["train.batch_size"] != 1:
            settings["train.batch_size"] = 4
        few, many = (1, 3) if bench.rehearsal else self.updates
        short = write_grid(bench.folder / "short.toml", settings | {"train.updates": few})
        long = write_grid(bench.folder / "long.toml", settings | {"train.updates": many})

        def time_update(checkout: Checkout) -> Timing:
            longer, shorter = (checkout.warm_python(*launch_arguments(grid, self.seeds)) for grid in (long, short))
            seconds = (longer.seconds - shorter.seconds) / (self.seeds * (many - few))
            return Timing(seconds, longer.memory, note=f"launches of {shorter.seconds:.1f} and {longer.seconds:.1f} s")

        ours, precision = bench.for_each_checkout(time_update), settings["train.precision"]
        if not self.peer_updates:
            return Race(ours)
        updates = bench.size(self.peer_updates, 2)
        workers = bench.workers(TRAINER, long, self.seeds, few, updates, precision, count=CORES if self.small else 1)
        modes = (EAGER, COMPILED) if bench.compile_peers else (EAGER,)
        batch_size = math.inf if settings["train.batch_size"] == "all" else settings["train.batch_size"]
        microbatches = [count for count in self.microbatches if count <= batch_size]
        variants = list(TorchVariants(workers, updates).of(modes, microbatches))
        return Race(ours, variants, workers.call("count_flops").results[0], precision)


class TorchVariants:
    """The variants of a peer that share these processes. Each process takes `updates` updates in a round."""

    def __init__(self, workers: Workers, updates: int, *, gpu: bool = False) -> None:
        self._workers, self._updates, self._gpu = workers, updates, gpu
        self._warm: set[str] = set()

    def of(self, modes: Sequence[str], microbatches: Sequence[int]) -> Iterator[Variant]:
        for mode, count in product(modes, microbatches):
            yield self._variant(mode, count)

    def _variant(self, mode: str, microbatches: int) -> Variant:
        def trial() -> float:
            updates = self._updates if self._gpu else max(self._updates // 3, 2)
            if self._gpu or mode != EAGER:  # Each new shape may be planned or compiled for.
                self._time(mode, microbatches, updates)
            elif mode not in self._warm:
                self._time(mode, microbatches, 1)
            self._warm.add(mode)
            return self._time(mode, microbatches, updates).seconds

        batches = "whole batches" if microbatches == 1 else f"{microbatches} microbatches"
        processes = f", {self._workers.count} processes" if self._workers.count > 1 else ""
        name = f"PyTorch, {MODE_NAMES[mode]}, {batches}{processes}"
        return Variant(name, trial, lambda: self._time(mode, microbatches, self._updates), compiled=mode != EAGER)

    def _time(self, mode: str, microbatches: int, updates: int) -> Timing:
        self._workers.call("load", microbatches, updates)
        call = self._workers.call("train", mode)
        return Timing(call.seconds / (updates * self._workers.count), call.memory)
