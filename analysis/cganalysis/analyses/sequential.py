"""A sequential rule: how far each contrast has got, which tells a launch what to train, and the verdicts so far."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.comparison import TEST_NAMES, Comparison, to_tost_value, word_margin, word_seeds
from cganalysis.analyses.declared import find_declared_analyses
from cganalysis.analyses.equal_updates import find_control
from cganalysis.analyses.plots import DotPlot, dots
from cganalysis.analyses.selectors import explain_unless_two_cells, find_sides
from cganalysis.analyses.specs import Sequential
from cganalysis.analyses.values import PValue, Value, get_field, to_score
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capitalize, join_words
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.estimates import require
from cganalysis.stats.intervals import WITHIN_MARGIN
from cganalysis.stats.multiplicity import UNCORRECTED, word_correction_caveat
from cganalysis.stats.sequential import Look, Rule
from cganalysis.store.metrics import Metric

TITLE = "Seeds until decided"


class Pair(NamedTuple):
    name: str
    of: Runs
    against: Runs
    metric: Metric
    margin: float

    @property
    def cells(self) -> list[str]:
        return [*self.of.levels("cell"), *self.against.levels("cell")]

    @property
    def fault(self) -> str:
        """Why this is no contrast between two cells. It is empty if it is one."""
        return explain_unless_two_cells(self.of, self.against)


@dataclass(frozen=True)
class Progress:
    pair: Pair
    """With the runs of the latest look."""
    rule: Rule
    looks: list[Look]
    wanted: Sequence[int] = ()
    """The seeds that the next look needs. There are none once the rule has stopped."""
    fault: str = ""
    comparison: Comparison | None = None
    """At the latest look."""


def rules(chapters: Sequence[Runs]) -> Iterator[tuple[Sequential, Runs]]:
    """Yield each sequential rule that the grids declare, with its runs."""
    return (
        (spec, runs.select(spec.where))
        for spec, runs in find_declared_analyses(chapters)
        if isinstance(spec, Sequential)
    )


def pairs(spec: Sequential, runs: Runs) -> Iterator[Pair]:
    """Yield the two cells of each contrast, at each level of `within`."""
    for contrast in spec.contrasts:
        metric = runs.metric(spec.resolve_metric(contrast.metric))
        for of, against, at in find_sides(runs, contrast, spec.within):
            name = contrast.name or f"{of.title} - {against.title}"
            yield Pair(f"{name}, {at}" if at else name, of, against, metric, spec.margin)


def follow(spec: Sequential, runs: Runs) -> tuple[Rule, list[Progress]]:
    """Apply the rule to the stored runs, look by look. Seeds past a verdict never count, whoever ran them."""
    found = list(pairs(spec, runs))
    contrasts = Counter(pair.metric.name for pair in found)
    rule = Rule(spec.first_look or spec.max_seeds, spec.max_seeds)
    return rule, [_follow_pair(spec, pair, rule._replace(contrasts=contrasts[pair.metric.name])) for pair in found]


def _follow_pair(spec: Sequential, pair: Pair, rule: Rule) -> Progress:
    if pair.fault:
        return Progress(pair, rule, [], fault=pair.fault)
    looks: list[Look] = []
    latest, comparison = pair, None
    for count in rule.looks:
        a, b = (_take_seeds(side, spec.seeds[:count]) for side in (pair.of, pair.against))
        if min(len(a.frame), len(b.frame)) < count:
            return Progress(latest, rule, looks, spec.seeds[:count], comparison=comparison)
        latest = pair._replace(of=a, against=b)
        fault = explain_missing(a, pair.metric.name) or explain_missing(b, pair.metric.name)
        if fault:
            return Progress(latest, rule, looks, fault=fault)
        comparison = Comparison.of(a, b, pair.metric, paired=spec.paired, margin=spec.margin)
        test = comparison.equivalence
        looks.append(rule.look(count, NotEstimable("there is no margin") if test is None else test))
        if looks[-1].verdict != "inconclusive":
            break
    return Progress(latest, rule, looks, comparison=comparison)


def _take_seeds(cell: Runs, seeds: Sequence[int]) -> Runs:
    """Return the cell's runs of these seeds, including those that the rule added, which other analyses leave out."""
    loaded = cell.sources.frame
    return replace(cell, frame=loaded[loaded["cell"].isin(cell.frame["cell"]) & loaded["seed"].isin(seeds)])


