"""`cganalysis aggregate`."""

from typing import Annotated

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError

ACROSS_HELP = "The columns that tell the data sets apart. Default: dataset, and the data's settings."


def aggregate(
    paths: options.Paths,
    methods: Annotated[
        str, typer.Option(metavar="A,B", help="The columns that tell the methods apart. Default: all other settings.")
    ] = "",
    across: Annotated[str, typer.Option(metavar="A,B", help=ACROSS_HELP, show_default=False)] = "",
    metric: options.Metric = "",
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Compare methods across data sets: interquartile means, probabilities of improvement and profiles."""
    filters = options.parse_filters(where)

    from cganalysis.analyses.aggregate import analyse, find_data_columns
    from cganalysis.analyses.blocks import write_as_family
    from cganalysis.commands.shared import selection
    from cganalysis.results import checks, grids
    from cganalysis.results.grouping import find_other_factors
    from cganalysis.results.runs import find_column

    runs, score = selection.load_runs(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    data_sets = [find_column(runs, name) for name in options.parse_names(across)] or find_data_columns(runs)
    by = [find_column(runs, name) for name in options.parse_names(methods)]
    if not by:
        by = find_other_factors(grids.identify_cells(runs), data_sets)
    twice = set(by) & set(data_sets)
    if twice:
        raise InputError(f"{min(twice)} would tell both the methods and the data sets apart. Name it once.")
    checks.check_cells(runs, [*data_sets, *by])
    runs = runs.with_notes(*checks.check_hidden_settings(runs, [*data_sets, *by]))
    (section,) = write_as_family([analyse(runs, score, data_sets, by)])
    selection.print_results([section], section.data, as_json)
