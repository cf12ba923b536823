"""Refuses a comparison that would pool unlike runs, and notes what may bias one."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.results import columns, exclusions
from cganalysis.results.runs import Runs, find_column, list_choices
from cganalysis.results.settings import RUN_NAME, Variation, find_settings, judge_column
from cganalysis.results.wording import first_few, truncate
from cganalysis.stats.estimates import label
from cganalysis.store.metrics import Metric, parse

MAX_CELLS = 5000
MAX_NAMED = 20
MAX_LEVEL_WIDTH = 60


def find_metric(runs: Runs, name: str) -> tuple[Runs, Metric]:
    """Find the metric that a user named. Return it with the runs, whose notes now count those that lack it."""
    if columns.shorten_name(name) not in map(columns.shorten_name, runs.frame.columns):
        _refuse_wide(runs)
    _, grouping, _ = parse(name)
    if not (grouping and runs.sources.metadata):
        name = find_numeric_column(runs, name)
    elif not runs.sources.group_scores(name):
        raise InputError(f"No run has {name}. Name a score, a grouping and a label from groups.csv.")
    runs = exclusions.drop_uncounted(runs)
    if name in runs.settings and not columns.is_from_cgjax(runs.frame):
        runs = replace(runs, settings=tuple(find_settings(runs.sources.frame, name)))
    runs = replace(runs, outcome=name)
    return runs.with_notes(*_count_left_out(runs, name)), runs.metric(name)


def _count_left_out(runs: Runs, metric: str) -> list[str]:
    total = len(runs.frame)
    usable = runs.values(metric).count()
    counts = {"failed or did not finish": total - len(runs.done), f"finished with no {metric}": len(runs.done) - usable}
    notes = [f"Runs left out because they {why}: {count} of {total}." for why, count in counts.items() if count]
    if runs.sources.missing:
        notes.append(f"Runs that a launch planned, and that are not stored: {len(runs.sources.missing)}.")
    if not usable:
        filled = runs.frame.dropna(axis=1, how="all")
        others = [name for name in filled.columns if columns.is_outcome(filled, name)]
        if others:
            notes.append(f"These runs have other scores, for --metric: {first_few(others)}.")
    return notes


def find_numeric_column(runs: Runs, name: str) -> str:
    """Return the column that a user named, which must hold numbers."""
    name = find_column(runs, name)
    if name in runs.sources.parse_errors:
        raise InputError(runs.sources.parse_errors[name])
    if not pd.api.types.is_numeric_dtype(runs.frame[name]) and runs.frame[name].notna().any():
        numeric = runs.frame.select_dtypes("number").columns.difference([*runs.settings, "seed"])
        raise InputError(f"The column '{name}' holds text. Give it numbers, or choose from: {first_few(numeric, 20)}.")
    return name


def check_cells(runs: Runs, factors: Sequence[str]) -> Runs:
    """Refuse runs that share the factors' levels but are not one cell. Note what else changes with the factors."""
    if not runs.outcome:
        _refuse_wide(runs)
    factors = list(factors)
    frame = runs.done.drop(columns=runs.outcome, errors="ignore")
    cells = _number_cells(frame, limit_cells(frame, factors))
    named = [columns.DUPLICATE_SETTINGS.get(name, name) for name in factors]
    others = [name for name in columns.find_varying(frame, runs.settings) if name not in named]
    mixed_cell = _find_mixed_cell(frame, cells, others)
    if len(mixed_cell):
        first, *rest = _drop_hashes(columns.find_varying(mixed_cell, others))
        levels = list_choices(replace(runs, frame=mixed_cell), first)
        also = f", and in {first_few(rest)}" if rest else ""
        raise InputError(
            f"Runs that would count as one cell differ in {first} ({first_few(levels)}){also}. Compare by that "
            f"column too, or keep one value with --where {first}={levels[0]}."
        )
    changing = _drop_hashes([name for name in others if name.removeprefix("train.") not in factors])
    changing = [name for name in changing if not _follows_from(name, factors, frame)]
    notes = describe_confounds("The cells", changing + columns.find_confounded(frame, factors))
    check_replicates(replace(runs, frame=frame), factors)
    if not columns.is_from_cgjax(frame):
        notes += check_hidden_settings(runs, factors)
    return runs.with_notes(*notes)


