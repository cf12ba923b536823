"""The rows that time a whole command from outside. They have no peer but another checkout."""

import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from bench.interfaces import generation
from bench.interfaces.checkout import Checkout, launch_arguments, write_grid
from bench.interfaces.race import Race, Timing
from bench.interfaces.saved_models import Example, cogs, t5_translator, write_examples
from bench.interfaces.workbench import Workbench

SMALL_STUDY = {"model.name": "tiny", "train.batch_size": 16, "train.learning_rate": 2.5e-3}
LONGEST_SHORT_TARGET = 40


def cold(bench: Workbench, *arguments: Any) -> Race:
    """Time Python with an empty cache."""

    def time_cold(checkout: Checkout) -> Timing:
        with tempfile.TemporaryDirectory() as cache:
            return _noting_programs(replace(checkout, cache=Path(cache)), *arguments)

    return Race(bench.for_each_checkout(time_cold), cold=True)


def warm(bench: Workbench, *arguments: Any) -> Race:
    return Race(bench.for_each_checkout(lambda checkout: checkout.warm_python(*arguments)))


def t5_start(bench: Workbench) -> Race:
    settings = "select.n_unique=1000", "train.batch_size=16", "train.updates=2", "train.curve_points=0"
    return cold(bench, *_e5_cell(bench, 2, *settings, "data.eval_limit=1"))


def e5_cell(bench: Workbench) -> Race:
    settings = "select.n_unique=500", "train.updates=8", "train.warmup=0", "data.eval_limit=21"
    return cold(bench, *_e5_cell(bench, bench.size(5, 1), *settings))


def quickstart(bench: Workbench) -> Race:
    shorter = ("--set", "train.updates=5", "--set", "data.eval_limit=4") if bench.rehearsal else ()
    return cold(bench, *launch_arguments("quickstart", bench.size(5, 1), *shorter))


def small_launch(bench: Workbench) -> Race:
    return cold(bench, *launch_arguments(_small_study(bench), bench.size(10, 1)))


def small_run(bench: Workbench) -> Race:
    code = f"import cgjax; cgjax.run(cgjax.load_grid({str(_small_study(bench))!r}, num_seeds={bench.size(10, 1)}))"
    return cold(bench, "-c", code)


def dry_run(grid: str) -> Callable[[Workbench], Race]:
    return lambda bench: warm(bench, "-m", "cgjax.launch", "--grid", grid, "--dry-run")


def load_model(bench: Workbench) -> Race:
    return warm(bench, "-c", f"import cgjax; cgjax.load_model({str(t5_translator(bench).runs[0])!r})")


def predict_command(bench: Workbench) -> Race:
    model = t5_translator(bench)
    return warm(bench, "-m", "cgjax", "predict", model.runs[0], model.examples[0].source)


def evaluate_command(bench: Workbench) -> Race:
    model = t5_translator(bench)
    file = write_examples(bench.folder / "some.tsv", model.examples[:100])
    return Race(bench.for_each_checkout(lambda checkout: generation.evaluate(checkout, model, file)))


@dataclass(frozen=True)
class AnotherFile:
    """A launch on one sample of COGS, after a launch on another that differs in its size, words and longest rows."""

    model: str

    def __call__(self, bench: Workbench) -> Race:
        rows, grids = _shuffled(cogs("train")), []
        held_out = write_examples(bench.folder / "held-out.tsv", rows[:8])
        for name, examples in (("first", rows[100:1100]), ("second", rows[2000:3100])):
            settings = {
                "data.train": str(write_examples(bench.folder / f"{name}.tsv", examples)),
                "data.eval": str(held_out),
                "model.name": bench.t5 if self.model == "t5-small" else self.model,
                "train.batch_size": 16,
                "train.updates": 4,
            }
            grids.append(write_grid(bench.folder / f"{name}.toml", settings))

        def time_second(checkout: Checkout) -> Timing:
            with tempfile.TemporaryDirectory() as cache:
                fresh = replace(checkout, cache=Path(cache))
                fresh.python(*launch_arguments(grids[0], 2))
                return _noting_programs(fresh, *launch_arguments(grids[1], 2))

        return Race(bench.for_each_checkout(time_second), cold=True)


def _noting_programs(checkout: Checkout, *arguments: Any) -> Timing:
    before = checkout.count_programs()
    timing = checkout.python(*arguments)
    return timing._replace(note=f"programs compiled: {checkout.count_programs() - before}")


def _e5_cell(bench: Workbench, seeds: int, *settings: str) -> tuple[Any, ...]:
    changes = "data.pool=easy", f"model.name={bench.t5}", *settings
    return launch_arguments("e5", seeds, *(f"--set={change}" for change in changes))


def _small_study(bench: Workbench) -> Path:
    short = _shuffled([row for row in cogs("train") if len(row.target.split()) <= LONGEST_SHORT_TARGET])
    settings = {
        "data.train": str(write_examples(bench.folder / "train.tsv", short[:800])),
        "data.eval": str(write_examples(bench.folder / "eval.tsv", short[800:1000])),
        "train.updates": bench.size(500, 5),
    }
    return write_grid(bench.folder / "small.toml", SMALL_STUDY | settings)


def _shuffled(rows: list[Example]) -> list[Example]:
    return random.Random(0).sample(rows, len(rows))
