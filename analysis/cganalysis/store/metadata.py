"""What a store, or a copy of its small files, knows besides its rows: launches, metrics and scores by group."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from cganalysis.store import layout
from cganalysis.store.metrics import Metric

GROUP_KEYS = ["run", "set", "grouping", "label"]


class StoreMetadata(ABC):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def launches(self) -> dict[str, dict[str, Any]]:
        """The latest launch of each grid and scale, with the names of the runs that it planned."""
        return layout.read_grids(self.folder)

    @cached_property
    def metrics(self) -> dict[str, tuple[Metric, ...]]:
        """The metrics that each cell's task declares, the main one first, by the cell's id. Old stores have none."""
        declared = self._read_declared_metrics()
        return {cell: tuple(Metric(**fields) for fields in own) for cell, own in declared.items()}

    def groups(self) -> pd.DataFrame:
        """Return the scores with a row for each run, evaluation set, grouping (such as `category`) and label."""
        return self._groups.copy()

    def _read_declared_metrics(self) -> dict[str, list[dict[str, Any]]]:
        """Return the fields of each `Metric` that a launch declared, by the cell's id."""
        return {cell: own for launch in self.launches.values() for cell, own in launch.get("metrics", {}).items()}

    @cached_property
    def _groups(self) -> pd.DataFrame:
        return self._read_groups()

    @abstractmethod
    def _read_groups(self) -> pd.DataFrame: ...
