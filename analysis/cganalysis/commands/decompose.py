"""`cganalysis decompose`."""

from typing import Annotated

import typer

from cganalysis.commands.shared import options


def decompose(
    paths: options.Paths,
    metric: options.Metric = "em",
    experiments: Annotated[
        str | None,
        typer.Option(metavar="COL=A,B,C", help="Default: grid=e1,e2,e3 in a store, and experiment=e1,e2,e3 in a file."),
    ] = None,
    between: Annotated[
        str | None,
        typer.Option(
            metavar="COL=HIGH,LOW",
            help="Default: cell_name=high_easy,low_easy in a store, and coverage=high,low in a file.",
        ),
    ] = None,
    margin: Annotated[str, typer.Option(metavar="3%", help="The least effect of coverage that matters.")] = "3%",
    paired: options.Paired = False,
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Split E1's apparent effect of coverage into diversity, typicality and coverage itself."""
    filters, within = options.filters(where), options.amount("--margin", margin)
    steps = options.choice("--experiments", experiments, 3) if experiments else None
    sides = options.choice("--between", between, 2) if between else None

    from cganalysis.printouts import decompose, shared

    results, metric = shared.load(paths, filters).scored(metric)
    decompose.answer(results, metric, steps, sides, within, paired).show(as_json)
