"""`cganalysis anova`."""

from typing import Annotated, Literal

import typer

from cganalysis.commands.shared import options


def anova(
    paths: options.Paths,
    factors: Annotated[str, typer.Option(metavar="A,B", help="The columns whose levels make the cells.")],
    metric: options.Metric = "em",
    design: Annotated[
        Literal["independent", "block", "repeated"] | None,
        typer.Option(
            help="How a seed's runs are related: not at all; by a shift in every cell; or in any way, as when cells "
            "share manifests. Default: repeated and then independent, or with --json only independent."
        ),
    ] = None,
    by: options.By = "",
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Factorial ANOVA, type II, with partial eta squared. --by gives simple effects."""
    filters = options.filters(where)

    from cganalysis.printouts import anova, shared

    results, metric = shared.load(paths, filters).scored(metric)
    anova.answer(results, metric, options.names(factors), options.names(by), design).show(as_json)
