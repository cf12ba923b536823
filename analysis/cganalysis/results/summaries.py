"""Leaves out the rows of another trainer's table that sum up other rows, such as `Mean` or `Std. dev.`."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from cganalysis.io.errors import InputError
from cganalysis.io.sheet import Sheet

WORDS = (
    r"mean|average|avg|median|max(imum)?|min(imum)?|sum|(grand )?totals?|overall|count|range|var(iance)?|sd|se|sem"
    r"|ci|std(\.? ?(dev|err))?|stdev|standard (deviation|error)"
)
LABEL = re.compile(rf"({WORDS}|(25|50|75)%)[.:]*", re.I)
"""A cell that is one of the words."""
MENTION = re.compile(rf"^({WORDS})\.?[ (:]|[\W_]({WORDS})\W*$", re.I)
"""A cell that starts or ends with one, as `small (avg)` does."""


def drop_summaries(sheet: Sheet, seed: str | None) -> tuple[Sheet, list[str]]:
    """Return the table without its summary rows, and a note if it had any. `seed` is the header of the seeds."""
    dropped: set[int] = set()
    for name in sheet.names:
        if not sheet.is_numeric(name) or not any(cell.endswith("%") for cell in sheet.text(name)):
            dropped.update(_among_seeded(sheet, name, seed) if seed else _among_unseeded(sheet, name))
    if not dropped:
        return sheet, []
    kept = [row for row in range(len(sheet.rows)) if row not in dropped]
    if not kept:
        raise InputError(f"{sheet.path} holds only summaries, such as means. Give it a row for each run.")
    note = f"Rows that summarise others, and were left out: {len(dropped)}, from {sheet.origin(min(dropped))}."
    return replace(sheet, rows=[sheet.rows[row] for row in kept], origins=[*map(sheet.origin, kept)]), [note]


def refuse_last_summary(sheet: Sheet) -> None:
    """Refuse a table of a row a method whose last row, if it is labelled `Mean`, may be a method as well as not."""
    if labels := [cell for cell in sheet.rows[-1].cells if LABEL.fullmatch(cell) and not cell.endswith("%")]:
        raise InputError(
            f"{sheet.origin(len(sheet.rows) - 1)}: '{labels[0]}' may be a summary of other rows. Delete that row, or "
            "if it is a method, give it another name."
        )


def _among_seeded(sheet: Sheet, name: str, seed: str) -> list[int]:
    """Return the rows that the column labels as summaries. A label with seeds of its own names a method."""
    cells, seeds = sheet.text(name), sheet.text(seed)
    labels = {cell for cell in set(cells) if LABEL.fullmatch(cell)}
    marked = labels | {cell for cell in set(cells) if MENTION.search(cell)}
    seeds_of = defaultdict(set)
    for cell, own in zip(cells, seeds, strict=True):
        if re.fullmatch(r"[a-z_ -]*\d+([.,]0+)?", own, re.I):
            seeds_of[cell].add(own)
    several = len(set().union(*(own for cell, own in seeds_of.items() if cell not in labels))) > 1
    # A spreadsheet's row of means may hold the mean of the seeds, too.
    averaged = {cell for cell in labels if several and len(seeds_of[cell]) == 1}
    return [
        row
        for row, cell in enumerate(cells)
        if cell in averaged or (cell in marked and seeds[row] not in seeds_of[cell])
    ]


def _among_unseeded(sheet: Sheet, name: str) -> list[int]:
    """Return the rows that the column labels as summaries. A label as frequent as another value names a method."""
    cells = sheet.text(name)
    counts = Counter(filter(None, cells))
    labels = {cell for cell in counts if LABEL.fullmatch(cell)}
    others = {cell: count for cell, count in counts.items() if cell not in labels}
    if not others:
        return [row for row, cell in enumerate(cells) if cell in labels] if "" in cells else []
    names_runs = max(others.values()) == 1
    if names_runs and (doubtful := [cell for cell in others if MENTION.search(cell)]):
        raise InputError(
            f"{sheet.origin(cells.index(doubtful[0]))}: '{doubtful[0]}' may be a summary of other rows. Delete that "
            "row, or if it is a run, give it another name or give the table a column 'seed'."
        )
    return [
        row for row, cell in enumerate(cells) if cell in labels and (names_runs or counts[cell] < min(others.values()))
    ]
