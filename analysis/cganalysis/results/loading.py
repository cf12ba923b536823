"""Joins stores and files into one set of results."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cganalysis import stats
from cganalysis.io.errors import InputError
from cganalysis.io.tables import Table, parse_table
from cganalysis.io.text import UTF8, check_encoding, read_text, unescape_formula
from cganalysis.results import checks, columns, exclusions, files, run_names, sweeps
from cganalysis.results.grouping import split_cells
from cganalysis.results.measured import list_measured
from cganalysis.results.parsing import LoadedRuns, parse_results
from cganalysis.results.runs import Runs
from cganalysis.results.settings import find_settings
from cganalysis.results.sources import Sources
from cganalysis.stats.resampling import RESAMPLES
from cganalysis.stats.trends import FLAT_MARGIN
from cganalysis.store import layout, metrics
from cganalysis.store.metadata import GROUP_KEYS, StoreMetadata
from cganalysis.store.reader import Store
from cganalysis.store.tuning import with_choices

MAX_METRICS_SHOWN = 4
FILE_SETTINGS = {"data": ["data.train", "data.eval", "data.dev", "data.test", "data.path"], "model": ["model.name"]}


class Results(Runs):
    """Loaded runs. `frame` has a row for each, and `where` selects among them."""

    def _repr_html_(self) -> str:
        """Show, in a notebook, each cell's mean scores and its number of finished runs."""
        runs = exclusions.drop_uncounted(self)
        by = columns.find_varying(runs.done, runs.settings) or ["dataset"]
        shown = list_measured(runs)[:MAX_METRICS_SHOWN]
        cells = runs.done.reindex(columns=[*by, *shown]).groupby(by, dropna=False)
        means = cells.mean().assign(runs=cells.size())
        return f"<p>Means of {len(runs.done):,} finished runs</p>" + means.to_html(max_rows=60)

    def cells(self) -> list[Runs]:
        """Return the runs of each cell of a store, titled by what sets the cell apart."""
        return split_cells(self)

    def audit(self, metric: str = "ta", margin: float = FLAT_MARGIN, resamples: int = RESAMPLES) -> stats.Audit:
        """Return the four-step audit of `metric` over every sweep of N_unique among these runs.

        A gain within `margin` counts as flat, and `resamples` is the size of the bootstrap.
        """
        return sweeps.audit(self, metric, margin, resamples)


class StoreCopy(StoreMetadata):
    """The small files of a store, copied without its runs: `results.csv`, and perhaps `groups.csv` and `grids/`."""

    def _read_groups(self) -> pd.DataFrame:
        path = self.folder / layout.GROUPS
        text = read_text(path) if path.exists() else ""
        if "\n" not in text.strip():  # With no named groups, a store's file has only its header.
            return pd.DataFrame(columns=[*GROUP_KEYS, "examples"])
        table = parse_table(text, path)
        keys = {name: [unescape_formula(cell) for cell in table.text(name)] for name in GROUP_KEYS}
        declared = {"loss", *(metric.name for task in self.metrics.values() for metric in task)}
        names = map(columns.canonicalize, table.names)
        scores = [name for name in names if metrics.describe(name).is_share or name in declared]
        return pd.DataFrame(keys | {name: table.numbers(name) for name in ("examples", *scores)})


