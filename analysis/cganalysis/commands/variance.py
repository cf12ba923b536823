"""`cganalysis variance`."""

from dataclasses import replace
from typing import Annotated

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError

SOURCES_HELP = "The columns of the crossed seeds. Default: those that vary among `seed` and the names that end in it."


def variance(
    paths: options.Paths,
    sources: Annotated[str, typer.Option(metavar="A,B", help=SOURCES_HELP, show_default=False)] = "",
    metric: options.Metric = "",
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Split the variance between runs among the manifest, the initial weights, the batch order and dropout."""
    filters = options.parse_filters(where)

    from cganalysis.analyses.variance import analyse, find_sources, split_designs
    from cganalysis.commands.shared import selection
    from cganalysis.results.checks import check_hidden_settings
    from cganalysis.results.runs import find_column

    runs, score = selection.load_runs(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    crossed = list(dict.fromkeys(find_column(runs, name) for name in options.parse_names(sources))) or find_sources(
        runs
    )
    if len(crossed) < 2:
        raise InputError(
            "The variance is split among sources of chance that were swept apart, and these runs have fewer than two. "
            "Sweep two or more of select.seed, train.init_seed, train.order_seed and train.dropout_seed, as the "
            "grid `variance` does, or name your own columns with --sources."
        )
    sections = []
    for design in split_designs(runs, crossed):
        notes = check_hidden_settings(replace(design, settings=(*design.settings, *crossed)), [])
        sections.append(analyse(design.with_notes(*notes), score, crossed))
    selection.print_results(sections, [{"cell": each.runs.title, "variance": each.data} for each in sections], as_json)
