"""The Python interface, for notebooks and scripts. docs/python.md describes it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cgjax.commands.shared.launching import launch
from cgjax.config.grid import FULL_SCALE, MAX_RUNS, Grid, load
from cgjax.config.overrides import as_assignments
from cgjax.config.seeds import checked
from cgjax.errors import InputError
from cgjax.planning.options import Options

if TYPE_CHECKING:
    import pandas as pd


def load_grid(
    grid: str | Path,
    *,
    scale: str = FULL_SCALE,
    settings: Mapping[str, Any] | None = None,
    seeds: Iterable[int] | None = None,
    num_seeds: int | None = None,
) -> Grid:
    """Read a shipped grid, given its name, or a grid file. Return it validated and expanded into cells, for `run`.

    `scale` names a preset in the file. `settings` maps dotted keys to values for every cell, and a list sweeps its key.
    `seeds` replaces the grid's seeds, and `num_seeds` shortens or extends them. Bad input raises `InputError`.
    """
    if num_seeds is not None and not 1 <= num_seeds <= MAX_RUNS:
        raise InputError(f"num_seeds must be from 1 to {MAX_RUNS:,}, not {num_seeds}.")
    overrides = as_assignments({key: _plain(value) for key, value in (settings or {}).items()})
    return load(str(grid), scale, overrides, None if seeds is None else checked(_plain(seeds), "seeds"), num_seeds)


def run(
    grid: Grid | str | Path,
    out: str | Path | None = None,
    *,
    runs_per_program: int | None = None,
    devices_per_run: int | None = None,
    checkpoint_minutes: float = Options.checkpoint_minutes,
    keep_weights: bool = False,
    tensorboard: bool = False,
    deterministic: bool = False,
) -> "pd.DataFrame":
    """Train the grid's runs that the store `out` lacks, write its report, and return the grid's rows of results.csv.

    `grid` comes from `load_grid`, or is a name or a file. `out` defaults to `runs/GRID[-SCALE]`. The keywords are the
    flags of `cgjax launch`. Bad input raises `InputError`, and a full disk or a failed device raises `LaunchError`.
    """
    for name, count in {"runs_per_program": runs_per_program, "devices_per_run": devices_per_run}.items():
        if count is not None and count < 1:
            raise InputError(f"{name} must be at least 1, not {count}.")
    options = Options(runs_per_program, devices_per_run, checkpoint_minutes, keep_weights, tensorboard, deterministic)
    loaded = grid if isinstance(grid, Grid) else load_grid(grid)
    return launch(loaded, out or loaded.default_store, options)


def _plain(value: Any) -> Any:
    """Turn paths, ranges and NumPy's values into the strings, lists and numbers of a grid file."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(map(_plain, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value
