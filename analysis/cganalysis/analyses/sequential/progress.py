"""How far each contrast of a sequential rule has got. A launch asks this what to train, and a report what to say."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from cganalysis.analyses.comparison import Comparison
from cganalysis.analyses.declared import declared_in
from cganalysis.analyses.sequential import Sequential
from cganalysis.results.columns import column_of
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import describe
from cganalysis.stats import NotEstimable
from cganalysis.stats.sequential import Look, Rule
from cganalysis.store.metrics import Metric


class Pair(NamedTuple):
    name: str
    of: RunSubset
    against: RunSubset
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
            if side.cell_count > 1:
                return f"`{key}` matches cells that differ in {side.factors()[0]}. Choose one, or name that in `within`"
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


def rules(chapters: Sequence[RunSubset]) -> Iterator[tuple[Sequential, RunSubset]]:
    return ((spec, runs.select(spec.where)) for spec, runs in declared_in(chapters) if isinstance(spec, Sequential))


def pairs(spec: Sequential, runs: RunSubset) -> Iterator[Pair]:
    within = [column for column in map(column_of, spec.within) if runs.levels(column)]
    for contrast in spec.contrasts:
        sides = [contrast.of, contrast.against]
        titles = [describe([*map(column_of, side)], [values[0] for values in side.values()]) for side in sides]
        for key, level in runs.split(within):
            a, b = (replace(level.select(side), title=title) for side, title in zip(sides, titles, strict=True))
            if not (within and a.frame.empty and b.frame.empty):
                name = ", ".join(filter(None, [contrast.name or " - ".join(titles), describe(within, key)]))
                yield Pair(name, a, b, runs.metric(spec.resolve(contrast.metric)), spec.margin)


def follow(spec: Sequential, runs: RunSubset) -> tuple[Rule, list[Progress]]:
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
        if fault := a.lacks(pair.metric.name) or b.lacks(pair.metric.name):
            return Progress(latest, rule, looks, fault=fault)
        comparison = Comparison.of(a, b, pair.metric, spec.paired, spec.margin)
        test = comparison.equivalence
        looks.append(rule.look(count, NotEstimable("there is no margin") if test is None else test))
        if looks[-1].verdict != "inconclusive":
            break
    return Progress(latest, rule, looks, comparison=comparison)
