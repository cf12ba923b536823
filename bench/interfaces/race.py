"""A race: a trial picks the peer's fastest variant, which then takes turns with cgjax."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

OURS, AGAINST, PEER = "cgjax", "against", "peer"
MIN_AGREEMENT = 0.99
"""Of the outputs. The rest may part at a near-tie, as the libraries add in different orders."""


class Timing(NamedTuple):
    seconds: float
    memory: int
    """The peak, in bytes."""
    outputs: Sequence[str] | None = None
    note: str = ""


Timer = Callable[[], Timing]


class Variant(NamedTuple):
    """One way to write the peer."""

    name: str
    trial: Callable[[], float]
    """Warms it up, and returns its seconds for a small part of the work."""
    timer: Timer
    compiled: bool = False


@dataclass
class Race:
    ours: dict[str, Timer]
    """For this checkout, and for the one that it is timed against."""
    variants: Sequence[Variant] = ()
    flops: float | None = None
    """Of the matmuls over real tokens, in the work that one timing is for."""
    precision: str = "fp32"
    cold: bool = False
    """Whether its timings compile, so that nothing can be prepared for them."""
    trials: dict[str, float] = field(default_factory=dict, init=False)
    failures: dict[str, str] = field(default_factory=dict, init=False)

    def prepare(self) -> None:
        """Fill the caches of compiled programs."""
        if not self.cold:
            for timer in self.ours.values():
                timer()
        for variant in self.variants:
            if variant.compiled:
                self.try_variant(variant)

    def try_variant(self, variant: Variant) -> None:
        """Run a variant's trial. One that does not work on this machine is named in the record."""
        try:
            self.trials[variant.name] = variant.trial()
            print(f"  trial of {variant.name}: {self.trials[variant.name]:.3g} s", flush=True)
        except Exception as error:
            self.failures[variant.name] = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
            print(f"  {variant.name} failed: {self.failures[variant.name]}", flush=True)

    def run(self, rounds: int) -> dict[str, Any]:
        """Return the record: each contender's seconds by round, its peak memory, and what the trials found."""
        for variant in self.variants:
            self.try_variant(variant)
        record: dict[str, Any] = {"trials": self.trials, "failures": self.failures}
        timers = dict(self.ours)
        if self.variants:
            if not self.trials:
                raise RuntimeError("No variant of the peer works.")
            record["peer"] = min(self.trials, key=self.trials.__getitem__)
            timers[PEER] = next(variant.timer for variant in self.variants if variant.name == record["peer"])
        timings: dict[str, list[Timing]] = {who: [] for who in timers}
        for number in range(1, rounds + 1):
            for who, timer in timers.items():
                timing = timer()
                timings[who].append(timing)
                print(f"  round {number}, {who}: {timing.seconds:.3g} s  {timing.note}", flush=True)
        record["seconds"] = {who: [timing.seconds for timing in own] for who, own in timings.items()}
        record["memory"] = {who: max(timing.memory for timing in own) for who, own in timings.items()}
        record["notes"] = {who: [timing.note for timing in own] for who, own in timings.items()}
        if PEER in timings and timings[PEER][0].outputs is not None:
            record["outputs"] = len(timings[PEER][0].outputs)
            record["same_outputs"] = min(map(_count_same_outputs, timings[OURS], timings[PEER]))
        return record


def outputs_agree(record: dict[str, Any]) -> bool:
    return record.get("same_outputs", 0) >= MIN_AGREEMENT * record.get("outputs", 0)


def _count_same_outputs(ours: Timing, theirs: Timing) -> int:
    return sum(one == other for one, other in zip(ours.outputs or (), theirs.outputs or (), strict=True))