def load_results(
    *paths: str | Path | Store | pd.DataFrame, encoding: str = UTF8, replicates: bool = False, wide: bool | None = None
) -> Results:
    """Read stores, files and data frames of results into one `Results`, with proportions as fractions.

    A run given twice counts once. `encoding` is that of every named file that has no byte-order mark. `replicates`
    says that rows without seeds are separate runs, which an analysis otherwise refuses to pool. `wide` says whether
    each column of scores is a method, with a run in each row.
    """
    check_encoding(encoding, "--encoding")
    if not paths:
        raise InputError("No results are named. Name the --out folder of a launch, or a CSV file.")
    stores, tables = _open_all(paths, encoding, replicates)
    loaded = {path: _load_store(path, store) for path, store in stores.items()}
    copies = []
    for table in tables:
        tasks = set()
        if table.path.name == layout.RESULTS and _is_from_cgjax(table):
            copies.append(StoreCopy(table.path.parent))
            tasks = set(copies[-1].metrics.values())
        runs = parse_results(table, tasks, replicates=replicates or bool(wide), by_method=bool(wide))
        if "dataset" not in runs.frame:
            runs.frame["dataset"] = _name_data_set(table.path, [other.path for other in tables])
        loaded[table.path] = runs
    _check_units(loaded)

    metadata = (*stores.values(), *copies)
    frame, origins, notes = _concatenate(list(loaded.values()))
    stored_runs = frozenset(frame.get("run", ()))  # Before any are dropped, so that those do not count as missing.
    if columns.is_from_cgjax(frame):
        superseded = columns.is_flagged(frame, "superseded")
        if superseded.any():
            notes.append(
                f"Superseded runs left out: {superseded.sum():,}. A later launch had their settings, and a changed "
                "data or model file. `cgjax prune` lists them."
            )
        frame, origins = _drop_rows(frame, origins, superseded)
        frame = _unify_file_names(frame.drop(columns="superseded", errors="ignore"))
        if len(metadata) > 1 and len(metadata) == len(loaded):
            # Each store chose its best hyperparameters from its own runs alone, so choose again from them all.
            frame = with_choices(frame, [launch for store in metadata for launch in store.launches.values()])
    if replicates and "seed" in frame:
        frame = _fill_in_seeds(frame)
    # The rows of a wide table are separate runs, unless a column of steps suggests that they are checkpoints.
    may_be_curves = any(map(columns.STEP.fullmatch, frame.columns))
    sources = Sources(
        stores=tuple(stores.values()),
        metadata=metadata,
        origins=origins,
        fractions=frozenset(name for runs in loaded.values() for name in runs.fractions),
        parse_errors={name: error for runs in loaded.values() for name, error in runs.parse_errors.items()},
        run_names=stored_runs,
        frame=frame,
        replicates=replicates or (bool(wide) and not may_be_curves),
        wide=wide,
    )
    results = Results(frame, sources, tuple(find_settings(frame)), tuple(notes))
    if not columns.is_from_cgjax(frame):
        return results
    # A report does not check a store's cells, so any rows of another trainer's among them are checked here.
    checks.check_replicates(results.only(frame["seed"].isna()), results.settings)
    return results.with_notes(*checks.check_hidden_settings(results, results.settings))


def _open_all(
    inputs: Sequence[str | Path | Store | pd.DataFrame], encoding: str, replicates: bool
) -> tuple[dict[Path, Store], list[Table]]:
    """Return the stores by their folders, and a table for each data frame, file, or set of files of single runs."""
    frames = [item for item in inputs if isinstance(item, pd.DataFrame)]
    tables = [
        files.read_frame(frame, f"frame {number}" if len(frames) > 1 else "frame")
        for number, frame in enumerate(frames, start=1)
    ]
    opened = {item.folder: item for item in inputs if isinstance(item, Store)}
    named = [item for item in inputs if not isinstance(item, pd.DataFrame)]
    stores = {}
    for path in dict.fromkeys(item.folder if isinstance(item, Store) else layout.locate(item) for item in named):
        if layout.in_bucket(path) or (path.is_dir() and not _is_copy(path)):
            stores[path] = opened.get(path) or Store(path)
        elif path.exists():
            file = path / layout.RESULTS if path.is_dir() else path
            tables.append(files.read_file(file, encoding, replicates=replicates))
        else:
            raise InputError(f"{path} does not exist. Name the --out folder of a launch, or a file of results.")
    foreign = files.join_parts([table for table in tables if not _is_from_cgjax(table)], replicates=replicates)
    return stores, [*filter(_is_from_cgjax, tables), *foreign]


def _is_copy(folder: Path) -> bool:
    """Whether the folder has `results.csv` and no runs. In a store that lost its marker, the runs may be newer."""
    is_store = (folder / layout.MARKER).exists() or (folder / layout.RUNS).exists()
    return (folder / layout.RESULTS).is_file() and not is_store


def _is_from_cgjax(table: Table) -> bool:
    return columns.is_from_cgjax(map(columns.canonicalize, table.names))


