"""An apparent effect of coverage, split into diversity, typicality and coverage itself."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis import stats
from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Block, Draft, Figure, Quantity, Section, Table
from cganalysis.analyses.comparison import name_interval, tabulate_mean, word_direction, word_equivalence, word_evidence
from cganalysis.analyses.equal_updates import EqualUpdatesControl, find_control
from cganalysis.analyses.plots import Waterfall
from cganalysis.analyses.selectors import select_titled
from cganalysis.analyses.specs import Decomposition
from cganalysis.analyses.values import make_p_columns, summarize_cell, to_difference
from cganalysis.results.checks import find_differing_settings
from cganalysis.results.grouping import count_cells
from cganalysis.results.measured import explain_missing
from cganalysis.results.runs import Runs
from cganalysis.results.wording import join_words
from cganalysis.stats import NotEstimable
from cganalysis.stats.decomposition import WEIGHTS
from cganalysis.stats.estimates import require
from cganalysis.stats.multiplicity import NO_VERDICT, UNCORRECTED, Family
from cganalysis.store.metrics import Metric

TITLE = "What the apparent effect of coverage is made of"
DEFAULT_MARGIN = 0.03
SOURCES = {
    "diversity": "the first contrast minus the second, which equalises N_unique",
    "typicality": "the second minus the third, in which both cells are typical",
    "coverage": "the third contrast",
    "apparent": "the first contrast",
}


def sections(spec: Decomposition, runs: Runs) -> Iterator[Section | Draft]:
    cells = [select_titled(runs, side) for contrast in spec.contrasts for side in (contrast.of, contrast.against)]
    runs = replace(runs, frame=pd.concat(cell.frame for cell in cells).drop_duplicates("run"))
    fault = _explain_fault(runs, cells, spec.metric)
    if fault:
        yield Section(runs, TITLE, [f"The decomposition is {NotEstimable(fault)}."])
    else:
        yield analyse(runs, cells, runs.metric(spec.metric), paired=spec.paired)


def _explain_fault(runs: Runs, cells: Sequence[Runs], metric: str) -> str:
    absent = [cell.title for cell in cells if explain_missing(cell, metric)]
    if absent:
        return f"it needs finished runs of {join_words(absent)}, in this store and at this scale"
    differing = find_differing_settings(runs)
    if differing:
        return f"its cells differ in {join_words(differing)}, and not only in their selection"
    if any(count_cells(cell) > 1 for cell in cells):
        return "a side of one of its contrasts has more than one cell"
    return ""


def analyse(
    runs: Runs, cells: Sequence[Runs], metric: Metric, margin: float | None = None, paired: bool = False
) -> Draft:
    """`cells` are the high and the low cell of each of the three experiments, with their titles.

    Only a proportion has a default `margin`. Without one, coverage is not tested for equivalence to zero.
    """
    if margin is None:
        margin = DEFAULT_MARGIN if metric.is_share else 0
    high1, low1, high2, low2, high3, low3 = (cell.sample(metric.name) for cell in cells)
    known: dict[str, Any] = estimating.make_stats_keywords(cells, metric) | {
        "floor": estimating.find_floor(cells, metric)
    }
    found = stats.decompose(high1, low1, high2, low2, high3, low3, margin, paired=paired, **known)
    if isinstance(found, NotEstimable):
        return Draft([], lambda _: [Section(runs, TITLE, [f"The decomposition is {found}."], data=found)])
    terms = {
        name: [estimating.Term(weight, cell, metric) for weight, cell in zip(weights, cells, strict=True) if weight]
        for name, weights in WEIGHTS.items()
    }
    with_sampling: dict[str, Any] = {
        name: estimating.add_sampling_interval(getattr(found, name), terms[name], paired=paired) for name in terms
    }
    with_sampling["equivalence"] = estimating.judge_equivalence(with_sampling["coverage"], margin, terms["coverage"])
    if not paired:
        with_sampling["means"] = {
            name: estimating.estimate_mean(cell, metric) for name, cell in zip(found.means, cells, strict=True)
        }
    result = replace(found, **with_sampling)
    control = find_control(replace(runs, frame=pd.concat(cell.frame for cell in cells[:2])), metric, paired=paired)
    ps = [with_sampling[name].p for name in terms]
    return Draft(ps, lambda family: [_write_section(runs, cells, metric, result, control, family)])


def _write_section(
    runs: Runs,
    cells: Sequence[Runs],
    metric: Metric,
    result: stats.Decomposition,
    control: EqualUpdatesControl,
    family: Family,
) -> Section:
    parts = {name: require(to_difference(getattr(result, name), metric)) for name in SOURCES}

    def word(name: str) -> str:
        caveat = family.caveat(getattr(result, name).p)
        return f"{parts[name]} (clear of zero{caveat})" if caveat else str(parts[name])

    finding = (
        f"Of coverage's apparent effect on {metric.label}, {word('apparent')}, the number of distinct examples gives "
        f"{word('diversity')}, their typicality {word('typicality')}, and coverage itself {word('coverage')} "
        f"({word_evidence(result.apparent, NO_VERDICT)})."
    )
    finding += word_equivalence(result.equivalence, UNCORRECTED, metric, "The last") + control.write_sentence(family)
    components = [
        {"component": name, "size": parts[name]}
        | make_p_columns(getattr(result, name).p, family)
        | {"verdict": word_direction(getattr(result, name), family), "source": source}
        for name, source in SOURCES.items()
    ]
    means = [
        tabulate_mean(cell.title, cell, mean, metric)
        | (
            {}
            if explain_missing(cell, "coverage")
            else {"pair coverage": summarize_cell(cell, cell.metric("coverage"))}
        )
        for cell, mean in zip(cells, result.means.values(), strict=True)
    ]
    bars = {name.replace("apparent", "apparent effect"): size for name, size in parts.items()}
    plot = Waterfall(bars, f"Change in {metric.label} (points)" if metric.is_share else f"Change in {metric.label}")
    blocks: list[Block] = [
        Figure("waterfall", f"Each component with its 95% {result.apparent.method} interval, and their sum.", plot),
        Table("components", f"The components, with 95% {result.apparent.method} intervals.", components),
        Table("decomposed-cells", f"The six cells, with {name_interval(metric)} intervals.", means),
    ]
    findings = [finding, "The components sum to the apparent effect by construction, so the sum is no evidence."]
    quantities = [Quantity(name, size, runs.frame) for name, size in parts.items()]
    return Section(runs, TITLE, findings, blocks, quantities, result)
