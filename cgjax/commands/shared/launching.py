"""A launch and a dry run, with what they print. JAX is imported only once the input has passed its checks."""

import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cgjax.commands.terminal.console import in_notebook, say, warn
from cgjax.commands.terminal.first_example import first_examples
from cgjax.config.grid import Grid
from cgjax.errors import InputError
from cgjax.execution import first_stage, scored_sets, user_metrics
from cgjax.execution.allocator import keep_freed_memory
from cgjax.planning.options import Options
from cgjax.planning.prepare import PreparedCell, prepare
from cgjax.store.writer import StoreWriter

if TYPE_CHECKING:
    import pandas as pd

    from cgjax.planning.plan import Plan


def dry_run(grid: Grid, out: str | Path, options: Options, *, as_json: bool) -> None:
    """Print what a launch would train and what that would cost. Nothing is written."""
    store = StoreWriter(out)
    cells = _prepare_cells(grid, store)

    from cgjax.commands.terminal import launch_summary as summary
    from cgjax.commands.terminal.selection_table import selection_lines
    from cgjax.execution import backend, launcher
    from cgjax.planning.plan import Plan

    failure = backend.start_jax()  # Also for other hardware, since a model of the user's is checked here.
    plan = Plan.of(grid, cells, store, options)
    launcher.check(plan)
    selections = summary.describe_selections(plan.cells)
    if as_json:
        print(json.dumps(plan.totals | {"selection": selections.values}))
    else:
        summary.show_plan(plan)
        for lines in (first_examples(cells), selection_lines(selections)):
            if lines:
                say("", *lines)
    warn(*summary.warnings(plan, selections.warnings))
    if failure and not options.device_kind:
        warn(
            "This plan is for the CPU, and a launch here would stop unless JAX_PLATFORMS=cpu is set. "
            f"{failure.summary} To plan for a GPU or TPU, add --device-kind, such as --device-kind h100."
        )


def launch(
    grid: Grid, out: str | Path, options: Options, coordinator: str | None = None, *, own_process: bool = False
) -> "pd.DataFrame":
    """Train what is left, write the report, and return the rows of results.csv that belong to the grid.

    `own_process` says that the process does nothing else, so that its allocator may be tuned for the launch.
    """
    if options.tensorboard and not find_spec("tensorboardX"):
        raise InputError("--tensorboard needs tensorboardX. Install it with: pip install 'cgjax[tensorboard]'")
    store = StoreWriter(out)
    cells = _prepare_cells(grid, store)
    if own_process:
        workloads = {cell.workload for cell in cells}
        keep_freed_memory(max(workload.training_bytes(batches=1, compute_bytes=4) for workload in workloads))

    from cgjax.commands.terminal import launch_summary as summary
    from cgjax.execution import launcher, rounds

    with launcher.open_plan(grid, cells, store, options, coordinator) as plan:
        launcher.check(plan)
        cells_to_train = dict.fromkeys(run.cell for job in plan.jobs for run in job.runs)
        selections = summary.describe_selections(cells_to_train)
        say(summary.format_headline(plan), *summary.describe_continuation(plan), *first_examples(cells))
        warn(*summary.warnings(plan, selections.warnings))
        _train_round(plan, first_round=plan)
        if rounds.has_sequential_rule(plan):
            for later in rounds.plan_later_rounds(plan):
                say(summary.describe_round(later))
                _train_round(later, first_round=plan)
    results = launcher.write_report(plan)
    summary.show_results(plan, results)
    return results


def _prepare_cells(grid: Grid, store: StoreWriter) -> list[PreparedCell]:
    """Load the cells' data and models, and make every check that needs no JAX."""
    cells = first_stage.bind(grid, prepare(grid))
    scored_sets.check_dev(cells)
    user_metrics.check_names(cells, store.folder)
    return cells


def _train_round(plan: "Plan", first_round: "Plan") -> None:
    """Train and store the plan's runs, and then apply the user's metrics to their outputs.

    A launch has one round, unless a sequential analysis adds seeds (see `execution.rounds`).
    """
    from cgjax.commands.terminal.progress import NotebookDisplay, ProgressDisplay
    from cgjax.execution import launcher, runner

    display = NotebookDisplay() if in_notebook() else ProgressDisplay()
    with display.live:
        runner.run(plan, display)
    try:
        warn(*user_metrics.apply_to_cells(first_round.cells, plan.store.folder))
    except InputError:
        launcher.write_report(first_round)  # The runs are stored, whatever a user's metric does.
        raise
    if plan.adds_seeds:
        plan.drop_schedules()
