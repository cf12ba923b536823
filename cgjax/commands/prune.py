"""`cgjax prune`."""

from typing import Annotated

import typer


def prune(
    store: Annotated[str, typer.Argument(metavar="DIR", help="The --out folder of a launch.")],
    yes: Annotated[bool, typer.Option("--yes", help="Remove them, with their saved weights.")] = False,
) -> None:
    """List the runs that finished ones have replaced, after an edit to a data or model file."""
    import cganalysis
    from cganalysis.store.launch import Disk
    from cganalysis.store.layout import cell_of
    from cgjax.commands.terminal.console import counted
    from cgjax.store.writer import StoreWriter

    opened, disk = cganalysis.open_store(store), Disk()
    # A file that has changed again may be back to what a superseded run was trained on. Only a launch can tell.
    edited = {cell: opened.history.edited_since(cell, disk) for cell in set(map(cell_of, opened.superseded))}
    runs = sorted(run for run in opened.superseded if not edited[cell_of(run)])
    files = sorted({path for paths in edited.values() for path in paths})
    if files:
        print(
            f"Keeping {counted(len(opened.superseded) - len(runs), 'superseded run')}, as {', '.join(files)} changed "
            "after the latest launch. Launch the grid again, and then prune."
        )
    if not runs:
        print("Nothing to remove." if files else "No run is superseded.")
        return
    print(*runs, sep="\n")
    if not yes:
        print(f"{counted(len(runs), 'superseded run')}. Add --yes to remove {'it' if len(runs) == 1 else 'them'}.")
        return
    writer = StoreWriter(store)
    with writer.writing():
        for run in runs:
            writer.remove_run(run)
        report = cganalysis.write_report(cganalysis.open_store(store), writer.folder)
    print(f"Removed {counted(len(runs), 'superseded run')}.", f"Report: {report}", sep="\n")
