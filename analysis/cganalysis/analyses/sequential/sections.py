"""The verdicts of a sequential rule, with the rule and the seeds that each took."""

from collections.abc import Iterator

import pandas as pd

from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.comparison import TESTS, Comparison, margin_text, seeds_text, tost_interval
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.plots import DotPlot, dots
from cganalysis.analyses.sequential import Sequential
from cganalysis.analyses.sequential.progress import Progress, follow
from cganalysis.analyses.values import P, Value, part, score
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import capital, listed
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.intervals import WITHIN_MARGIN
from cganalysis.stats.multiplicity import UNCORRECTED, not_after_correcting
from cganalysis.stats.sequential import Look
from cganalysis.store.metrics import Metric

TITLE = "Seeds until decided"


def sections(spec: Sequential, runs: RunSubset) -> Iterator[Section]:
    rule, contrasts = follow(spec, runs)
    if not contrasts:
        yield Section(runs, TITLE, [f"The contrast is {NotEstimable(runs.lacks(spec.metric))}."])
        return
    test = "the paired" if spec.paired else "Welch's"
    method = (
        f"The rule looks at {listed(map(str, rule.looks))} seeds, and stops a contrast once it is different from zero "
        f"or within the margin, by {test} t. Each look is at Pocock's level of {rule.level:.2%}, so a contrast's "
        "verdict and intervals hold with 95% confidence wherever the rule stopped. An ordinary interval would not, and "
        "none is shown. A difference that stopped early tends to be overstated."
    )
    rows = [
        {"contrast": each.pair.name, "seeds": look.seeds, "difference": _difference(look, each.pair.metric)}
        | {"verdict": look.verdict + _caveat(each, look)}
        for each in contrasts
        for look in each.looks
    ]
    blocks: list[Block] = [*(_figure(number, each) for number, each in enumerate(contrasts, 1) if each.looks), method]
    if rows:
        blocks.append(Table("looks", "Each look, with intervals that hold under the rule.", rows))
    yield Section(runs, TITLE, [" ".join(map(finding, contrasts))], blocks)


def finding(progress: Progress) -> str:
    pair, looks, comparison = progress.pair, progress.looks, progress.comparison
    if progress.fault or not comparison:
        why = progress.fault or f"its first {len(progress.wanted)} seeds have not all been run"
        return f"The contrast “{pair.name}” is {NotEstimable(why)}."
    last, metric = looks[-1], pair.metric
    margin = margin_text(pair.margin, metric)
    outcome = {
        "different": f"{metric.label} is {'higher' if (last.difference or 0) > 0 else 'lower'} in “{pair.of.title}” "
        f"than in “{pair.against.title}”",
        "equivalent": f"the two are equivalent in {metric.label}, within {margin}",
        "inconclusive": f"there is no verdict yet, and the next look needs {len(progress.wanted)}"
        if progress.wanted
        else f"the most allowed, neither a difference nor equivalence within {margin} is shown",
    }.get(last.verdict, f"the two are {last.verdict} of {metric.label}, within {margin} of each other")
    both = RunSubset(pd.concat([pair.of.frame, pair.against.frame]), pair.of.sources, pair.of.settings)
    control = Control(both, metric, search=False).sentence(UNCORRECTED)
    numbers = _numbers(comparison, last, progress.rule.level)
    return f"“{pair.name}”: after {last.seeds} seeds, {outcome}{_caveat(progress, last)}. {numbers}{control}"


def _caveat(progress: Progress, look: Look) -> str:
    if look.verdict == "inconclusive" or look.survives_correction:
        return ""
    return not_after_correcting(progress.rule.contrasts)


def _numbers(comparison: Comparison, look: Look, level: float) -> str:
    """The means, their difference, and the test that decided the look."""
    size, test = _difference(look, comparison.metric), comparison.equivalence
    if not (size and test):
        return f"The difference is {size}."
    found, (a, b) = test.difference, comparison.mean_texts(size)
    decided = P(part(found.p)).clause
    if look.verdict in WITHIN_MARGIN:
        interval = tost_interval(found.value, found.interval_at(1 - 2 * level), test.margin, comparison.metric)
        decided = f"TOST interval {interval.parts[1]}, TOST {P(test.p).clause}"
    method = f"{seeds_text(comparison.seeds)}, {TESTS.get(found.method, found.method)}"
    return f"The means are {a} and {b}, a difference of {size} ({method}, {decided}, at a level of {level:.4f})."


def _difference(look: Look, metric: Metric) -> Maybe[Value]:
    if isinstance(look.difference, NotEstimable):
        return look.difference
    low, high = look.interval or (None, None)
    return Value(look.difference, low, high, percent=metric.is_share, signed=True, boundary=0)


def _figure(number: int, progress: Progress) -> Figure:
    name, of, against, metric, _ = progress.pair
    frames = [
        dots(side, metric, mean=score(side.values(metric.name).mean(), metric)).assign(cell_name=side.title)
        for side in (of, against)
    ]
    caption = f"{capital(metric.label)} in the cells of “{name}”. A dot is a seed, and an open mark is the mean."
    return Figure(f"sequential-{number}", caption, DotPlot(pd.concat(frames), "cell_name", metric))
