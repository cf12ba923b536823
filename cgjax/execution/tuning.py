"""What a launch checks and says about tuning. The choice itself is made where the results are read."""

from dataclasses import replace

from cgjax.errors import InputError
from cgjax.planning.plan import Plan


def has_search(plan: Plan) -> bool:
    return any(cell.cell.tuned for cell in plan.written)


def check(plan: Plan) -> None:
    """Refuse to choose among stored runs that have no dev score."""
    stored = plan.store.runs()
    if not stored:
        return  # An empty store needs no identity, and so no download of weights.
    for run in plan.runs:
        if not run.cell.prepared.cell.tuned or run.name not in stored:
            continue
        record = plan.store.record(run.name)
        if record["status"] == "done" and "dev" not in record["scores"]:
            raise InputError(
                f"Tuning needs each run's final dev score, and the run {run.name} in {plan.store.folder} was stored by "
                "a cgjax that kept none. Launch into another --out folder."
            )


def outcome(plan: Plan) -> tuple[set[str], str]:
    """Return the cells that lost the grid's searches, and any warning that a best value is at the edge of its range."""
    from cganalysis.analyses.standard.tuning import find_searches, warn_of_edges
    from cganalysis.results import counted, grids, load_results
    from cganalysis.results.runs import GridReport
    from cganalysis.store.tuning import CHOSEN, with_choices

    runs = grids.identify_cells(counted.fixed_sample(load_results(plan.store.folder)))
    rows = with_choices(runs.frame, [runs.sources.stores[0].launches[plan.grid.slug]])
    rows = rows[rows["cell"].isin([cell.identity for cell in plan.cells])]
    own = replace(runs, frame=rows, grid=GridReport(planned=frozenset(run.name for run in plan.runs)))
    losers = set(rows["cell"][rows[CHOSEN].eq(False)]) if CHOSEN in rows else set()
    return losers, warn_of_edges(find_searches(counted.best_on_dev(own)))
