"""What `cganalysis tost` says of two cells."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Section, Table
from cganalysis.analyses.comparison import UNPAIRED_D, Comparison, caution, means_table
from cganalysis.analyses.equal_updates import Control
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import capital
from cganalysis.stats.multiplicity import UNCORRECTED
from cganalysis.store.metrics import Metric


def two_cells(runs: RunSubset, cells: Mapping[str, RunSubset], metric: Metric, margin: float, paired: bool) -> Section:
    """The first cell less the second, and whether that is within the margin."""
    a, b = cells.values()
    found = Comparison.of(a, b, metric, paired, margin)
    control = Control(replace(runs, frame=pd.concat([a.frame, b.frame])), metric).sentence(UNCORRECTED)
    data: dict[str, Any] = {"means": {name: estimating.mean(cell, metric) for name, cell in cells.items()}}
    data |= {"difference": found.difference, "cohens_d": found.cohens_d, "equivalence": found.equivalence}
    data["cautions"] = [text.strip() for text in (found.equivalence and caution(found.equivalence), control) if text]
    caption = " less ".join(cells)
    if estimate := found.difference:
        caption += f", by {estimate.method}" + (f" with df = {estimate.df:.3g}" if estimate.df else "")
        if paired and (lost := sum(cell.values(metric.name).count() for cell in (a, b)) - 2 * estimate.n):
            runs = runs.noting(f"Runs left out because the other cell lacks their seed: {lost}.")
    finding = capital(found.sentence(UNCORRECTED, metric.label, "in", *(f"“{name}”" for name in cells))) + control
    blocks = [means_table(cells, metric), Table("contrast", f"{caption}. {UNPAIRED_D}", [found.row(UNCORRECTED)])]
    return Section(runs, "Two cells compared", [finding], blocks, data=data)
