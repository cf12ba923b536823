"""`cgjax status`."""

import json
from typing import Annotated

import typer


def status(
    store: Annotated[str, typer.Argument(metavar="DIR", help="The --out folder of a launch, finished or not.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what is done, running and failed, each seed's latest scores, and the time left. It changes nothing."""
    from cgjax.commands.terminal.store_status import show_status
    from cgjax.execution.status import summarize

    summary = summarize(store)
    if as_json:
        print(json.dumps(summary))
    else:
        show_status(summary)
