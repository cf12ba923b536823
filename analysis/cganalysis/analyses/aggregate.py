"""Methods compared across data sets, as rliable's users expect. A method is whatever else tells the cells apart."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import Block, Draft, Figure, Section, Table
from cganalysis.analyses.comparison import p_clause
from cganalysis.analyses.plots import MeanPlot
from cganalysis.analyses.specs import Aggregate
from cganalysis.analyses.values import p_values, part, percent, score
from cganalysis.results import columns
from cganalysis.results.grouping import count_cells, find_factors, group_by, split_by
from cganalysis.results.measured import choose_metric, explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, counted, describe
from cganalysis.stats import NotEstimable
from cganalysis.stats.estimates import ALPHA
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "Across data sets, in aggregate"
MAX_METHODS, MAX_UNDECLARED, THRESHOLDS = 30, 8, 21


def sections(spec: Aggregate, runs: Runs) -> Iterator[Draft]:
    across = [columns.column_of(name) for name in spec.across if runs.levels(name)] or data_columns(runs)
    named = [columns.column_of(name) for name in spec.methods if runs.levels(name)]
    # Any further setting that varies still tells methods apart, so that unlike runs are never pooled.
    yield analyse(runs, runs.metric(spec.metric), across, [*named, *_methods(runs, [*across, *named])])


def undeclared(runs: Runs) -> Iterator[Draft]:
    """Only for a few methods that differ in more than their doses, and that were each run on every data set."""
    across = data_columns(runs)
    by = _methods(runs, across)
    methods, data_sets = len(group_by(runs, by)), len(group_by(runs, across))
    crossed = data_sets > 1 and 1 < methods <= MAX_UNDECLARED and methods * data_sets == count_cells(runs)
    if crossed and not set(by) & {"n_unique", *columns.LENGTHS} and choose_metric(runs).is_share:
        yield analyse(runs, choose_metric(runs), across, by)


def data_columns(runs: Runs) -> list[str]:
    """As few of the data's settings as tell the data sets apart."""
    chosen: list[str] = []
    for name in [name for name in runs.settings if name in ("dataset", "task", "game") or name.startswith("data.")]:
        if len(group_by(runs, [*chosen, name])) > len(group_by(runs, chosen)):
            chosen.append(name)
    return chosen


def _methods(runs: Runs, across: Sequence[str]) -> list[str]:
    return find_factors(runs, across)[len(across) :]


def analyse(runs: Runs, metric: Metric, across: Sequence[str], by: Sequence[str]) -> Draft:
    """Compare the levels of `by`, on the levels of `across` at which all of them have a score."""
    scores = {
        method.title or "all runs": {
            describe(across, key): each.sample(metric.name)
            for key, each in group_by(method, across)
            if not explain_missing(each, metric.name)
        }
        for method in split_by(runs, by)
    }
    every = list(dict.fromkeys(name for own in scores.values() for name in own))
    shared = [name for name in every if all(name in own for own in scores.values())]
    if not shared or len(scores) > MAX_METHODS:
        why = f"there are over {MAX_METHODS} methods" if shared else "no data set has a score of every method"
        found = NotEstimable(why)
        return Draft([], lambda _: [Section(runs, TITLE, [f"The aggregate is {found}."], data=found)])
    samples = {name: [own[each] for each in shared] for name, own in scores.items()}
    pooled = pd.concat(sample for own in samples.values() for sample in own)
    low, high = (0, 1) if metric.is_share else (pooled.min(), pooled.max())
    thresholds = np.linspace(low, high, THRESHOLDS).round(12)
    middles = {name: stats.interquartile_mean(own, share=metric.is_share) for name, own in samples.items()}
    profiles = {name: stats.performance_profile(own, [*thresholds]) for name, own in samples.items()}
    ranked = sorted(samples, key=lambda name: -metric.oriented(part(middles[name], "value")))
    better = {name: [metric.oriented(sample) for sample in own] for name, own in samples.items()}
    chances = {(a, b): stats.probability_of_improvement(better[a], better[b]) for a, b in combinations(ranked, 2)}
    data: dict[str, Any] = {
        "data_sets": shared,
        "interquartile_mean": middles,
        "thresholds": thresholds,
        "profiles": profiles,
    }
    data["improvement"] = [{"of": a, "against": b, "probability": found} for (a, b), found in chances.items()]

    def write(family: Family) -> Iterator[Section]:
        finding = f"Over {counted(len(shared), 'data set')}, "
        finding += (
            f"“{ranked[0]}” has the best interquartile mean of {metric.label}: "
            if chances
            else "the interquartile mean is "
        )
        finding += f"{score(middles[ranked[0]], metric)}."
        if first := next(iter(chances.values()), None):
            finding += f" A run of it beats one of “{ranked[1]}” with a probability of {percent(first)}"
            finding += _against_even(first, family)
        if len(shared) < len(every):
            finding += f" Data sets left out because some method lacks them: {len(every) - len(shared)}."
        curves = {
            name: list(zip(metric.scale * thresholds, map(percent, own or []), strict=True))
            for name, own in profiles.items()
        }
        plot = MeanPlot(curves, f"{metric.label}{' (%)' * metric.is_share} above", Metric("runs", "share of the runs"))
        rows: list[dict[str, Any]] = [
            {"method": name, "interquartile mean": score(middles[name], metric)} for name in ranked
        ]
        blocks: list[Block] = [
            Figure("profiles", "Performance profiles, with a 95% interval at each score.", plot),
            Table(
                "iqm", f"{capital(metric.label)}: the mean of the middle half of the runs, with 95% intervals.", rows
            ),
        ]
        rows = [
            {"method": a, "against": b, "probability": percent(found)} | p_values(part(found, "p"), family)
            for (a, b), found in chances.items()
        ]
        caption = "The probability that a run of one method beats a run of another, on a data set picked at random."
        blocks += [Table("improvement", caption, rows)] * bool(rows)
        yield Section(runs, TITLE, [finding], blocks, data=data)

    return Draft([part(found, "p") for found in chances.values()], write)


def _against_even(chance: stats.Estimate, family: Family) -> str:
    """The end of a sentence that gives a probability of improvement."""
    if family.exploratory or isinstance(chance.p, NotEstimable):
        return "."
    verdict = "not clearly other than even"
    if chance.p < ALPHA:
        verdict = f"{'better' if chance.value > 0.5 else 'worse'} than even{family.caveat(chance.p)}"
    return f", which is {verdict} ({p_clause(chance.p, family)})."
