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
from cganalysis.analyses.values import Value, get_field, to_percent
from cganalysis.results import sweeps
from cganalysis.results.runs import FULL_SCALE, Runs
from cganalysis.results.wording import word_points
from cganalysis.stats import Maybe, NotEstimable, Question, SeedsNeeded
from cganalysis.stats.intervals import name_equivalence
from cganalysis.stats.planning import NO_PILOT
from cganalysis.store.layout import cell_of
from cganalysis.store.metrics import Metric
from cganalysis.store.reader import Store

TITLE = "Seeds needed"
STOPPING = (
    "Fix the number of seeds now, and test once. If seeds are added until a result appears, no interval or p value "
    "that cganalysis gives is valid: not the t, Welch, paired, Fieller, jackknife or bootstrap intervals, nor TOST, "
    "ANOVA or the permutation tests. If the pilot's own p or difference led you here, test on the new seeds alone. "
    'To add seeds until the question is decided, declare an analysis of the kind "sequential" in the grid.'
)


def plan_from_sd(question: Question, sd: float, is_proportion: bool) -> Section:
    return _write_section(Runs(), stats.seeds_from_sd(question, sd), is_proportion)


def plan_from_pilot(runs: Runs, metric: Metric, question: Question, samples: Sequence[Maybe[pd.Series]]) -> Section:
    """`samples` are the two sides' scores or slopes. Only their noise counts, and not their difference."""
    a, b = samples
    if isinstance(a, NotEstimable) or isinstance(b, NotEstimable):
        return _write_section(runs, next(one for one in samples if isinstance(one, NotEstimable)), metric.is_share)
    needed, launches = stats.seeds_from_pilot(question, a, b), []
    if needed and needed.recommended:
        if needed.recommended <= min(len(a), len(b)):
            runs = runs.with_notes(f"The pilot already has {needed.recommended} seeds in each cell.")
        else:
            launches = _write_launch_commands(runs, needed.recommended)
            if not launches:
                runs = runs.with_notes("There is no launch command, because no launch in a store planned these cells.")
    if needed and question.test == "tost" and metric.is_share:
        verdict = name_equivalence([a.to_numpy(), b.to_numpy()], question.floor)
        if verdict != "equivalent":
            runs = runs.with_notes(f"The pilot's cells are {verdict}, and that will be the verdict if both tests pass.")
    section = _write_section(runs, needed, metric.is_share, launches)
    if question.test == "slope" or "seed" not in runs.frame:
        return section
    fewer = stats.fewer_seeds(question, a, b)
    if not fewer or not fewer.subsets:
        return section
    blocks = [*section.blocks, _tabulate_subsets(fewer, question)]
    return replace(section, blocks=blocks, data=section.data | {"fewer_seeds": fewer})


def find_seed_slopes(runs: Runs, metric: Metric, names: Sequence[str], per: str) -> tuple[list[Maybe[pd.Series]], int]:
    """Each seed's slope in the named sweeps, and how many pairs of sweeps the audit corrects for."""
    trends = sweeps.audit(runs, metric.name).trends
    found = [get_field(trends[name], "per_signature" if per == "signature" else "per_log_n", "seeds") for name in names]
    with_trend = [trend for trend in trends.values() if trend]
    return [seeds and pd.Series(seeds) for seeds in found], max(math.comb(len(with_trend), 2), 1)


def _write_section(
    runs: Runs, needed: Maybe[SeedsNeeded], is_proportion: bool, launches: Sequence[str] = ()
) -> Section:
    data = {"seeds": needed, "launch": launches, "warning": STOPPING}
    if isinstance(needed, NotEstimable):
        return Section(runs, TITLE, [f"The number of seeds is {needed}."], data=data)
    question = needed.question

    def size(value: float) -> str:
        return word_points(abs(value), 3) if is_proportion else f"{abs(value):.3g}"

    goal = {
        "contrast": f"detect a difference of {size(question.effect)}",
        "slope": f"detect a difference in slope of {size(question.effect)}",
        "tost": f"show equivalence within {size(question.margin)}, if the true difference is {size(question.effect)}",
    }[question.test]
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


def _tabulate_subsets(fewer: stats.FewerSeeds, question: Question) -> Table:
    reached = dict.fromkeys(name for some in fewer.subsets for name in some.verdicts)
    names = [name for name in reached if name != "equivalent" or question.test == "tost"]
    rows = []
    for some in fewer.subsets:
        fractions = {name: some.verdicts.get(name, 0) for name in names}
        fractions |= {"another verdict": some.disagree, "means reversed": some.reversed}
        subsets = f"all {some.count:,}" if some.exact else f"{some.count:,}"
        row: dict[str, Any] = {"seeds": some.seeds, "subsets": subsets}
        rows.append(row | {name: to_percent(fraction) for name, fraction in fractions.items()})
    caption = (
        f"With all {fewer.seeds} seeds, the verdict on the first cell against the second is: {fewer.verdict}. "
        "Subsets of them, which agree with the whole more often than new seeds would, give these:"
    )
    return Table("fewer-seeds", caption, rows)


def _write_launch_commands(runs: Runs, seeds: int) -> list[str]:
    """Return launches that bring the runs' cells to so many finished seeds, or none if some cell has no launch."""
    wanted = set(runs.frame["cell"]) if runs.sources.stores else set()
    launches = [
        (store, launch | store.command(name))
        for store in runs.sources.stores
        for name, launch in store.launches.items()
        if launch["source"]
    ]

    def list_cells(launch: dict[str, Any]) -> set[str]:
        return {cell_of(run) for run in launch["runs"]}

    # First the smallest grid that has every wanted cell.
    launches.sort(key=lambda entry: (not wanted <= list_cells(entry[1]), len(entry[1]["runs"])))
    commands = []
    for store, launch in launches:
        cells = wanted & list_cells(launch)
        if cells:
            commands.append(_write_launch_command(store, launch, cells, seeds))
            wanted -= cells
    return [] if wanted else commands


def _write_launch_command(store: Store, launch: dict[str, Any], cells: set[str], seeds: int) -> str:
    """The command names the pilot's seeds first, since a launch skips the runs that are stored."""
    stored = [record for record in store.records.values() if record["cell"] in cells]
    failed = {record["seed"] for record in stored if record["status"] != "done"}
    cells_by_seed = Counter(record["seed"] for record in stored)
    pilot_seeds = sorted(cells_by_seed, key=lambda seed: (-cells_by_seed[seed], seed))
    words = ["python", "-m", "cgjax.launch", "--grid", launch["source"], "--out", str(store.folder)]
    if launch["scale"] != FULL_SCALE:
        words += ["--scale", launch["scale"]]
    for override in launch["overrides"]:
        words += ["--set", override]
    if pilot_seeds:
        words += ["--seeds", ",".join(map(str, pilot_seeds))]
    return shlex.join([*words, "--num-seeds", str(seeds + len(failed))])
