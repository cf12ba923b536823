"""`cgjax data`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def data(
    name: Annotated[
        str, typer.Argument(metavar="DATA", help="A benchmark, a training file, tfds:NAME, or a grid for all its data.")
    ],
    evaluation: Annotated[Path | None, typer.Option("--eval", metavar="FILE", help="The evaluation file.")] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Such as data.split=mcd1 or model.name=t5-base. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list, with an object a data set.")] = False,
) -> None:
    """Fetch and verify a data set, and summarise its lengths, repeats, overlap and tokens.

    For a grid this also fetches its models, so that a launch then needs no network.
    """
    from cgjax.config.data_argument import find_cells

    settings = [cell.settings for cell in find_cells(name, evaluation, overrides or ())]

    from cgjax.commands.terminal.data_summary import show
    from cgjax.planning.data_summary import summarise_data

    if as_json:
        print(json.dumps(list(summarise_data(settings)), indent=1))
        return
    for summary in summarise_data(settings):
        show(summary)
