"""Refuses a comparison that would pool unlike runs, and notes what may bias one."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.results import columns, counted
from cganalysis.results.runs import Runs, find_column, list_choices
from cganalysis.results.wording import first_few
from cganalysis.stats.estimates import label
from cganalysis.store.metrics import Metric, parse

MAX_CELLS = 5000


def scored(runs: Runs, name: str) -> tuple[Runs, Metric]:
    """Find the metric that a user named. Return it with the runs, whose notes now count those that lack it."""
    if columns.short_name(name) not in map(columns.short_name, runs.frame.columns):
        _refuse_wide(runs)
    if not (parse(name)[1] and runs.sources.metadata):
        name = numeric_column(runs, name)
    elif not runs.sources.group_scores(name):
        raise InputError(f"No run has {name}. Name a score, a grouping and a label from groups.csv.")
    runs = counted.fixed_sample(runs if runs.names_the_choice else counted.best_on_dev(runs))
    if name in runs.settings and not columns.is_ours(runs.frame):
        runs = replace(runs, settings=tuple(columns.find_settings(runs.sources.frame, name)))
    runs = replace(runs, outcome=name)
    total, usable = len(runs.frame), runs.values(name).count()
    counts = {"failed or did not finish": total - len(runs.done), f"finished with no {name}": len(runs.done) - usable}
    notes = [f"Runs left out because they {why}: {count} of {total}." for why, count in counts.items() if count]
    if runs.sources.missing:
        notes.append(f"Runs that a launch planned, and that are not stored: {len(runs.sources.missing)}.")
    filled = runs.frame.dropna(axis=1, how="all")
    if not usable and (others := [other for other in filled.columns if columns.is_outcome(filled, other)]):
        notes.append(f"These runs have other scores, for --metric: {first_few(others)}.")
    return runs.noting(*notes), runs.metric(name)


def numeric_column(runs: Runs, name: str) -> str:
    """The column that a user named, which must hold numbers."""
    name = find_column(runs, name)
    if name in runs.sources.faults:
        raise InputError(runs.sources.faults[name])
    if not pd.api.types.is_numeric_dtype(runs.frame[name]) and runs.frame[name].notna().any():
        numeric = runs.frame.select_dtypes("number").columns.difference([*runs.settings, "seed"])
        raise InputError(f"The column '{name}' holds text. Give it numbers, or choose from: {first_few(numeric, 20)}.")
    return name


def compared(runs: Runs, factors: Sequence[str]) -> Runs:
    """Refuse runs that share the factors' levels but are not one cell. Note what else changes with the factors."""
    if not runs.outcome:
        _refuse_wide(runs)
    frame, factors = runs.done.drop(columns=runs.outcome, errors="ignore"), list(factors)
    cells = _number_cells(frame, limited(frame, factors))
    named = [columns.SAID_ELSEWHERE.get(name, name) for name in factors]
    others = [name for name in columns.varying(frame, runs.settings) if name not in named]
    if len(rows := _first_mixed_cell(frame, cells, others)):
        pooled = _plainest(columns.varying(rows, others))
        levels = list_choices(replace(runs, frame=rows), pooled[0])
        raise InputError(
            f"Runs that would count as one cell differ in {pooled[0]} ({first_few(levels)})"
            + (f", and in {first_few(pooled[1:])}" if pooled[1:] else "")
            + f". Compare by that column too, or keep one value with --where {pooled[0]}={levels[0]}."
        )
    changing = _plainest([name for name in others if name.removeprefix("train.") not in factors])
    notes = confounds("The cells", changing + columns.confounded(frame, factors))
    check_replicates(replace(runs, frame=frame), factors)
    if not columns.is_ours(frame):
        unknown = [name for name in columns.possible_settings(frame) if name not in (*factors, *runs.settings)]
        if mixed := [name for name in unknown if len(_first_mixed_cell(frame, cells, [name]))]:
            _refuse_hidden_settings(replace(runs, frame=frame), cells, mixed)
            notes.append(f"Runs within a cell differ in {first_few(mixed)}. If that is a setting, use --where.")
        _refuse_seeded_trials(replace(runs, frame=frame), cells, factors)
    return runs.noting(*notes)


def check_replicates(runs: Runs, factors: Sequence[str]) -> None:
    """Refuse rows that share the factors' levels, unless their seeds or the user's word make them separate runs."""
    frame, origins = runs.done, runs.sources.origins
    seeds = ["seed"] if "seed" in frame else [name for name in frame.columns if columns.SEED.fullmatch(name)]
    if "seed" in frame and (absent := frame["seed"].isna()).any():
        raise InputError(
            f"{origins[frame.index[absent][0]]}: the row has no seed. Give every run one, or if each row without one "
            "is a separate run, add --replicates (in Python, replicates=True)."
        )
    if "seed" not in frame and runs.sources.replicates:
        return
    places = _number_cells(frame, list(dict.fromkeys([*factors, *seeds])))
    if not (repeated := places.duplicated()).any():
        return
    rows = frame[places == places[repeated].iloc[0]]
    first, second = origins[rows.index[:2]]
    if "seed" in frame:
        differing = columns.varying(runs.sources.frame.loc[rows.index[:2]], runs.sources.frame.columns)
        raise InputError(
            f"{first} and {second} are both seed {label(rows['seed'].iloc[0])} of one cell, but differ "
            f"in {first_few(differing)}. Delete one, or compare by the setting that tells them apart."
        )
    differing = [name for name in columns.varying(rows, rows.columns) if not columns.names_a_score(name)]
    several_scores = not differing and sum(map(columns.names_a_score, rows.columns)) > 1
    raise InputError(
        f"{len(rows):,} rows would count as seeds of one cell, and nothing says that they are: {first}; {second}"
        + (" and so on" if len(rows) > 2 else "")
        + (f", which differ in {first_few(differing)}" if differing else "")
        + ". Checkpoints, the trials of a sweep and means are not seeds. If each row is a separate run of the same "
        "settings, add --replicates (in Python, replicates=True), or give the rows a column 'seed'."
        + (" If each column of scores is a method, add --wide instead." if several_scores else "")
    )


