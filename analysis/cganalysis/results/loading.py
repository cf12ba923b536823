"""Joins stores and files into one set of results."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cganalysis import stats
from cganalysis.io.errors import InputError
from cganalysis.io.sheet import Sheet
from cganalysis.io.text import UTF8, check_encoding
from cganalysis.results import checks, columns, counted, exports, sweeps
from cganalysis.results.copies import StoreCopy, is_copy
from cganalysis.results.files import LoadedRuns, parse_results
from cganalysis.results.grouping import split_cells
from cganalysis.results.measured import list_measured
from cganalysis.results.runs import Runs
from cganalysis.results.sources import Sources
from cganalysis.stats.resampling import RESAMPLES
from cganalysis.stats.trends import FLAT_MARGIN
from cganalysis.store import layout, metrics
from cganalysis.store.reader import Store
from cganalysis.store.tuning import with_choices

MAX_SHOWN = 4
FILE_SETTINGS = {"data": ["data.train", "data.eval", "data.dev", "data.test", "data.path"], "model": ["model.name"]}


class Results(Runs):
    """Loaded runs. `frame` has a row for each, and `where` selects among them."""

    def _repr_html_(self) -> str:
        """In a notebook, each cell's mean scores and its number of finished runs."""
        runs = counted.fixed_sample(self if self.names_the_choice else counted.best_on_dev(self))
        by, shown = columns.varying(runs.done, runs.settings) or ["dataset"], list_measured(runs)[:MAX_SHOWN]
        cells = runs.done.reindex(columns=[*by, *shown]).groupby(by, dropna=False)
        return f"<p>Means of {len(runs.done):,} finished runs</p>" + cells.mean().assign(runs=cells.size()).to_html(
            max_rows=60
        )

    def cells(self) -> list[Runs]:
        """Return the runs of each cell of a store, titled by what sets the cell apart."""
        return split_cells(self)

    def audit(self, metric: str = "ta", margin: float = FLAT_MARGIN, resamples: int = RESAMPLES) -> stats.Audit:
        """Return the four-step audit of `metric` over every sweep of N_unique among these runs.

        A gain within `margin` counts as flat, and `resamples` is the size of the bootstrap.
        """
        return sweeps.audit(self, metric, margin, resamples)


def load_results(
    *paths: str | Path | Store | pd.DataFrame, encoding: str = UTF8, replicates: bool = False, wide: bool | None = None
) -> Results:
    """Read stores, files and data frames of results into one `Results`, with shares as fractions.

    A run given twice counts once. `encoding` is that of every named file that has no byte-order mark. `replicates`
    says that rows without seeds are separate runs, which an analysis otherwise refuses to pool. `wide` says whether
    each column of scores is a method, with a run in each row.
    """
    check_encoding(encoding, "--encoding")
    if not paths:
        raise InputError("No results are named. Name the --out folder of a launch, or a CSV file.")
    opened = {path.folder: path for path in paths if isinstance(path, Store)}
    named = [path for path in paths if not isinstance(path, pd.DataFrame)]
    places = list(dict.fromkeys(path.folder if isinstance(path, Store) else layout.locate(path) for path in named))
    frames = [path for path in paths if isinstance(path, pd.DataFrame)]
    sheets = [exports.of_frame(frame, "frame" + f" {at}" * (len(frames) > 1)) for at, frame in enumerate(frames, 1)]
    stores, copies, by_place = [], [], {}
    for place in places:
        if layout.in_bucket(place) or (place.is_dir() and not is_copy(place)):
            stores.append(store := opened.get(place) or Store(place))
            frame, tasks = store.results(), set(store.metrics.values())
            shares = {name for name in frame.columns if metrics.describe(name, tasks).is_share}
            by_place[place] = LoadedRuns(frame, [f"{place}, run {run}" for run in frame["run"]], shares)
        elif place.exists():
            file = place / layout.RESULTS if place.is_dir() else place
            sheets.append(exports.read_table(file, encoding, replicates=replicates))
        else:
            raise InputError(f"{place} does not exist. Name the --out folder of a launch, or a file of results.")
    others = exports.join_parts([sheet for sheet in sheets if not _is_ours(sheet)], replicates=replicates)
    sheets = [*filter(_is_ours, sheets), *others]
    for sheet in sheets:
        tasks, place = set(), sheet.path
        if place.name == layout.RESULTS and _is_ours(sheet):
            copies.append(StoreCopy(place.parent))
            tasks = set(copies[-1].metrics.values())
        by_place[place] = source = parse_results(
            sheet, tasks, replicates=replicates or bool(wide), by_method=bool(wide)
        )
        if "dataset" not in source.frame:
            unique = [other.path.stem for other in sheets].count(place.stem) == 1
            source.frame["dataset"] = place.stem if unique else _apart(place, [other.path for other in sheets])
    sources = list(by_place.values())
    _check_units(by_place)
    fractions = frozenset(name for source in sources for name in source.fractions)
    filled = [source for source in sources if len(source.frame)] or sources[:1]
    frame = pd.concat([source.frame for source in filled], ignore_index=True)
    origins = pd.Series([origin for source in filled for origin in source.origins], dtype=object)
    notes = [note for source in sources for note in source.notes]
    if (repeats := _repeats(frame)).any():
        notes.append(
            f"Rows that repeat another, and were counted once: {repeats.sum()}, from {origins[repeats].iloc[0]}."
        )
        frame, origins = frame[~repeats].reset_index(drop=True), origins[~repeats].reset_index(drop=True)
    present, metadata = frozenset(frame.get("run", ())), (*stores, *copies)
    if columns.is_ours(frame):
        if (old := columns.flagged(frame, "superseded")).any():
            notes.append(
                f"Superseded runs left out: {old.sum():,}. A later launch had their settings, and a changed data or "
                "model file. `cgjax prune` lists them."
            )
        frame, origins = frame[~old].reset_index(drop=True), origins[~old].reset_index(drop=True)
        frame = _by_content(frame.drop(columns="superseded", errors="ignore"))
        if 1 < len(metadata) == len(by_place):  # Each store's choice rests on its own runs alone.
            frame = with_choices(frame, [launch for each in metadata for launch in each.launches.values()])
    faults = {name: fault for source in sources for name, fault in source.faults.items()}
    if replicates and "seed" in frame:
        frame = _with_unused_seeds(frame)
    if wide and not any(map(columns.STEP.fullmatch, frame.columns)):  # Beside steps, the columns may be curves.
        replicates = True
    shared = Sources((*stores,), metadata, origins, fractions, faults, present, frame, replicates, wide)
    results = Results(frame, shared, tuple(columns.find_settings(frame)), tuple(notes))
    if columns.is_ours(frame):  # Another trainer's rows may be among a store's, whose cells a report takes on trust.
        checks.check_replicates(results.only(frame["seed"].isna()), results.settings)
    return results


