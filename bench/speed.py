"""cgjax against transformers + PyTorch and against plain JAX, side by side. docs/performance.md gives the method.

python -m bench.speed [PART]... [--rounds N] [--peers NAME,...] [--record FILE.json] [--figure FILE.png]

The parts are the training workloads and `seeds`; by default, all. The figure also shows the parts
that `--record` already holds.
"""

import argparse
import json
import subprocess
import sys
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from bench.remote import Remote

ENDLESS = "train.updates=1000000", "train.curve_points=0"
LAKE_AND_BARONI = (
    *("model.name=lstm", "train.batch_size=1", "train.optimizer=adam", "train.learning_rate=1e-3", "train.warmup=0"),
    *("train.clip=5.0", "train.dropout=0.5", "train.teacher_forcing=0.5"),
)
# The grid, the cell, and the updates of each seed in one round on a CPU.
WORKLOADS = {
    "t5-cogs": ("e5", ("data.pool=easy", "select.n_unique=1000"), 1),
    "t5-cogs-hard": ("e5", ("data.pool=hard", "select.n_unique=1000"), 1),
    "t5-cogs-cut": ("e5", ("data.pool=easy", "select.n_unique=1000", "model.vocabulary=task"), 1),
    "12m-recogs": ("tier2a-recogs", ("select.n_unique=2000",), 2),
    "12m-cfq": ("tier2a-cfq", ("select.n_unique=2000",), 2),
    "tiny-scan": ("tier2a-scan", ("select.n_unique=2000", "model.name=tiny"), 25),
    "lora-cogs": ("e5", ("data.pool=easy", "select.n_unique=1000", "model.name=distilgpt2", "model.lora_rank=8"), 1),
    "lstm-scan": ("tier2a-scan", ("select.n_unique=2000", "data.split=simple", *LAKE_AND_BARONI), 200),
}
# The class, and whether it gets the allocator setting that a launch has on a CPU.
PEERS = {
    "torch": ("Torch", False),
    "torch-compile": ("CompiledTorch", False),
    "torch-malloc": ("Torch", True),
    "plain-jax": ("PlainJax", False),
}
SEED_COUNTS = 1, 5, 20, 100


