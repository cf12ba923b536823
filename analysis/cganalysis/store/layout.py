"""Where things are in a store, on a disk or in a bucket, and how to read a checkpoint without Orbax or JAX."""

import json
import os
import re
import shutil
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

import numpy as np

from cganalysis.io.errors import InputError

FORMAT_VERSION = 1
COPY_BLOCK_BYTES = 2**24

# The contents of a store. docs/store.md describes each.
MARKER = "store.json"
RUNS, SETS, WEIGHTS, STATES = "runs", "sets", "weights", "states"
EVALUATIONS, USER_METRICS, TENSORBOARD = "evaluations", "metrics", "tensorboard"
GRIDS, COMMANDS, LAUNCHES = "grids", "commands", "launches"
CHECKPOINTS, SCHEDULES, WORKERS = "checkpoints", "schedules", "workers"
RESULTS, GROUPS, REPORT, METHODS = "results.csv", "groups.csv", "report.html", "methods.txt"
FIGURES, TABLES = "figures", "tables"
DERIVED = RESULTS, GROUPS, REPORT, METHODS, FIGURES, TABLES
"""What a report writes."""
STORED = RUNS, SETS, WEIGHTS, STATES, EVALUATIONS, GRIDS, COMMANDS, LAUNCHES, CHECKPOINTS, SCHEDULES, WORKERS
CONTENTS = *DERIVED, *STORED
"""A folder that has one of these, and no marker, cannot become a store."""

# The contents of an Orbax checkpoint.
ARRAYS, RECORD, COMMIT = "arrays", "_CHECKPOINT_METADATA", "commit_success.txt"

RUN_NAME = r"[0-9a-f]{16}-\d+"
GREEDY_DECODING = "greedy decoding"
"""The `decoding` of a set's scores, unless they name another."""
COLOURS = "red", "green", "blue"
"""The colours of the tabletop's blocks. A stored instruction is an index into these."""


def cell_of(run: str) -> str:
    """Return the id of a run's cell. A run's name is `CELL-SEED`."""
    return run.partition("-")[0]


def locate(folder: str | Path) -> Path:
    """Return a local path, or for `gs://` an `etils.epath` one, which has only a part of `Path`'s methods."""
    # A bucket's name that has passed through `Path` has lost a slash.
    address = re.fullmatch(r"([a-z][a-z0-9]+):/+(.*)", str(folder))
    if not address:
        return Path(os.path.expanduser(folder))
    scheme, location = address.groups()
    if scheme != "gs" or not location:
        raise InputError(f"{folder} is neither a local folder nor gs://BUCKET/FOLDER. Name one of those.")
    import fsspec
    from etils import epath

    # Other hosts write to the store, so a listing must never come from a cache.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    try:
        fsspec.get_filesystem_class("gcs")
    except ImportError:
        raise InputError(f"gs://{location} needs gcsfs. Install it with: pip install 'cgjax[gcs]'") from None
    return cast(Path, epath.Path(f"gs://{location}"))


def in_bucket(path: Path) -> bool:
    return str(path).startswith("gs://")


def buckets() -> Any:
    """Return the gcsfs file system. It retries after a transient error, or at the limit on an object's writes."""
    import fsspec

    return fsspec.filesystem("gcs")


def read_file(path: Path) -> bytes:
    """Read a file that may be replaced at any moment. From a bucket, that must take a single request."""
    return buckets().cat_file(str(path)) if in_bucket(path) else path.read_bytes()


