"""The Python interface, for notebooks and scripts. docs/python.md describes it."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cgjax.config.grid import FULL_SCALE, MAX_RUNS, Grid, load
from cgjax.config.seeds import checked
from cgjax.errors import InputError
from cgjax.execution import launcher
from cgjax.planning.options import Options
from cgjax.store.writer import LaunchError

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["InputError", "LaunchError", "load_grid", "run"]


def load_grid(
    grid: str | Path,
    *,
    scale: str = FULL_SCALE,
    settings: Mapping[str, Any] | None = None,
    seeds: Iterable[int] | None = None,
    num_seeds: int | None = None,
) -> Grid:
    """A shipped grid or a file. `settings` is `--set`: it changes a key in every cell, and a list sweeps it."""
    if num_seeds is not None and not 1 <= num_seeds <= MAX_RUNS:
        raise InputError(f"num_seeds must be from 1 to {MAX_RUNS:,}, not {num_seeds}.")
    overrides = [f"{key}={json.dumps(_plain(value), ensure_ascii=False)}" for key, value in (settings or {}).items()]
    return load(str(grid), scale, overrides, None if seeds is None else checked(_plain(seeds), "seeds"), num_seeds)


def run(
    grid: Grid | str | Path,
    out: str | Path | None = None,
    *,
    runs_per_program: int | None = None,
    checkpoint_minutes: float = Options.checkpoint_minutes,
    keep_weights: bool = False,
    tensorboard: bool = False,
    deterministic: bool = False,
) -> "pd.DataFrame":
    """Train the runs that `out` lacks, write its report, and return the grid's rows of results.csv."""
    if runs_per_program is not None and runs_per_program < 1:
        raise InputError(f"runs_per_program must be at least 1, not {runs_per_program}.")
    options = Options(runs_per_program, checkpoint_minutes, keep_weights, tensorboard, deterministic)
    loaded = grid if isinstance(grid, Grid) else load_grid(grid)
    return launcher.launch(loaded, out or launcher.default_out(loaded), options)


def _plain(value: Any) -> Any:
    """Paths, ranges and NumPy's values as they would be written in a grid file."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(map(_plain, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value
