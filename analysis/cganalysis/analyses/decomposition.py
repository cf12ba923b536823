"""An apparent effect of coverage, split into diversity, typicality and coverage itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis import stats
from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Block, Draft, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import against_margin, direction, evidence, interval_name, mean_row
from cganalysis.analyses.equal_updates import Control
from cganalysis.analyses.plots import Waterfall
from cganalysis.analyses.specs import Decomposition
from cganalysis.analyses.values import cell_mean, difference, p_values
from cganalysis.results.checks import beyond_selection
from cganalysis.results.columns import column_of
from cganalysis.results.grouping import count_cells
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import describe, listed
from cganalysis.stats import NotEstimable
from cganalysis.stats.decomposition import WEIGHTS
from cganalysis.stats.multiplicity import UNCORRECTED, Family
from cganalysis.store.metrics import Metric

TITLE = "What the apparent effect of coverage is made of"
SOURCES = {
    "diversity": "the first contrast less the second, which equalises N_unique",
    "typicality": "the second less the third, in which both cells are typical",
    "coverage": "the third contrast",
    "apparent": "the first contrast",
}


def sections(spec: Decomposition, runs: Runs) -> Iterator[Section | Draft]:
    cells = [
        replace(runs.select(side), title=describe([*map(column_of, side)], [values[0] for values in side.values()]))
        for contrast in spec.contrasts
        for side in (contrast.of, contrast.against)
    ]
    runs, fault = replace(runs, frame=pd.concat(cell.frame for cell in cells).drop_duplicates("run")), ""
    if absent := [cell.title for cell in cells if explain_missing(cell, spec.metric)]:
        fault = f"it needs finished runs of {listed(absent)}, in this store and at this scale"
    elif differing := beyond_selection(runs):
        fault = f"its cells differ in {listed(differing)}, and not only in their selection"
    elif any(count_cells(cell) > 1 for cell in cells):
        fault = "a side of one of its contrasts has more than one cell"
    if fault:
        yield Section(runs, TITLE, [f"The decomposition is {NotEstimable(fault)}."])
    else:
        yield analyse(runs, cells, runs.metric(spec.metric), paired=spec.paired)


def analyse(runs: Runs, cells: Sequence[Runs], metric: Metric, margin: float = 0.03, paired: bool = False) -> Draft:
    """`cells` are the high and the low cell of each of the three experiments, with their titles."""
    high1, low1, high2, low2, high3, low3 = (cell.sample(metric.name) for cell in cells)
    known: dict[str, Any] = estimating.resolution(cells, metric) | {"floor": estimating.floor_of(cells, metric)}
    found = stats.decompose(high1, low1, high2, low2, high3, low3, margin, paired=paired, **known)
    if isinstance(found, NotEstimable):
        return Draft([], lambda _: [Section(runs, TITLE, [f"The decomposition is {found}."], data=found)])
    terms = {
        name: [estimating.Term(weight, cell, metric) for weight, cell in zip(weights, cells, strict=True) if weight]
        for name, weights in WEIGHTS.items()
    }
    wider: dict[str, Any] = {
        name: estimating.over_examples(getattr(found, name), terms[name], paired=paired) for name in terms
    }
    wider["equivalence"] = estimating.equivalence(wider["coverage"], margin, terms["coverage"])
    if not paired:
        wider["means"] = {name: estimating.mean(cell, metric) for name, cell in zip(found.means, cells, strict=True)}
    result = replace(found, **wider)
    control = Control(replace(runs, frame=pd.concat(cell.frame for cell in cells[:2])), metric, paired=paired)
    ps = [wider[name].p for name in terms]
    return Draft(ps, lambda family: [_section(runs, cells, metric, result, control, family)])


def _section(
    runs: Runs,
    cells: Sequence[Runs],
    metric: Metric,
    result: stats.Decomposition,
    control: Control,
    family: Family,
) -> Section:
    parts = {name: size for name in SOURCES if (size := difference(getattr(result, name), metric))}

    def told(name: str) -> str:
        estimate = getattr(result, name)
        caveat = family.caveat(estimate.p)
        return f"{parts[name]} ({evidence(estimate, family)}{f': clear of zero{caveat}' if caveat else ''})"

    finding = (
        f"Coverage appears to change {metric.label} by {told('apparent')}. Of that, the number of distinct examples "
        f"gives {told('diversity')}, their typicality {told('typicality')}, and coverage itself {told('coverage')}."
    )
    finding += against_margin(result.equivalence, UNCORRECTED, metric, "The last") + control.sentence(family)
    components = [
        {"component": name, "size": parts[name]}
        | p_values(getattr(result, name).p, family)
        | {"verdict": direction(getattr(result, name), family), "source": source}
        for name, source in SOURCES.items()
    ]
    means = [
        mean_row(cell.title, cell, mean, metric)
        | ({} if explain_missing(cell, "coverage") else {"pair coverage": cell_mean(cell, cell.metric("coverage"))})
        for cell, mean in zip(cells, result.means.values(), strict=True)
    ]
    bars = {name.replace("apparent", "apparent effect"): size for name, size in parts.items()}
    plot = Waterfall(bars, f"Change in {metric.label}" + " (points)" * metric.is_share)
    blocks: list[Block] = [
        Figure("waterfall", f"Each component with its 95% {result.apparent.method} interval, and their sum.", plot),
        Table("components", f"The components, with 95% {result.apparent.method} intervals.", components),
        Table("decomposed-cells", f"The six cells, with {interval_name(metric)} intervals.", means),
    ]
    findings = [finding, "The components sum to the apparent effect by construction, so the sum is no evidence."]
    quantities = [Quantity(name, size, runs.frame) for name, size in parts.items()]
    return Section(runs, TITLE, findings, blocks, quantities, result)
