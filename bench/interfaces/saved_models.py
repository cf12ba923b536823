"""Two saved models, each with examples of which it gets every other one right. They are made once."""

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from bench.interfaces.checkout import launch_arguments, write_grid
from bench.interfaces.generators import PREFIX, T5_SMALL, Request
from bench.interfaces.race import AGAINST, OURS
from bench.interfaces.workbench import Workbench
from bench.workers import CORES

T5_LIMIT = 128
SMALL_MODEL = {
    "data.name": "cogs",
    "data.pool": "easy",
    "select.n_unique": 4000,
    "model.name": "tiny",
    "train.batch_size": 16,
    "train.learning_rate": 2.5e-3,
    "train.dropout": 0.0,
}
SAME_RUNS = dict.fromkeys(("select.seed", "train.init_seed", "train.order_seed", "train.dropout_seed"), 42)


class Example(NamedTuple):
    source: str
    target: str


@dataclass(frozen=True)
class SavedRuns:
    """A store of runs that all have the same weights."""

    folder: Path
    limit: int
    """The most tokens in an output of `predict`."""
    ctranslate2: Path | None = None

    @property
    def store(self) -> Path:
        return self.folder / "store"

    @property
    def runs(self) -> list[Path]:
        return sorted(record.parent for record in self.store.glob("weights/*/model.json"))

    @property
    def examples(self) -> list[Example]:
        return read_examples(self.folder / "half-right.tsv")


def t5_translator(bench: Workbench) -> SavedRuns:
    """Return the unchanged T5-small, with sentences of COGS's test set to put into German."""

    def convert(folder: Path) -> None:
        with bench.workers(
            "ctranslate2.converters:TransformersConverter", T5_SMALL, None, ["tokenizer.json"]
        ) as worker:
            worker.call("convert", str(folder / "model"))

    converted = bench.made_once("ctranslate2", convert) / "model"

    def make(folder: Path) -> None:
        sources = [example.source for example in cogs("test")[: bench.size(1000, 8)]]
        with bench.workers("bench.interfaces.generators:CTranslate2", converted) as translator:
            requests = [Request(source, T5_LIMIT) for source in sources]
            (outputs,) = translator.call("generate", requests, 32, CORES, 1).results
        examples = list(map(Example, sources, spoil_every_other(outputs)))
        write_examples(folder / "half-right.tsv", examples)
        settings = {
            "data.train": str(write_examples(folder / "train.tsv", [Example("Good morning .", "Guten Morgen.")])),
            "data.eval": str(folder / "half-right.tsv"),
            "data.eval_limit": 1,
            "data.prefix": PREFIX,
            "model.name": "t5-small",
            "train.batch_size": 1,
            "train.updates": 0,
        }
        _launch(bench, folder, settings, runs=bench.size(2, 1))

    return SavedRuns(bench.made_once("t5-translator", make), T5_LIMIT, converted)


def small_parser(bench: Workbench) -> SavedRuns:
    """Return `tiny`, trained on COGS, with test examples that it gets right and longer ones of gen that it does not."""

    def make(folder: Path) -> None:
        import cganalysis

        sizes = {"train.updates": bench.size(3000, 1500), "data.eval_limit": bench.size(2400, 200)}
        _launch(bench, folder, SMALL_MODEL | SAME_RUNS | sizes, runs=bench.size(4, 1))
        store, half = cganalysis.open_store(folder / "store"), bench.size(1000, 4)
        run = next(iter(store.records))
        right = store.examples(run, "test").query("em == 1").sample(half, random_state=0)
        wrong = store.examples(run, "gen").query("em == 0").sample(half, random_state=0)
        pairs = zip(right.itertuples(), wrong.itertuples(), strict=True)
        write_examples(folder / "half-right.tsv", [Example(row.source, row.target) for pair in pairs for row in pair])

    return SavedRuns(bench.made_once("small-parser", make), limit=512)


def spoil_every_other(outputs: Sequence[str]) -> list[str]:
    """Return golds. Every other one leaves its output at a random word, for another output of about its length."""
    chance, golds = random.Random(0), list(outputs)
    by_length = sorted(dict.fromkeys(outputs), key=len)
    neighbours = dict(zip(by_length, [*by_length[1:], by_length[-2]], strict=True))
    for index in range(1, len(outputs), 2):
        own, other = outputs[index].split(), neighbours[outputs[index]].split()
        spliced = [own[:kept] + other[kept:] for kept in range(len(own))]
        golds[index] = " ".join(chance.choice([words for words in spliced if words != own]))
    return golds


def cogs(split: str) -> list[Example]:
    """Return a split's sentences and their logical forms, without the primitives."""
    import cgjax
    from cgjax.planning.requests import RequestLoader

    rows = RequestLoader().load(cgjax.load_grid("e5").cells[0].settings).dataset.splits[split]
    return [Example(row.source, row.target) for row in rows if row.category != "primitive"]


def write_examples(path: Path, examples: Iterable[Sequence[str]]) -> Path:
    path.write_text("".join(f"{source}\t{target}\n" for source, target in [Example._fields, *examples]), "utf-8")
    return path


def read_examples(path: Path) -> list[Example]:
    return [Example(*line.split("\t")) for line in path.read_text("utf-8").splitlines()[1:]]


def _launch(bench: Workbench, folder: Path, settings: Mapping[str, Any], runs: int) -> None:
    """The other checkout launches, if there is one. It is taken to be the older, whose stores both can read."""
    grid = write_grid(folder / "grid.toml", {"train.curve_points": 0, **settings})
    checkout = bench.checkouts.get(AGAINST, bench.checkouts[OURS])
    checkout.python(*launch_arguments(grid, runs, "--keep-weights", "--out", folder / "store"))
