"""The answer of `cganalysis scaling`."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from cganalysis.geometry import findings
from cganalysis.geometry.collapse import Collapse, Predictor
from cganalysis.geometry.powerlaw import PowerLaw
from cganalysis.geometry.runs import CONTEXTS, EPISODES, scaling_runs
from cganalysis.geometry.scaling import Scaling, scaling
from cganalysis.io.errors import InputError
from cganalysis.printouts import shared
from cganalysis.results import Results
from cganalysis.stats import Maybe, NotEstimable
from cganalysis.stats.estimates import label
from cganalysis.stats.wording import number, span, with_interval


def answer(
    results: Results, metric: str, seen: str, axes: list[str], curves: list[str], by: list[str]
) -> shared.Answer:
    frame = results.frame
    if not (contexts := next((name for name in CONTEXTS if name in frame), "")):
        raise InputError("The results do not count the distinct contexts. Add a column 'contexts', or 'n_unique'.")
    episodes = [name for name in EPISODES if name in frame and frame[name].notna().any()][:1]
    curves = [results.column(name) for name in curves]
    radii = [name for name in frame.columns if name.startswith(("radius", "d_eff")) and name != "radius_saturated"]
    axes = [results.column(name) for name in axes] or [*episodes, contexts, *radii]
    seen = results.column(seen) if seen else f"seen_{metric}"
    for name in (metric, seen) if seen in frame else (metric,):
        _check_shares(results, name)
    runs = scaling_runs(frame, metric, curves, partial(_numbers, results), lambda _, level: label(level), seen)
    values = {name: _numbers(results, name) for name in axes}
    data, paragraphs = [], []
    notes: list[str] = []
    for levels, part in shared.split(results, by):
        notes += part.compared(list(dict.fromkeys([*curves, contexts, *episodes]))).notes
        found = scaling(runs.loc[part.frame.index], values)
        data.append({"by": levels, "scaling": found})
        paragraphs += [shared.heading(levels), *_paragraphs(found, metric)]
    if count := int(runs["saturated"].sum()):
        notes.append(findings.saturated_radius(count, len(frame)))
    return shared.Answer(data, paragraphs, notes)


def _numbers(results: Results, name: str) -> pd.Series:
    if name in results.faults:
        raise InputError(results.faults[name])
    values = results.frame[name]
    if not pd.api.types.is_numeric_dtype(values) and values.notna().any():
        raise InputError(f"The column '{name}' holds text. Give it numbers, or name other columns with --axes.")
    return values.astype(float)


def _check_shares(results: Results, name: str) -> None:
    success = _numbers(results, name)
    if len(outside := success[(success < 0) | (success > 1)]):
        raise InputError(
            f"{results.origins[outside.index[0]]}: {name} is {outside.iloc[0]:g}, which is no share of "
            f"successes. Give fractions, or name the column '{name} (%)'."
        )


def _paragraphs(found: Maybe[Scaling], metric: str) -> Iterator[str]:
    if isinstance(found, NotEstimable):
        yield shared.prose(f"The scaling analysis is {found}.")
        return
    rows: list[list[Maybe[str]]] = []
    for cell in found.cells:
        error = shared.value_and_interval(cell.error, "%")
        binomial = cell.binomial if isinstance(cell.binomial, NotEstimable) else span(cell.binomial, "%")
        rows.append([cell.curve, label(cell.contexts), label(cell.episodes), *error, binomial])
    header = ["curve", "contexts", "episodes", "error (%)", "95% CI, seeds", "95% CI, binomial"]
    yield f"Error is 1 - {metric}.\n{shared.table(header, rows)}"
    rows = [
        [name, *shared.value_and_interval(law.exponent, ""), f"{law.scale:.3g}", number(law.floor, "%")]
        if isinstance(law, PowerLaw)
        else [name, *[law] * 4]
        for name, law in found.laws.items()
    ]
    yield f"error = A x^exponent + floor:\n{shared.table(['x', 'exponent', '95% CI', 'A', 'floor (%)'], rows)}"
    if isinstance(found.collapse, Collapse):
        rows = [
            [
                name,
                *shared.value_and_interval(each.rmse, "%"),
                *shared.value_and_interval(each.over_noise, ""),
                each.verdict,
            ]
            if isinstance(each, Predictor)
            else [name, *[each] * 5]
            for name, each in found.collapse.predictors.items()
        ]
        header = ["x", "RMSE (pp)", "95% CI", "over seed noise", "95% CI", "verdict"]
        yield f"Predicting a held-out {found.collapse.held_out}:\n{shared.table(header, rows)}"
    best = next(findings.best_predictor(found.collapse, with_interval), "")
    yield "\n".join(map(shared.prose, [best, *findings.ablation(found, with_interval), findings.saturation(found)]))
