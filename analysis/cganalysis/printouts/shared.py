"""Choosing the runs of a command, and laying out its answer."""

import json
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from cganalysis.commands.shared.options import Choice
from cganalysis.io.errors import InputError
from cganalysis.results import Results, load_results
from cganalysis.results.columns import is_ours
from cganalysis.results.runs import grouped
from cganalysis.stats import Estimate, Interval, Maybe, Mean, NotEstimable, plain
from cganalysis.stats.estimates import label
from cganalysis.stats.samples import UNSET
from cganalysis.stats.wording import Unit, number, span

WIDTH = 110


@dataclass(frozen=True)
class Answer:
    data: Any
    paragraphs: Sequence[str]
    notes: Sequence[str]

    def show(self, as_json: bool) -> None:
        """Notes go to standard error, in either form."""
        text = "\n\n".join(filter(None, self.paragraphs))
        print(json.dumps(plain(self.data), indent=1, allow_nan=False) if as_json else text, flush=True)
        for note in dict.fromkeys(self.notes):
            print("note:", note, file=sys.stderr)


def load(paths: Sequence[str], filters: Iterable[Choice]) -> Results:
    results = load_results(*paths)
    for column, values in filters:
        results = results.where(column, values)
    frame, notes = results.frame, list(results.notes)
    if is_ours(frame) and (scales := [s for s in results.levels("scale") if s not in ("full", UNSET)]):
        notes.append(f"These runs are at the scale {' and '.join(scales)}, not at the grid's full one.")
    if "data_note" in frame:
        noted = frame[["dataset", "data_note"]].dropna().drop_duplicates().itertuples(index=False)
        notes += [f"{dataset}: {note}" for dataset, note in noted if note]
    return replace(results, notes=tuple(notes))


def split(results: Results, by: Sequence[str]) -> list[tuple[dict[str, Any], Results]]:
    """The runs at each combination of the columns' levels."""
    if not by or results.frame.empty:
        return [({}, results)]
    groups = grouped(results.frame, [results.column(name) for name in by])
    return [
        (
            {name: UNSET if pd.isna(level) else level for name, level in zip(by, levels, strict=True)},
            replace(results, frame=rows),
        )
        for levels, rows in groups
    ]


class Sides(NamedTuple):
    column: str
    chosen: dict[str, pd.Series]
    """For each value, whether each run has it."""


def resolve(results: Results, flag: str, choice: Choice, count: int) -> Sides:
    """The values may be left out if the column has just so many."""
    column = results.column(choice.column)
    levels = [label(level) for level in results.levels(column)]
    if not choice.values and len(levels) != count:
        raise InputError(
            f"{flag} {choice.column} needs {count} levels, and the runs have {len(levels)}: {', '.join(levels[:20])}. "
            f"Name them, as in {choice.column}={','.join('ABC'[:count])}."
        )
    return Sides(column, {value: results.matching(column, value) for value in choice.values or levels})


def two_cells(results: Results, sides: Sides) -> tuple[list[Results], tuple[str, ...]]:
    """The runs of each side, checked to be one cell, and the notes on them. A side may have none."""
    cells = {value: results.only(chosen) for value, chosen in sides.chosen.items()}
    both = pd.concat([cell.frame.assign(**{sides.column: value}) for value, cell in cells.items()])
    if not both.index.is_unique:
        raise InputError(f"{sides.column} = {' and '.join(cells)} choose the same runs. Name two different cells.")
    return list(cells.values()), replace(results, frame=both).compared([sides.column]).notes


def sample(cell: Results, metric: str, paired: bool) -> pd.Series:
    if "seed" in cell.frame:
        return cell.frame[metric].set_axis(cell.frame["seed"]).dropna()
    if paired:
        raise InputError("--paired matches runs by seed, but the results have no column 'seed'. Add one.")
    return cell.frame[metric].dropna()


def units(results: Results, metric: str) -> tuple[Unit, Unit]:
    """Of a score, and of a difference."""
    return ("%", "pp") if metric in results.fractions else ("", "")


def heading(levels: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {label(level)}" for name, level in levels.items())


def prose(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=indent, subsequent_indent=" " * len(indent), break_on_hyphens=False
    )


def table(header: Sequence[str], rows: Iterable[Sequence[Maybe[str]]], left: int = 1) -> str:
    """The first `left` columns are text, and the rest numbers. What is not estimable points to a footnote."""
    reasons: dict[NotEstimable, str] = {}

    def text(cell: Maybe[str]) -> str:
        return reasons.setdefault(cell, f"[{len(reasons) + 1}]") if isinstance(cell, NotEstimable) else cell

    cells = [list(header), *([text(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join(f"{cell:{'<' if i < left else '>'}{widths[i]}}" for i, cell in enumerate(row)).rstrip()
        for row in cells
    ]
    return "\n".join(lines + [prose(str(reason), f"{mark} ") for reason, mark in reasons.items()])


def figure(value: Maybe[float], style: str = ".3g") -> Maybe[str]:
    return value if isinstance(value, NotEstimable) else f"{value:{style}}"


def value_and_interval(estimate: Maybe[Estimate], unit: Unit) -> list[Maybe[str]]:
    if isinstance(estimate, NotEstimable):
        return [estimate, estimate]
    return [number(estimate.value, unit), limits(estimate.interval, unit)]


def limits(interval: Maybe[Interval], unit: Unit) -> Maybe[str]:
    return interval if isinstance(interval, NotEstimable) else span(interval, unit)


def means_table(names: Sequence[str], means: Mapping[tuple[Any, ...], Maybe[Mean]], metric: str, unit: Unit) -> str:
    def row(mean: Maybe[Mean]) -> list[Maybe[str]]:
        if isinstance(mean, NotEstimable):
            return ["0", mean, mean, mean]
        sd = mean.sd if isinstance(mean.sd, NotEstimable) else number(mean.sd, unit)
        return [str(mean.n), *value_and_interval(mean, unit), sd]

    header = [*names, "runs", f"{metric} ({unit})" if unit else metric, "95% CI", "SD"]
    return table(header, ([*map(label, cell), *row(mean)] for cell, mean in means.items()), len(names))
