"""`cganalysis report`."""

from typing import Annotated

import typer

from cganalysis.commands.shared.options import Encoding, Paths, Replicates, Wide
from cganalysis.io.errors import InputError
from cganalysis.io.text import UTF8

OUT_HELP = "Where to write. Default: the store, or FILE-report beside the file."


def report(
    paths: Paths,
    out: Annotated[str | None, typer.Option(metavar="DIR", help=OUT_HELP)] = None,
    replicates: Replicates = False,
    wide: Wide = None,
    encoding: Encoding = UTF8,
) -> None:
    """Write report.html, with its figures and tables beside it."""
    if len(paths) > 1 and not out:
        raise InputError("A report on several stores or files needs a folder of its own. Add --out DIR.")

    # pandas and SciPy load only now, so that --help and a mistyped flag are quick.
    from cganalysis.commands.shared.reporting import rewrite_report
    from cganalysis.results import load_results

    results = load_results(*paths, encoding=encoding, replicates=replicates, wide=wide)
    print(rewrite_report(results, paths, out))
