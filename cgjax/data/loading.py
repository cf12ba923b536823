"""From a `[data]` table to its data set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from cgjax.data import cogs, custom
from cgjax.data.cfq import Cfq
from cgjax.data.dataset import Dataset
from cgjax.data.gscan import Gscan
from cgjax.data.recogs import Recogs
from cgjax.data.scan import Scan
from cgjax.data.settings import Data, is_code
from cgjax.data.tabletop import Tabletop


def load(data: Data) -> Dataset:
    return _named(data).holding_out(data.holdout)


def _named(data: Data) -> Dataset:
    if is_code(data.name):
        return _custom(data, Path(str(data.name)))
    if data.is_own:
        return data.load_own(data.name)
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


def _custom(data: Data, path: Path) -> Dataset:
    benchmark = custom.load(path, files_named=data.is_own)
    if data.is_own:
        dataset = replace(data.load_own(benchmark.name), benchmark=benchmark)
    else:
        splits = custom.splits(benchmark, path)
        dataset = Dataset(benchmark.name, splits, np.arange(len(splits["train"])), benchmark)
    custom.check(benchmark, dataset.splits, path)
    return dataset
