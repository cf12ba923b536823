"""Parses, checks and extends lists of seeds."""

from collections.abc import Sequence
from itertools import chain, count, islice
from typing import Any

from cgjax.errors import InputError

DEFAULT_SEEDS = (42, 123, 456, 789, 1024)


def check_seeds(seeds: Any, origin: str) -> tuple[int, ...]:
    """Return the seeds as a tuple, or refuse them. `origin` says where they were written."""
    are_valid = isinstance(seeds, list) and all(type(seed) is int and 0 <= seed < 2**32 for seed in seeds)
    if not are_valid or not seeds:
        raise InputError(f"{origin}: seeds must be a list of whole numbers from 0 to 2^32 - 1, not {seeds!r}.")
    if len(set(seeds)) < len(seeds):
        raise InputError(f"{origin}: a seed occurs twice in {seeds}, and would be the same run. Remove the copy.")
    return tuple(seeds)


def parse_seeds(text: str) -> tuple[int, ...]:
    """Parse the value of `--seeds`."""
    words = text.strip("[] ").replace(",", " ").split()
    return check_seeds([int(word) if word.isdecimal() else word for word in words], f"--seeds {text}")


def extend_seeds(seeds: Sequence[int], number: int | None) -> tuple[int, ...]:
    """Return the first `number` of: these seeds, the default ones, then 1025, 1026 and so on."""
    if number is None:
        return tuple(seeds)
    further = (seed for seed in chain(DEFAULT_SEEDS, count(DEFAULT_SEEDS[-1] + 1)) if seed not in seeds)
    return tuple(islice(chain(seeds, further), number))
