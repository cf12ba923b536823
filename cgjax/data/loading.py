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

TAKEN = re.compile(r"gen|dev|test|pairs|benchmark|pool|seen|(train|constant|curve|manifest|rollout|overlap)(_.*)?|")
"""Names that a further evaluation set cannot have, as its columns or arrays would be taken for others."""


def load(data: Data, keeps_white_space: bool = False) -> Dataset:
    """Return the data set. The user's own data loses the training rows that are also evaluation rows."""
    if is_code(data.name):
        dataset, is_published = _custom(data, Path(str(data.name)), keeps_white_space)
    elif data.is_own:
        dataset = _own(data, data.name, keeps_white_space)
        is_published = type(dataset.benchmark) is not Benchmark
    else:
        benchmark = BENCHMARKS[str(data.name)](**data.benchmark_keys)
        dataset, is_published = Dataset.of(benchmark), True
    dataset = replace(dataset, is_published=is_published)
    if data.overlap == "remove" and not is_published:
        dataset = dataset.without_overlap()
    return dataset.holding_out(data.holdout)


def _own(data: Data, name: str | None, keeps_white_space: bool) -> Dataset:
    """Load the user's files or TFDS source. Without a `name`, it is named after its training file, or by TFDS."""
    reading = files.Reading.of(data, keeps_white_space)
    if data.tfds:
        return tfds.load(data.tfds, listed(data.tfds_splits), name, reading)
    main, *others = map(Path, data.evaluation_files)
    given = {"train": data.train, "gen": main, "dev": data.dev, "test": data.test}
    paths, further = {split: Path(path) for split, path in given.items() if path}, _by_name(others)
    return replace(files.load(name or _stem(paths["train"]), paths | further, reading), further=tuple(further))


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _by_name(paths: Sequence[Path]) -> dict[str, Path]:
    """Name each further evaluation set after its file, and after its folder too if two files have one name."""
    stems = [_stem(path) for path in paths]
    named: dict[str, Path] = {}
    for stem, path in zip(stems, paths, strict=True):
        words = re.findall(r"[^\W_]+", (f"{path.parent.name} {stem}" if stems.count(stem) > 1 else stem).lower())
        name = "_".join(["eval", *words] if TAKEN.fullmatch("_".join(words)) else words)
        named[f"{name}_{len(named) + 1}" if name in named else name] = path
    return named


def _custom(data: Data, path: Path, keeps_white_space: bool) -> tuple[Dataset, bool]:
    """Return the data set, and whether its splits are those of a published benchmark."""
    benchmark = custom.load(path, data.benchmark_keys, files_named=data.is_own)
    if data.is_own:
        dataset = replace(_own(data, benchmark.name, keeps_white_space), benchmark=benchmark)
    else:
        dataset = Dataset.of(benchmark, custom.splits(benchmark, path, keeps_white_space))
    custom.check(benchmark, dataset.splits, path)
    return dataset, not data.is_own and type(benchmark).splits.__module__.startswith("cgjax.")
