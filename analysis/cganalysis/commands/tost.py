"""`cganalysis tost`."""

from typing import Annotated

import typer

from cganalysis.commands.shared import options


def tost(
    paths: options.Paths,
    between: Annotated[
        str,
        typer.Option(metavar="COL=A,B", help="The two cells, for A less B. COL alone will do if it has two levels."),
    ],
    metric: options.Metric = "em",
    margin: Annotated[
        str, typer.Option(metavar="3%", help="The least difference that matters. Choose it before you look.")
    ] = "3%",
    paired: options.Paired = False,
    by: options.By = "",
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Compare two cells: different, equivalent within a margin, or inconclusive."""
    filters, sides = options.filters(where), options.choice("--between", between, 2)
    within = options.amount("--margin", margin)

    from cganalysis.printouts import shared, tost

    results, metric = shared.load(paths, filters).scored(metric)
    tost.answer(results, metric, sides, options.names(by), within, paired).show(as_json)
