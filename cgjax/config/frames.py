"""Turns Python's values into those of a grid file. A data frame becomes a file in the cache, named by its content."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from cganalysis.store.layout import write_file
from cgjax.cache import cache_folder
from cgjax.data.columns import ROLES
from cgjax.errors import InputError

FRAMES = "frames"


def to_toml_value(value: Any, key: str = "", names: Counter[str] | None = None) -> Any:
    """Return the value with its paths, ranges, NumPy values and data frames as strings, lists and numbers.

    `key` is the value's dotted key. `names` counts the frames so far, so that those of one key get different names.
    """
    names = Counter() if names is None else names
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "columns") and hasattr(value, "__arrow_c_stream__"):
        name = key.rpartition(".")[2]
        names[name] += 1
        return _save_frame(value, key, name if names[name] == 1 else f"{name}-{names[name]}")
    if isinstance(value, Mapping):
        return {str(name): to_toml_value(item, f"{key}.{name}".lstrip("."), names) for name, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [to_toml_value(item, key, names) for item in value]
    return value


def _save_frame(frame: Any, key: str, name: str) -> str:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        table = pa.table(frame)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"{key}: the data frame cannot be read ({error}). Give each column one name, and values of one type."
        ) from None
    # A shuffled frame brings its index as a column.
    columns = [column for column in table.column_names if not column.startswith("__index_level_")]
    is_unnamed = columns == [str(position) for position in range(len(columns))]
    if is_unnamed and len(columns) <= len(ROLES):
        table = table.select(columns).rename_columns(ROLES[: len(columns)])
    sink = pa.BufferOutputStream()
    parquet.write_table(table, sink)
    content = sink.getvalue().to_pybytes()
    path = cache_folder(FRAMES) / hashlib.sha256(content).hexdigest()[:16] / f"{name}.parquet"
    write_file(path, content)
    return str(path)
