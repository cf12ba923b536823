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
        str, typer.Option(metavar="COL", help="The success rate on seen contexts. Default: seen_METRIC.")
    ] = "",
    by: options.By = "",
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Fit power laws to error, and test whether curves collapse against the coverage radius."""
    filters = options.parse_filters(where)

    from cganalysis.analyses.scaling import analyse
    from cganalysis.analyses.scaling_fits import CONTEXTS, EPISODES
    from cganalysis.commands.shared import selection
    from cganalysis.results.checks import check_cells, find_numeric_column
    from cganalysis.results.measured import may_be_proportion
    from cganalysis.results.runs import find_column

    runs, score = selection.load_runs(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    if not may_be_proportion(runs, score):
        raise InputError(f"Error is one minus the metric, and {score.name} is no proportion. Name one with --metric.")
    contexts = [name for name in CONTEXTS if name in runs.frame]
    if not contexts:
        raise InputError("The results do not count the distinct contexts. Add a column 'contexts', or 'n_unique'.")
    episodes = [name for name in EPISODES if runs.levels(name)]
    counts = [*episodes[:1], contexts[0]]
    radii = [name for name in runs.frame.columns if name.startswith(("radius", "d_eff")) and name != "radius_saturated"]
    axis_columns = [find_numeric_column(runs, name) for name in options.parse_names(axes) or [*counts, *radii]]
    curve_columns = [find_column(runs, name) for name in options.parse_names(curves)]
    seen = find_column(runs, seen) if seen else f"seen_{score.name}"
    for name in runs.frame.columns.intersection([*counts, seen, "examples"]):
        find_numeric_column(runs, name)  # It refuses text.
    for name in (score.name, seen):
        values = runs.values(name)
        outside = values[(values < 0) | (values > 1)]
        if len(outside):
            raise InputError(
                f"{runs.sources.origins[outside.index[0]]}: {name} is {outside.iloc[0]:g}, which is no proportion. "
                f"Give fractions, or name the column '{name} (%)'."
            )
    factors = list(dict.fromkeys([*curve_columns, *counts]))
    groups = selection.split_levels(runs, options.parse_names(by))
    sections = [analyse(check_cells(group, factors), score, seen, axis_columns, curve_columns) for _, group in groups]
    data = [{"by": levels, "scaling": section.data} for (levels, _), section in zip(groups, sections, strict=True)]
    selection.print_results(sections, data, as_json)
