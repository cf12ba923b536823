"""`cganalysis scaling`."""

from typing import Annotated

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError


def scaling(
    paths: options.Paths,
    metric: options.Metric = "",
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
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Fit power laws to error, and test whether curves collapse against the coverage radius."""
    filters = options.filters(where)

    from cganalysis.analyses.scaling import analyse
    from cganalysis.analyses.scaling_fits import CONTEXTS, EPISODES
    from cganalysis.commands.shared import selection
    from cganalysis.results.checks import compared, numeric_column
    from cganalysis.results.runs import find_column

    runs, score = selection.load(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    if not (contexts := [name for name in CONTEXTS if name in runs.frame][:1]):
        raise InputError("The results do not count the distinct contexts. Add a column 'contexts', or 'n_unique'.")
    counts = [*[name for name in EPISODES if runs.levels(name)][:1], *contexts]
    radii = [name for name in runs.frame.columns if name.startswith(("radius", "d_eff")) and name != "radius_saturated"]
    against = [numeric_column(runs, name) for name in options.names(axes) or [*counts, *radii]]
    seen, lines = (
        find_column(runs, seen) if seen else f"seen_{score.name}",
        [find_column(runs, name) for name in options.names(curves)],
    )
    for name in runs.frame.columns.intersection([*counts, seen, "examples"]):
        numeric_column(runs, name)
    for name in (score.name, seen):
        if len(outside := runs.values(name).loc[lambda shares: (shares < 0) | (shares > 1)]):
            raise InputError(
                f"{runs.sources.origins[outside.index[0]]}: {name} is {outside.iloc[0]:g}, which is no share of "
                f"successes. Give fractions, or name the column '{name} (%)'."
            )
    parts, factors = selection.by_level(runs, options.names(by)), list(dict.fromkeys([*lines, *counts]))
    sections = [analyse(compared(part, factors), score, seen, against, lines) for _, part in parts]
    data = [{"by": levels, "scaling": section.data} for (levels, _), section in zip(parts, sections, strict=True)]
    selection.show(sections, data, as_json)
