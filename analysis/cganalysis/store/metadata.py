"""What is known of some runs besides their rows: the launches that planned them, and their scores by group."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from cganalysis.store import layout, metrics

GROUP_KEYS = ["run", "set", "grouping", "label"]


class StoreMetadata(ABC):
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def launches(self) -> dict[str, dict[str, Any]]:
        """The latest launch of each grid and scale, with the names of the runs that it planned."""
        return {
            path.stem: layout.read_grid(path) for path in sorted((self.folder / layout.GRIDS).glob("*.json"), key=str)
        }

    def groups(self) -> pd.DataFrame:
        """A row for each run, evaluation set, grouping of its examples (such as `category`) and label."""
        return self._groups.copy()

    def grouped(self, metric: str) -> pd.Series:
        """A metric such as `em[category=a|b]`, by the name of each run that has it. Groups weigh by their examples.

        It is empty if no run has one of the labels, which may be misspelt.
        """
        column, grouping, labels = metrics.parse(metric)
        groups, bare = self._groups, column.removeprefix("test_")
        wanted = (groups["set"] == ("gen" if bare == column else "test")) & (groups["grouping"] == grouping)
        rows = groups[wanted & groups["label"].isin(labels)].reindex(columns=["run", "examples", bare]).dropna()
        if not set(labels) <= set(groups["label"][wanted]):
            rows = rows[:0]
        totals = (rows[bare] * rows["examples"]).groupby(rows["run"]).sum()
        return (totals / rows.groupby("run")["examples"].sum()).astype(float)

    @cached_property
    def _groups(self) -> pd.DataFrame:
        return self._read_groups()

    @abstractmethod
    def _read_groups(self) -> pd.DataFrame: ...
