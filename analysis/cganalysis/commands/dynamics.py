"""`cganalysis dynamics`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError

PATHS_HELP = "Stores, or copies of their small files with a curves.csv."
METRIC_HELP = "The curve, such as em, loss, dev_em or weight_norm. Default: the task's main metric, on held-out data."
HOLD_HELP = "The curve points in a row that count as staying. Default: all up to the last."
BETWEEN_HELP = "Two cells to compare on the time. COL alone will do if it has two levels."
SAVE_HELP = "Also write the runs' curves, as the curves.csv of a published copy."


def dynamics(
    paths: Annotated[list[str], typer.Argument(metavar="DIR...", help=PATHS_HELP, show_default=False)],
    metric: Annotated[str, typer.Option(metavar="NAME", help=METRIC_HELP, show_default=False)] = "",
    threshold: Annotated[
        str | None, typer.Option(metavar="90%", help="The level to stay at. Default: 90%, for a proportion.")
    ] = None,
    hold: Annotated[int | None, typer.Option(metavar="N", min=1, help=HOLD_HELP)] = None,
    between: Annotated[str | None, typer.Option(metavar="COL=A,B", help=BETWEEN_HELP)] = None,
    by: options.By = "",
    where: options.Where = None,
    save_curves: Annotated[Path | None, typer.Option(metavar="FILE", help=SAVE_HELP)] = None,
    as_json: options.Json = False,
) -> None:
    """When each seed memorizes and generalizes, and whether one cell gets there sooner than another."""
    filters = options.parse_filters(where)
    sides = options.parse_choice("--between", between, 2) if between else None
    level = options.parse_amount("--threshold", threshold, positive=False) if threshold else None

    from cganalysis.analyses.blocks import write_as_family
    from cganalysis.analyses.dynamics import analyse, pair_if_two_cells
    from cganalysis.analyses.selectors import Sides
    from cganalysis.commands.shared import selection
    from cganalysis.results import curves, exclusions, grids, load_results
    from cganalysis.results.measured import find_main_metric
    from cganalysis.results.wording import describe_levels

    runs = selection.apply_filters(load_results(*paths), filters)
    if not runs.sources.metadata:
        raise InputError("A file of results has no learning curves. Name the --out folder of a launch.")
    if save_curves:
        curves.save_curves(curves.load_curves(runs), save_curves)
    runs = exclusions.drop_added_runs(runs if runs.keeps_tuning_losers else exclusions.keep_best_on_dev(runs))
    score = runs.metric(metric.removeprefix("gen_") or find_main_metric(runs))
    if level:
        _check_unit(level, score.name, is_proportion=score.is_share)
    if sides:
        sides = selection.complete_choice(runs, "--between", sides, 2)
    drafts = []
    for _, group in selection.split_levels(runs, options.parse_names(by)):
        if sides:
            both, cells = selection.find_two_cells(group, sides)
            of, against = (replace(cell, title=describe_levels([sides.column], [name])) for name, cell in cells.items())
            chosen, pairs = grids.identify_cells(both), [Sides(of, against)]
        else:
            chosen = grids.identify_cells(group)
            pairs = pair_if_two_cells(chosen)
        drafts.append(analyse(chosen, score, level.value if level else None, hold, pairs))
    sections = write_as_family(drafts)
    selection.print_results(
        sections, [{"by": section.runs.title, "dynamics": section.data} for section in sections], as_json
    )


def _check_unit(level: options.Amount, metric: str, *, is_proportion: bool) -> None:
    if is_proportion and not 0 <= level.value <= 1:
        raise InputError(f"--threshold {level.text} is out of range, since {metric} is a proportion. Write 90% or 0.9.")
    if level.percent and not is_proportion:
        raise InputError(f"--threshold {level.text} is in percent, but {metric} is no proportion. Give a plain number.")
