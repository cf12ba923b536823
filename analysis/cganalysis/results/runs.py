"""Some runs, and the ways to choose among them that never pool unlike cells."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.io.errors import InputError, suggest
from cganalysis.io.numerals import parse
from cganalysis.results import columns
from cganalysis.results.columns import LENGTHS
from cganalysis.stats.estimates import label
from cganalysis.stats.factorial import MOST_CELLS
from cganalysis.stats.resampling import RESAMPLES
from cganalysis.stats.samples import UNSET
from cganalysis.stats.trends import FLAT_MARGIN
from cganalysis.store import metrics
from cganalysis.store.layout import cell_of
from cganalysis.store.metadata import StoreMetadata
from cganalysis.store.reader import Store


@dataclass(frozen=True, eq=False)
class Results:
    frame: pd.DataFrame
    """A row a run, failed ones included. It always has `dataset`, and `status`: `done` or `failed`."""
    stores: tuple[Store, ...]
    settings: tuple[str, ...]
    """The columns that define a cell."""
    fractions: frozenset[str]
    """The columns that hold shares, as fractions, whatever unit they were written in."""
    notes: tuple[str, ...]
    """What was assumed or left out on the way to these runs."""
    origins: pd.Series = field(repr=False)
    faults: Mapping[str, str] = field(repr=False)
    ledgers: tuple[StoreMetadata, ...] = field(default=(), repr=False)
    """The stores, and the copies of stores' small files."""
    missing: frozenset[str] = field(default=frozenset(), repr=False)
    """The runs that their launches planned, and that have no row."""

    @property
    def launches(self) -> list[dict[str, Any]]:
        return [launch for ledger in self.ledgers for launch in ledger.launches.values()]

    def column(self, name: str) -> str:
        """The column meant, in any letter case. A setting's section may be left out, as in `pool`."""
        wanted = columns.canonical(name)
        if found := [own for own in (name, wanted) if own in self.frame]:
            return found[0]
        if len(found := [own for own in self.frame.columns if own.endswith(f".{wanted}")]) == 1:
            return found[0]
        raise InputError(f"The results have no column '{name}'. {suggest(wanted, found or self.frame.columns)}")

    def where(self, name: str, values: Sequence[Any]) -> Self:
        """The runs that have any of the values in that column."""
        return self.only(pd.concat([self.matching(name, value) for value in values], axis=1).any(axis=1))

    def only(self, chosen: pd.Series) -> Self:
        return replace(self, frame=self.frame[chosen[self.frame.index]])

    def matching(self, name: str, value: Any) -> pd.Series:
        """Whether each run has the value, which some run must. Text matches in any case, and `unset` an empty cell."""
        name, text = self.column(name), label(value)
        named, values = self._named_cells()[name], self.frame[name]
        found = values.isin([level for level in self.levels(name) if _matches(level, text)])
        found |= values.isna() & (text == UNSET)
        if cells := named.get(text.casefold()):
            found |= self.frame["cell"].isin(cells)
        if not found.any():
            known = _some([*map(label, self.levels(name)), *(own for own in named if own != text.casefold())], 20)
            raise InputError(f"None of the chosen runs has {name} = {text}. Choose from: {known or 'none'}.")
        return found

    def levels(self, name: str) -> list[Any]:
        values = self.frame[name]
        levels = sorted(values.dropna().unique().tolist(), key=lambda level: (isinstance(level, str), level))
        return levels + [UNSET] * bool(values.isna().any())

    def scored(self, metric: str) -> tuple[Self, str]:
        """With the metric NaN wherever it does not count, and notes that count those runs; and its column."""
        if metrics.parse(metric).grouping and self.ledgers:
            values = pd.concat([ledger.grouped(metric) for ledger in self.ledgers]).dropna()
            if values.empty:
                raise InputError(f"No run has {metric}. Name a score, a grouping and a label from groups.csv.")
            frame = self.frame.assign(**{metric: self.frame["run"].map(values.groupby(level=0).first())})
            shares = self.fractions | ({metric} if metrics.is_share(metric) else set())
            return replace(self, frame=frame, fractions=shares)._finished(metric), metric
        name = self.column(metric)
        if name in self.faults:
            raise InputError(self.faults[name])
        if not pd.api.types.is_numeric_dtype(self.frame[name]) and self.frame[name].notna().any():
            numeric = self.frame.select_dtypes("number").columns.difference([*self.settings, "seed"])
            raise InputError(f"The column '{name}' holds text, so it is no metric. Choose from: {_some(numeric, 20)}.")
        return self._finished(name), name

    def compared(self, factors: Sequence[str]) -> Self:
        """Refuse runs that share the factors' levels but are not one cell, and note what else changes with them."""
        frame, factors, notes = self.frame[self.frame["status"] == "done"], list(factors), []
        cells = [rows for _, rows in grouped(frame, factors)] if factors else [frame]
        named = [columns.SAID_ELSEWHERE.get(name, name) for name in factors]
        others = [name for name in columns.varying(frame, list(self.settings)) if name not in named]
        for rows in cells:
            if pooled := _plainest(columns.varying(rows, others)):
                levels = [label(level) for level in replace(self, frame=rows).levels(pooled[0])]
                raise InputError(
                    f"Runs that would count as one cell differ in {pooled[0]} ({_some(levels)})"
                    + (f", and in {_some(pooled[1:])}" if pooled[1:] else "")
                    + f". Compare by that column too, or keep one value with --where {pooled[0]}={levels[0]}."
                )
            if "seed" in rows:
                self._check_seeds(rows)
        changing = _plainest([name for name in others if name.removeprefix("train.") not in factors])
        if changing := changing + columns.confounded(frame, factors):
            notes.append(f"The cells also differ in {_some(changing)}, which may account for any effect.")
        if not columns.is_ours(frame):
            unknown = [name for name in columns.possible_settings(frame) if name not in (*factors, *self.settings)]
            if mixed := [name for name in unknown if any(columns.varying(rows, [name]) for rows in cells)]:
                notes.append(f"Runs within a cell differ in {_some(mixed)}. If that is a setting, use --where.")
        return replace(self, notes=(*self.notes, *notes))

    def beyond_selection(self) -> list[str]:
        """The settings in which these runs differ, other than in how their manifests were chosen."""
        chosen = ("select.", "n_unique", "exposure")  # At a fixed number of updates, exposure follows N_unique.
        return _plainest(
            [name for name in columns.varying(self.frame, list(self.settings)) if not name.startswith(chosen)]
        )

    def data_sets(self) -> dict[str, pd.DataFrame]:
        """The runs that differ only in N_unique, the length of training and the seed, under a short name."""
        frame = self.frame
        keys = [name for name in self.settings if name not in ("n_unique", *LENGTHS)]
        if columns.is_ours(frame):
            frame = frame.assign(updates=frame["train.updates"].astype(float).fillna(frame["updates"]))  # As planned.
            frame = frame.assign(fixed=np.where(frame["train.exposure"].isna(), "updates", "exposure"))
            keys.append("fixed")
        groups = [rows for _, rows in grouped(frame, keys)]
        groups = [rows for rows in groups if columns.varying(rows, ["n_unique"])] or groups
        found = {}
        for rows in groups:
            kin = pd.concat([other[:1] for other in groups if other["dataset"].iloc[0] == rows["dataset"].iloc[0]])
            shown = _distinguishing(kin, keys)
            parts = [f"{name} = {_short(rows[name].iloc[0])}" for name in shown]
            found[label(rows["dataset"].iloc[0]) + (f" ({', '.join(parts)})" if parts else "")] = rows
        return found

    def audit(self, metric: str = "ta", margin: float = FLAT_MARGIN, resamples: int = RESAMPLES) -> stats.Audit:
        """The four-step audit of every sweep of N_unique among these runs."""
        scored, metric = self.scored(metric)
        data_sets, notes = scored.data_sets(), list(scored.notes[len(self.notes) :])
        if left := len(scored.frame) - sum(map(len, data_sets.values())):
            notes.append(f"Runs left out because they are in no sweep of n_unique: {left}.")
        for name, rows in data_sets.items():
            if changing := columns.confounded(rows, [dose for dose in columns.DOSES if dose in rows]):
                notes.append(f"The cells of {name} also differ in {_some(changing)}, which may account for any effect.")
        if data_sets:
            firsts = pd.concat([rows[:1] for rows in data_sets.values()])
            apart = [name for name in self.settings if name not in ("dataset", "n_unique", *LENGTHS)]
            apart = [name for name in apart if not name.startswith("data.") and name != "model.content"]
            if changing := columns.varying(firsts, apart):
                notes.append(f"The data sets also differ in {_some(changing)}, which may account for any difference.")
        stores = {run: store for store in self.stores for run in store.records}
        runs = {name: rows["run"].iloc[0] for name, rows in data_sets.items() if "run" in rows}
        benchmarks = {name: stores[run].records[run]["benchmark"] for name, run in runs.items() if run in stores}

        def measures(run: str) -> dict[str, np.ndarray]:
            return stores[run].manifest_measures(run) if run in stores else {}

        audit = stats.audit(data_sets, metric, measures, benchmarks, margin, resamples)
        return replace(audit, notes=(*notes, *audit.notes))

    def _finished(self, metric: str) -> Self:
        done = self.frame["status"] == "done"
        usable = done & np.isfinite(self.frame[metric].astype(float))
        counts = {"failed or did not finish": (~done).sum(), f"finished with no {metric}": (done & ~usable).sum()}
        notes = [f"Runs left out because they {why}: {n} of {len(done)}." for why, n in counts.items() if n]
        notes += [f"Runs that a launch planned, and that are not stored: {n}." for n in [len(self.missing)] if n]
        scored = self.frame.dropna(axis=1, how="all")
        others = [name for name in scored.columns if columns.is_outcome(scored, name)]
        if others and not usable.any():
            notes.append(f"These runs have other scores, for --metric: {_some(others)}.")
        frame = self.frame.assign(**{metric: self.frame[metric].astype(float).where(usable)})
        return replace(self, frame=frame, notes=(*self.notes, *notes))

    def _check_seeds(self, rows: pd.DataFrame) -> None:
        if (absent := rows["seed"].isna()).any():
            raise InputError(f"{self.origins[rows.index[absent][0]]}: the run has no seed. Give every run one.")
        seed, count = Counter(rows["seed"]).most_common(1)[0] if len(rows) else (None, 0)
        if count > 1:
            first, second = rows.index[rows["seed"] == seed][:2]
            differing = columns.varying(rows.loc[[first, second]], list(rows.columns))
            raise InputError(
                f"{self.origins[first]} and {self.origins[second]} are both seed {label(seed)} of one cell, but differ "
                f"in {_some(differing)}. Delete one, or compare by the setting that tells them apart."
            )

    def _named_cells(self) -> dict[str, dict[str, set[str]]]:
        """A cell that two grids share is stored once, under the first one's names. These are all of its names."""
        named: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for launch in self.launches:
            for part in (launch, *launch.get("analyses", ())):
                named["grid"][part["grid"].casefold()].update(cell_of(run) for run in part["runs"])
                for cell, names in part.get("cell_names", {}).items():
                    for name in filter(None, names):
                        named["cell_name"][name.casefold()].add(cell)
        return named


