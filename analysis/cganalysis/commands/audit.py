"""`cganalysis audit`."""

from typing import Annotated

import typer

from cganalysis.commands.shared import options


def audit(
    paths: options.Paths,
    metric: options.Metric = "",
    margin: Annotated[str, typer.Option(metavar="1%", help="A gain within this counts as flat.")] = "1%",
    resamples: Annotated[int, typer.Option(metavar="N", min=100, max=100_000, help="Of the bootstrap.")] = 10_000,
    where: options.Where = None,
    replicates: options.Replicates = False,
    wide: options.Wide = None,
    encoding: options.Encoding = "utf-8",
    as_json: options.Json = False,
) -> None:
    """Compare data sets' slopes in N_unique, and sort the claims into robust and fragile."""
    filters, flat = options.parse_filters(where), options.parse_amount("--margin", margin)

    from cganalysis.analyses.audit import draft_audit
    from cganalysis.analyses.blocks import write_as_family
    from cganalysis.commands.shared import selection
    from cganalysis.results import sweeps
    from cganalysis.results.runs import find_column

    runs, score = selection.load_runs(
        paths, encoding, filters, metric, preferred="ta", replicates=replicates, wide=wide
    )
    for needed in ("n_unique", "seed"):
        find_column(runs, needed)  # It refuses a column that is missing.
    found = sweeps.audit(runs, score.name, flat.convert(score.name, is_proportion=True), resamples)
    sections = write_as_family([draft_audit(runs, score, found)])
    selection.print_results(sections, sections[0].data, as_json, found.notes)