def write_file(path: Path, content: bytes) -> None:
    """Write atomically: readers see the old content or the new, however many processes write at once."""
    if in_bucket(path):
        # Every host writes the same grid and the same sets, and an object takes only one write a second.
        with suppress(FileNotFoundError):
            if read_file(path) == content:
                return
        buckets().pipe_file(str(path), content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def copy_files(source: Path, target: Path) -> None:
    """Copy a folder from or to a disk or a bucket. Its commit file goes last."""
    if not in_bucket(target):
        target.mkdir(parents=True, exist_ok=True)
    for path in sorted(source.iterdir(), key=lambda path: path.name == COMMIT):
        if path.is_dir():
            copy_files(path, target / path.name)
            continue
        with path.open("rb") as reading, (target / path.name).open("wb") as writing:
            shutil.copyfileobj(reading, writing, COPY_BLOCK_BYTES)


@contextmanager
def local_copy(folder: Path) -> Iterator[Path]:
    """Yield the folder itself, or a temporary copy if it is in a bucket."""
    if not in_bucket(folder):
        yield folder.absolute()
        return
    with tempfile.TemporaryDirectory() as copy:
        copy_files(folder, Path(copy))
        yield Path(copy)


@contextmanager
def plainly_named(folder: Path) -> Iterator[Path]:
    """Yield a local folder's path, or a link to it if a library could read meaning into its name.

    Tensorstore refuses `..` and bytes that are not UTF-8, and Orbax takes `[` and `*` for a pattern.
    """
    resolved = folder.resolve()
    if re.fullmatch(r"(/[\w-][\w.-]*)+", str(resolved), re.ASCII) and ".__lock" not in str(resolved):
        yield resolved
        return
    with tempfile.TemporaryDirectory() as temporary:
        link = Path(temporary, "folder")
        link.symlink_to(resolved, target_is_directory=True)
        yield link


def whole_folders(parent: Path) -> list[Path]:
    """Return the folders of the runs, checkpoints or weights that were completely saved.

    On a disk they appear by an atomic rename. A bucket cannot rename, so there the commit file marks them.
    """
    paths = (path.parent for path in parent.glob(f"*/{COMMIT}")) if in_bucket(parent) else parent.glob("*")
    return sorted((path for path in paths if re.fullmatch(RUN_NAME, path.name)), key=str)


def check_version(folder: Path) -> None:
    """Refuse a folder that is no store, or whose format is newer than this code reads."""
    marker = folder / MARKER
    if not marker.is_file():
        inside = next(folder.glob(f"*/{MARKER}"), None)
        hint = f"Did you mean '{inside.parent}'?" if inside else "Name the --out folder of a launch."
        raise InputError(f"{folder} is not a cgjax store: it has no {MARKER}. {hint}")
    try:
        version = int(json.loads(read_file(marker))["format_version"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{marker} does not state a format_version. Restore it, or name another folder.") from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, and this cgjax reads up to {FORMAT_VERSION}. Upgrade cgjax."
        )


def run_folders(folder: Path) -> list[Path]:
    return whole_folders(folder / RUNS)


def evaluations(folder: Path) -> list[str]:
    """Return the names of the sets that saved models were scored on after their launch."""
    return sorted(path.name for path in (folder / EVALUATIONS).glob("*") if path.is_dir())


def evaluation(folder: Path, name: str) -> Path:
    return folder / EVALUATIONS / name


def set_file(folder: Path, name: str) -> Path:
    return folder / SETS / f"{name}.json.gz"


def tensorboard_folder(folder: Path, run: str, label: str) -> Path:
    """Return where a run's curves go. TensorBoard shows the path, so it begins with the cell's label."""
    cell, _, seed = run.partition("-")
    return folder / TENSORBOARD / f"{label}_{cell[:6]}" / f"seed={seed}"


def read_grid(path: Path) -> dict[str, Any]:
    try:
        return json.loads(read_file(path))
    except (OSError, ValueError):
        raise InputError(f"{path} is damaged. Delete it: it holds no result, and a launch writes it anew.") from None


def read_grids(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the record of the latest launch of each grid and scale in a store."""
    return {path.stem: read_grid(path) for path in sorted((folder / GRIDS).glob("*.json"), key=str)}


def read_record(checkpoint: Path) -> dict[str, Any]:
    try:
        return json.loads((checkpoint / RECORD).read_bytes())["custom_metadata"]
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(checkpoint, error) from None


def saved_at(checkpoint: Path) -> int:
    """Return when a checkpoint was written, in nanoseconds. A copy has the time of its original."""
    return json.loads((checkpoint / RECORD).read_bytes()).get("commit_timestamp_nsecs") or 0


def read_arrays(checkpoint: Path, wanted: Callable[[str], bool] = lambda _: True) -> dict[str, np.ndarray]:
    """Return the wanted arrays by name. Orbax cannot save an empty array, so any other name gives an empty one."""
    try:
        with local_copy(checkpoint / ARRAYS) as local, plainly_named(local) as folder:
            return defaultdict(lambda: np.empty(0), _read_arrays(folder, wanted))
    except (OSError, ValueError, KeyError) as error:
        raise _damaged(checkpoint, error) from None


def _read_arrays(folder: Path, wanted: Callable[[str], bool]) -> dict[str, np.ndarray]:
    import tensorstore as ts

    # Where Orbax did not index the writer's part, the arrays are in that part alone.
    part = folder if (folder / "manifest.ocdbt").exists() else folder / "ocdbt.process_0"
    base = {"driver": "ocdbt", "base": {"driver": "file", "path": f"{part}/"}}
    context = ts.Context()
    entries = json.loads((folder / "_METADATA").read_bytes())["tree_metadata"].values()
    names = filter(wanted, (entry["key_metadata"][0]["key"] for entry in entries))
    opening = {name: ts.open({"driver": "zarr3", "kvstore": base | {"path": name}}, context=context) for name in names}
    reading = {name: future.result().read() for name, future in opening.items()}
    return {name: future.result() for name, future in reading.items()}


def _damaged(checkpoint: Path, error: Exception) -> InputError:
    first_line = str(error).partition("\n")[0][:200]
    return InputError(
        f"{checkpoint} cannot be read ({type(error).__name__}: {first_line}). Nothing was "
        "changed. Restore it from a copy, or move it out of the store and keep it: a launch then trains that run again."
    )
