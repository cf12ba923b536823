"""The runs' learning curves: from their stores, or from the `curves.csv` beside a copy of a store's small files."""

from functools import lru_cache
from pathlib import Path

import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.io.tables import parse_table
from cganalysis.io.text import read_text
from cganalysis.results.runs import Runs
from cganalysis.results.sources import Sources

CURVES_FILE = "curves.csv"
DIGITS = 6
"""The significant digits of a value in that file."""


def load_curves(runs: Runs) -> pd.DataFrame:
    """Return a row for each curve point of each run: `run`, `update`, and the columns of `Store.curves`."""
    stores, copied = runs.sources.store_of, _read_copies(runs.sources)
    frames = []
    for run in runs.frame.get("run", ()):
        points = stores[run].curves(run) if run in stores else copied.get(run)
        if points is not None and len(points):
            frames.append(points.assign(run=run))
    if not frames:
        return pd.DataFrame(columns=["run", "update"])
    curves = pd.concat(frames, ignore_index=True).astype({"update": int})
    return curves[["run", "update", *curves.columns.drop(["run", "update"])]]


def save_curves(curves: pd.DataFrame, path: Path) -> None:
    """Write what `load_curves` returned as a CSV file."""
    if curves.empty:
        raise InputError(f"These runs have no curves to write to {path}. Name the --out folder of their launch.")
    try:
        curves.to_csv(path, index=False, float_format=f"%.{DIGITS}g", lineterminator="\n")
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. Name a file in a folder that exists."
        ) from None


@lru_cache(maxsize=1)
def _read_copies(sources: Sources) -> dict[str, pd.DataFrame]:
    """Return the points of each run in the copies' files, by the run's name."""
    by_run = {}
    for copy in sources.metadata:
        path = copy.folder / CURVES_FILE
        if copy not in sources.stores and path.exists():
            for run, points in _read_file(path).groupby("run"):
                by_run[str(run)] = points.drop(columns="run").sort_values("update")
    return by_run


def _read_file(path: Path) -> pd.DataFrame:
    table = parse_table(read_text(path), path)
    remedy = "Write it again with `cganalysis dynamics STORE --save-curves FILE`."
    if not {"run", "update"} <= set(table.names):
        raise InputError(f"{path} needs the columns run and update. {remedy}")
    curves = pd.DataFrame({name: table.text(name) if name == "run" else table.numbers(name) for name in table.names})
    faulty = curves["update"].isna() | curves.duplicated(["run", "update"])
    if faulty.any():
        raise InputError(f"{table.origins[int(faulty.argmax())]}: the update is missing, or repeats another. {remedy}")
    return curves
