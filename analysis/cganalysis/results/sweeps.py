"""Finds the sweeps of N_unique among some runs, and hands them to the audit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.io.errors import InputError
from cganalysis.results import checks, columns
from cganalysis.results.columns import LENGTH_UNIT, LENGTHS
from cganalysis.results.measured import may_be_proportion
from cganalysis.results.runs import Runs
from cganalysis.stats.estimates import label
from cganalysis.stats.resampling import RESAMPLES
from cganalysis.stats.samples import UNSET
from cganalysis.stats.trends import FLAT_MARGIN
from cganalysis.store.metrics import LABELS


def find_sweeps(runs: Runs) -> dict[str, pd.DataFrame]:
    """Return each set of runs that differ only in N_unique, the length of training and the seed, under a short name."""
    frame = runs.frame
    keys = [name for name in runs.settings if name not in ("n_unique", LENGTH_UNIT, *LENGTHS)]
    if columns.is_from_cgjax(frame):
        updates = frame["train.updates"].astype(float).fillna(frame["updates"])
        exposure = frame["train.exposure"].astype(float).fillna(frame["exposure"])
        frame = columns.add_length_unit(frame.assign(updates=updates, exposure=exposure))
        keys.append(LENGTH_UNIT)
    keys = ["dataset", *columns.find_varying(frame, [name for name in keys if name != "dataset"])]
    groups = [rows for _, rows in frame.groupby(checks.limit_cells(frame, keys), dropna=False)]
    groups = [rows for rows in groups if columns.find_varying(rows, ["n_unique"])] or groups
    first_rows = pd.DataFrame([rows.iloc[0][keys] for rows in groups], columns=keys)
    sweeps = {}
    for rows in groups:
        if "seed" not in rows:
            checks.check_replicates(replace(runs, frame=rows), [dose for dose in columns.DOSES if dose in rows])
        sweeps[_name_sweep(rows.iloc[0], first_rows)] = rows
    return sweeps


def _name_sweep(first: pd.Series, first_rows: pd.DataFrame) -> str:
    """Name the sweep with this first row by its data set, and what tells it from the others on that data set."""
    on_same_data = first_rows[first_rows["dataset"] == first["dataset"]]
    telling = _choose_telling_columns(on_same_data, list(first_rows.columns)) if len(on_same_data) > 1 else []
    settings = ", ".join(f"{name} = {UNSET if pd.isna(first[name]) else label(first[name])}" for name in telling)
    return f"{label(first['dataset'])} ({settings})" if settings else label(first["dataset"])


def audit(runs: Runs, name: str, margin: float = FLAT_MARGIN, resamples: int = RESAMPLES) -> stats.Audit:
    """Audit every sweep among the runs. Where lower is better, the audit is of one minus the metric."""
    runs, metric = checks.find_metric(replace(runs, notes=()), name)
    if not may_be_proportion(runs, metric):
        raise InputError(f"The audit needs a proportion, and {metric.name} is none. Name another with --metric.")
    runs = runs.with_notes(*checks.check_hidden_settings(runs, runs.settings))
    scores = runs.values(metric.name)
    if metric.higher_is_better:
        name = metric.name
    else:
        name, scores = f"1 - {metric.name}", 1 - scores
    sweeps = find_sweeps(replace(runs, frame=runs.frame.assign(**{name: scores})))
    stores, records = runs.sources.store_of, runs.sources.records
    first_runs = {sweep: rows["run"].iloc[0] for sweep, rows in sweeps.items() if "run" in rows}
    benchmarks = {sweep: records[run]["benchmark"] for sweep, run in first_runs.items() if run in records}

    def read_measures(run: str) -> dict[str, np.ndarray]:
        return stores[run].manifest_measures(run) if run in stores else {}

    examples = {}
    if columns.is_from_cgjax(runs.frame) and "examples" in runs.frame and metric.name in LABELS:
        examples = {sweep: rows["examples"].median() for sweep, rows in sweeps.items() if rows["examples"].median() > 0}
    result = stats.audit(sweeps, name, read_measures, benchmarks, margin, resamples, examples=examples)
    return replace(result, notes=(*runs.notes, *_note_confounds(runs, sweeps, name), *result.notes))


def _note_confounds(runs: Runs, sweeps: dict[str, pd.DataFrame], metric: str) -> list[str]:
    """Return notes on the runs that are in no sweep, and on what else differs within the sweeps and between them."""
    notes = []
    left_out = len(runs.frame) - sum(map(len, sweeps.values()))
    if left_out:
        notes.append(f"Runs left out because they are in no sweep of n_unique: {left_out}.")
    for sweep, rows in sweeps.items():
        doses = [dose for dose in columns.DOSES if dose in rows]
        notes += checks.describe_confounds(
            f"The cells of {sweep}", columns.find_confounded(rows.drop(columns=metric), doses)
        )
    if sweeps:
        expected = ("dataset", "n_unique", "model.content", LENGTH_UNIT, *LENGTHS)
        others = [key for key in runs.settings if key not in expected and not key.startswith("data.")]
        differing = columns.find_varying(pd.DataFrame([rows.iloc[0] for rows in sweeps.values()]), others)
        notes += checks.describe_confounds("The data sets", differing, "difference")
    return notes


def _choose_telling_columns(rows: pd.DataFrame, names: list[str]) -> list[str]:
    """As few of the columns as tell the rows apart."""
    shown: list[str] = []
    for name in sorted(columns.find_varying(rows, names), key=lambda name: name.endswith(".content")):
        if not shown or rows.duplicated([*shown, name]).sum() < rows.duplicated(shown).sum():
            shown.append(name)
    return shown