def check_replicates(runs: Runs, factors: Sequence[str]) -> None:
    """Refuse rows that share the factors' levels, unless their seeds or the user's word make them separate runs."""
    frame, origins = runs.done, runs.sources.origins
    has_seeds = "seed" in frame
    if has_seeds and frame["seed"].isna().any():
        unseeded = frame.index[frame["seed"].isna()]
        raise InputError(
            f"{origins[unseeded].iloc[0]}: the row has no seed. Give every run one, or if each row without one is a "
            "separate run, add --replicates (in Python, replicates=True)."
        )
    if not has_seeds and runs.sources.replicates:
        return
    seeds = ["seed"] if has_seeds else [name for name in frame.columns if columns.SEED.fullmatch(name)]
    keys = _number_cells(frame, list(dict.fromkeys([*factors, *seeds])))
    repeated = keys[keys.duplicated()]
    if repeated.empty:
        return
    rows = frame[keys == repeated.iloc[0]]
    first, second = origins[rows.index[:2]]
    if has_seeds:
        differing = columns.find_varying(runs.sources.frame.loc[rows.index[:2]], runs.sources.frame.columns)
        raise InputError(
            f"{first} and {second} are both seed {label(rows['seed'].iloc[0])} of one cell, but differ "
            f"in {first_few(differing)}. Delete one, or compare by the setting that tells them apart."
        )
    raise _make_no_seeds_error(rows, f"{first}; {second}")


def _make_no_seeds_error(rows: pd.DataFrame, where: str) -> InputError:
    differing = [name for name in columns.find_varying(rows, rows.columns) if not columns.names_a_score(name)]
    if len(rows) > 2:
        where += " and so on"
    if differing:
        where += f", which differ in {first_few(differing)}"
    message = (
        f"{len(rows):,} rows would count as seeds of one cell, and nothing says that they are: {where}. Checkpoints, "
        "the trials of a sweep and means are not seeds. If each row is a separate run of the same settings, add "
        "--replicates (in Python, replicates=True), or give the rows a column 'seed'."
    )
    scores = [name for name in rows.columns if columns.names_a_score(name)]
    if not differing and len(scores) > 1:
        message += " If each column of scores is a method, add --wide instead."
    return InputError(message)


def check_hidden_settings(runs: Runs, factors: Sequence[str]) -> list[str]:
    """Account for every column of another trainer's that varies within a cell, and is neither score nor bookkeeping.

    A sweep whose trials have seeds of their own shows only there. A column that looks set is refused, unless the user
    has said that the rows are replicates. The others are named in the note that is returned.
    """
    if columns.is_from_cgjax(runs.frame):
        runs = runs.only(runs.frame["cell"].isna())
    if runs.done.empty:
        return []
    loaded = runs.sources.frame
    cells = _number_cells(runs.done, list(factors))
    scores = [name for name in runs.sources.fractions if name in loaded and columns.is_outcome(loaded, name)]
    accounted = {*factors, *runs.settings, runs.outcome, "seed", "status", *scores}
    values = loaded.loc[cells.index, [name for name in loaded.columns if name not in accounted]]
    max_levels = values.groupby(cells).nunique(dropna=False).max()
    mixed = [name for name in values.columns if max_levels[name] > 1]
    _refuse_subgroups(runs, cells, mixed)
    unexplained: list[str] = []
    for name in mixed:
        has_unreadable_number = name in runs.sources.parse_errors
        variation = Variation.UNEXPLAINED if has_unreadable_number else judge_column(loaded, name, cells)
        if variation is Variation.EXPECTED:
            continue
        levels = list_choices(replace(runs, frame=_find_mixed_cell(values, cells, [name])), name)
        described = f"{name} ({first_few(truncate(level, MAX_LEVEL_WIDTH) for level in levels)})"
        if variation is Variation.SET and not runs.sources.replicates:
            raise _make_sweep_error(name, described)
        unexplained.append(name if unexplained else described)  # The first shows its values.
    if not unexplained:
        return []
    return [
        f"Runs that count as seeds of one cell differ in {first_few(unexplained, MAX_NAMED)}. If that is a setting, "
        "they are the trials of a sweep: compare by it, or choose with --where."
    ]


def _make_sweep_error(name: str, described: str) -> InputError:
    remedy = "give it a column such as 'config.alpha'" if RUN_NAME.fullmatch(name) else f"name it 'config.{name}'"
    return InputError(
        f"Runs that would count as one cell differ in {described}, and the trials of a sweep are not seeds. If that is "
        f"a setting, compare by it, or {remedy}. If the rows are separate runs of the same settings, add --replicates "
        "(in Python, replicates=True)."
    )


