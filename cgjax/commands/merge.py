"""`cgjax merge`."""

import sys
from typing import Annotated

import typer

from cgjax.errors import LaunchError


def merge(
    stores: Annotated[list[str], typer.Argument(metavar="DIR...", help="The stores to read. They are not changed.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The store to add their runs to. It may be new.")],
) -> None:
    """Copy stores' runs, saved models and checkpoints into one, and write its report."""
    import cganalysis
    from cganalysis.store import layout
    from cgjax.commands.terminal.console import counted
    from cgjax.store.merge import check_mergeable, merge_into
    from cgjax.store.writer import StoreWriter

    sources = [layout.locate(store) for store in stores]
    for source in sources:
        layout.check_version(source)
    target = StoreWriter(out)
    check_mergeable([target.folder, *sources])
    try:
        with target.writing():
            for source in sources:
                added, present = merge_into(target, source)
                rest = f", {present:,} there already" if present else ""
                print(f"{source}: {counted(added, 'run')} added{rest}")
            print("Report:", cganalysis.write_report(cganalysis.open_store(target.folder), target.folder))
    except LaunchError as error:
        print("error:", error, file=sys.stderr)
        raise typer.Exit(1) from None
