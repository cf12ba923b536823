"""`cgjax prune`."""

from typing import Annotated

import typer


def prune(
    store: Annotated[str, typer.Argument(metavar="DIR", help="The --out folder of a launch.")],
    yes: Annotated[bool, typer.Option("--yes", help="Remove them, with their kept weights.")] = False,
) -> None:
    """List the runs that a later launch superseded, because a data or model file had changed."""
    import cganalysis
    from cgjax.commands.terminal.console import counted
    from cgjax.store.writer import StoreWriter

    opened = cganalysis.open_store(store)
    if not (runs := sorted(opened.superseded & opened.records.keys())):
        print("No run is superseded.")
        return
    print(*runs, sep="\n")
    if not yes:
        print(f"{counted(len(runs), 'superseded run')}. Add --yes to remove {'them' if runs[1:] else 'it'}.")
        return
    writer = StoreWriter(store)
    with writer.writing():
        for run in runs:
            writer.remove_run(run)
        report = cganalysis.write_report(cganalysis.open_store(store), writer.folder)
    print(f"Removed {counted(len(runs), 'superseded run')}.", f"Report: {report}", sep="\n")
