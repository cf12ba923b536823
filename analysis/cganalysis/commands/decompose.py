"""`cganalysis decompose`."""

from dataclasses import replace
from typing import Annotated

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError


def decompose(
    paths: options.Paths,
    metric: options.Metric = "",
    experiments: Annotated[
        str | None,
        typer.Option(metavar="COL=A,B,C", help="Default: grid=e1,e2,e3 in a store, and experiment=e1,e2,e3 in a file."),
    ] = None,
    between: Annotated[
        str | None,
        typer.Option(
            metavar="COL=HIGH,LOW",
            help="Default: cell_name=high_easy,low_easy in a store, and coverage=high,low in a file.",
        ),
    ] = None,
    margin: Annotated[str, typer.Option(metavar="3%", help="The least effect of coverage that matters.")] = "3%",
    paired: options.Paired = False,
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Split the apparent effect of coverage in the grid e1 into diversity, typicality and coverage itself."""
    filters, within = options.parse_filters(where), options.parse_amount("--margin", margin)
    steps = options.parse_choice("--experiments", experiments, 3) if experiments else None
    sides = options.parse_choice("--between", between, 2) if between else None

    from cganalysis.analyses.blocks import write_as_family
    from cganalysis.analyses.decomposition import analyse
    from cganalysis.commands.shared import selection
    from cganalysis.results import checks, columns

    runs, score = selection.load_runs(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    ours = columns.is_from_cgjax(runs.frame)
    steps = steps or options.Choice("grid" if ours else "experiment", ["e1", "e2", "e3"])
    sides = sides or options.parse_choice("--between", "cell_name=high_easy,low_easy" if ours else "coverage=high,low")
    try:
        steps = selection.complete_choice(runs, "--experiments", steps, 3)
        sides = selection.complete_choice(runs, "--between", sides, 2)
    except InputError as error:
        raise InputError(f"{error} The six cells are chosen by --experiments and --between.") from None
    runs = runs.where(steps.column, steps.values).select({sides.column: sides.values})
    named = [steps.column, sides.column]
    cells = [
        checks.check_cells(
            replace(runs.select({steps.column: [step], sides.column: [side]}), title=f"{step}, {side}"), []
        )
        for step in steps.values
        for side in sides.values
    ]
    unlike = [name for name in checks.find_differing_settings(runs) if name not in named]
    if unlike:
        raise InputError(
            f"The six cells differ in {', '.join(unlike[:5])}, and may differ only in how their manifests were chosen. "
            "Choose like runs with --where, or launch the three grids with the same settings."
        )
    selection.check_seeds(runs, "--paired", paired)
    (section,) = write_as_family(
        [analyse(runs, cells, score, within.convert(score.name, is_proportion=score.is_share), paired)]
    )
    others = [name for name in columns.find_confounded(runs.frame, named) if name not in ("n_unique", "exposure")]
    notes = [*(note for cell in cells for note in cell.notes), *checks.describe_confounds("The cells", others)]
    if not section.data and ours and not runs.sources.launches:
        notes.append("results.csv lists a cell that two grids share only once. Name the store, or copy its grids/ too.")
    selection.print_results([section], section.data, as_json, notes)
