"""What an analysis returns: sections of findings, tables and figures, as data for `render`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from cganalysis.analyses.base import Analysis
from cganalysis.analyses.plots import Plot
from cganalysis.analyses.values import WITH_SAMPLING, Value
from cganalysis.results.runs import Runs
from cganalysis.stats import Maybe
from cganalysis.stats.multiplicity import Family

UNDECLARED = Analysis(kind="")
"""The spec of a section that no `[[analysis]]` table asked for."""
MAX_PANELS = 12
"""The most sections of one kind in a chapter that declares no analysis."""


class Table(NamedTuple):
    name: str
    caption: str
    rows: Sequence[Mapping[Any, Any]]
    """An entry is text, a number, a `Value`, a `PValue`, a `NotEstimable`, or None for a gap."""
    folded: bool = False
    """Whether it is a detail, which the page shows on request and the terminal leaves out."""

    @property
    def frame(self) -> pd.DataFrame:
        """The rows. A column whose values have a second interval is followed by a column of those."""
        frame = pd.DataFrame(self.rows)
        for name in list(frame.columns):
            cells = [row.get(name) for row in self.rows]
            seconds = [cell.with_second_interval if isinstance(cell, Value) else None for cell in cells]
            if any(seconds):
                firsts = [replace(cell, with_sampling=None) if isinstance(cell, Value) else cell for cell in cells]
                frame[name] = pd.Series(firsts)
                frame.insert(list(frame.columns).index(name) + 1, f"{name}, {WITH_SAMPLING}", pd.Series(seconds))
        return frame


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    caption: str
    plot: Plot


class MultiPanelFigure(NamedTuple):
    """Figures by their titles, which are saved as one file."""

    name: str
    caption: str
    panels: Mapping[str, Figure]


class Bullets(NamedTuple):
    title: str
    items: Sequence[str]
    verbatim: bool = False
    """Whether the items are commands, which the terminal must not wrap."""


Block = str | Table | Figure | MultiPanelFigure | Bullets


class Quantity(NamedTuple):
    """A statistic that a published value can be set against, and the runs that it comes from."""

    statistic: str
    value: Maybe[Value]
    rows: pd.DataFrame
    metric: str = ""
    """Needed only if the section has the statistic for several metrics."""


@dataclass(frozen=True, eq=False)
class Section:
    """A titled part of a report or of a command's output: its findings in words, then its tables and figures."""

    runs: Runs
    title: str
    findings: Sequence[str] = ()
    """The first sentence of the first is also shown at the top of the page, so it must stand alone."""
    blocks: Sequence[Block] = ()
    quantities: Sequence[Quantity] = ()
    data: Any = None
    """The statistics' own results, for JSON."""
    is_continuation: bool = False
    """Whether it continues the section before, and so keeps its title when the grid declares another."""
    spec: Analysis = UNDECLARED
    """The `[[analysis]]` table that asked for it, if one did. The report fills this in."""
    exploratory: bool = False
    """Whether it has findings that no grid asked for. The report fills this in too."""

    @property
    def heading(self) -> str:
        title = self.title
        if self.spec.title and not self.is_continuation:
            title = self.spec.title
        return ": ".join(part for part in (title, self.runs.title) if part)


class Draft(NamedTuple):
    """Sections that have tests, and so can be worded only once all of their analysis's p values are known."""

    p_values: Sequence[Maybe[float]]
    write: Callable[[Family], Iterable[Section]]
    """Writes the sections, given the family of all the tests that are corrected together."""


def write_as_family(drafts: Iterable[Section | Draft], *, exploratory: bool = False) -> list[Section]:
    """Return the sections of one analysis, whose tests are corrected together and with no others."""
    drafts = list(drafts)
    p_values = [p for draft in drafts if isinstance(draft, Draft) for p in draft.p_values]
    family = Family(p_values, exploratory=exploratory)
    sections: list[Section] = []
    for draft in drafts:
        sections.extend(draft.write(family) if isinstance(draft, Draft) else [draft])
    return sections
