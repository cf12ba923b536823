"""Finds the rows of another trainer's table that are not runs: summaries of other rows, and the steps of a curve."""

import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace

import pandas as pd

from cganalysis.io.errors import InputError
from cganalysis.io.numerals import is_number, parse
from cganalysis.io.sheet import Sheet
from cganalysis.results import columns

SUMMARY = re.compile(
    r"(?<![^\W_])(mean|average|avg|median|max(imum)?|min(imum)?|sum|totals?|overall|count|range|var(iance)?|sd|se|sem"
    r"|ci|std(\.? ?(dev|err))?|stdev|standard (deviation|error))(?![^\W_])|^(25|50|75)%$",
    re.I,
)
SURE = re.compile(r"(grand )?totals?|average|sd|std(\.? ?(dev|err))?\.?|stdev|standard (deviation|error)", re.I)
"""Words that, unlike `mean` or `max`, are not also the names of methods."""
AGGREGATES: tuple[Callable[[Sequence[float]], float], ...] = (
    statistics.fmean,
    statistics.median,
    statistics.stdev,
    statistics.pstdev,
    sum,
    max,
    min,
)
STEPS = ("step", "_step", "global_step", "epoch", "iteration", "iter", "training_iteration")
RUN_NAMES = ("run", "name", "run_id", "run_name", "runname", "id", "trial", "trial_id")
MOST_CHECKED = 1000


def without_summaries(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """Return the table without its rows of means, deviations and the like, and a note if it had any."""
    dropped: set[int] = set()
    for place, name in enumerate(sheet.names):
        cells = [row.cells[place] for row in sheet.rows]
        words = {cell for cell in set(cells) if len(cell) < 60 and SUMMARY.search(cell)}
        if labelled := [row for row, cell in enumerate(cells) if cell in words]:
            dropped.update(_summaries(sheet, name, cells, labelled))
    if not dropped:
        return sheet, []
    kept = [row for row in range(len(sheet.rows)) if row not in dropped]
    if not kept:
        raise InputError(f"{sheet.path} holds only summaries, such as means. Give it a row for each run.")
    note = f"Rows that summarise others, and were left out: {len(dropped)}, from {sheet.origin(min(dropped))}."
    return replace(sheet, rows=[sheet.rows[row] for row in kept], origins=[*map(sheet.origin, kept)]), [note]


def _summaries(sheet: Sheet, name: str, cells: list[str], labelled: list[int]) -> list[int]:
    """Return those of the `labelled` rows whose word, such as `mean`, is not the value of a setting."""
    plain = sorted(set(range(len(cells))).difference(labelled))
    others = [cells[row] for row in plain if cells[row]]
    seed = next((own for own in sheet.names if columns.short_name(own) == "seed"), None)
    if name == seed or (others and all(map(is_number, others)) and name == sheet.names[0]):
        return labelled
    if seed and plain and all((seeds := sheet.text(seed))[row] for row in plain):
        if unseeded := [row for row in labelled if not seeds[row].isdecimal()]:
            return unseeded
        if len(set(others)) < len(others):
            return []
    bare = [row for row in labelled if SUMMARY.fullmatch(cells[row].strip(" :."))]
    if len(labelled) > MOST_CHECKED or len(plain) < 2:
        return []
    proven = [row for row in labelled if _is_aggregate(sheet, row, plain)]
    names_runs = len(set(others)) == len(others)
    if len(proven) > len(labelled) / 2 and (names_runs or len({cells[row] for row in labelled}) == len(labelled)):
        return labelled
    if len(proven) == len(labelled):
        return labelled
    for row in bare:
        if SURE.fullmatch(cells[row].strip(" :")) and names_runs:
            return bare
        if names_runs and columns.short_name(name) in (*RUN_NAMES, "column_1"):
            raise InputError(
                f"{sheet.origin(row)}: '{cells[row]}' looks like a summary row, but does not sum up the rows above it. "
                "Delete that row, or if it is a run, give it another name."
            )
    return []


def _is_aggregate(sheet: Sheet, row: int, plain: Sequence[int]) -> bool:
    """Whether each of a row's decimals is, as printed, an aggregate of all the plain rows or of the block above it."""
    above = [other for other in plain if other < row]
    block = [other for count, other in enumerate(reversed(above)) if other == above[-1] - count]
    verdicts = []
    for place, cell in enumerate(sheet.rows[row].cells):
        if (value := _number(cell)) is None or not (decimals := re.search(r"[.,](\d+)", cell)):
            continue
        tolerance = 0.51 * 10 ** -(len(decimals[1]) + 2 * cell.endswith("%"))
        samples = ([_number(sheet.rows[other].cells[place]) for other in rows] for rows in (plain, block))
        numbers = [[each for each in sample if each is not None] for sample in samples]
        verdicts.append(any(abs(f(own) - value) <= tolerance for own in numbers if own[1:] for f in AGGREGATES))
    return bool(verdicts) and all(verdicts)


def _number(cell: str) -> float | None:
    value = parse(cell, ".") if "," not in cell else parse(cell, ",")
    return value if value is not None and abs(value) < float("inf") else None


def refuse_curves(frame: pd.DataFrame, origin: str) -> None:
    """Refuse a table that has no seeds, and whose rows are the steps of training."""
    named = [name for name in frame.columns if columns.short_name(name) in RUN_NAMES]
    if len(frame) < 2 or "seed" in frame or any(frame[name].is_unique for name in named):
        return
    for name, steps in frame.select_dtypes("number").items():
        if columns.short_name(str(name)) in STEPS and (steps.dropna().diff().dropna() > 0).mean() >= 1 / 2:
            raise InputError(
                f"{origin}: the rows are the steps of a curve, by the column '{name}', and steps are not seeds. Give "
                "each run one row, with its final score, or if these are separate runs, add a column 'seed'."
            )
