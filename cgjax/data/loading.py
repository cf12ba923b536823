"""Loads the data set that a `[data]` table names."""

from dataclasses import replace
from pathlib import Path

from cganalysis.io.text import UTF8
from cgjax.data import cogs, custom, files, tfds
from cgjax.data.cfq import Cfq
from cgjax.data.dataset import Dataset
from cgjax.data.gscan import Gscan
from cgjax.data.recogs import Recogs
from cgjax.data.scan import Scan
from cgjax.data.settings import Data, is_code, listed
from cgjax.data.tabletop import Tabletop


def load(data: Data) -> Dataset:
    return _named(data).holding_out(data.holdout)


def _named(data: Data) -> Dataset:
    if is_code(data.name):
        return _custom(data, Path(str(data.name)))
    if data.is_own:
        return _own(data, data.name)
    split, pairs, path = str(data.split), str(data.pairs), Path(data.path) if data.path else None
    match data.name:
        case "cogs":
            return cogs.load(data.pool, pairs)
        case "recogs":
            return Dataset.of(Recogs(str(data.variant), pairs, data.official))
        case "scan":
            return Dataset.of(Scan(split, data.official))
        case "gscan":
            return Dataset.of(Gscan(split, data.official, path))
        case "tabletop":
            return Dataset.of(Tabletop(data.dimension or 0))
        case _:
            return Dataset.of(Cfq(data.split, pairs, data.official, path))


def _own(data: Data, name: str | None) -> Dataset:
    """Load the user's files or TFDS source. Without a `name`, it is named after its training file, or by TFDS."""
    if data.tfds:
        return tfds.load(data.tfds, listed(data.columns), listed(data.tfds_splits), name)
    given = {"train": data.train, "gen": data.eval, "dev": data.dev, "test": data.test}
    paths = {split: Path(path) for split, path in given.items() if path}
    name = name or Path(paths["train"].name.removesuffix(".gz")).stem
    return files.load(name, paths, listed(data.columns), data.encoding or UTF8)


def _custom(data: Data, path: Path) -> Dataset:
    benchmark = custom.load(path, files_named=data.is_own)
    if data.is_own:
        dataset = replace(_own(data, benchmark.name), benchmark=benchmark)
    else:
        dataset = Dataset.of(benchmark, custom.splits(benchmark, path))
    custom.check(benchmark, dataset.splits, path)
    return dataset
