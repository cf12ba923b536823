"""What a launch does before and after `runner.run`: it joins the other hosts, plans, cleans up and reports."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import cganalysis
from cgjax.config.grid import Grid
from cgjax.engine import program_cache
from cgjax.execution import backend, cluster, rounds, scored_sets, tuning
from cgjax.planning.hardware import Hardware
from cgjax.planning.options import Options
from cgjax.planning.plan import Plan, require_enough_devices
from cgjax.planning.prepare import PreparedCell
from cgjax.store.writer import StoreWriter
from cgjax.tasks.registry import check_network

if TYPE_CHECKING:
    import pandas as pd

    from cganalysis.store.reader import Store


@contextmanager
def started(
    grid: Grid, cells: list[PreparedCell], store: StoreWriter, options: Options, coordinator: str | None
) -> Iterator[Plan]:
    """Start the devices, open the store, and yield the plan. Afterwards, delete the files that no run needs."""
    if not options.joined:
        backend.require_devices()  # Before the store is made, so that a refused launch leaves nothing behind.
        require_enough_devices(options, Hardware.detect())
        for cell in cells:
            check_network(cell.workload)
    joining = cluster.joined(options, coordinator, store.worker) if options.joined else nullcontext(options)
    with store.writing(), joining as placed:
        program_cache.use()
        plan = Plan.of(grid, cells, store, placed)
        yield plan
        store.checkpoints.prune()
        store.worker.sweep()
        if store.runs().issuperset(run.name for run in plan.runs):
            plan.drop_schedules()
            if not store.worker.others():
                store.checkpoints.sweep()


def check(plan: Plan) -> None:
    """Refuse what can be checked only once the cells have their identities."""
    scored_sets.check_names(plan.written, plan.store)
    if tuning.has_search(plan):
        tuning.check(plan)
    if rounds.has_rule(plan):
        rounds.check(plan)


def report(plan: Plan) -> "pd.DataFrame":
    """Write the store's report, and return the plan's rows of results.csv. Of joined hosts, only the first writes."""
    names, folder = {run.name for run in plan.runs}, plan.store.folder
    writes_report = not plan.options.joined or not plan.options.host
    with plan.store.writing():
        while True:
            stored = cganalysis.open_store(folder)
            if writes_report:
                cganalysis.write_report(stored, folder)
            # Another worker may have finished the grid meanwhile, and this report may have replaced its fuller one.
            is_outdated = not names <= stored.records.keys() and names <= plan.store.runs()
            if not is_outdated:
                return _select_rows(stored, plan)


def _select_rows(stored: "Store", plan: Plan) -> "pd.DataFrame":
    """Return the results of the plan's runs, and of those that a sequential rule added to its cells."""
    results = stored.results()
    analyses = stored.launches.get(plan.grid.slug, {}).get("analyses", ())
    of_rules = {run for table in analyses if table["kind"] == "sequential" for run in table["runs"]}
    is_planned = results["run"].isin({run.name for run in plan.runs})
    is_added = results["run"].isin(of_rules) | results.get("added", False)
    is_own_cell = results["cell"].isin([cell.identity for cell in plan.cells])
    return results[is_planned | (is_added & is_own_cell)].reset_index(drop=True)
