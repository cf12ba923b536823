"""A sequential rule: how far each contrast has got, which tells a launch what to train, and the verdicts so far."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.comparison import TESTS, Comparison, margin_text, seeds_text, tost_interval
from cganalysis.analyses.declared import declared_in
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.plots import DotPlot, dots
from cganalysis.analyses.specs import Sequential
from cganalysis.analyses.values import P, Value, part, score
from cganalysis.results.columns import column_of
from cganalysis.results.grouping import count_cells, find_factors, group_by
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital, describe, listed
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.intervals import WITHIN_MARGIN
from cganalysis.stats.multiplicity import UNCORRECTED, not_after_correcting
from cganalysis.stats.sequential import Look, Rule
from cganalysis.store.metrics import Metric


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
        for key, side in (("of", self.of), ("against", self.against)):
            if side.frame.empty:
                return f"`{key}` matches no cell"
            if count_cells(side) > 1:
                factor = find_factors(side)[0]
                return f"`{key}` matches cells that differ in {factor}. Choose one, or name that in `within`"
        return "`of` and `against` are the same cell" * (self.of.levels("cell") == self.against.levels("cell"))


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
    return ((spec, runs.select(spec.where)) for spec, runs in declared_in(chapters) if isinstance(spec, Sequential))


def pairs(spec: Sequential, runs: Runs) -> Iterator[Pair]:
    within = [column for column in map(column_of, spec.within) if runs.levels(column)]
    for contrast in spec.contrasts:
        sides = [contrast.of, contrast.against]
        titles = [describe([*map(column_of, side)], [values[0] for values in side.values()]) for side in sides]
        for key, level in group_by(runs, within):
            a, b = (replace(level.select(side), title=title) for side, title in zip(sides, titles, strict=True))
            if not (within and a.frame.empty and b.frame.empty):
                name = ", ".join(filter(None, [contrast.name or " - ".join(titles), describe(within, key)]))
                yield Pair(name, a, b, runs.metric(spec.resolve(contrast.metric)), spec.margin)


def follow(spec: Sequential, runs: Runs) -> tuple[Rule, list[Progress]]:
    """Apply the rule to the stored runs, look by look. Seeds past a verdict never count, whoever ran them."""
    found = list(pairs(spec, runs))
    contrasts = Counter(pair.metric.name for pair in found)
    rule = Rule(spec.first_look or spec.max_seeds, spec.max_seeds)
    return rule, [_follow(spec, pair, rule._replace(contrasts=contrasts[pair.metric.name])) for pair in found]


def _follow(spec: Sequential, pair: Pair, rule: Rule) -> Progress:
    if pair.fault:
        return Progress(pair, rule, [], fault=pair.fault)
    loaded, looks, latest = pair.of.sources.frame, list[Look](), pair
    comparison = None
    for count in rule.looks:
        a, b = (
            replace(
                side, frame=loaded[loaded["cell"].isin(side.frame["cell"]) & loaded["seed"].isin(spec.seeds[:count])]
            )
            for side in (pair.of, pair.against)
        )
        if min(len(a.frame), len(b.frame)) < count:
            return Progress(latest, rule, looks, spec.seeds[:count], comparison=comparison)
        latest = pair._replace(of=a, against=b)
        if fault := explain_missing(a, pair.metric.name) or explain_missing(b, pair.metric.name):
            return Progress(latest, rule, looks, fault=fault)
        comparison = Comparison.of(a, b, pair.metric, spec.paired, spec.margin)
        test = comparison.equivalence
        looks.append(rule.look(count, NotEstimable("there is no margin") if test is None else test))
        if looks[-1].verdict != "inconclusive":
            break
    return Progress(latest, rule, looks, comparison=comparison)


TITLE = "Seeds until decided"


def sections(spec: Sequential, runs: Runs) -> Iterator[Section]:
    rule, contrasts = follow(spec, runs)
    if not contrasts:
        yield Section(runs, TITLE, [f"The contrast is {NotEstimable(explain_missing(runs, spec.metric))}."])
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
    both = Runs(pd.concat([pair.of.frame, pair.against.frame]), pair.of.sources, pair.of.settings)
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