def _refuse_wide(runs: Runs) -> None:
    """Refuse a table whose columns may be methods as well as metrics, since none has the name of a score."""
    frame = runs.sources.frame
    if runs.sources.wide is not None or columns.is_from_cgjax(frame) or any(map(columns.names_a_score, frame.columns)):
        return
    numeric = [
        name for name in (*frame.select_dtypes("number"), *runs.sources.parse_errors) if name not in runs.settings
    ]
    names = [name for name in numeric if not columns.names_a_key(name) and not columns.names_a_summary(name)]
    named = [name for name in runs.settings if name not in ("dataset", "task", "group")]
    if len(names) > 1 and not columns.find_varying(frame.select_dtypes(exclude="number"), named):
        raise InputError(
            f"The columns {first_few(names)} may be methods or metrics. If each is a method, with a run in each row, "
            "add --wide (in Python, wide=True), which makes them the levels of a column 'method'. If they are "
            "metrics, add --no-wide (wide=False)."
        )


def _refuse_subgroups(runs: Runs, cells: pd.Series, mixed: Sequence[str]) -> None:
    """Refuse text, or a tracker's parameter, that divides a cell into groups of several runs."""
    frame = runs.sources.frame.loc[cells.index]
    for name in columns.find_possible_settings(frame) if mixed else ():
        is_number = pd.api.types.is_numeric_dtype(frame[name]) or name in runs.sources.parse_errors
        if name not in mixed or (is_number and not columns.PARAMETER.fullmatch(name)):
            continue
        group_sizes = frame.groupby([cells, name]).size().groupby(level=0)
        is_divided = (group_sizes.size() > 1) & (group_sizes.min() > 1)
        if is_divided.any():
            levels = list_choices(replace(runs, frame=frame[cells == is_divided.idxmax()]), name)
            raise InputError(
                f"Runs that would count as one cell differ in {name} ({first_few(levels)}). Compare by that column "
                f"too, keep one value with --where {name}={levels[0]}, or if it is no setting, remove the column."
            )


def _number_cells(frame: pd.DataFrame, names: list[str]) -> pd.Series:
    """Return a number for each row. Rows with the same values in the columns have the same number."""
    return frame.groupby(names, dropna=False).ngroup() if names else pd.Series(0, frame.index)


def _find_mixed_cell(frame: pd.DataFrame, cells: pd.Series, names: list[str]) -> pd.DataFrame:
    """Return the rows of the first cell within which one of the columns varies. There may be none."""
    mixed = _number_cells(frame, names).groupby(cells).transform("nunique") > 1
    return frame[cells == cells[mixed].min()]


def _follows_from(setting: str, factors: Sequence[str], frame: pd.DataFrame) -> bool:
    """Whether a setting changes only as a part of one of the factors, and so confounds nothing."""
    if setting == "data.split":
        return "data.entropy" in factors or "data.size" in factors
    if setting.startswith("model.rotary_"):  # Other positions leave it unset.
        return "model.positions" in factors and frame[setting].nunique() == 1
    return False


def describe_confounds(subject: str, names: Sequence[str], outcome: str = "effect") -> list[str]:
    """Return a note, if there are any such columns, that they change along with what is compared."""
    return [f"{subject} also differ in {first_few(names)}, which may account for any {outcome}."] if names else []


def find_differing_settings(runs: Runs) -> list[str]:
    """Return the settings in which the runs differ, other than in how their manifests were chosen."""
    chosen = ("select.", "n_unique", "exposure")  # At a fixed number of updates, exposure follows N_unique.
    varying = columns.find_varying(runs.frame, runs.settings)
    return _drop_hashes([name for name in varying if not name.startswith(chosen) and name != columns.LENGTH_UNIT])


def limit_cells(frame: pd.DataFrame, names: list[str]) -> list[str]:
    """Return the columns, unless they divide the runs into more cells than the statistics take."""
    count = frame.groupby(names, dropna=False).ngroups if names else 1
    if count > MAX_CELLS:
        raise InputError(
            f"The runs have {count:,} levels of {', '.join(names)}, and the limit is {MAX_CELLS:,}. Name "
            "columns that were set, not measured, or keep fewer runs with --where."
        )
    return names


def _drop_hashes(names: list[str]) -> list[str]:
    """Return the columns without the hashes of content, unless nothing else differs."""
    return [name for name in names if not name.endswith(".content") and name != "cell"] or names
