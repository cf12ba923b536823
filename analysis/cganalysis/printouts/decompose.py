"""The answer of `cganalysis decompose`."""

import pandas as pd

from cganalysis import stats
from cganalysis.commands.shared.options import Amount, Choice
from cganalysis.io.errors import InputError
from cganalysis.printouts import shared
from cganalysis.printouts.tost import verdict
from cganalysis.results import Results
from cganalysis.results.columns import confounded, is_ours

SOURCES = {"apparent": "E1", "diversity": "E1 less E2", "typicality": "E2 less E3", "coverage": "E3"}


def answer(
    results: Results, metric: str, steps: Choice | None, between: Choice | None, margin: Amount, paired: bool
) -> shared.Answer:
    ours = is_ours(results.frame)
    steps = steps or Choice("grid" if ours else "experiment", ["e1", "e2", "e3"])
    between = between or (
        Choice("cell_name", ["high_easy", "low_easy"]) if ours else Choice("coverage", ["high", "low"])
    )
    try:
        experiments = shared.resolve(results, "--experiments", steps, 3)
        sides = shared.resolve(results, "--between", between, 2)
    except InputError as error:
        raise InputError(f"{error} The six cells are chosen by --experiments and --between.") from None
    cells = {
        (experiment, side): results.only(in_experiment & on_side).compared([])
        for experiment, in_experiment in experiments.chosen.items()
        for side, on_side in sides.chosen.items()
    }
    used = results.only(pd.concat(experiments.chosen, axis=1).any(axis=1) & pd.concat(sides.chosen, axis=1).any(axis=1))
    named = [experiments.column, sides.column]
    if unlike := [name for name in used.beyond_selection() if name not in named]:
        raise InputError(
            f"The six cells differ in {', '.join(unlike[:5])}, and may differ only in how their manifests were chosen. "
            "Choose like runs with --where, or launch the three grids with the same settings."
        )
    within, (score, gap) = margin.of(metric, fraction=metric in results.fractions), shared.units(results, metric)
    e1_high, e1_low, e2_high, e2_low, e3_high, e3_low = (shared.sample(cell, metric, paired) for cell in cells.values())
    result = stats.decompose(e1_high, e1_low, e2_high, e2_low, e3_high, e3_low, within, paired=paired)
    notes = [note for cell in cells.values() for note in cell.notes]
    if others := [name for name in confounded(used.frame, named) if name not in ("n_unique", "exposure")]:
        notes.append(f"The cells also differ in {', '.join(others[:5])}, which may account for any effect.")
    if isinstance(result, stats.NotEstimable):
        if ours and not results.launches:
            notes.append(
                "results.csv lists a cell that two grids share under only one. Name the store, or copy its grids/ too."
            )
        return shared.Answer(result, [shared.prose(f"The decomposition is {result}.")], notes)
    means = dict(zip(cells, result.means.values(), strict=True))
    parts = {name: getattr(result, name) for name in SOURCES}
    rows = [[n, SOURCES[n], *shared.value_and_interval(part, gap), shared.figure(part.p)] for n, part in parts.items()]
    paragraphs = [
        shared.means_table([experiments.column, sides.column], means, metric, score),
        shared.table(["component", "contrast", f"effect ({gap})" if gap else "effect", "95% CI", "p"], rows, 2),
        f"Intervals: {result.apparent.method}. The components sum by construction, for any data.",
        shared.prose(f"Coverage alone: {verdict(result.equivalence, gap)}."),
    ]
    return shared.Answer(result, paragraphs, notes)
