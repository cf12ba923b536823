"""What `cganalysis tost` says of two cells."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Section, Table
from cganalysis.analyses.comparison import UNPAIRED_D, Comparison, tabulate_means, word_caution
from cganalysis.analyses.equal_updates import find_control
from cganalysis.analyses.values import part
from cganalysis.results.runs import Runs
from cganalysis.results.wording import capital
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric

Pair = tuple[Runs, Mapping[str, Runs]]
"""The runs of two cells, and each cell's by its name."""


def compare_pairs(pairs: Sequence[Pair], metric: Metric, margin: float, paired: bool) -> list[Section]:
    """For each pair, the first cell minus the second, and whether that is within the margin. They are one family."""
    comparisons = []
    for _, cells in pairs:
        a, b = cells.values()
        comparisons.append(Comparison.of(a, b, metric, paired, margin))
    family = Family(each.p for each in comparisons)
    tost_family = Family(part(each.equivalence, "p") for each in comparisons)
    return [
        _write_section(pair, found, paired, family, tost_family) for pair, found in zip(pairs, comparisons, strict=True)
    ]


def _write_section(pair: Pair, found: Comparison, paired: bool, family: Family, tost_family: Family) -> Section:
    runs, cells = pair
    metric = found.metric
    both = replace(runs, frame=pd.concat(cell.frame for cell in cells.values()))
    control = find_control(both, metric, paired=paired).sentence(family)
    data: dict[str, Any] = {"means": {name: estimating.mean(cell, metric) for name, cell in cells.items()}}
    data |= {"difference": found.difference, "cohens_d": found.cohens_d, "equivalence": found.equivalence}
    cautions = [word_caution(found.equivalence) if found.equivalence else "", control.strip()]
    data["cautions"] = [text for text in cautions if text]
    caption, estimate = " minus ".join(cells), found.difference
    if estimate:
        caption += f", by {estimate.method}"
        if estimate.df:
            caption += f" with df = {estimate.df:.3g}"
        unpaired = both.values(metric.name).count() - 2 * estimate.n
        if paired and unpaired:
            runs = runs.noting(f"Runs left out because the other cell lacks their seed: {unpaired}.")
    first, second = (f"“{name}”" for name in cells)
    finding = capital(found.sentence(family, metric.label, "in", first, second, tost_family)) + control
    table = Table("contrast", f"{caption}. {UNPAIRED_D}", [found.row(family, tost_family)])
    return Section(runs, "Two cells compared", [finding], [tabulate_means(cells, metric), table], data=data)
