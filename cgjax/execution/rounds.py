"""The rounds in which a launch adds seeds to the cells of a sequential rule, until each contrast has a verdict.

Nothing but the stored runs says how far a rule has got. So a launch resumes at any point, and every worker of one
store comes to the same next round, whose jobs they share by claiming them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cganalysis.store.paths import is_path, published
from cgjax.errors import InputError
from cgjax.execution.declared import analyses, searches
from cgjax.planning.plan import Plan

if TYPE_CHECKING:
    from cganalysis.analyses.sequential import Progress


def has_rule(plan: Plan) -> bool:
    return any(table["kind"] == "sequential" for part in plan.grid.parts for table in part.analyses)


def check(plan: Plan) -> None:
    """Refuse a rule whose contrasts are not each between two of the grid's cells, by a score that they will have."""
    import pandas as pd

    from cganalysis.analyses.sequential import pairs, rules
    from cganalysis.results import columns, grids
    from cganalysis.results.runs import Runs
    from cganalysis.store.metrics import parse
    from cganalysis.store.tuning import with_choices

    rows = []
    for run in plan.runs:
        cell = run.cell.prepared
        settings = cell.resolved(run.cell.precision).items()
        row = {key: published(value, plan.grid.folder) if is_path(key, value) else value for key, value in settings}
        row |= {"dataset": cell.dataset.name, "n_unique": cell.n_unique, "exposure": cell.exposure, "seed": run.seed}
        rows.append(row | {"updates": run.updates, "cell": run.cell.identity, "run": run.name, "status": "done"})
    frame, scores = pd.DataFrame(rows), {m.name for cell in plan.cells for m in cell.prepared.metrics}
    launch: dict[str, Any] = {"grid": plan.grid.name, "scale": plan.grid.scale, "description": "", "overrides": []}
    launch |= {"runs": list(frame["run"]), "tuning": searches(plan.written, plan.hardware.precision)}
    frame = with_choices(frame, [launch])  # With no score yet, any cell stands for its search.
    launch["analyses"] = analyses(plan.grid, plan.written, plan.hardware.precision)
    planned = grids.declared_grids(Runs(frame, settings=tuple(columns.find_settings(frame))), [launch])
    for spec, runs in rules(planned):
        origin = f"The sequential analysis of {runs.grid.name}"
        if not (found := list(pairs(spec, runs))):
            raise InputError(f"{origin}: its contrasts match no cell. Correct `of` and `against`.")
        for pair in found:
            if pair.fault:
                raise InputError(f"{origin}, contrast '{pair.name}': {pair.fault}.")
            if not f"_{parse(pair.metric.name)[0]}".endswith(tuple(f"_{name}" for name in (*scores, "loss", "em"))):
                raise InputError(f"{origin}: no run will have {pair.metric.name}. Use {' or '.join(sorted(scores))}.")


def progress(plan: Plan) -> list["Progress"]:
    """Return how far the stored runs have brought each of the grid's sequential contrasts."""
    from cganalysis.analyses.sequential import follow, rules
    from cganalysis.results import grids, load_results

    runs = load_results(plan.store.folder)
    own = grids.declared_grids(grids.identify_cells(runs), [runs.sources.stores[0].launches[plan.grid.slug]])
    return [each for spec, chapter in rules(own) for each in follow(spec, chapter)[1]]


def later_rounds(plan: Plan) -> Iterator[Plan]:
    """Yield each further plan, once the one before has been carried out."""
    together = replace(plan.options, joined=True)
    if (rest := replace(plan, options=together)).pending:
        yield rest  # The other workers' part of the first round.
    while True:
        wanted: dict[str, dict[int, None]] = defaultdict(dict)
        for each in progress(plan):
            for cell in each.pair.cells:  # The runs so far are wanted too, if their weights are.
                wanted[cell] |= dict.fromkeys(each.wanted or each.pair.of.levels("seed"))
        cells = [
            replace(cell, prepared=replace(cell.prepared, cell=replace(cell.prepared.cell, seeds=tuple(seeds))))
            for cell in plan.cells
            if (seeds := wanted.get(cell.identity))
        ]
        if not (later := replace(plan, options=together, cells=cells, adds_seeds=True)).pending:
            return
        yield later
