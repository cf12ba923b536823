"""Refuses a comparison that would pool unlike runs, and notes what may bias one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.results import columns, counted
from cganalysis.results.subset import RunSubset
from cganalysis.results.wording import first_few
from cganalysis.stats.estimates import label
from cganalysis.stats.factorial import MOST_CELLS
from cganalysis.store.metrics import Metric, parse


def scored(runs: RunSubset, name: str) -> tuple[RunSubset, Metric]:
    """Find the metric that a user named. Return it with the runs, whose notes now count those that lack it."""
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


def numeric_column(runs: RunSubset, name: str) -> str:
    """The column that a user named, which must hold numbers."""
    name = runs.column(name)
    if name in runs.sources.faults:
        raise InputError(runs.sources.faults[name])
    if not pd.api.types.is_numeric_dtype(runs.frame[name]) and runs.frame[name].notna().any():
        numeric = runs.frame.select_dtypes("number").columns.difference([*runs.settings, "seed"])
        raise InputError(f"The column '{name}' holds text. Give it numbers, or choose from: {first_few(numeric, 20)}.")
    return name


def compared(runs: RunSubset, factors: Sequence[str]) -> RunSubset:
    """Refuse runs that share the factors' levels but are not one cell. Note what else changes with the factors."""
    frame, factors = runs.done.drop(columns=runs.outcome, errors="ignore"), list(factors)
    cells = [cell.frame for cell in replace(runs, frame=frame).parts(limited(frame, factors))]
    named = [columns.SAID_ELSEWHERE.get(name, name) for name in factors]
    others = [name for name in columns.varying(frame, runs.settings) if name not in named]
    for rows in cells:
        if pooled := _plainest(columns.varying(rows, others)):
            levels = replace(runs, frame=rows).choices(pooled[0])
            raise InputError(
                f"Runs that would count as one cell differ in {pooled[0]} ({first_few(levels)})"
                + (f", and in {first_few(pooled[1:])}" if pooled[1:] else "")
                + f". Compare by that column too, or keep one value with --where {pooled[0]}={levels[0]}."
            )
        if "seed" in rows:
            _check_seeds(rows, runs.sources.origins)
    changing = _plainest([name for name in others if name.removeprefix("train.") not in factors])
    notes = confounds("The cells", changing + columns.confounded(frame, factors))
    if not columns.is_ours(frame):
        unknown = [name for name in columns.possible_settings(frame) if name not in (*factors, *runs.settings)]
        if mixed := [name for name in unknown if any(columns.varying(rows, [name]) for rows in cells)]:
            _refuse_hidden_settings(runs, cells, mixed)
            notes.append(f"Runs within a cell differ in {first_few(mixed)}. If that is a setting, use --where.")
    return runs.noting(*notes)


def _refuse_hidden_settings(runs: RunSubset, cells: Sequence[pd.DataFrame], names: Sequence[str]) -> None:
    """Refuse text, or a tracker's parameter, that divides a cell into groups of runs, though they share no seed."""
    for name, rows in product(names, cells):
        is_set = name.startswith(("params.", "config.", "config/")) or not pd.api.types.is_numeric_dtype(rows[name])
        if is_set and name not in runs.sources.faults and len(sizes := rows[name].value_counts()) > 1 < sizes.min():
            levels = replace(runs, frame=rows).choices(name)
            raise InputError(
                f"Runs that would count as one cell differ in {name} ({first_few(levels)}). Compare by that column "
                f"too, keep one value with --where {name}={levels[0]}, or if it is no setting, remove the column."
            )


def confounds(subject: str, names: Sequence[str], outcome: str = "effect") -> list[str]:
    """A note, if there are any such columns, that they change along with what is compared."""
    return [f"{subject} also differ in {first_few(names)}, which may account for any {outcome}."] if names else []


def beyond_selection(runs: RunSubset) -> list[str]:
    """The settings in which the runs differ, other than in how their manifests were chosen."""
    chosen = ("select.", "n_unique", "exposure")  # At a fixed number of updates, exposure follows N_unique.
    varying = columns.varying(runs.frame, runs.settings)
    return _plainest([name for name in varying if not name.startswith(chosen) and name != columns.HELD])


def limited(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """The columns, unless they divide the runs into more cells than the statistics take."""
    if names and (count := frame.groupby(names, dropna=False).ngroups) > MOST_CELLS:
        raise InputError(
            f"The runs have {count:,} levels of {', '.join(names)}, and the limit is {MOST_CELLS:,}. Name "
            "columns that were set, not measured, or keep fewer runs with --where."
        )
    return names


def _check_seeds(rows: pd.DataFrame, origins: pd.Series) -> None:
    if (absent := rows["seed"].isna()).any():
        raise InputError(f"{origins[rows.index[absent][0]]}: the run has no seed. Give every run one.")
    seed, count = Counter(rows["seed"]).most_common(1)[0] if len(rows) else (None, 0)
    if count > 1:
        first, second = rows.index[rows["seed"] == seed][:2]
        differing = columns.varying(rows.loc[[first, second]], rows.columns)
        raise InputError(
            f"{origins[first]} and {origins[second]} are both seed {label(seed)} of one cell, but differ "
            f"in {first_few(differing)}. Delete one, or compare by the setting that tells them apart."
        )


def _plainest(names: list[str]) -> list[str]:
    """The columns without the hashes of content, unless nothing else differs."""
    return [name for name in names if not name.endswith(".content") and name != "cell"] or names
