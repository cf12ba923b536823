"""The verdicts of a sequential rule, with the rule and the seeds that each took."""

from collections.abc import Iterator

import pandas as pd

from cganalysis.analyses.blocks import Block, Figure, Section, Table
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.plots import DotPlot, dots
from cganalysis.analyses.sequential import Sequential
from cganalysis.analyses.sequential.progress import Progress, follow
from cganalysis.analyses.values import Value, score
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import capital, counted, listed
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.multiplicity import UNCORRECTED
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
        f"or within the margin, by {test} t. Each look has a level of "
        f"{rule.level:.2%}: 5% shared by {counted(len(rule.looks), 'look')} and {counted(rule.contrasts, 'contrast')}. "
        "So the verdicts and the intervals here hold together with 95% confidence, wherever the rule stopped. An "
        "ordinary p or interval would not, and none is shown. A difference that stopped early tends to be overstated."
    )
    rows = [
        {"contrast": each.pair.name, "seeds": look.seeds, "difference": _difference(look, each.pair.metric)}
        | {"verdict": look.verdict}
        for each in contrasts
        for look in each.looks
    ]
    blocks: list[Block] = [*(_figure(number, each) for number, each in enumerate(contrasts, 1) if each.looks), method]
    if rows:
        blocks.append(Table("looks", "Each look, with intervals that hold under the rule.", rows))
    yield Section(runs, TITLE, [" ".join(map(finding, contrasts))], blocks)


def finding(progress: Progress) -> str:
    pair, looks = progress.pair, progress.looks
    if progress.fault or not looks:
        why = progress.fault or f"its first {len(progress.wanted)} seeds have not all been run"
        return f"The contrast “{pair.name}” is {NotEstimable(why)}."
    last, metric = looks[-1], pair.metric
    margin = f"{metric.scale * pair.margin:g}" + " points" * metric.is_share
    outcome = {
        "different": f"{metric.label} is {'higher' if (last.difference or 0) > 0 else 'lower'} in “{pair.of.title}” "
        f"than in “{pair.against.title}”",
        "equivalent": f"the two are equivalent in {metric.label}, within {margin}",
        "inconclusive": f"there is no verdict yet, and the next look needs {len(progress.wanted)}"
        if progress.wanted
        else f"the most allowed, neither a difference nor equivalence within {margin} is shown",
    }[last.verdict]
    both = RunSubset(pd.concat([pair.of.frame, pair.against.frame]), pair.of.sources, pair.of.settings)
    control = Control(both, metric, search=False).sentence(UNCORRECTED)
    return (
        f"“{pair.name}”: after {last.seeds} seeds, {outcome}. The difference is {_difference(last, metric)}.{control}"
    )


def _difference(look: Look, metric: Metric) -> Maybe[Value]:
    if isinstance(look.difference, NotEstimable):
        return look.difference
    low, high = look.interval or (None, None)
    return Value(look.difference, low, high, percent=metric.is_share, signed=True)


def _figure(number: int, progress: Progress) -> Figure:
    name, of, against, metric, _ = progress.pair
    frames = [
        dots(side, metric, mean=score(side.values(metric.name).mean(), metric)).assign(cell_name=side.title)
        for side in (of, against)
    ]
    caption = f"{capital(metric.label)} in the cells of “{name}”. A dot is a seed, and an open mark is the mean."
    return Figure(f"sequential-{number}", caption, DotPlot(pd.concat(frames), "cell_name", metric))
