"""The answer of `cganalysis power`."""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.commands.shared.options import Amount, Choice
from cganalysis.io.errors import InputError
from cganalysis.printouts import shared
from cganalysis.results import Results
from cganalysis.stats import Maybe, NotEstimable, SeedsNeeded
from cganalysis.stats.estimates import estimator, require
from cganalysis.stats.planning import NO_PILOT, Test
from cganalysis.stats.subsets import VERDICTS
from cganalysis.stats.wording import Unit, quantity
from cganalysis.store.layout import cell_of

STOPPING = (
    "Fix the number of seeds now, and test once. If seeds are added until a result appears, no interval or p value "
    "that cganalysis gives is valid: not the t, Welch, paired, Fieller, jackknife or bootstrap intervals, nor TOST, "
    "ANOVA or the permutation tests. If the pilot's own p or difference led you here, test on the new seeds alone."
)


@dataclass(frozen=True)
class Request:
    test: Test
    amounts: Mapping[str, Amount]
    """Those of `effect`, `margin` and `sd` that apply."""
    paired: bool
    power: float
    comparisons: int | None

    def question(self, values: Mapping[str, float], comparisons: int = 1) -> stats.Question:
        effect, margin = values.get("effect", 0.0), values.get("margin", 0.0)
        return stats.Question(self.test, effect, margin, self.paired, self.power, self.comparisons or comparisons)


def from_sd(request: Request) -> shared.Answer:
    given = [amount for amount in request.amounts.values() if amount.value]
    if len({amount.percent for amount in given}) > 1:
        typed = " and ".join(f"{amount.flag} {amount.text}" for amount in given)
        raise InputError(f"{typed} are in different units. Give a percent sign to all or none.")
    values = {name: amount.value for name, amount in request.amounts.items()}
    return _answer(
        stats.seeds_from_sd(request.question(values), values["sd"]), "pp" if given[0].percent else "", [], []
    )


def from_pilot(request: Request, results: Results, metric: str, sides: Choice, per: str) -> shared.Answer:
    values = {name: amount.of(metric, fraction=metric in results.fractions) for name, amount in request.amounts.items()}
    samples: Sequence[Maybe[pd.Series]]
    if request.test == "slope":
        frames, samples, comparisons = _slopes(results, metric, sides, per)
        notes = list(results.notes)
    else:
        cells, about = shared.two_cells(results, shared.resolve(results, "--between", sides, 2))
        frames, samples = (
            [cell.frame for cell in cells],
            [shared.sample(cell, metric, request.paired) for cell in cells],
        )
        comparisons, notes = 1, list(about)
    unit = shared.units(results, metric)[1]
    a, b = samples
    if isinstance(a, NotEstimable) or isinstance(b, NotEstimable):
        return _answer(next(one for one in samples if isinstance(one, NotEstimable)), unit, [], notes)
    if request.test != "tost" and "effect" not in values and (seen := stats.contrast(a, b, paired=request.paired)):
        values["effect"] = seen.value
        notes.append(
            "The effect is the pilot's own difference, which is noisy, and too large if it is why you chose this "
            "test. Give the least difference that matters with --effect."
        )
    question, launches = request.question(values, comparisons), []
    needed = stats.seeds_from_pilot(question, a, b)
    if not isinstance(needed, NotEstimable) and not isinstance(needed.by_formula, NotEstimable):
        seeds = max(needed.by_formula, needed.by_resampling or 0)
        if seeds <= min(len(a), len(b)):
            notes.append(f"The pilot already has {seeds} seeds in each cell.")
        elif not (launches := launch_commands(results, pd.concat(frames), seeds)):
            notes.append("There is no launch command, because no launch in a store planned these cells.")
    answer = _answer(needed, unit, launches, notes)
    if request.test == "slope" or "seed" not in results.frame:
        return answer
    return _with_subsets(answer, stats.fewer_seeds(question, a, b), question)


def _with_subsets(answer: shared.Answer, fewer: Maybe[stats.FewerSeeds], question: stats.Question) -> shared.Answer:
    if isinstance(fewer, NotEstimable) or not fewer.subsets:
        return answer
    names = [name for name in VERDICTS if name != "equivalent" or question.test == "tost"]
    rows = [
        [str(some.seeds), f"{'all ' * some.exact}{some.count:,}"]
        + [f"{share:.1%}" for share in (*map(some.verdicts.__getitem__, names), some.disagree, some.reversed)]
        for some in fewer.subsets
    ]
    paragraphs = [
        shared.prose(
            f"With all {fewer.seeds} seeds, the verdict on the first cell against the second is: {fewer.verdict}. "
            "Subsets of them, which agree with the whole more often than new seeds would, give these:"
        ),
        shared.table(["seeds", "subsets", *names, "another verdict", "means reversed"], rows),
    ]
    return shared.Answer(answer.data | {"fewer_seeds": fewer}, [*answer.paragraphs, *paragraphs], answer.notes)


