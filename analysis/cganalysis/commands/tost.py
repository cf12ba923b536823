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
    filters = options.parse_filters(where)
    sides = options.parse_choice("--between", between, count=2)
    typed_margin = options.parse_amount("--margin", margin)

    # pandas and SciPy load only now, so that a mistyped flag is refused at once.
    from cganalysis.analyses.two_cells import compare_pairs
    from cganalysis.commands.shared import selection

    runs, score = selection.load_runs(paths, encoding, filters, metric, replicates=replicates, wide=wide)
    sides = selection.complete_choice(runs, "--between", sides, count=2)
    margin_value = typed_margin.convert(score.name, is_proportion=score.is_share)
    selection.check_seeds(runs, "--paired", paired)
    groups = selection.split_levels(runs, options.parse_names(by))
    pairs = [selection.find_two_cells(group, sides) for _, group in groups]
    sections = compare_pairs(pairs, score, margin_value, paired=paired)
    data = [{"by": levels} | section.data for (levels, _), section in zip(groups, sections, strict=True)]
    selection.print_results(sections, data, as_json)
