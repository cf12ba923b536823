"""A launch from start to end. Slow imports wait until the input has passed the checks that need none."""

import json
from collections.abc import Iterable
from contextlib import nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from cganalysis.store import layout
from cgjax.commands.terminal.console import counted, make_console
from cgjax.commands.terminal.selection_table import selection_lines
from cgjax.config.grid import Grid
from cgjax.errors import InputError
from cgjax.execution import cluster
from cgjax.execution.allocator import keep_freed_memory
from cgjax.planning.options import Options
from cgjax.planning.prepare import data_warnings, prepare
from cgjax.selection.manipulation import Manipulation, describe
from cgjax.store.writer import StoreWriter

if TYPE_CHECKING:
    import pandas as pd

    from cgjax.planning.cell_plan import CellPlan
    from cgjax.planning.plan import Plan


def default_out(grid: Grid) -> str:
    return f"runs/{grid.slug}"


def dry_run(grid: Grid, out: str | Path, options: Options, *, as_json: bool) -> None:
    store, cells = StoreWriter(out), prepare(grid)

    from cgjax.commands.terminal import display
    from cgjax.execution import backend
    from cgjax.planning.plan import Plan

    failure = None if options.device_kind else backend.start_jax()
    plan = Plan.of(grid, cells, store, options)
    selections = _selections(plan.cells)
    if as_json:
        print(json.dumps(plan.totals | {"selection": selections.values}))
    else:
        display.show_plan(plan, console := make_console())
        if selection_lines(selections):
            console.print("", *selection_lines(selections), sep="\n", soft_wrap=True)
    _warn(plan, selections)
    if failure:
        make_console(stderr=True).print(
            "warning: This plan is for the CPU, and a launch here would stop unless JAX_PLATFORMS=cpu is set. "
            f"{failure.summary} To plan for a GPU or TPU, add --device-kind, such as --device-kind h100.",
            style="yellow",
            soft_wrap=True,
        )


def launch(
    grid: Grid, out: str | Path, options: Options, coordinator: str | None = None, *, own_process: bool = False
) -> "pd.DataFrame":
    """Train what is left, write the report, and return the rows of results.csv that belong to the grid.

    `own_process` says that the process does nothing else, so that its allocator may be tuned for the launch.
    """
    if options.tensorboard and not find_spec("tensorboardX"):
        raise InputError("--tensorboard needs tensorboardX. Install it with: pip install 'cgjax[tensorboard]'")
    store, cells, console = StoreWriter(out), prepare(grid), make_console()
    if own_process:
        keep_freed_memory(max(work.training_bytes(1, 4) for work in {cell.workload for cell in cells}))

    from cgjax.execution import backend

    if not options.joined:
        backend.require_devices()  # Before the store is made, so that a refused launch leaves nothing behind.
    joining = cluster.joined(options, coordinator, store.worker) if options.joined else nullcontext(options)
    with store.writing(), joining as placed:
        from cgjax.commands.terminal import display
        from cgjax.commands.terminal.progress import Progress
        from cgjax.execution import runner
        from cgjax.planning import hardware
        from cgjax.planning.plan import Plan

        hardware.cache_programs()
        plan = Plan.of(grid, cells, store, placed)
        selections = _selections({run.cell: None for job in plan.jobs for run in job.runs})
        console.print(display.headline(plan), soft_wrap=True)
        _warn(plan, selections)
        with Progress(plan, console) as progress:
            runner.run(plan, progress)
        _tidy(plan)
    with store.writing():
        results = _report(plan)
    display.show_results(plan, results, console)
    if left := len({run.name for run in plan.runs}) - len(results):
        console.print(f"This shard is finished. The other shards have {counted(left, 'run')} left.")
    console.print(f"Results: {store.folder / layout.RESULTS}", soft_wrap=True)
    console.print(f"Report:  {store.folder / layout.REPORT}", soft_wrap=True)
    return results


def _selections(cells: Iterable["CellPlan"]) -> Manipulation:
    return describe((c.prepared.label, c.prepared.dataset, c.prepared.request.settings, c.seeds) for c in cells)


def _warn(plan: "Plan", selections: Manipulation) -> None:
    from cgjax.commands.terminal import display

    errors = make_console(stderr=True)
    for warning in data_warnings(plan.written) + selections.warnings + display.warnings(plan):
        errors.print(f"warning: {warning}", style="yellow", soft_wrap=True)


def _tidy(plan: "Plan") -> None:
    store = plan.store
    store.checkpoints.prune()
    store.worker.sweep()
    if store.runs().issuperset(run.name for run in plan.runs):
        plan.drop_schedules()
        if not store.worker.others():
            store.checkpoints.sweep()


def _report(plan: "Plan") -> "pd.DataFrame":
    """Of joined hosts, the first writes it."""
    import cganalysis

    names, folder = {run.name for run in plan.runs}, plan.store.folder
    while True:
        stored = cganalysis.open_store(folder)
        if not (plan.options.joined and plan.options.host):
            cganalysis.write_report(stored, folder)
        # Another worker may have finished the grid meanwhile, and this report may have replaced its fuller one.
        if names <= stored.records.keys() or not names <= plan.store.runs():
            results = stored.results()
            return results[results["run"].isin(names)].reset_index(drop=True)