def grouped(frame: pd.DataFrame, names: Sequence[str]) -> list[tuple[Any, pd.DataFrame]]:
    groups = frame.groupby(list(names), dropna=False)
    if groups.ngroups > MOST_CELLS:
        raise InputError(
            f"The runs have {groups.ngroups:,} levels of {', '.join(names)}, and the limit is {MOST_CELLS:,}. Name "
            "columns that were set, not measured, or keep fewer runs with --where."
        )
    return list(groups)


def _matches(level: Any, text: str) -> bool:
    if label(level).casefold() == text.casefold():
        return True
    number = parse(text, ".")
    return isinstance(level, int | float) and number is not None and math.isclose(level, number)


def _plainest(names: list[str]) -> list[str]:
    """Without the hashes of content, unless nothing else differs."""
    return [name for name in names if not name.endswith(".content")] or names


def _distinguishing(rows: pd.DataFrame, names: list[str]) -> list[str]:
    """As few of the columns as tell the rows apart."""
    shown: list[str] = []
    for name in sorted(columns.varying(rows, names), key=lambda name: name.endswith(".content")):
        if not shown or rows.duplicated([*shown, name]).sum() < rows.duplicated(shown).sum():
            shown.append(name)
    return shown


def _short(level: Any) -> str:
    return UNSET if pd.isna(level) else label(level)


def _some(names: Iterable[str], most: int = 5) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
