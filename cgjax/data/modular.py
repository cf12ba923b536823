"""Modular arithmetic, the task on which Power et al. (2022) and Nanda et al. (2023) study grokking."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from fractions import Fraction
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from cgjax.data.benchmark import Benchmark, BenchmarkSettings, Example, Splits
from cgjax.section import SettingError
from cgjax.streams import Stream, permutation

MAX_MODULUS = 1000
OPERATIONS: Mapping[str, Callable[[int, int, int], int]] = {
    "addition": lambda a, b, modulus: (a + b) % modulus,
    "subtraction": lambda a, b, modulus: (a - b) % modulus,
    "multiplication": lambda a, b, modulus: a * b % modulus,
    "division": lambda a, b, modulus: a * pow(b, -1, modulus) % modulus,
}


class ModularSettings(BenchmarkSettings):
    defining_keys: ClassVar[tuple[str, ...]] = ("modulus", "train_fraction", "operation")

    modulus: int = Field(113, ge=2, le=MAX_MODULUS)
    """The number of residues."""
    train_fraction: float = Field(0.3, gt=0, lt=1)
    """The fraction of all pairs that is the pool. The rest are evaluated."""
    operation: Literal["addition", "subtraction", "multiplication", "division"] = "addition"
    """Division needs a prime modulus."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Draws the data. All of a cell's runs share it."""

    @property
    def second_operands(self) -> range:
        return range(1, self.modulus) if self.operation == "division" else range(self.modulus)

    @property
    def pool_size(self) -> int:
        return math.floor(self.modulus * len(self.second_operands) * Fraction(str(self.train_fraction)))

    @model_validator(mode="after")
    def _check_feasible(self) -> Self:
        if self.operation == "division" and any(self.modulus % factor == 0 for factor in range(2, self.modulus)):
            raise SettingError("modulus", f"Division needs a prime, and data.modulus is {self.modulus}. Change it.")
        if self.pool_size == 0:
            raise SettingError(
                "train_fraction",
                f"data.train_fraction = {self.train_fraction} leaves no pair to train on, modulo {self.modulus}. "
                "Raise it.",
            )
        return self


class Modular(Benchmark):
    """The source is `a b` and the target is one residue. The token that ends every source serves as `=`."""

    name = "modular"
    construct = "operands by side"
    measures: Mapping[str, str] = {
        "atoms": "the operands",
        "pairs": "an operand and its side",
        "depth": "always 1",
        "template": "always the same",
    }
    fixed_length_targets = True
    Settings = ModularSettings
    settings: ModularSettings

    def splits(self) -> Splits:
        """Divide all pairs at random. With one seed, the pool of a smaller fraction is inside that of a larger one."""
        settings = self.settings
        apply = OPERATIONS[settings.operation]
        pairs = [(a, b) for a in range(settings.modulus) for b in settings.second_operands]
        ranks = permutation(len(pairs), settings.seed, Stream.SPLIT)
        is_trained = (ranks < settings.pool_size).tolist()
        splits: dict[str, list[Example]] = {"train": [], "gen": []}
        for row, (a, b) in enumerate(pairs):
            example = Example(f"{a} {b}", str(apply(a, b, settings.modulus)), file=self.name, line=row + 1)
            splits["train" if is_trained[row] else "gen"].append(example)
        return splits

    def pairs(self, example: Example) -> Iterable[Hashable]:
        return zip(("left", "right"), example.source.split(), strict=False)
