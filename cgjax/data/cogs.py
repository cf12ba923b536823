"""COGS (Kim and Linzen, 2020)."""

import re

import numpy as np

from cgjax.data.dataset import Dataset, Example
from cgjax.data.downloads import Download, fetch

URL = "https://raw.githubusercontent.com/najoungkim/COGS/165a7b669eade971fa47bf568a2e51925360fed8/data"
FILES = {
    split: Download(f"cogs/{split}.tsv", f"{URL}/{split}.tsv", sha256)
    for split, sha256 in {
        "train": "220b3804b562c0156ee986eff1bdd15c27e52142549362a64f57baf86e304c78",
        "dev": "ab66388a309c7ac1ad210c781a6a0ce12281a9ef24619a12422a752cef61bc21",
        "test": "68f8e51e9f6d9cd22d64efe68dd21d7ea5ba327e9a2359481030161aea757035",
        "gen": "d013d9eee0bafc153f8decc85f42814ac97260f84964d980e1e2b84577b82361",
    }.items()
}
DEEPEST_EASY = 3


def depth(logical_form: str) -> int:
    """The number of distinct variables `x _ i`."""
    return len(set(re.findall(r"x _ (\d+)", logical_form)))


def load(pool: str) -> Dataset:
    splits = {split: _read(file) for split, file in FILES.items()}
    easy = np.array([depth(example.target) <= DEEPEST_EASY for example in splits["train"]])
    chosen = {"easy": easy, "hard": ~easy, "all": np.ones_like(easy)}[pool]
    return Dataset("cogs", splits, np.flatnonzero(chosen))


def _read(file: Download) -> list[Example]:
    rows = (line.split("\t") for line in fetch(file).decode().splitlines())
    return [
        Example(source, target, category, file.name, line)
        for line, (source, target, category) in enumerate(rows, start=1)
    ]
