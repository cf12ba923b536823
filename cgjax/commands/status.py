"""`cgjax status`."""

import json
from typing import Annotated

import typer


def status(
    store: Annotated[str, typer.Argument(metavar="DIR", help="The --out folder of a launch, finished or not.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show what is done, running and failed, and the time left. It works from any host, and changes nothing."""
    from cgjax.execution.status import show, survey

    found = survey(store)
    if as_json:
        print(json.dumps(found))
    else:
        show(found)
