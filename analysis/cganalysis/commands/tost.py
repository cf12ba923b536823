"""`cganalysis tost`."""

from typing import Annotated

import typer

from cganalysis.commands.shared import options


def tost(
    paths: options.Paths,
    between: Annotated[
        str,
        typer.Option(metavar="COL=A,B", help="The two cells, for A minus B. COL alone will do if it has two levels."),
    ],
    metric: options.Metric = "",
    margin: Annotated[
        str, typer.Option(metavar="3%", help="The least difference that matters. Choose it before you look.")
    ] = "3%",
    paired: options.Paired = False,
    by: options.By = "",
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Compare two cells: different, equivalent within a margin, or inconclusive."""
    filters, sides = options.filters(where), options.choice("--between", between, 2)
    within = options.amount("--margin", margin)

    from cganalysis.analyses.two_cells import compare_pairs
    from cganalysis.commands.shared import selection

    runs, score = selection.load(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    sides = selection.complete_choice(runs, "--between", sides, 2)
    size = within.of(score.name, fraction=score.is_share)
    selection.check_seeds(runs, "--paired", paired)
    parts = selection.split_levels(runs, options.names(by))
    sections = compare_pairs([selection.find_two_cells(part, sides) for _, part in parts], score, size, paired=paired)
    data = [{"by": levels} | section.data for (levels, _), section in zip(parts, sections, strict=True)]
    selection.show(sections, data, as_json)