class Benchmark:
    def __init__(self, rounds: int, peers: list[str]) -> None:
        self.rounds, self.peers = rounds, peers
        probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
        self.accelerator = subprocess.check_output(probe, text=True).strip() != "cpu"
        self.training: dict[str, dict[str, list[float]]] = {}
        self.by_seeds: dict[int, list[float]] = {}

    def trial(self, name: str, *more: str, seeds: int = 5, updates: int | None = None) -> Any:
        from bench.contenders import Trial

        grid, cell, on_cpu = WORKLOADS[name]
        updates = updates or (25 if self.accelerator else on_cpu)
        return Trial(grid, (*cell, *ENDLESS, *more), seeds, self.rounds, updates, self.accelerator)

    def start(self, stack: ExitStack, trial: Any, peers: list[str]) -> tuple[dict[str, Remote], dict[str, float]]:
        """Return the contenders and their start-up times. They compile in turn, so that none slows another."""
        kinds = {"cgjax": ("Cgjax", True)} | {name: PEERS[name] for name in peers}
        remotes = {n: stack.enter_context(Remote(kind, trial, keep_memory=keep)) for n, (kind, keep) in kinds.items()}
        return remotes, {name: _then_rest(remote, "start") for name, remote in remotes.items()}

    def race(
        self, name: str, trial: Any, remotes: dict[str, Remote], started: dict[str, float]
    ) -> dict[str, list[float]]:
        """Show and return each contender's seconds for an update of a seed, in each round."""
        times: dict[str, list[float]] = {who: [] for who in remotes}
        rates = []
        for index in range(self.rounds):
            for who, remote in remotes.items():
                times[who].append(_then_rest(remote, "train", index) / (trial.seeds * trial.updates))
            devices, rate = remotes["cgjax"].ask("machine")
            rates.append(rate)
        print(
            f"\n{name} on {devices}: {self.rounds} rounds of {trial.updates} updates for each of {trial.seeds} seeds;"
        )
        print(f"a matrix product runs at {max(rates) / 1e9:,.0f} GFLOP/s")
        _row("", "ms an update of a seed", "over cgjax", "of matmul", "fill", "peak GB", "start-up s")
        for who, remote in remotes.items():
            facts, usual = remote.ask("facts"), median(times[who])
            shares = f"{facts['flops'] / usual / max(rates):.1%}", f"{facts['fill']:.0%}"
            ratio = f"{usual / median(times['cgjax']):.2f}x"
            _row(who, _spread(times[who]), ratio, *shares, f"{facts['memory'] / 1e9:.1f}", f"{started[who]:.0f}")
        if len(times) > 1:
            self.training[name] = times
        return times

    def explain(self, ours: Remote, seconds: float) -> None:
        """Show where the time goes, given the `seconds` that an update of a seed takes."""
        packing, saving = ours.ask("overheads")
        share = packing / seconds
        print(f"host: packing {share:.1%}; a checkpoint {saving:.1f} s, or {saving / 600:.1%} of ten minutes")
        if not self.accelerator:
            print("profile:", ", ".join(f"{kind} {part:.0%}" for kind, part in ours.ask("profile").items()))

    def train(self, name: str) -> None:
        """A cut vocabulary is another experiment, so it has no peer."""
        peers = [] if name.endswith("-cut") else self.peers
        with ExitStack() as stack:
            remotes, started = self.start(stack, trial := self.trial(name), peers)
            times = self.race(name, trial, remotes, started)
            self.explain(remotes["cgjax"], median(times["cgjax"]))

    def seeds(self) -> None:
        with ExitStack() as stack:
            trials = {count: self.trial("tiny-scan", seeds=count) for count in SEED_COUNTS}
            remotes = {count: self.start(stack, trial, [])[0]["cgjax"] for count, trial in trials.items()}
            for index in range(self.rounds):
                for count, remote in remotes.items():
                    seconds = remote.seconds("train", index) / (count * trials[count].updates)
                    self.by_seeds.setdefault(count, []).append(seconds)
            print("\ntiny-scan, by the seeds in a program")
            _row("", "ms an update of a seed", "over 5 seeds", "fill", "peak GB")
            for count, times in self.by_seeds.items():
                facts, ratio = remotes[count].ask("facts"), median(times) / median(self.by_seeds[5])
                _row(
                    str(count), _spread(times), f"{ratio:.2f}x", f"{facts['fill']:.0%}", f"{facts['memory'] / 1e9:.1f}"
                )


def _then_rest(remote: Remote, method: str, *arguments: Any) -> float:
    seconds = remote.seconds(method, *arguments)
    remote.ask("rest")
    return seconds


def _spread(seconds: list[float]) -> str:
    digits = 2 if median(seconds) < 0.1 else 0
    return f"{1e3 * median(seconds):,.{digits}f} ({1e3 * min(seconds):,.{digits}f} to {1e3 * max(seconds):,.{digits}f})"


def _row(name: str, first: str, *others: str) -> None:
    print(f"{name:<22}{first:<28}" + "".join(f"{cell:>13}" for cell in others), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join([*WORKLOADS, "..."]))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", default="torch,torch-compile,plain-jax", help=", ".join(PEERS))
    parser.add_argument("--record", type=Path, metavar="FILE.json", help="add the rounds' times to this file")
    parser.add_argument("--figure", metavar="FILE.png")
    options = parser.parse_args()
    benchmark = Benchmark(options.rounds, [name for name in options.peers.split(",") if name])
    others = {"seeds": benchmark.seeds}
    if unknown := {*options.parts} - {*WORKLOADS, *others} or {*benchmark.peers} - {*PEERS}:
        parser.error(f"there is no '{min(unknown)}'")
    print(", ".join(f"{library} {version(library)}" for library in ("jax", "torch", "transformers")))
    record: dict[str, Any] = {"training": {}, "seeds": {}}
    if options.record and options.record.exists():
        record = json.loads(options.record.read_text())
    for part in options.parts or [*WORKLOADS, *others]:
        if part in WORKLOADS:
            benchmark.train(part)
        else:
            others[part]()
        record["training"] |= benchmark.training
        record["seeds"] = benchmark.by_seeds or record["seeds"]
        if options.record:
            options.record.write_text(json.dumps(record))
    if options.figure:
        from bench.figure import draw

        draw(record["training"], {int(count): times for count, times in record["seeds"].items()}, options.figure)


if __name__ == "__main__":
    main()