def _is_ours(sheet: Sheet) -> bool:
    return columns.is_ours(map(columns.canonical, sheet.names))


def _with_unused_seeds(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each run without a seed a number that no other run has, so that it is paired with none."""
    absent = frame["seed"].isna()
    if not absent.any():
        return frame
    first = int(pd.to_numeric(frame["seed"], errors="coerce").fillna(0).max()) + 1
    seeds = frame["seed"].astype(object)
    seeds[absent] = range(first, first + absent.sum())
    return frame.assign(seed=seeds.infer_objects())


def _apart(place: Path, all_places: Sequence[Path]) -> str:
    """Return as much of a file's path as sets it apart from the others."""
    return os.path.relpath(place, os.path.commonpath([other.absolute() for other in all_places]))


def _check_units(sources: Mapping[Path, LoadedRuns]) -> None:
    """Refuse a column whose unit is in doubt: where some scores are in percent unmarked, small ones may be too."""
    percent = [(place, name) for place, source in sources.items() for name, found in source.guessed.items() if found]
    fractions = {name for source in sources.values() for name in source.fractions}
    for place, source in sources.items():
        for name in sorted(fractions.intersection(source.frame) - source.fractions):
            if pd.api.types.is_numeric_dtype(source.frame[name]) and source.frame[name].notna().any():
                raise InputError(f"{place}: {name} has no unit, but has one elsewhere. {_remedy(name)}")
        small = [name for name, found in source.guessed.items() if not found]
        if percent and small and not columns.is_ours(source.frame):
            raise InputError(
                f"{place}: {small[0]} has no value above 1, but may be in percent, as {percent[0][1]} is in "
                f"{percent[0][0]}. {_remedy(small[0])}"
            )


def _remedy(name: str) -> str:
    return f"Name the column '{name} (%)' or '{name} (fraction)'."


def _repeats(frame: pd.DataFrame) -> pd.Series:
    """Which rows repeat an earlier one. Without seeds none does, as two runs may have equal scores."""
    if "seed" not in frame:
        return pd.Series(False, frame.index)
    named = [name for name in frame.columns if name != "column_1"]  # pandas and R number the rows there.
    repeats = frame.duplicated(named) & frame["seed"].notna()
    if columns.is_ours(frame):
        marked = frame.assign(superseded=columns.flagged(frame, "superseded"))
        best_first = marked.sort_values(["status", "superseded"], kind="stable")
        repeats = best_first.duplicated("run").sort_index().where(frame["cell"].notna(), repeats)
    return repeats


def _by_content(frame: pd.DataFrame) -> pd.DataFrame:
    """Give files with the same content the same names, as two stores may know them by different ones."""
    frame = frame.copy()
    for section, keys in FILE_SETTINGS.items():
        content = frame.get(f"{section}.content", frame["cell"]).replace("", None)
        for name in frame.columns.intersection(keys):
            known = content.notna() & frame[name].notna()
            frame.loc[known, name] = frame[name][known].groupby(content[known]).transform("first")
    known = frame["cell"].notna()
    frame.loc[known, "dataset"] = frame[known].groupby("cell")["dataset"].transform("first")
    return frame
