"""`cganalysis report`."""

from pathlib import Path
from typing import Annotated

import typer

import cganalysis


def report(
    store: Annotated[Path, typer.Argument(metavar="DIR", help="The --out folder of a launch, finished or not.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write. Default: the store.")] = None,
) -> None:
    """Write report.html, results.csv and categories.csv."""
    print(cganalysis.write_report(cganalysis.open_store(store), out or store))
