"""Generated tasks of length generalization: addition, copying, reversal, sorting and parity.

An input is a string of symbols. For each length, distinct inputs are put in a random order: the first are evaluated,
and the next are trained on. So no evaluation example is in the pool, and a smaller pool is inside a larger one.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from cgjax.data.benchmark import Benchmark, BenchmarkSettings, Example, Splits
from cgjax.section import SettingError
from cgjax.streams import Stream, integers, permutation

MAX_LENGTH = 500
MAX_EXAMPLES = 1_000_000
MAX_SYMBOLS_DRAWN = 20_000_000
"""In all of a task's inputs together."""
MAX_ENUMERATED = 2**20
"""Up to this many inputs of one length are all shuffled. Among more, repeats are rare enough to draw and discard."""
USUAL_TRAIN_SIZE = 10_000


class LengthSettings(BenchmarkSettings):
    defining_keys: ClassVar[tuple[str, ...]] = ("min_length", "max_length", "eval_min_length", "eval_max_length")
    portable_keys: ClassVar[tuple[str, ...]] = (*defining_keys, "train_size", "eval_per_length", "seed", "symbols")
    operands: ClassVar[int] = 1

    min_length: int = Field(1, ge=1, le=MAX_LENGTH)
    """The shortest length in the pool."""
    max_length: int = Field(10, ge=1, le=MAX_LENGTH)
    """The longest in the pool."""
    eval_min_length: int = Field(1, ge=1, le=MAX_LENGTH)
    """The shortest length in `gen`."""
    eval_max_length: int = Field(20, ge=1, le=MAX_LENGTH)
    """The longest in `gen`."""
    train_size: int | None = Field(None, ge=1, le=MAX_EXAMPLES)
    """The distinct examples in the pool. Unset, it is 10,000, or as many as exist."""
    eval_per_length: int = Field(100, ge=1, le=10_000)
    """The most evaluation examples of each length."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Draws the data. All of a cell's runs share it."""

    @property
    def base(self) -> int:
        """The number of different symbols."""
        raise NotImplementedError

    @property
    def train_lengths(self) -> range:
        return range(self.min_length, self.max_length + 1)

    def count_inputs(self, length: int) -> int:
        return int(self.base ** (self.operands * length))

    def eval_sizes(self) -> dict[int, int]:
        """Return the evaluation examples of each length. Where it is trained on too, they are at most a quarter."""
        sizes = {}
        for length in range(self.eval_min_length, self.eval_max_length + 1):
            available = self.count_inputs(length)
            if length in self.train_lengths:
                available = (available + 3) // 4  # Rounded up, in integers, which may be huge.
            sizes[length] = min(self.eval_per_length, available)
        return sizes

    def train_sizes(self) -> dict[int, int]:
        """Spread the pool evenly over the lengths. What a short length cannot supply goes to the longer ones."""
        evaluated = self.eval_sizes()
        remaining = self.train_size or USUAL_TRAIN_SIZE
        sizes = {}
        for length in self.train_lengths:
            lengths_left = self.max_length - length + 1
            available = self.count_inputs(length) - evaluated.get(length, 0)
            sizes[length] = min(remaining // lengths_left, available)
            remaining -= sizes[length]
        return sizes

    @model_validator(mode="after")
    def _check_feasible(self) -> Self:
        for shortest, longest in (("min_length", "max_length"), ("eval_min_length", "eval_max_length")):
            low, high = getattr(self, shortest), getattr(self, longest)
            if low > high:
                raise SettingError(shortest, f"data.{shortest} = {low} is above data.{longest} = {high}. Change one.")
        trained, evaluated = self.train_sizes(), self.eval_sizes()
        available = sum(trained.values())
        if self.train_size and self.train_size > available:
            raise SettingError(
                "train_size",
                f"data.train_size is {self.train_size:,}, but lengths {self.min_length} to {self.max_length} have only "
                f"{available:,} distinct examples besides the evaluated ones. Lower it, or raise data.max_length.",
            )
        if self.train_size and self.train_size < len(trained):
            raise SettingError(
                "train_size", f"data.train_size = {self.train_size} cannot cover {len(trained)} lengths. Raise it."
            )
        symbols = self.operands * sum(length * size for length, size in [*trained.items(), *evaluated.items()])
        if symbols > MAX_SYMBOLS_DRAWN:
            raise ValueError(
                f"The inputs would hold {symbols:,} symbols, and the limit is {MAX_SYMBOLS_DRAWN:,}. Lower "
                "data.train_size, data.eval_per_length or the lengths."
            )
        return self


class SequenceSettings(LengthSettings):
    symbols: int = Field(10, ge=2, le=1000)
    """The number of different symbols."""

    @property
    def base(self) -> int:
        return self.symbols


class AdditionSettings(LengthSettings):
    operands: ClassVar[int] = 2

    reverse_digits: bool = False
    """Writes every number with its units first."""

    @property
    def base(self) -> int:
        return 10


class ParitySettings(LengthSettings):
    @property
    def base(self) -> int:
        return 2


class LengthTask(Benchmark):
    """An example's category is its length."""

    measures: Mapping[str, str] = {**Benchmark.measures, "depth": "the length", "template": "the length"}
    settings: LengthSettings

    def write(self, symbols: Sequence[int]) -> tuple[str, str]:
        """Return the source and the target of one input."""
        raise NotImplementedError

    def splits(self) -> Splits:
        trained, evaluated = self.settings.train_sizes(), self.settings.eval_sizes()
        splits: dict[str, list[Example]] = {"train": [], "gen": []}
        for length in sorted(trained.keys() | evaluated.keys()):
            held_out = evaluated.get(length, 0)
            for rank, symbols in enumerate(self._draw_distinct(length, held_out + trained.get(length, 0))):
                split = "gen" if rank < held_out else "train"
                source, target = self.write(symbols)
                line = len(splits[split]) + 1
                splits[split].append(Example(source, target, str(length), f"{self.name} ({split})", line))
        return splits

    def depth(self, example: Example) -> int:
        return len(example.source.split()) // self.settings.operands

    def template(self, example: Example) -> Hashable:
        return self.depth(example)

    def _draw_distinct(self, length: int, count: int) -> Sequence[Sequence[int]]:
        """Return the first `count` inputs of this length, in an order that depends only on the seed."""
        settings = self.settings
        width = settings.operands * length
        if settings.count_inputs(length) <= MAX_ENUMERATED:
            numbers = permutation(settings.count_inputs(length), settings.seed, Stream.SCENES, length)[:count]
            return np.transpose(np.unravel_index(numbers, (settings.base,) * width)).tolist()
        draws = count
        while True:
            symbols = integers(draws * width, settings.base, settings.seed, Stream.SCENES, length)
            distinct = list(dict.fromkeys(map(tuple, symbols.reshape(draws, width).tolist())))
            if len(distinct) >= count:
                return distinct[:count]
            draws = math.ceil(1.5 * draws)


class Addition(LengthTask):
    """Two numbers of one length, and their sum with one digit more. Any of them may start with zeros."""

    name = "addition"
    Settings = AdditionSettings
    settings: AdditionSettings

    def write(self, symbols: Sequence[int]) -> tuple[str, str]:
        digits = "".join(map(str, symbols))
        length = len(digits) // 2
        first, second = digits[:length], digits[length:]
        total = str(int(first) + int(second)).zfill(length + 1)
        if self.settings.reverse_digits:
            first, second, total = first[::-1], second[::-1], total[::-1]
        return " ".join(f"{first}+{second}"), " ".join(total)


class Copying(LengthTask):
    name = "copying"
    Settings = SequenceSettings

    def write(self, symbols: Sequence[int]) -> tuple[str, str]:
        return _join(symbols), _join(symbols)


class Reversal(LengthTask):
    name = "reversal"
    Settings = SequenceSettings

    def write(self, symbols: Sequence[int]) -> tuple[str, str]:
        return _join(symbols), _join(symbols[::-1])


class Sorting(LengthTask):
    name = "sorting"
    Settings = SequenceSettings

    def write(self, symbols: Sequence[int]) -> tuple[str, str]:
        return _join(symbols), _join(sorted(symbols))


class Parity(LengthTask):
    """Bits, and 1 if an odd number of them are set."""

    name = "parity"
    fixed_length_targets = True
    Settings = ParitySettings

    def write(self, symbols: Sequence[int]) -> tuple[str, str]:
        return _join(symbols), str(sum(symbols) % 2)


def _join(symbols: Sequence[int]) -> str:
    return " ".join(map(str, symbols))