def sections(spec: Sequential, runs: Runs) -> Iterator[Section]:
    rule, contrasts = follow(spec, runs)
    if not contrasts:
        yield Section(runs, TITLE, [f"The contrast is {NotEstimable(explain_missing(runs, spec.metric))}."])
        return
    test = "the paired" if spec.paired else "Welch's"
    method = (
        f"The rule looks at {join_words(map(str, rule.looks))} seeds, and stops a contrast once it is different from "
        f"zero or within the margin, by {test} t. Each look is at Pocock's level of {rule.level:.2%}, so a contrast's "
        "verdict and intervals hold with 95% confidence wherever the rule stopped. An ordinary interval would not, and "
        "none is shown. A difference that stopped early tends to be overstated."
    )
    rows = [
        {"contrast": each.pair.name, "seeds": look.seeds, "difference": _get_difference(look, each.pair.metric)}
        | {"verdict": look.verdict + _word_caveat(each, look)}
        for each in contrasts
        for look in each.looks
    ]
    blocks: list[Block] = [
        *(_draw_pair(number, each) for number, each in enumerate(contrasts, 1) if each.looks),
        method,
    ]
    if rows:
        blocks.append(Table("looks", "Each look, with intervals that hold under the rule.", rows))
    yield Section(runs, TITLE, [" ".join(map(finding, contrasts))], blocks)


def finding(progress: Progress) -> str:
    """Say how far a contrast has got."""
    pair, comparison = progress.pair, progress.comparison
    if progress.fault or not comparison:
        why = progress.fault or f"its first {len(progress.wanted)} seeds have not all been run"
        return f"The contrast “{pair.name}” is {NotEstimable(why)}."
    last = progress.looks[-1]
    outcome = _word_outcome(progress) + _word_caveat(progress, last)
    both = Runs(pd.concat([pair.of.frame, pair.against.frame]), pair.of.sources, pair.of.settings)
    control = find_control(both, pair.metric, search=False).write_sentence(UNCORRECTED)
    numbers = _word_numbers(comparison, last, progress.rule.level)
    return f"In “{pair.name}”, after {last.seeds} seeds, {outcome}: {numbers}{control}"


def _word_outcome(progress: Progress) -> str:
    pair, last = progress.pair, progress.looks[-1]
    label, margin = pair.metric.label, word_margin(pair.margin, pair.metric)
    if last.verdict == "different":
        direction = "higher" if require(last.difference) > 0 else "lower"
        return f"{label} is {direction} in “{pair.of.title}” than in “{pair.against.title}”"
    if last.verdict == "equivalent":
        return f"the two are equivalent in {label}, within {margin}"
    if last.verdict != "inconclusive":
        return f"the two are {last.verdict} of {label}, within {margin} of each other"
    if progress.wanted:
        return f"there is no verdict yet, and the next look needs {len(progress.wanted)}"
    return f"the most allowed, neither a difference nor equivalence within {margin} is shown"


def _word_caveat(progress: Progress, look: Look) -> str:
    if look.verdict == "inconclusive" or look.survives_correction:
        return ""
    return word_correction_caveat(progress.rule.contrasts)


def _word_numbers(comparison: Comparison, look: Look, level: float) -> str:
    """The means, their difference, and the test that decided the look."""
    size, test = _get_difference(look, comparison.metric), comparison.equivalence
    if not (size and test):
        return f"the difference is {size}."
    found, (a, b) = test.difference, comparison.format_means(size)
    decided = PValue(get_field(found.p)).clause
    if look.verdict in WITHIN_MARGIN:
        interval = to_tost_value(found.value, found.interval_at(1 - 2 * level), test.margin, comparison.metric)
        decided = f"TOST interval {interval.interval_text}, TOST {PValue(test.p).clause}"
    method = f"{word_seeds(comparison.seeds)}, {TEST_NAMES.get(found.method, found.method)}"
    return f"{a} against {b}, a difference of {size} ({method}, {decided}, at a level of {level:.4f})."


def _get_difference(look: Look, metric: Metric) -> Maybe[Value]:
    if isinstance(look.difference, NotEstimable):
        return look.difference
    low, high = look.interval or (None, None)
    return Value(look.difference, low, high, percent=metric.is_share, signed=True, boundary=0)


def _draw_pair(number: int, progress: Progress) -> Figure:
    name, of, against, metric, _ = progress.pair
    frames = [
        dots(side, metric, mean=to_score(side.values(metric.name).mean(), metric)).assign(cell_name=side.title)
        for side in (of, against)
    ]
    caption = f"{capitalize(metric.label)} in the cells of “{name}”. A dot is a seed, and an open mark is the mean."
    return Figure(f"sequential-{number}", caption, DotPlot(pd.concat(frames), "cell_name", metric))
