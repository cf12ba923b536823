"""Loads the data set that a `[data]` table names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cgjax.data import custom, files, tfds
from cgjax.data.benchmark import Benchmark
from cgjax.data.dataset import Dataset
from cgjax.data.registry import BENCHMARKS
from cgjax.data.settings import Data, is_code, listed

RESERVED_SET_NAME = re.compile(
    r"gen|dev|test|pairs|benchmark|pool|seen|(train|constant|curve|manifest|rollout|overlap)(_.*)?|"
)
"""Names that a further evaluation set cannot have, as its columns or arrays would be taken for others."""


def load(data: Data, keeps_white_space: bool = False) -> Dataset:
    """Return the data set. The user's own data loses the training rows that are also evaluation rows."""
    if is_code(data.name):
        dataset = _load_custom(data, Path(str(data.name)), keeps_white_space)
    elif data.is_own:
        dataset = _load_own(data, data.name, keeps_white_space)
        is_benchmark = type(dataset.benchmark) is not Benchmark  # As TFDS's SCAN and CFQ are.
        dataset = replace(dataset, is_published=is_benchmark)
    else:
        benchmark = BENCHMARKS[str(data.name)](**data.benchmark_keys)
        dataset = replace(Dataset.of(benchmark), is_published=True)
    if data.overlap == "remove" and not dataset.is_published:
        dataset = dataset.remove_overlap()
    return dataset.hold_out(data.holdout)


def _load_own(data: Data, name: str | None, keeps_white_space: bool) -> Dataset:
    """Load the user's files or TFDS source. Without a `name`, it is named after its training file, or by TFDS."""
    reading = files.Reading.of(data, keeps_white_space)
    if data.tfds:
        return tfds.load(data.tfds, listed(data.tfds_splits), name, reading)
    main, *others = map(Path, data.evaluation_files)
    given = {"train": data.train, "gen": main, "dev": data.dev, "test": data.test}
    paths = {split: Path(path) for split, path in given.items() if path}
    further = _name_further_sets(others)
    dataset = files.load(name or _strip_suffixes(paths["train"]), paths | further, reading)
    return replace(dataset, further=tuple(further))


def _strip_suffixes(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _name_further_sets(paths: Sequence[Path]) -> dict[str, Path]:
    """Name each further evaluation set after its file, and after its folder too if two files have one name."""
    stems = [_strip_suffixes(path) for path in paths]
    named: dict[str, Path] = {}
    for stem, path in zip(stems, paths, strict=True):
        title = f"{path.parent.name} {stem}" if stems.count(stem) > 1 else stem
        words = re.findall(r"[^\W_]+", title.lower())
        if RESERVED_SET_NAME.fullmatch("_".join(words)):
            words.insert(0, "eval")
        if "_".join(words) in named:
            words.append(str(len(named) + 1))
        named["_".join(words)] = path
    return named


def _load_custom(data: Data, path: Path, keeps_white_space: bool) -> Dataset:
    benchmark = custom.load(path, data.benchmark_keys, files_named=data.is_own, reserved_keys=Data.model_fields)
    if data.is_own:
        dataset = replace(_load_own(data, benchmark.name, keeps_white_space), benchmark=benchmark)
    else:
        dataset = Dataset.of(benchmark, custom.read_splits(benchmark, path, keeps_white_space))
        inherits_splits = type(benchmark).splits.__module__.startswith("cgjax.")
        dataset = replace(dataset, is_published=inherits_splits)
    custom.check(benchmark, dataset.splits, path)
    return dataset
