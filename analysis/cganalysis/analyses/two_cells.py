"""What `cganalysis tost` says of two cells."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Section, Table
from cganalysis.analyses.comparison import COHENS_D_NOTE, Comparison, tabulate_means, word_caution
from cganalysis.analyses.equal_updates import find_control
from cganalysis.analyses.values import get_field
from cganalysis.results.grouping import CellPair
from cganalysis.results.wording import capitalize
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import Metric


def compare_pairs(pairs: Sequence[CellPair], metric: Metric, margin: float, *, paired: bool) -> list[Section]:
    """Return a section for each pair: the first cell minus the second, and whether that is within the margin.

    Holm's correction is over all the pairs.
    """
    comparisons = []
    for pair in pairs:
        a, b = pair.cells.values()
        comparisons.append(Comparison.of(a, b, metric, paired=paired, margin=margin))
    family = Family(comparison.p for comparison in comparisons)
    tost_family = Family(get_field(comparison.equivalence, "p") for comparison in comparisons)
    return [
        _write_section(pair, comparison, family, tost_family, paired=paired)
        for pair, comparison in zip(pairs, comparisons, strict=True)
    ]


def _write_section(
    pair: CellPair, comparison: Comparison, family: Family, tost_family: Family, *, paired: bool
) -> Section:
    runs, cells = pair.runs, pair.cells
    metric, difference = comparison.metric, comparison.difference
    both = replace(runs, frame=pd.concat(cell.frame for cell in cells.values()))
    control = find_control(both, metric, paired=paired).write_sentence(family)
    first, second = (f"“{name}”" for name in cells)
    finding = capitalize(comparison.write_sentence(family, metric.label, "in", first, second, tost_family)) + control

    caption = " minus ".join(cells)
    if difference:
        caption += f", by {difference.method}"
        if difference.df:
            caption += f" with df = {difference.df:.3g}"
    table = Table("contrast", f"{caption}. {COHENS_D_NOTE}", [comparison.make_row(family, tost_family)])

    if paired and difference:
        unpaired = both.values(metric.name).count() - 2 * difference.n
        if unpaired:
            runs = runs.with_notes(f"Runs left out because the other cell lacks their seed: {unpaired}.")

    cautions = [word_caution(comparison.equivalence) if comparison.equivalence else "", control.strip()]
    data = {
        "means": {name: estimating.estimate_mean(cell, metric) for name, cell in cells.items()},
        "difference": difference,
        "cohens_d": comparison.cohens_d,
        "equivalence": comparison.equivalence,
        "cautions": [text for text in cautions if text],
    }
    return Section(runs, "Two cells compared", [finding], [tabulate_means(cells, metric), table], data=data)
