"""The small files of a store, copied without its runs: `results.csv`, and perhaps `groups.csv` and `grids/`."""

from pathlib import Path

import pandas as pd

from cganalysis.io.sheet import read_sheet
from cganalysis.io.text import read_text, unescape_formula
from cganalysis.results.columns import canonical
from cganalysis.store import layout, metrics
from cganalysis.store.metadata import GROUP_KEYS, StoreMetadata


def is_copy(folder: Path) -> bool:
    """Whether the folder has `results.csv` and no runs. In a store that lost its marker, the runs may be newer."""
    return (folder / layout.RESULTS).is_file() and not any((folder / n).exists() for n in (layout.MARKER, layout.RUNS))


class StoreCopy(StoreMetadata):
    def _read_groups(self) -> pd.DataFrame:
        path = self.folder / layout.GROUPS
        # With no named groups, a store's file has only its header.
        if not path.exists() or len(read_text(path).strip().split("\n", 2)) < 2:
            return pd.DataFrame(columns=[*GROUP_KEYS, "examples"])
        sheet = read_sheet(path)
        keys = {name: [unescape_formula(cell) for cell in sheet.text(name)] for name in GROUP_KEYS}
        declared = {"loss", *(metric.name for task in self.metrics.values() for metric in task)}
        scores = [name for name in map(canonical, sheet.names) if metrics.describe(name).is_share or name in declared]
        return pd.DataFrame(keys | {name: sheet.numbers(name) for name in ("examples", *scores)})
