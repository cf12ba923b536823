"""A launch and a dry run, with what they print. JAX is imported only once the input has passed its checks."""

import json
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from cgjax.commands.terminal.console import in_notebook, say, warn
from cgjax.commands.terminal.first_example import first_examples
from cgjax.config.grid import Grid
from cgjax.errors import InputError
from cgjax.execution import first_stage, scored_sets, user_metrics
from cgjax.execution.allocator import keep_freed_memory
from cgjax.planning.options import Options
from cgjax.planning.prepare import prepare
from cgjax.store.writer import StoreWriter

if TYPE_CHECKING:
    import pandas as pd


def dry_run(grid: Grid, out: str | Path, options: Options, *, as_json: bool) -> None:
    """Print what a launch would train and what that would cost. Nothing is written."""
    store, cells = StoreWriter(out), first_stage.bind(grid, prepare(grid))
    scored_sets.check_dev(cells)
    user_metrics.check_names(cells, store.folder)

    from cgjax.commands.terminal import launch_summary as summary
    from cgjax.commands.terminal.selection_table import selection_lines
    from cgjax.execution import backend, launcher
    from cgjax.planning.plan import Plan

    failure = backend.start_jax()  # Also for other hardware, since a model of the user's is checked here.
    plan = Plan.of(grid, cells, store, options)
    launcher.check(plan)
    selections = summary.selections(plan.cells)
    if as_json:
        print(json.dumps(plan.totals | {"selection": selections.values}))
    else:
        summary.show_plan(plan)
        if lines := first_examples(cells):
            say("", *lines)
        if lines := selection_lines(selections):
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
    store, cells = StoreWriter(out), first_stage.bind(grid, prepare(grid))
    scored_sets.check_dev(cells)
    user_metrics.check_names(cells, store.folder)
    if own_process:
        keep_freed_memory(max(work.training_bytes(1, 4) for work in {cell.workload for cell in cells}))

    from cgjax.commands.terminal import launch_summary as summary
    from cgjax.commands.terminal.progress import NotebookDisplay, ProgressDisplay
    from cgjax.execution import launcher, rounds, runner

    with launcher.started(grid, cells, store, options, coordinator) as plan:
        launcher.check(plan)
        selections = summary.selections({run.cell: None for job in plan.jobs for run in job.runs})
        say(summary.headline(plan), *summary.describe_continuation(plan), *first_examples(cells))
        warn(*summary.warnings(plan, selections.warnings))
        for each in chain([plan], rounds.later_rounds(plan) if rounds.has_rule(plan) else ()):
            if each is not plan:
                say(summary.next_round(each))
            display = NotebookDisplay() if in_notebook() else ProgressDisplay()
            with display.live:
                runner.run(each, display)
            try:
                warn(*user_metrics.apply_to_cells(plan.cells, store.folder))
            except InputError:
                launcher.report(plan)  # The runs are stored, whatever a user's metric does.
                raise
            if each.adds_seeds:
                each.drop_schedules()
    results = launcher.report(plan)
    summary.show_results(plan, results)
    return results
