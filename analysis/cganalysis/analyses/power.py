"""How many seeds a test needs, what fewer would have concluded, and the launch that adds the rest."""

import math
import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import Block, Bullets, Section, Table
from cganalysis.analyses.values import Value, part, percent
from cganalysis.results import sweeps
from cganalysis.results.runs import FULL_SCALE, Runs
from cganalysis.stats import Maybe, NotEstimable, Question, SeedsNeeded
from cganalysis.stats.intervals import name_equivalence
from cganalysis.stats.planning import NO_PILOT
from cganalysis.store.layout import cell_of
from cganalysis.store.metrics import Metric

TITLE = "Seeds needed"
STOPPING = (
    "Fix the number of seeds now, and test once. If seeds are added until a result appears, no interval or p value "
    "that cganalysis gives is valid: not the t, Welch, paired, Fieller, jackknife or bootstrap intervals, nor TOST, "
    "ANOVA or the permutation tests. If the pilot's own p or difference led you here, test on the new seeds alone. "
    'To add seeds until the question is decided, declare an analysis of the kind "sequential" in the grid.'
)


def from_sd(question: Question, sd: float, is_share: bool) -> Section:
    return _section(Runs(), stats.seeds_from_sd(question, sd), is_share)


def from_pilot(runs: Runs, metric: Metric, question: Question, samples: Sequence[Maybe[pd.Series]]) -> Section:
    """`samples` are the two sides' scores or slopes. Only their noise counts, and not their difference."""
    a, b = samples
    if isinstance(a, NotEstimable) or isinstance(b, NotEstimable):
        return _section(runs, next(one for one in samples if isinstance(one, NotEstimable)), metric.is_share)
    needed, launches = stats.seeds_from_pilot(question, a, b), []
    if needed and (seeds := needed.recommended):
        if seeds <= min(len(a), len(b)):
            runs = runs.noting(f"The pilot already has {seeds} seeds in each cell.")
        elif not (launches := _launch_commands(runs, seeds)):
            runs = runs.noting("There is no launch command, because no launch in a store planned these cells.")
    if needed and question.test == "tost" and metric.is_share:
        verdict = name_equivalence([a.to_numpy(), b.to_numpy()], question.floor)
        if verdict != "equivalent":
            runs = runs.noting(f"The pilot's cells are {verdict}, and that will be the verdict if both tests pass.")
    section = _section(runs, needed, metric.is_share, launches)
    fewer = question.test != "slope" and "seed" in runs.frame and stats.fewer_seeds(question, a, b)
    if not fewer or not fewer.subsets:
        return section
    blocks = [*section.blocks, _subsets(fewer, question)]
    return replace(section, blocks=blocks, data=section.data | {"fewer_seeds": fewer})


def slopes(runs: Runs, metric: Metric, names: Sequence[str], per: str) -> tuple[list[Maybe[pd.Series]], int]:
    """Each seed's slope in the named sweeps, and how many pairs of sweeps the audit corrects for."""
    trends = sweeps.audit(runs, metric.name).trends
    found = [part(trends[name], "per_signature" if per == "signature" else "per_log_n", "seeds") for name in names]
    return [seeds and pd.Series(seeds) for seeds in found], max(math.comb(sum(map(bool, trends.values())), 2), 1)


def _section(runs: Runs, needed: Maybe[SeedsNeeded], is_share: bool, launches: Sequence[str] = ()) -> Section:
    data = {"seeds": needed, "launch": launches, "warning": STOPPING}
    if isinstance(needed, NotEstimable):
        return Section(runs, TITLE, [f"The number of seeds is {needed}."], data=data)
    question = needed.question

    def size(value: float) -> str:
        return f"{100 * abs(value):.3g} points" if is_share else f"{abs(value):.3g}"

    goal = f"detect a difference {'in slope ' * (question.test == 'slope')}of {size(question.effect)}"
    if question.test == "tost":
        goal = f"show equivalence within {size(question.margin)}, if the true difference is {size(question.effect)}"
    level = "5%" if question.comparisons == 1 else f"5% shared by {question.comparisons} comparisons"
    noise = "the SD of the seeds' differences is" if question.paired else "the SDs between seeds are"
    sds = " and ".join(map(size, needed.sds))
    caption = f"To {goal}, with {question.power:.0%} power at a level of {level}, where {noise} {sds}:"
    counts = {
        "by formula": needed.by_formula,
        "by resampling the pilot": needed.by_resampling,
        "if the SDs are at their upper 80% limits": needed.cautious,
        "plan for": needed.cautious and needed.recommended,
    }
    powers = {str(seeds): Value(power, digits=2) for seeds, power in needed.power_at.items()}
    blocks: list[Block] = [
        Table("seeds", caption, [{"": how, "seeds a cell": n} for how, n in counts.items() if n != NO_PILOT]),
        Table("power", "The power with other numbers of seeds:", [{"seeds": "power"} | powers]),
    ]
    if launches:
        title = "This adds the missing seeds to every cell of the grid, and trains nothing else:"
        blocks.append(Bullets(title, launches, verbatim=True))
    return Section(runs, TITLE, blocks=[*blocks, STOPPING], data=data)


def _subsets(fewer: stats.FewerSeeds, question: Question) -> Table:
    reached = dict.fromkeys(name for some in fewer.subsets for name in some.verdicts)
    names = [name for name in reached if name != "equivalent" or question.test == "tost"]
    rows = []
    for some in fewer.subsets:
        shares = {name: some.verdicts.get(name, 0) for name in names}
        shares |= {"another verdict": some.disagree, "means reversed": some.reversed}
        row: dict[str, Any] = {"seeds": some.seeds, "subsets": f"{'all ' * some.exact}{some.count:,}"}
        rows.append(row | {name: percent(share) for name, share in shares.items()})
    caption = (
        f"With all {fewer.seeds} seeds, the verdict on the first cell against the second is: {fewer.verdict}. "
        "Subsets of them, which agree with the whole more often than new seeds would, give these:"
    )
    return Table("fewer-seeds", caption, rows)


def _launch_commands(runs: Runs, seeds: int) -> list[str]:
    """Launches that bring the runs' cells to so many finished seeds. A launch skips the runs that are stored."""
    wanted, commands = set(runs.frame["cell"]) if runs.sources.stores else set(), []
    launches = [
        (store, grid | store.command(name), {*map(cell_of, grid["runs"])})
        for store in runs.sources.stores
        for name, grid in store.launches.items()
        if grid["source"]
    ]
    for store, grid, cells in sorted(launches, key=lambda launch: (not wanted <= launch[2], len(launch[1]["runs"]))):
        if not (own := wanted & cells):
            continue
        wanted -= own
        stored = [record for record in store.records.values() if record["cell"] in own]
        failed = {record["seed"] for record in stored if record["status"] != "done"}
        tally = Counter(record["seed"] for record in stored)
        pilot = sorted(tally, key=lambda seed: (-tally[seed], seed))
        words = ["python", "-m", "cgjax.launch", "--grid", grid["source"], "--out", str(store.folder)]
        words += ["--scale", grid["scale"]] * (grid["scale"] != FULL_SCALE)
        words += [word for override in grid["overrides"] for word in ("--set", override)]
        words += ["--seeds", ",".join(map(str, pilot))] * bool(pilot) + ["--num-seeds", str(seeds + len(failed))]
        commands.append(shlex.join(words))
    return [] if wanted else commands