def launch_commands(results: Results, runs: pd.DataFrame, seeds: int) -> list[str]:
    """Launches that bring the runs' cells to so many finished seeds. A launch skips the runs that are stored."""
    wanted, commands = set(runs["cell"]) if results.stores else set(), []
    launches = [(store, grid) for store in results.stores for grid in store.launches.values()]

    def cells(grid: Mapping[str, Any]) -> set[str]:
        return {cell_of(run) for run in grid["runs"]}

    for store, grid in sorted(launches, key=lambda launch: (not wanted <= cells(launch[1]), len(launch[1]["runs"]))):
        if not (own := wanted & cells(grid)):
            continue
        wanted -= own
        stored = [record for record in store.records.values() if record["cell"] in own]
        failed = {record["seed"] for record in stored if record["status"] != "done"}
        tally = pd.Series([record["seed"] for record in stored], dtype=np.int64).value_counts()
        pilot = sorted(tally.index.tolist(), key=lambda seed: (-tally[seed], seed))
        words = ["python", "-m", "cgjax.launch", "--grid", grid["source"], "--out", str(store.folder)]
        words += ["--scale", grid["scale"]] * (grid["scale"] != "full")
        words += [word for override in grid["overrides"] for word in ("--set", override)]
        words += ["--seeds", ",".join(map(str, pilot))] * bool(pilot) + ["--num-seeds", str(seeds + len(failed))]
        commands.append(shlex.join(words))
    return [] if wanted else commands


def _slopes(
    results: Results, metric: str, sides: Choice, per: str
) -> tuple[list[pd.DataFrame], list[Maybe[pd.Series]], int]:
    """Two data sets' runs, their seeds' slopes, and how many pairs the audit corrects for."""
    data_sets, trends = results.data_sets(), results.audit(metric).trends
    names = list(data_sets)
    if sides.values:
        names = []
        for value in sides.values:
            rows = results.where(sides.column, [value]).frame.index
            if len(found := [name for name, runs in data_sets.items() if runs.index.isin(rows).all()]) != 1:
                raise InputError(
                    f"{sides.column} = {value} must choose one sweep of n_unique, and chooses {len(found)}. Narrow the "
                    f"runs with --where. The sweeps are: {'; '.join(data_sets)}."
                )
            names += found
    if len(names) != 2:
        raise InputError(
            f"Slopes are compared between two sweeps of n_unique, and the pilot has {len(names)}: {'; '.join(names)}. "
            "Name two, as in --between dataset=scan,cogs."
        )

    @estimator
    def seeds(name: str) -> pd.Series:
        trend = require(trends[name])
        return pd.Series(require(require(trend.per_signature if per == "signature" else trend.per_log_n).seeds))

    sweeps = sum(isinstance(trend, stats.Trend) for trend in trends.values())
    return [data_sets[name] for name in names], [seeds(name) for name in names], max(math.comb(sweeps, 2), 1)


def _answer(needed: Maybe[SeedsNeeded], unit: Unit, launches: list[str], notes: list[str]) -> shared.Answer:
    data = {"seeds": needed, "launch": launches, "warning": STOPPING}
    if isinstance(needed, NotEstimable):
        return shared.Answer(data, [shared.prose(f"The number of seeds is {needed}.")], notes)
    question = needed.question

    def size(value: float) -> str:
        return quantity(abs(value), unit).lstrip("+")

    goal = f"detect a difference {'in slope ' * (question.test == 'slope')}of {size(question.effect)}"
    if question.test == "tost":
        goal = f"show equivalence within {size(question.margin)}, if the true difference is {size(question.effect)}"
    level = "5%" if question.comparisons == 1 else f"5% shared by {question.comparisons} comparisons"
    noise = "the SD of the seeds' differences is" if question.paired else "the SDs between seeds are"
    counts = {
        "by formula": needed.by_formula,
        "by resampling the pilot": needed.by_resampling,
        "if the SDs are at their upper 80% limits": needed.cautious,
    }
    paragraphs = [
        shared.prose(
            f"To {goal}, with {question.power:.0%} power at a level of {level}, where {noise} "
            f"{' and '.join(map(size, needed.sds))}:"
        ),
        shared.table(
            ["", "seeds a cell"],
            ([how, shared.figure(count, "d")] for how, count in counts.items() if count != NO_PILOT),
        ),
        shared.table(
            ["seeds", *map(str, needed.power_at)], [["power", *(f"{p:.2f}" for p in needed.power_at.values())]]
        ),
        "\n  ".join(["This adds the missing seeds to every cell of the grid, and trains nothing else:", *launches])
        * bool(launches),
        shared.prose(STOPPING),
    ]
    return shared.Answer(data, paragraphs, notes)
