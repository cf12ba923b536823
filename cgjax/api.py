"""The Python interface, for notebooks and scripts. docs/python.md describes it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import cganalysis
from cgjax.commands.shared.launching import launch
from cgjax.config.frames import to_toml_value
from cgjax.config.grid import FULL_SCALE, MAX_RUNS, Grid, load
from cgjax.config.layers import format_assignments
from cgjax.config.seeds import check_seeds
from cgjax.data.files import Reading
from cgjax.data.settings import listed
from cgjax.errors import InputError
from cgjax.inference.inputs import choose_strategy
from cgjax.inference.loaded_model import LoadedModel
from cgjax.planning.options import Options

if TYPE_CHECKING:
    import pandas as pd

    from cgjax.tasks.seq2seq.decoding import Strategy


def load_grid(
    grid: str | Path | Mapping[str, Any],
    *,
    scale: str = FULL_SCALE,
    settings: Mapping[str, Any] | None = None,
    seeds: Iterable[int] | None = None,
    num_seeds: int | None = None,
) -> Grid:
    """Read a shipped grid, given its name, a grid file, or a dict. Return it checked and expanded into cells.

    A dict has the keys of a grid file, and optionally a `name`. Its data files may be data frames.
    `scale` names a preset in the file. `settings` maps dotted keys to values for every cell, and a list sweeps its key.
    `seeds` replaces the grid's seeds, and `num_seeds` shortens or extends them. Bad input raises `InputError`.
    """
    if num_seeds is not None and not 1 <= num_seeds <= MAX_RUNS:
        raise InputError(f"num_seeds must be from 1 to {MAX_RUNS:,}, not {num_seeds}.")
    overrides = format_assignments(to_toml_value(settings or {}))
    chosen = None if seeds is None else check_seeds(to_toml_value(seeds), "seeds")
    if not isinstance(grid, Mapping):
        return load(str(grid), scale, overrides, chosen, num_seeds)
    table = to_toml_value(grid)
    name = str(table.pop("name", "notebook"))
    if not re.fullmatch(r"\w[\w -]{0,59}", name):
        raise InputError(f"The grid's name {name!r} names files. Use up to 60 letters, digits, spaces, - and _.")
    return load(name, scale, overrides, chosen, num_seeds, table)


def run(
    grid: Grid | str | Path | Mapping[str, Any],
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

    `grid` comes from `load_grid`, or is what that takes. `out` defaults to `runs/GRID[-SCALE]`. The keywords are the
    flags of `cgjax launch`. Bad input raises `InputError`, and a full disk or a failed device raises `LaunchError`.
    """
    for name, count in {"runs_per_program": runs_per_program, "devices_per_run": devices_per_run}.items():
        if count is not None and count < 1:
            raise InputError(f"{name} must be at least 1, not {count}.")
    options = Options(runs_per_program, devices_per_run, checkpoint_minutes, keep_weights, tensorboard, deterministic)
    loaded = grid if isinstance(grid, Grid) else load_grid(grid)
    return launch(loaded, out or loaded.default_store, options)


def evaluate(
    store: str | Path,
    examples: Any,
    name: str,
    *,
    columns: str = "",
    target_lists: Literal["words", "references", "text"] | None = None,
    beams: int = 1,
    strategy: "Strategy | None" = None,
    metrics: str | Path | None = None,
    trust_code: bool = False,
) -> "pd.DataFrame":
    """Do what `cgjax evaluate` does, for a file or a data frame of `examples`. Return the store's results."""
    from cgjax.commands.shared.evaluating import evaluate_store

    evaluate_store(
        str(store),
        Path(to_toml_value(examples, "examples")),
        name,
        Reading(tuple(listed(columns)), target_lists=target_lists),
        strategy=choose_strategy(beams, strategy, "beams"),
        metrics=Path(metrics) if metrics else None,
        trust_code=trust_code,
    )
    return cganalysis.open_store(store).results()


def load_model(store: str | Path, run: str | None = None, *, trust_code: bool = False) -> LoadedModel:
    """Return a saved model, given its store and its run's name in the results, or given its own folder.

    A model that is a Python file is run only with `trust_code`.
    """
    return LoadedModel(str(store), run, trust_code)
