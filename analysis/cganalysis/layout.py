"""Where things are in a store, and how to read one Orbax checkpoint without Orbax, which imports JAX."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cganalysis.errors import InputError

FORMAT_VERSION = 1
MARKER, RUNS, GRIDS, SETS, CHECKPOINTS = ("store.json", "runs", "grids", "sets", "checkpoints")
RESULTS, CATEGORIES, REPORT = "results.csv", "categories.csv", "report.html"
CONTENTS = RESULTS, CATEGORIES, REPORT, RUNS, GRIDS, SETS, CHECKPOINTS
ARRAYS = "arrays"


def check_version(folder: Path) -> None:
    marker = folder / MARKER
    if not marker.is_file():
        inside = next(folder.glob(f"*/{MARKER}"), None)
        hint = f"Did you mean '{inside.parent}'?" if inside else "Name the --out folder of a launch."
        raise InputError(f"{folder} is not a cgjax store: it has no {MARKER}. {hint}")
    try:
        version = int(json.loads(marker.read_bytes())["format_version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{marker} does not state a format_version. Restore it, or name another folder.") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, and this cgjax reads up to {FORMAT_VERSION}. Upgrade cgjax."
        )


def run_folders(folder: Path) -> list[Path]:
    """The stored runs. A save that is under way, or was cut short, has a longer name."""
    return sorted(path for path in (folder / RUNS).glob("*") if re.fullmatch(r"[0-9a-f]{16}-\d+", path.name))


def set_file(folder: Path, name: str) -> Path:
    return folder / SETS / f"{name}.json.gz"


def read_grid(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{path} is damaged. Delete it: it holds no result, and a launch writes it anew.") from None


def read_record(checkpoint: Path) -> dict[str, Any]:
    try:
        return json.loads((checkpoint / "_CHECKPOINT_METADATA").read_bytes())["custom_metadata"]
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(checkpoint, error) from None


def read_arrays(checkpoint: Path, wanted: Callable[[str], bool] = lambda _: True) -> dict[str, np.ndarray]:
    """The wanted arrays by name. Orbax cannot save an empty array, so any other name gives an empty one."""
    import tensorstore as ts

    folder = checkpoint.absolute() / ARRAYS
    base = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{folder}/"}}
    context = ts.Context()
    try:
        entries = json.loads((folder / "_METADATA").read_bytes())["tree_metadata"].values()
        names = filter(wanted, (entry["key_metadata"][0]["key"] for entry in entries))
        opening = {
            name: ts.open({"driver": "zarr3", "kvstore": base | {"path": name}}, context=context) for name in names
        }
        reading = {name: future.result().read() for name, future in opening.items()}
        return defaultdict(lambda: np.empty(0), {name: future.result() for name, future in reading.items()})
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(checkpoint, error) from None


def _damaged(checkpoint: Path, error: Exception) -> InputError:
    return InputError(
        f"{checkpoint} is damaged ({type(error).__name__}). Restore that folder, or delete it and launch again "
        "to retrain the one run."
    )
