"""From a `[data]` table to its data set."""

from pathlib import Path

from cgjax.data import cogs, files, scan
from cgjax.data.dataset import Dataset
from cgjax.data.settings import Data


def load(data: Data) -> Dataset:
    if data.train:
        paths = {"train": data.train, "gen": data.eval, "dev": data.dev, "test": data.test}
        name = data.name or Path(data.train.removesuffix(".gz")).stem
        dataset = files.load(name, {split: Path(path) for split, path in paths.items() if path})
    else:
        dataset = scan.load(data.split) if data.split else cogs.load(data.pool, data.pairs or "verb_role")
    return dataset.holding_out(data.holdout)