def _load_store(path: Path, store: Store) -> LoadedRuns:
    frame = store.results()
    tasks = set(store.metrics.values())
    fractions = {name for name in frame.columns if metrics.describe(name, tasks).is_share}
    return LoadedRuns(frame, [f"{path}, run {run}" for run in frame["run"]], fractions)


def _concatenate(parts: Sequence[LoadedRuns]) -> tuple[pd.DataFrame, pd.Series, list[str]]:
    """Return all the runs, each once, with their origins and the notes on them."""
    filled = [part for part in parts if len(part.frame)] or parts[:1]
    frame = pd.concat([part.frame for part in filled], ignore_index=True)
    origins = pd.Series([origin for part in filled for origin in part.origins], dtype=object)
    notes = [note for part in parts for note in part.notes]
    repeats = _find_repeats(frame)
    if repeats.any():
        first = origins[repeats].iloc[0]
        notes.append(f"Rows that repeat another, and were counted once: {repeats.sum()}, from {first}.")
        frame, origins = _drop_rows(frame, origins, repeats)
    return frame, origins, notes


def _drop_rows(frame: pd.DataFrame, origins: pd.Series, dropped: pd.Series) -> tuple[pd.DataFrame, pd.Series]:
    return frame[~dropped].reset_index(drop=True), origins[~dropped].reset_index(drop=True)


def _fill_in_seeds(frame: pd.DataFrame) -> pd.DataFrame:
    """Give each run without a seed a number that no other run has, so that it is paired with none."""
    absent = frame["seed"].isna()
    if not absent.any():
        return frame
    first = int(pd.to_numeric(frame["seed"], errors="coerce").fillna(0).max()) + 1
    seeds = frame["seed"].astype(object)
    seeds[absent] = range(first, first + absent.sum())
    return frame.assign(seed=seeds.infer_objects())


def _name_data_set(path: Path, all_paths: Sequence[Path]) -> str:
    """Return a file's stem or, if another has the same, as much of its path as sets it apart."""
    if [other.stem for other in all_paths].count(path.stem) == 1:
        return path.stem
    return os.path.relpath(path, os.path.commonpath([other.absolute() for other in all_paths]))


def _check_units(sources: Mapping[Path, LoadedRuns]) -> None:
    """Refuse a column whose unit is in doubt.

    If one unmarked column was taken to be in percent, another with no value above 1 may be in percent too.
    """
    in_percent = [
        (place, name) for place, source in sources.items() for name, is_percent in source.guessed.items() if is_percent
    ]
    fractions = {name for source in sources.values() for name in source.fractions}
    for place, source in sources.items():
        for name in sorted(fractions.intersection(source.frame) - source.fractions):
            if pd.api.types.is_numeric_dtype(source.frame[name]) and source.frame[name].notna().any():
                raise InputError(f"{place}: {name} has no unit, but has one elsewhere. {_advise_unit(name)}")
        small = [name for name, is_percent in source.guessed.items() if not is_percent]
        if in_percent and small and not columns.is_from_cgjax(source.frame):
            other_place, other_name = in_percent[0]
            raise InputError(
                f"{place}: {small[0]} has no value above 1, but may be in percent, as {other_name} is in "
                f"{other_place}. {_advise_unit(small[0])}"
            )


def _advise_unit(name: str) -> str:
    return f"Name the column '{name} (%)' or '{name} (fraction)'."


def _find_repeats(frame: pd.DataFrame) -> pd.Series:
    """Return which rows repeat an earlier one. Without seeds none does, as two runs may have equal scores."""
    if "seed" not in frame:
        return pd.Series(False, frame.index)
    # pandas and R number the rows in a first column without a name.
    named = [name for name in frame.columns if name not in ("column_1", run_names.PATH_COLUMN)]
    repeats = frame.duplicated(named) & frame["seed"].notna()
    if columns.is_from_cgjax(frame):
        marked = frame.assign(superseded=columns.is_flagged(frame, "superseded"))
        best_first = marked.sort_values(["status", "superseded"], kind="stable")  # "done" sorts before "failed".
        repeats = best_first.duplicated("run").sort_index().where(frame["cell"].notna(), repeats)
    return repeats


def _unify_file_names(frame: pd.DataFrame) -> pd.DataFrame:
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
