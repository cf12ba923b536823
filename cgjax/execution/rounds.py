"""Sequential testing: a launch adds seeds in rounds, until each comparison of two cells has a verdict.

A grid asks for this with an `[[analysis]]` of the kind "sequential", called a rule here. Its contrasts are the pairs of
cells to compare.

Nothing but the stored runs says how far a rule has got. So a launch resumes at any point, and every worker of one
store comes to the same next round, whose jobs they share by claiming them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cganalysis.store.metrics import parse
from cganalysis.store.paths import is_path, published
from cganalysis.store.tuning import with_choices
from cgjax.errors import InputError
from cgjax.execution.declared import analyses, list_searches
from cgjax.planning.jobs import Run
from cgjax.planning.plan import Plan, replace_seeds

if TYPE_CHECKING:
    from cganalysis.analyses.sequential import Progress


def has_sequential_rule(plan: Plan) -> bool:
    return any(table["kind"] == "sequential" for file in plan.grid.files for table in file.analyses)


def check(plan: Plan) -> None:
    """Refuse a rule whose contrasts are not each between two of the grid's cells, by a score that they will have."""
    from cganalysis.analyses.sequential import pairs, rules

    scores = {metric.name for cell in plan.cells for metric in cell.prepared.metrics}
    valid_suffixes = tuple(f"_{name}" for name in (*scores, "loss", "em"))
    for spec, runs in rules(_tabulate_planned_runs(plan)):
        origin = f"The sequential analysis of {runs.grid.name}"
        contrasts = list(pairs(spec, runs))
        if not contrasts:
            raise InputError(f"{origin}: its contrasts match no cell. Correct `of` and `against`.")
        for pair in contrasts:
            if pair.fault:
                raise InputError(f"{origin}, contrast '{pair.name}': {pair.fault}.")
            column, _, _ = parse(pair.metric.name)
            if not f"_{column}".endswith(valid_suffixes):
                raise InputError(f"{origin}: no run will have {pair.metric.name}. Use {' or '.join(sorted(scores))}.")


def _tabulate_planned_runs(plan: Plan) -> Any:
    """Return the grid's runs as the analyses would read them from the finished store, but with no scores."""
    import pandas as pd

    from cganalysis.results import grids
    from cganalysis.results.runs import Runs
    from cganalysis.results.settings import find_settings

    launch = {
        "grid": plan.grid.name,
        "scale": plan.grid.scale,
        "description": "",
        "overrides": [],
        "runs": [run.name for run in plan.runs],
        "tuning": list_searches(plan.grid_cells, plan.hardware.precision),
        "analyses": analyses(plan.grid, plan.grid_cells, plan.hardware.precision),
    }
    frame = pd.DataFrame([_describe_run(run, plan.grid.folder) for run in plan.runs])
    frame = with_choices(frame, [launch])  # With no score yet, any cell stands for its search.
    return grids.declared_grids(Runs(frame, settings=tuple(find_settings(frame))), [launch])


def _describe_run(run: Run, grid_folder: str | None) -> dict[str, Any]:
    cell = run.cell.prepared
    settings = cell.resolve_settings(run.cell.precision)
    return {
        **{key: published(value, grid_folder) if is_path(key, value) else value for key, value in settings.items()},
        "dataset": cell.dataset.name,
        "n_unique": cell.n_unique,
        "exposure": cell.exposure,
        "seed": run.seed,
        "updates": run.updates,
        "cell": run.cell.identity,
        "run": run.name,
        "status": "done",
    }


def evaluate_rules(plan: Plan) -> list["Progress"]:
    """Return how far the stored runs have brought each of the grid's sequential contrasts."""
    from cganalysis.analyses.sequential import follow, rules
    from cganalysis.results import grids, load_results

    runs = load_results(plan.store.folder)
    this_grid = grids.declared_grids(grids.identify_cells(runs), [runs.sources.stores[0].launches[plan.grid.slug]])
    contrasts = []
    for spec, rule_runs in rules(this_grid):
        _, progress = follow(spec, rule_runs)
        contrasts += progress
    return contrasts


def plan_later_rounds(plan: Plan) -> Iterator[Plan]:
    """Yield each further plan, once the one before has been carried out."""
    joined_options = replace(plan.options, joined=True)  # So that this worker may claim any job of a round.
    rest = replace(plan, options=joined_options)
    if rest.pending:
        yield rest  # The other workers' part of the first round.
    while True:
        wanted: dict[str, dict[int, None]] = defaultdict(dict)  # Each cell's seeds, as an ordered set.
        for contrast in evaluate_rules(plan):
            # A decided contrast asks for the seeds that it has, since --keep-weights may have to train them again.
            seeds = contrast.wanted or contrast.pair.of.levels("seed")
            for cell in contrast.pair.cells:
                wanted[cell] |= dict.fromkeys(seeds)
        cells = [replace_seeds(cell, wanted[cell.identity]) for cell in plan.cells if wanted[cell.identity]]
        later = replace(plan, options=joined_options, cells=cells, adds_seeds=True)
        if not later.pending:
            return
        yield later
