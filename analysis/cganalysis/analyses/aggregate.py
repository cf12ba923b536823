"""Methods compared across data sets, as rliable's users expect. A method is whatever else tells the cells apart."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.analyses.blocks import Block, Draft, Figure, Section, Table
from cganalysis.analyses.comparison import word_p
from cganalysis.analyses.plots import MeanPlot
from cganalysis.analyses.specs import Aggregate
from cganalysis.analyses.values import get_field, make_p_columns, to_percent, to_score
from cganalysis.results import columns
from cganalysis.results.grouping import count_cells, find_other_factors, group_by, split_by
from cganalysis.results.measured import choose_metric
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, describe_levels, pluralize
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.estimates import ALPHA
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

TITLE = "Across data sets, in aggregate"
MAX_METHODS = 30
MAX_UNDECLARED_METHODS = 8
PROFILE_POINTS = 21

Samples = Mapping[str, Sequence[pd.Series]]
"""Each method's scores, with a sample of seeds for each data set."""


def sections(spec: Aggregate, runs: Runs) -> Iterator[Draft]:
    across = [columns.resolve_column(name) for name in spec.across if runs.levels(name)] or find_data_columns(runs)
    named = [columns.resolve_column(name) for name in spec.methods if runs.levels(name)]
    # Any further setting that varies still tells methods apart, so that unlike runs are never pooled.
    yield analyse(runs, runs.metric(spec.metric), across, [*named, *find_other_factors(runs, [*across, *named])])


def undeclared(runs: Runs) -> Iterator[Draft]:
    """Only for a few methods that differ in more than their doses, and that were each run on every data set."""
    across = find_data_columns(runs)
    by = find_other_factors(runs, across)
    methods, data_sets = len(group_by(runs, by)), len(group_by(runs, across))
    crossed = data_sets > 1 and 1 < methods <= MAX_UNDECLARED_METHODS and methods * data_sets == count_cells(runs)
    if crossed and not set(by) & {"n_unique", *columns.LENGTHS} and choose_metric(runs).is_share:
        yield analyse(runs, choose_metric(runs), across, by)


def find_data_columns(runs: Runs) -> list[str]:
    """As few of the data's settings as tell the data sets apart."""
    chosen: list[str] = []
    for name in [name for name in runs.settings if name in ("dataset", "task", "game") or name.startswith("data.")]:
        if len(group_by(runs, [*chosen, name])) > len(group_by(runs, chosen)):
            chosen.append(name)
    return chosen


def analyse(runs: Runs, metric: Metric, across: Sequence[str], by: Sequence[str]) -> Draft:
    """Compare the levels of `by`, on the levels of `across` at which all of them have a score."""
    scores = {method.title or "all runs": _sample_data_sets(method, metric, across) for method in split_by(runs, by)}
    data_sets = list(dict.fromkeys(name for own in scores.values() for name in own))
    shared = [name for name in data_sets if all(name in own for own in scores.values())]
    if not shared or len(scores) > MAX_METHODS:
        reason = f"there are over {MAX_METHODS} methods" if shared else "no data set has a score of every method"
        why = NotEstimable(reason)
        return Draft([], lambda _: [Section(runs, TITLE, [f"The aggregate is {why}."], data=why)])
    samples = {method: [own[name] for name in shared] for method, own in scores.items()}
    thresholds = _choose_thresholds(samples, metric)
    middles = {method: stats.interquartile_mean(own, share=metric.is_share) for method, own in samples.items()}
    profiles = {method: stats.performance_profile(own, thresholds) for method, own in samples.items()}
    ranked = sorted(samples, key=lambda method: -metric.oriented(get_field(middles[method], "value")))
    oriented = {method: [metric.oriented(sample) for sample in own] for method, own in samples.items()}
    chances = {(a, b): stats.probability_of_improvement(oriented[a], oriented[b]) for a, b in combinations(ranked, 2)}
    data = {
        "data_sets": shared,
        "interquartile_mean": middles,
        "thresholds": thresholds,
        "profiles": profiles,
        "improvement": [{"of": a, "against": b, "probability": chance} for (a, b), chance in chances.items()],
    }

    def write(family: Family) -> Iterator[Section]:
        over, best = f"Over {pluralize(len(shared), 'data set')}", to_score(middles[ranked[0]], metric)
        if len(ranked) == 1:
            finding = f"{over}, the interquartile mean is {best}."
        else:
            finding = f"{over}, “{ranked[0]}” has the best interquartile mean of {metric.label}: {best}."
            finding += _word_chance(chances[ranked[0], ranked[1]], ranked[1], family)
        if len(shared) < len(data_sets):
            finding += f" Data sets left out because some method lacks them: {len(data_sets) - len(shared)}."
        rows = [{"method": method, "interquartile mean": to_score(middles[method], metric)} for method in ranked]
        caption = f"{capitalize(metric.label)}: the mean of the middle half of the runs, with 95% intervals."
        blocks: list[Block] = [_draw_profiles(profiles, thresholds, metric), Table("iqm", caption, rows)]
        if chances:
            blocks.append(_tabulate_chances(chances, family))
        yield Section(runs, TITLE, [finding], blocks, data=data)

    return Draft([get_field(chance, "p") for chance in chances.values()], write)


def _sample_data_sets(method: Runs, metric: Metric, across: Sequence[str]) -> dict[str, pd.Series]:
    samples = {describe_levels(across, levels): runs.sample(metric.name) for levels, runs in group_by(method, across)}
    return {name: sample for name, sample in samples.items() if len(sample)}


def _choose_thresholds(samples: Samples, metric: Metric) -> list[float]:
    pooled = pd.concat(sample for own in samples.values() for sample in own)
    low, high = (0, 1) if metric.is_share else (pooled.min(), pooled.max())
    return np.linspace(low, high, PROFILE_POINTS).round(12).tolist()


def _draw_profiles(profiles: Mapping[str, Maybe[list[Estimate]]], thresholds: list[float], metric: Metric) -> Figure:
    curves = {
        method: [
            (metric.scale * threshold, to_percent(point)) for threshold, point in zip(thresholds, profile, strict=True)
        ]
        for method, profile in profiles.items()
        if profile
    }
    x_label = f"{metric.label} (%) above" if metric.is_share else f"{metric.label} above"
    plot = MeanPlot(curves, x_label, Metric("runs", "proportion of the runs"))
    return Figure("profiles", "Performance profiles, with a 95% interval at each score.", plot)


def _tabulate_chances(chances: Mapping[tuple[str, str], Maybe[Estimate]], family: Family) -> Table:
    rows = [
        {"method": a, "against": b, "probability": to_percent(chance), **make_p_columns(get_field(chance, "p"), family)}
        for (a, b), chance in chances.items()
    ]
    caption = "The probability that a run of one method beats a run of another, on a data set picked at random."
    return Table("improvement", caption, rows)


def _word_chance(chance: Maybe[Estimate], runner_up: str, family: Family) -> str:
    """Return the sentence, after a space, on how often the best method beats the next."""
    if isinstance(chance, NotEstimable):
        return ""
    text = f" A run of it beats one of “{runner_up}” with a probability of {to_percent(chance)}"
    if family.exploratory or isinstance(chance.p, NotEstimable):
        return f"{text}."
    verdict = "not clearly other than even"
    if chance.p < ALPHA:
        verdict = f"{'better' if chance.value > 0.5 else 'worse'} than even{family.caveat(chance.p)}"
    return f"{text}, which is {verdict} ({word_p(chance.p, family)})."
