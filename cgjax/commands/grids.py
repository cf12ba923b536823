"""`cgjax grids`."""

from typing import Annotated

import typer

from cgjax.errors import InputError, suggest


def grids(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Print this grid's file, to read or copy.")
    ] = None,
) -> None:
    """List the shipped grids, or print one."""
    from cgjax.config.grid import list_shipped, load

    paths = list_shipped()
    if name is None:
        width = max(map(len, paths))
        for grid in map(load, paths):
            runs = sum(len(cell.seeds) for cell in grid.cells)
            print(f"{grid.name:<{width}} {runs:>5,} runs  {grid.description}")
    elif name in paths:
        print(paths[name].read_text(encoding="utf-8"), end="")
    else:
        raise InputError(f"'{name}' is not a shipped grid. {suggest(name, paths)}")
