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
    """Load `NAME[/CONFIG][:VERSION]` from below `TFDS_DATA_DIR`, or the folder of one version."""
    folder = _find_folder(source)
    builder = _open_builder(folder)
    kind = "" if reading.columns else builder.name  # Other columns would not be the benchmark's task.
    benchmark, make_example = KNOWN.get(kind, (Benchmark, None))
    wanted = reading.columns or _find_supervised_columns(builder)
    splits = {}
    for ours, theirs in _choose_splits(list(builder.info.splits), split_names, kind, folder).items():
        rows = _read_examples(builder, theirs, wanted, reading.target_lists, f"{folder} ({theirs})")
        if make_example:
            rows = [make_example(row.source, row.target, row.file, row.line) for row in rows]
        splits[ours] = rows
    if not reading.keeps_white_space:
        splits = white_space.collapse(splits)
    return Dataset(name or builder.name, splits, np.arange(len(splits["train"])), benchmark())


def _find_folder(source: str) -> Path:
    root = Path(os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets").expanduser()
    if Path(source).is_absolute() and (Path(source) / INFO).is_file():
        return Path(source)
    folder = root / source.replace(":", "/")
    if (folder / INFO).is_file():
        return folder
    versions = [info.parent for info in folder.glob(f"*/{INFO}") if VERSION.fullmatch(info.parent.name)]
    if versions:
        return max(versions, key=lambda path: tuple(map(int, path.name.split("."))))
    infos = [*root.glob(f"*/*/{INFO}"), *root.glob(f"*/*/*/{INFO}")]  # NAME/VERSION, or NAME/CONFIG/VERSION.
    prepared = sorted({info.parents[1].relative_to(root).as_posix() for info in infos})
    hint = f"{suggest(source, prepared)} " if prepared else ""
    raise InputError(
        f"data.tfds = '{source}' is neither a data set prepared in {root}, nor a folder with a {INFO}. {hint}"
        "cgjax only reads what is prepared: run `tfds build NAME/CONFIG` first, or set TFDS_DATA_DIR."
    )


def _open_builder(folder: Path) -> Any:
    try:
        from tensorflow_datasets.core.read_only_builder import builder_from_directory
    except ImportError as error:
        raise InputError(f"data.tfds needs {error.name}. Install it with: pip install 'cgjax[tfds]'.") from None
    try:
        return builder_from_directory(folder)
    except Exception as error:  # TFDS passes on whatever its parsers raise.
        raise _damage_error(str(folder), error) from None


def _find_supervised_columns(builder: Any) -> Sequence[str]:
    """Return the source's and the target's columns, if the data set declares one of each."""
    keys = builder.info.supervised_keys
    return keys if keys and len(keys) == 2 and all(isinstance(key, str) for key in keys) else ()


def _choose_splits(available: Sequence[str], given: Sequence[str], kind: str, folder: Path) -> dict[str, str]:
    """Map each of our split names to TFDS's."""
    if not given:
        held_out = [name for name in ("test", "validation") if name in available] or ["test"]
        if kind == "cfq":  # Its validation split is as far from train as its test split is, so it cannot serve as dev.
            held_out = held_out[:1]
        given = ["train", *held_out]
    for name in given:
        if name not in available:
            raise InputError(
                f"{folder} has no split '{name}', only {', '.join(available)}. Name the training and the evaluation "
                'split, as in data.tfds_splits = "train, test".'
            )
    return dict(zip(("train", "gen", "dev"), given, strict=False))


def _read_examples(
    builder: Any, split: str, wanted: Sequence[str], target_lists: str | None, file: str
) -> list[Example]:
    """Return a split's examples. An example's line is its place in the split, from 1."""
    labels = {name: feature for name, feature in builder.info.features.items() if getattr(feature, "names", None)}
    examples, chosen = [], None
    for line, record in enumerate(_read_records(builder, split, file), start=1):
        flat, where = json_rows.flatten(record), f"{file}, record {line}"
        if chosen is None:
            names = list(flat)
            chosen = [[names[place] for place in own] for own in columns.require(names, wanted, file)]
        values = [[_to_strings(flat[name], labels.get(name), where) for name in own] for own in chosen]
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


def _to_strings(value: Any, label: Any, where: str) -> list[str]:
    """Return the items of a feature's value as text. `label` is the feature, if it names its classes."""

    def to_string(item: Any) -> str:
        if label:
            return label.int2str(item) if item >= 0 else ""
        return item.decode() if isinstance(item, bytes) else str(item)

    try:
        return [to_string(item) for item in np.ravel(np.array(value, object))]
    except UnicodeDecodeError:
        raise InputError(f"{where}: a value is not UTF-8 text. Choose other features with data.columns.") from None


def _read_records(builder: Any, split: str, file: str) -> Iterator[Mapping[str, Any]]:
    info, count = builder.info, 0
    try:
        if info.file_format is None or info.file_format.value == "tfrecord":
            raw = (record for path in info.splits[split].filepaths for record in _read_tfrecords(Path(path)))
            found = map(info.features.deserialize_example_np, raw)
        else:
            found = iter(builder.as_data_source(split))
        for record in found:
            count += 1
            yield record
    except Exception as error:  # As in `_open_builder`.
        raise _damage_error(file, error) from None
    expected = info.splits[split].num_examples
    if count != expected:
        raise InputError(f"{file} holds {count:,} of its {expected:,} examples. Prepare the data set again.")


def _read_tfrecords(path: Path) -> Iterator[bytes]:
    """Read TFDS's default format, for which it needs TensorFlow: a length and a payload, each with a checksum."""
    with path.open("rb") as file:
        while file.peek():
            length, _ = struct.unpack("<QI", file.read(12))
            yield file.read(length)
            struct.unpack("<I", file.read(4))  # This fails if the file is cut short.


def _damage_error(place: str, error: Exception) -> InputError:
    cause = str(error).strip().partition("\n")[0][:200]
    return InputError(f"Cannot read {place} ({type(error).__name__}: {cause}). Prepare the data set again.")
