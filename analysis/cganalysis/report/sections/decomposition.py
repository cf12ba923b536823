"""An apparent effect of coverage, split into diversity, typicality and coverage itself."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate

import pandas as pd
from matplotlib.axes import Axes

from cganalysis import stats
from cganalysis.analyses.decomposition import Decomposition
from cganalysis.report import comparison, plots
from cganalysis.report.content import Figure, Quantity, Section, Table, Value, difference, listed, p_value
from cganalysis.report.scope import Scope, column_of, describe
from cganalysis.report.study import Study
from cganalysis.stats import NotEstimable
from cganalysis.store import metrics

ORDER = 15
SOURCES = {
    "diversity": "the first contrast less the second, which equalises N_unique",
    "typicality": "the second less the third, in which both cells are typical",
    "coverage": "the third contrast",
    "apparent": "the first contrast",
}


def sections(study: Study) -> Iterator[Section]:
    return map(_section, study.declared(Decomposition))


def _section(scope: Scope) -> Section:
    metric, title = scope.metric, scope.heading("What the apparent effect of coverage is made of")
    selectors = [side for contrast in scope.analysis.contrasts for side in (contrast.of, contrast.against)]
    names = [describe([*map(column_of, side)], [values[0] for values in side.values()]) for side in selectors]
    cells = [scope.where(side) for side in selectors]
    scope = replace(scope, runs=pd.concat(cell.runs for cell in cells).drop_duplicates("run"))
    if absent := [name for name, cell in zip(names, cells, strict=True) if cell.lacks(metric)]:
        why = NotEstimable(f"it needs finished runs of {listed(absent)}, in this store and at this scale")
        return Section(scope, title, [f"The decomposition is {why}."])
    high1, low1, high2, low2, high3, low3 = (cell.sample(metric) for cell in cells)
    result = stats.decompose(high1, low1, high2, low2, high3, low3)
    if any(cell.runs["cell"].nunique() > 1 for cell in cells):
        result = NotEstimable("a side of one of its contrasts has more than one cell")
    if differing := replace(scope.study.loaded, frame=scope.runs).beyond_selection():
        result = NotEstimable(f"its cells differ in {listed(differing)}, and not only in their selection")
    if isinstance(result, NotEstimable):
        return Section(scope, title, [f"The decomposition is {result}."])
    estimates = dict(zip(SOURCES, [result.diversity, result.typicality, result.coverage, result.apparent], strict=True))
    parts = {name: found for name, e in estimates.items() if isinstance(found := difference(e, metric), Value)}
    finding = (
        f"Coverage appears to change {metrics.label(metric)} by {parts['apparent']}. Of that, {parts['diversity']} "
        f"comes from the number of distinct examples, {parts['typicality']} from their typicality, and "
        f"{parts['coverage']} from coverage itself."
    ) + comparison.verdict(result.equivalence, metric).replace("That", "The last", 1)
    components = [
        {"component": name, "size": parts[name], "p": p_value(estimate.p), "source": SOURCES[name]}
        for name, estimate in estimates.items()
    ]
    means = [
        {"cell": name, "seeds": cell.seeds, metrics.label(metric): cell.mean(metric)}
        | ({} if cell.lacks("coverage") else {"pair coverage": cell.mean("coverage")})
        for name, cell in zip(names, cells, strict=True)
    ]
    blocks: list[Figure | Table] = [
        Figure(
            "waterfall", "Each component with its 95% Welch interval, and their sum.", partial(_draw, parts, metric)
        ),
        Table("components", "The components, with 95% Welch intervals.", pd.DataFrame(components)),
        Table("decomposed-cells", "The six cells, with 95% t intervals.", pd.DataFrame(means)),
    ]
    findings = [finding, "The components sum to the apparent effect by construction, so the sum is no evidence."]
    return Section(scope, title, findings, blocks, [Quantity(name, part, scope.runs) for name, part in parts.items()])


def _draw(parts: dict[str, Value], metric: str, axes: Axes) -> None:
    sizes = [part.numbers[0] for part in parts.values()]
    ends = list(accumulate(sizes[:3]))
    starts = [0, *ends[:2], 0]
    shades = [plots.BLUE if size >= 0 else plots.RED for size in sizes[:3]] + ["#8c8c8c"]
    axes.bar(range(4), sizes, 0.6, starts, color=shades, edgecolor=shades)
    axes.hlines(ends, [0.3, 1.3, 2.3], [0.7, 1.7, 2.7], plots.GREY, linewidth=0.8)
    for place, (start, part) in enumerate(zip(starts, parts.values(), strict=True)):
        levels = [start + x for x in part.numbers]
        axes.plot([place] * len(levels[1:]), levels[1:], color="black", linewidth=1, marker="_")
        axes.annotate(part.parts[0], (place, max(start, *levels)), (0, 4), textcoords="offset points", ha="center")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.use_sticky_edges = False
    axes.margins(y=0.1)
    plots.categories(axes, [*list(parts)[:3], "apparent effect"])
    axes.set_ylabel(f"Change in {metrics.label(metric)}" + " (points)" * metrics.is_share(metric))
