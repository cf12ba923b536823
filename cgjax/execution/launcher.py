"""What a launch does before and after `runner.run`: it joins the other hosts, plans, cleans up and reports."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

import cganalysis
from cganalysis.store.tuning import CHOSEN, with_choices
from cgjax.config.grid import Grid
from cgjax.engine import program_cache
from cgjax.errors import InputError
from cgjax.execution import backend, cluster, rounds, scored_sets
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
def open_plan(
    grid: Grid, cells: list[PreparedCell], store: StoreWriter, options: Options, coordinator: str | None
) -> Iterator[Plan]:
    """Start the devices, open the store, and yield the plan. Afterwards, delete the files that no run needs."""
    if not options.joined:
        backend.require_devices()  # Before the store is made, so that a refused launch leaves nothing behind.
        require_enough_devices(options, Hardware.detect())
        for cell in cells:
            check_network(cell.workload)
    # Joining a cluster tells this process how many hosts there are, and which of them it is.
    joining = cluster.joined(options, coordinator, store.worker) if options.joined else nullcontext(options)
    with store.writing(), joining as host_options:
        program_cache.use()
        plan = Plan.of(grid, cells, store, host_options)
        yield plan
        store.checkpoints.prune()
        store.worker.sweep()
        if store.runs().issuperset(run.name for run in plan.runs):
            plan.drop_schedules()
            if not store.worker.others():
                store.checkpoints.sweep()


def check(plan: Plan) -> None:
    """Refuse what can be checked only once the cells have their identities."""
    scored_sets.check_names(plan.grid_cells, plan.store)
    _check_dev_scores(plan)
    if rounds.has_sequential_rule(plan):
        rounds.check(plan)


def _check_dev_scores(plan: Plan) -> None:
    """Refuse to tune among stored runs that have no dev score."""
    stored = plan.store.runs()
    if not stored:
        return  # A run's name hashes its pretrained weights, so not asking for it spares a download.
    for run in plan.runs:
        if not run.cell.prepared.cell.tuned or run.name not in stored:
            continue
        record = plan.store.record(run.name)
        if record["status"] == "done" and "dev" not in record["scores"]:
            raise InputError(
                f"Tuning needs each run's final dev score, and the run {run.name} in {plan.store.folder} was stored by "
                "a cgjax that kept none. Launch into another --out folder."
            )


def write_report(plan: Plan) -> "pd.DataFrame":
    """Write the store's report, and return the plan's rows of results.csv. Of joined hosts, only the first writes."""
    names = {run.name for run in plan.runs}
    folder = plan.store.folder
    is_first_host = not plan.options.host
    writes_report = is_first_host or not plan.options.joined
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
    runs_of_rules = {run for table in analyses if table["kind"] == "sequential" for run in table["runs"]}
    is_planned = results["run"].isin({run.name for run in plan.runs})
    is_added = results["run"].isin(runs_of_rules) | results.get("added", False)
    is_in_grid = results["cell"].isin([cell.identity for cell in plan.cells])
    return results[is_planned | (is_added & is_in_grid)].reset_index(drop=True)


def find_tuning_losers(plan: Plan) -> tuple[set[str], str]:
    """Return the cells that lost the grid's searches, and any warning that a best value is at the edge of its range."""
    if not any(cell.cell.tuned for cell in plan.grid_cells):
        return set(), ""
    from cganalysis.analyses.standard.tuning import find_searches, warn_of_edges
    from cganalysis.results import exclusions, grids, load_results
    from cganalysis.results.runs import GridReport

    runs = grids.identify_cells(exclusions.drop_added_runs(load_results(plan.store.folder)))
    rows = with_choices(runs.frame, [runs.sources.stores[0].launches[plan.grid.slug]])
    rows = rows[rows["cell"].isin([cell.identity for cell in plan.cells])]
    planned_runs = replace(runs, frame=rows, grid=GridReport(planned=frozenset(run.name for run in plan.runs)))
    losers = set(rows["cell"][rows[CHOSEN].eq(False)]) if CHOSEN in rows else set()
    return losers, warn_of_edges(find_searches(exclusions.keep_best_on_dev(planned_runs)))
