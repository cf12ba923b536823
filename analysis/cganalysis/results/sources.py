"""What is known about the loaded runs besides their rows."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from cganalysis.store.layout import cell_of
from cganalysis.store.metadata import GROUP_KEYS, StoreMetadata
from cganalysis.store.metrics import Metric, parse, split_column
from cganalysis.store.reader import Store


@dataclass(frozen=True, eq=False)
class Sources:
    """The stores and files that were loaded together. Every subset of their runs shares one of these."""

    stores: tuple[Store, ...] = ()
    metadata: tuple[StoreMetadata, ...] = ()
    """The stores, and the copies of stores' small files."""
    origins: pd.Series = field(default_factory=pd.Series)
    """Each row's file and line, or store and run."""
    fractions: frozenset[str] = frozenset()
    """The columns that hold proportions, as fractions, whatever unit they were written in."""
    parse_errors: Mapping[str, str] = field(default_factory=dict)
    """Why each column that looks numeric was left as text. It is an error only if that column is asked for."""
    run_names: frozenset[str] = frozenset()
    """The names of the runs that have a row."""
    frame: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Every loaded run, whatever a subset has been narrowed to."""
    replicates: bool = False
    """Whether the user said that rows without seeds are separate runs."""
    wide: bool | None = None
    """Whether the user said that each column is a method, or that none is."""
    _group_scores: dict[str, dict[Any, float]] = field(default_factory=dict)

    @cached_property
    def launches(self) -> list[dict[str, Any]]:
        return [launch for each in self.metadata for launch in each.launches.values()]

    @cached_property
    def missing(self) -> frozenset[str]:
        """The runs that a launch planned, and that have no row."""
        return frozenset(run for launch in self.launches for run in launch["runs"]) - self.run_names

    @cached_property
    def store_of(self) -> dict[str, Store]:
        """The store that holds each run. A run from a CSV file has none."""
        return {run: store for store in reversed(self.stores) for run in store.records}

    @cached_property
    def records(self) -> dict[str, dict[str, Any]]:
        return {run: store.records[run] for run, store in self.store_of.items()}

    @cached_property
    def metrics(self) -> dict[str, tuple[Metric, ...]]:
        return {cell: declared for each in self.metadata for cell, declared in each.metrics.items()}

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The scores on groups of examples, with a row for each run, evaluation set, grouping and label."""
        frames = [each.groups() for each in self.metadata] or [pd.DataFrame(columns=GROUP_KEYS)]
        return pd.concat(frames, ignore_index=True).drop_duplicates(GROUP_KEYS)

    def group_scores(self, metric: str) -> dict[Any, float]:
        """Return a metric such as `em[category=a|b]`, by the name of each run. Groups weigh by their examples.

        It is empty if no run has one of the labels, which may be misspelt.
        """
        if metric not in self._group_scores:
            rows = self.find_groups(metric).dropna()
            totals = (rows["score"] * rows["examples"]).groupby(rows["run"]).sum()
            self._group_scores[metric] = (totals / rows.groupby("run")["examples"].sum()).to_dict()
        return self._group_scores[metric]

    def find_groups(self, metric: str) -> pd.DataFrame:
        """Return the `run`, `grouping`, `examples` and `score` of a metric's groups, or of all in its set."""
        column, grouping, labels = parse(metric)
        evaluation_set, score = split_column(column, {set_name for set_name, _, _ in self._group_rows})
        if grouping:
            keys = [(evaluation_set, grouping, label) for label in dict.fromkeys(labels)]
        else:
            keys = [key for key in self._group_rows if key[0] == evaluation_set]
        known = score in self.groups and all(key in self._group_rows for key in keys)
        rows = sorted(row for key in keys for row in self._group_rows[key]) if known else []
        groups = self.groups.reindex(columns=["run", "grouping", "examples", score])
        return groups.iloc[rows].rename(columns={score: "score"})

    @cached_property
    def _group_rows(self) -> dict[Any, Any]:
        """The positions of the rows of `groups`, by their set, grouping and label."""
        return self.groups.groupby(["set", "grouping", "label"]).indices

    @cached_property
    def aliases(self) -> dict[str, dict[str, set[str]]]:
        """The ids of the cells under each `grid` and `cell_name`, in lower case.

        A cell that two grids share is stored once, so its row has only the first grid's names.
        """
        named: dict[str, dict[str, set[str]]] = {"grid": defaultdict(set), "cell_name": defaultdict(set)}
        for launch in self.launches:
            for part in (launch, *launch.get("analyses", ())):
                named["grid"][part["grid"].casefold()].update(map(cell_of, part["runs"]))
                for cell, names in part.get("cell_names", {}).items():
                    for name in filter(None, names):
                        named["cell_name"][name.casefold()].add(cell)
        return named
