"""`cganalysis scaling`."""

from typing import Annotated

import typer

from cganalysis.commands.shared import options


def scaling(
    paths: options.Paths,
    metric: Annotated[str, typer.Option(metavar="COL", help="The share of successes on unseen contexts.")] = "em",
    axes: Annotated[
        str, typer.Option(metavar="A,B", help="The axes. Default: episodes, contexts, the radii and d_eff.")
    ] = "",
    curves: Annotated[
        str, typer.Option(metavar="A,B", help="The columns whose levels are the curves that may collapse.")
    ] = "",
    seen: Annotated[
        str, typer.Option(metavar="COL", help="The share of successes on seen contexts. Default: seen_METRIC.")
    ] = "",
    by: options.By = "",
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Fit power laws to error, and test whether curves collapse against the coverage radius."""
    filters = options.filters(where)

    from cganalysis.printouts import scaling, shared

    results, metric = shared.load(paths, filters).scored(metric)
    scaling.answer(results, metric, seen, *map(options.names, (axes, curves, by))).show(as_json)
