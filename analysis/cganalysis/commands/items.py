"""`cganalysis items`."""

from typing import Annotated

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError

MAX_CELLS = 50


def items(
    paths: Annotated[list[str], typer.Argument(metavar="DIR...", help="Stores: the --out folders of launches.")],
    between: Annotated[
        str | None, typer.Option(metavar="COL=A,B", help="Two cells to compare. Default: the best and the worst.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="The examples in each table. JSON has all.")] = 10,
    metric: options.Metric = "",
    where: options.Where = None,
    as_json: options.Json = False,
) -> None:
    """Which evaluation examples every seed, no seed or only some get right, and which change between two cells."""
    filters = options.parse_filters(where)
    sides = options.parse_choice("--between", between, 2) if between else None

    from dataclasses import replace

    from cganalysis.analyses.items import analyse, rank_cells
    from cganalysis.commands.shared import selection
    from cganalysis.results import examples, grids
    from cganalysis.results.grouping import count_cells, split_cells, split_data_sets

    runs, score = selection.load_runs(paths, "utf-8", filters, metric)
    if not (runs.sources.stores and examples.is_stored(runs)):
        raise InputError("A file of results has no example's own score. Name the --out folder of the launch.")
    if sides:
        both, cells = selection.find_two_cells(runs, selection.complete_choice(runs, "--between", sides, 2))
        sections = [analyse(both, [replace(cell, title=name) for name, cell in cells.items()], score, top)]
    else:
        runs = grids.identify_cells(runs)
        count = count_cells(runs)
        if count > MAX_CELLS:
            raise InputError(f"There are {count:,} cells, and the limit is {MAX_CELLS}. Choose some with --where.")
        sections = [analyse(each, rank_cells(split_cells(each), score), score, top) for each in split_data_sets(runs)]
    selection.print_results(sections, [section.data() for section in sections] if as_json else None, as_json)
