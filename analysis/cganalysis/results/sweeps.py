"""Finds the sweeps of N_unique among some runs, and hands them to the audit."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.results import checks, columns
from cganalysis.results.columns import HELD, LENGTHS
from cganalysis.results.runs import Runs
from cganalysis.stats.estimates import label
from cganalysis.stats.resampling import RESAMPLES
from cganalysis.stats.samples import UNSET
from cganalysis.stats.trends import FLAT_MARGIN
from cganalysis.store.metrics import WORDS


def sweeps(runs: Runs) -> dict[str, pd.DataFrame]:
    """Each set of runs that differ only in N_unique, the length of training and the seed, under a short name."""
    frame, keys = runs.frame, [name for name in runs.settings if name not in ("n_unique", HELD, *LENGTHS)]
    if columns.is_ours(frame):
        planned = frame["train.updates"].astype(float).fillna(frame["updates"])
        exposure = frame["train.exposure"].astype(float).fillna(frame["exposure"])
        frame, keys = columns.with_held(frame.assign(updates=planned, exposure=exposure)), [*keys, HELD]
    groups = [rows for _, rows in frame.groupby(checks.limited(frame, keys), dropna=False)]
    groups = [rows for rows in groups if columns.varying(rows, ["n_unique"])] or groups
    found = {}
    for rows in groups:
        if "seed" not in rows:
            checks.check_replicates(replace(runs, frame=rows), [dose for dose in columns.DOSES if dose in rows])
        first = rows.iloc[0]
        kin = pd.concat([other[:1] for other in groups if other["dataset"].iloc[0] == first["dataset"]])
        parts = [f"{name} = {UNSET if pd.isna(first[name]) else label(first[name])}" for name in _telling(kin, keys)]
        found[label(first["dataset"]) + (f" ({', '.join(parts)})" if parts else "")] = rows
    return found


def audit(runs: Runs, name: str, margin: float = FLAT_MARGIN, resamples: int = RESAMPLES) -> stats.Audit:
    """Audit every sweep among the runs. Where lower is better, the audit is of one minus the metric."""
    runs, metric = checks.scored(replace(runs, notes=()), name)
    name = metric.name if metric.higher_is_better else f"1 - {metric.name}"
    found = sweeps(replace(runs, frame=runs.frame.assign(**{name: metric.oriented(runs.values(metric.name))})))
    notes = list(runs.notes)
    if left := len(runs.frame) - sum(map(len, found.values())):
        notes.append(f"Runs left out because they are in no sweep of n_unique: {left}.")
    for sweep, rows in found.items():
        doses = [dose for dose in columns.DOSES if dose in rows]
        notes += checks.confounds(f"The cells of {sweep}", columns.confounded(rows.drop(columns=name), doses))
    if found:
        apart = [key for key in runs.settings if key not in ("dataset", "n_unique", "model.content", HELD, *LENGTHS)]
        differing = columns.varying(pd.concat(rows[:1] for rows in found.values()), apart)
        notes += checks.confounds("The data sets", [k for k in differing if not k.startswith("data.")], "difference")
    stores, records = runs.sources.store_of, runs.sources.records
    firsts = {sweep: rows["run"].iloc[0] for sweep, rows in found.items() if "run" in rows}
    benchmarks = {sweep: records[run]["benchmark"] for sweep, run in firsts.items() if run in records}

    def measures(run: str) -> dict[str, np.ndarray]:
        return stores[run].manifest_measures(run) if run in stores else {}

    on_main_set = columns.is_ours(runs.frame) and "examples" in runs.frame and metric.name in WORDS
    sizes = {sweep: rows["examples"].median() for sweep, rows in found.items() if on_main_set}
    examples = {sweep: size for sweep, size in sizes.items() if size > 0}
    result = stats.audit(found, name, measures, benchmarks, margin, resamples, examples=examples)
    return replace(result, notes=(*notes, *result.notes))


def _telling(rows: pd.DataFrame, names: list[str]) -> list[str]:
    """As few of the columns as tell the rows apart."""
    shown: list[str] = []
    for name in sorted(columns.varying(rows, names), key=lambda name: name.endswith(".content")):
        if not shown or rows.duplicated([*shown, name]).sum() < rows.duplicated(shown).sum():
            shown.append(name)
    return shown
