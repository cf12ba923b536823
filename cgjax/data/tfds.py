"""A data set that tensorflow-datasets has already prepared. It is read without TensorFlow and without a network."""

import os
import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cganalysis.io import json_rows
from cganalysis.io.text import tidy
from cgjax.data import cfq, cfq_files, columns, records, scan, white_space
from cgjax.data.benchmark import Benchmark, Example
from cgjax.data.dataset import Dataset
from cgjax.data.files import Reading
from cgjax.errors import InputError, suggest

INFO = "dataset_info.json"
VERSION = re.compile(r"\d+\.\d+\.\d+")
KNOWN = {"scan": (scan.Scan, scan.example), "cfq": (cfq.Cfq, cfq_files.example)}
"""The sources that are benchmarks of cgjax's, each with the function that makes an example of a record's text."""


def load(source: str, split_names: Sequence[str], name: str | None, reading: Reading) -> Dataset:
    """`source` is `NAME[/CONFIG][:VERSION]` below `TFDS_DATA_DIR`, or the folder of one version."""
    folder = _folder(source)
    builder, wanted = _open(folder), reading.columns
    # Other columns would not be the benchmark's task.
    kind = "" if wanted else builder.name
    benchmark, make = KNOWN.get(kind, (Benchmark, None))
    keys = builder.info.supervised_keys
    if not wanted and keys and len(keys) == 2 and all(isinstance(key, str) for key in keys):
        wanted = keys
    splits = {}
    for ours, theirs in _splits(list(builder.info.splits), split_names, kind, folder).items():
        rows = _examples(builder, theirs, wanted, reading.target_lists, f"{folder} ({theirs})")
        splits[ours] = [make(row.source, row.target, row.file, row.line) if make else row for row in rows]
    if not reading.keeps_white_space:
        splits = white_space.collapse(splits)
    return Dataset(name or builder.name, splits, np.arange(len(splits["train"])), benchmark())


def _folder(source: str) -> Path:
    root = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    if Path(source).is_absolute() and (Path(source) / INFO).is_file():
        return Path(source)
    folder = root / source.replace(":", "/")
    if (folder / INFO).is_file():
        return folder
    versions = [info.parent for info in folder.glob(f"*/{INFO}") if VERSION.fullmatch(info.parent.name)]
    if versions:
        return max(versions, key=lambda path: tuple(map(int, path.name.split("."))))
    found = (info.parent for depth in ("*/*", "*/*/*") for info in root.glob(f"{depth}/{INFO}"))
    prepared = sorted({path.parent.relative_to(root).as_posix() for path in found})
    raise InputError(
        f"data.tfds = '{source}' is neither a data set prepared in {root}, nor a folder with a {INFO}. "
        + (f"{suggest(source, prepared)} " if prepared else "")
        + "cgjax only reads what is prepared: run `tfds build NAME/CONFIG` first, or set TFDS_DATA_DIR."
    )


def _open(folder: Path) -> Any:
    try:
        from tensorflow_datasets.core.read_only_builder import builder_from_directory
    except ImportError as error:
        raise InputError(f"data.tfds needs {error.name}. Install it with: pip install 'cgjax[tfds]'.") from None
    try:
        return builder_from_directory(folder)
    except Exception as error:  # TFDS passes on whatever its parsers raise.
        raise _damaged(str(folder), error) from None


def _splits(available: Sequence[str], given: Sequence[str], kind: str, folder: Path) -> dict[str, str]:
    """Map each of our split names to TFDS's."""
    if not given:
        held = [name for name in ("test", "validation") if name in available] or ["test"]
        # CFQ's validation split is as far from train as its test split is, so it cannot serve as dev.
        given = ["train", *held[: 1 if kind == "cfq" else 2]]
    for name in given:
        if name not in available:
            raise InputError(
                f"{folder} has no split '{name}', only {', '.join(available)}. Name the training and the evaluation "
                'split, as in data.tfds_splits = "train, test".'
            )
    return dict(zip(("train", "gen", "dev"), given, strict=False))


def _examples(builder: Any, split: str, wanted: Sequence[str], target_lists: str | None, file: str) -> list[Example]:
    """An example's line is its place in the split, from 1."""
    labels = {name: feature for name, feature in builder.info.features.items() if getattr(feature, "names", None)}
    examples, chosen = [], None
    for line, record in enumerate(_records(builder, split, file), start=1):
        flat, where = json_rows.flatten(record), f"{file}, record {line}"
        if chosen is None:
            names = list(flat)
            chosen = [[names[place] for place in own] for own in columns.require(names, wanted, file)]
        values = [[_strings(flat[name], labels.get(name), where) for name in own] for own in chosen]
        source, category = records.join_values(values[0], where), records.join_values(values[2], where)
        targets = records.read_targets(values[1], target_lists, where)
        if not (source and all(targets)):
            raise InputError(
                f"{where}: the {'target' if source else 'source'} is empty. If this split has no labels, choose "
                "another with data.tfds_splits."
            )
        examples += [Example(source, target, tidy(category), file, line) for target in targets]
    if not examples:
        raise InputError(f"{file} holds no examples. Choose another split with data.tfds_splits.")
    return examples


def _strings(value: Any, label: Any, where: str) -> list[str]:
    def written(item: Any) -> str:
        if label:
            return label.int2str(item) if item >= 0 else ""
        return item.decode() if isinstance(item, bytes) else str(item)

    try:
        return [written(item) for item in np.ravel(np.array(value, object))]
    except UnicodeDecodeError:
        raise InputError(f"{where}: a value is not UTF-8 text. Choose other features with data.columns.") from None


def _records(builder: Any, split: str, file: str) -> Iterator[Mapping[str, Any]]:
    info, count = builder.info, 0
    try:
        if info.file_format is None or info.file_format.value == "tfrecord":
            raw = (record for path in info.splits[split].filepaths for record in _tfrecords(Path(path)))
            found = map(info.features.deserialize_example_np, raw)
        else:
            found = iter(builder.as_data_source(split))
        for record in found:
            count += 1
            yield record
    except Exception as error:  # As in `_open`.
        raise _damaged(file, error) from None
    expected = info.splits[split].num_examples
    if count != expected:
        raise InputError(f"{file} holds {count:,} of its {expected:,} examples. Prepare the data set again.")


def _tfrecords(path: Path) -> Iterator[bytes]:
    """TFDS's default format, which it reads only with TensorFlow: a length and a payload, each with a checksum."""
    with path.open("rb") as file:
        while header := file.read(12):
            length, _ = struct.unpack("<QI", header)
            yield file.read(length)
            struct.unpack("<I", file.read(4))  # This fails if the file is cut short.


def _damaged(place: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0][:200]
    return InputError(f"Cannot read {place} ({type(error).__name__}: {cause}). Prepare the data set again.")
