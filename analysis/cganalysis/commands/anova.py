"""`cganalysis anova`."""

from typing import Annotated, Literal

import typer

from cganalysis.commands.shared import options
from cganalysis.io.errors import InputError

MAX_FACTORS = 6


def anova(
    paths: options.Paths,
    factors: Annotated[str, typer.Option(metavar="A,B", help="The columns whose levels make the cells.")],
    metric: options.Metric = "",
    design: Annotated[
        Literal["independent", "block", "repeated"] | None,
        typer.Option(
            help="How a seed's runs are related: not at all; by a shift in every cell; or in any way, as when cells "
            "share manifests. Default: Welch's t for two cells; for more, repeated if they share seeds, and otherwise "
            "independent."
        ),
    ] = None,
    by: options.By = "",
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Factorial ANOVA, with partial eta squared. --by gives simple effects."""
    filters, typed = options.parse_filters(where), options.parse_names(factors)
    if not 0 < len(typed) <= MAX_FACTORS:
        raise InputError(f"--factors needs 1 to {MAX_FACTORS} columns, as in --factors n_unique,exposure.")

    from cganalysis.analyses.anova import analyse, list_terms, list_warnings, prepend_means
    from cganalysis.analyses.blocks import write_as_family
    from cganalysis.analyses.equal_updates import find_control
    from cganalysis.commands.shared import selection
    from cganalysis.results.checks import check_cells
    from cganalysis.results.runs import find_column

    runs, score = selection.load_runs(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    columns = [find_column(runs, name) for name in typed]
    used = [*columns, *(find_column(runs, name) for name in options.parse_names(by)), score.name]
    twice = [name for name in used if used.count(name) > 1]
    if twice:
        raise InputError(f"{twice[0]} is named twice among --factors, --by and --metric. Name it once.")
    if "seed" in used:
        raise InputError("The seeds are the replicates, and no factor. To allow for them, use --design repeated.")
    selection.check_seeds(runs, f"--design {design}", design in ("block", "repeated"))
    groups = selection.split_levels(runs, options.parse_names(by))
    sections = write_as_family(analyse(check_cells(group, columns), score, columns, design) for _, group in groups)
    rows, notes = [], list[str]()
    for (levels, group), section in zip(groups, sections, strict=True):
        lead_design, result = next(iter(section.data.items()))
        about = {"design": lead_design, "by": levels} if levels else {"design": lead_design}
        rows += [term | about for term in list_terms(result, typed)]
        if as_json and find_control(group, score, search=False).needed:
            notes += section.findings  # The JSON has no place for the control.
        notes += list_warnings(section, score, columns, typed)
    selection.print_results([prepend_means(section, score, columns) for section in sections], rows, as_json, notes)