def _refuse_wide(runs: Runs) -> None:
    """Refuse a table whose columns may be methods as well as metrics, since none has the name of a score."""
    frame = runs.sources.frame
    if runs.sources.wide is not None or columns.is_ours(frame) or any(map(columns.names_a_score, frame.columns)):
        return
    numeric = [name for name in (*frame.select_dtypes("number"), *runs.sources.faults) if name not in runs.settings]
    names = [name for name in numeric if not columns.names_a_key(name) and not columns.names_a_summary(name)]
    named = [name for name in runs.settings if name not in ("dataset", "task", "group")]
    if len(names) > 1 and not columns.varying(frame.select_dtypes(exclude="number"), named):
        raise InputError(
            f"The columns {first_few(names)} may be methods or metrics. If each is a method, with a run in each row, "
            "add --wide (in Python, wide=True), which makes them the levels of a column 'method'. If they are "
            "metrics, add --no-wide (wide=False)."
        )


def _refuse_hidden_settings(runs: Runs, cells: pd.Series, names: Sequence[str]) -> None:
    """Refuse text, or a tracker's parameter, that divides a cell into groups of runs, though they share no seed."""
    for name in names:
        is_number = pd.api.types.is_numeric_dtype(runs.frame[name]) or name in runs.sources.faults
        if is_number and not columns.PARAMETER.fullmatch(name):
            continue
        sizes = runs.frame.groupby([cells, name]).size().groupby(level=0)
        if (divided := (sizes.size() > 1) & (sizes.min() > 1)).any():
            levels = list_choices(runs.only(cells == divided.idxmax()), name)
            raise InputError(
                f"Runs that would count as one cell differ in {name} ({first_few(levels)}). Compare by that column "
                f"too, keep one value with --where {name}={levels[0]}, or if it is no setting, remove the column."
            )


def _refuse_seeded_trials(runs: Runs, cells: pd.Series, factors: Sequence[str]) -> None:
    """Refuse a cell whose runs differ in what looks like a setting, as a sweep's trials do if each has its own seed."""
    for name in [] if runs.sources.replicates else columns.leading_numbers(runs.sources.frame):
        if name in runs.frame and name not in factors and len(rows := _first_mixed_cell(runs.frame, cells, [name])):
            raise InputError(
                f"Runs that would count as one cell differ in {name} "
                f"({first_few(list_choices(replace(runs, frame=rows), name))}), and the trials of a sweep are not "
                f"seeds. If it is a setting, compare by it, or name it 'config.{name}'. If the rows are separate "
                "runs of the same settings, add --replicates (in Python, replicates=True)."
            )


def _number_cells(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """Return a number for each row, which the rows with the same values in the columns share."""
    return frame.groupby(names, dropna=False).ngroup() if names else pd.Series(0, frame.index)


def _first_mixed_cell(frame: pd.DataFrame, cells: pd.Series, names: list[str]) -> pd.DataFrame:
    """Return the rows of the first cell within which one of the columns varies. There may be none."""
    mixed = _number_cells(frame, names).groupby(cells).transform("nunique") > 1
    return frame[cells == cells[mixed].min()]


def confounds(subject: str, names: Sequence[str], outcome: str = "effect") -> list[str]:
    """A note, if there are any such columns, that they change along with what is compared."""
    return [f"{subject} also differ in {first_few(names)}, which may account for any {outcome}."] if names else []


def beyond_selection(runs: Runs) -> list[str]:
    """The settings in which the runs differ, other than in how their manifests were chosen."""
    chosen = ("select.", "n_unique", "exposure")  # At a fixed number of updates, exposure follows N_unique.
    varying = columns.varying(runs.frame, runs.settings)
    return _plainest([name for name in varying if not name.startswith(chosen) and name != columns.HELD])


def limited(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """The columns, unless they divide the runs into more cells than the statistics take."""
    if names and (count := frame.groupby(names, dropna=False).ngroups) > MAX_CELLS:
        raise InputError(
            f"The runs have {count:,} levels of {', '.join(names)}, and the limit is {MAX_CELLS:,}. Name "
            "columns that were set, not measured, or keep fewer runs with --where."
        )
    return names


def _plainest(names: list[str]) -> list[str]:
    """The columns without the hashes of content, unless nothing else differs."""
    return [name for name in names if not name.endswith(".content") and name != "cell"] or names
