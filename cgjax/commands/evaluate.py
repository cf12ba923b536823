"""`cgjax evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from cganalysis.commands.shared import options
from cganalysis.io.text import UTF8
from cgjax.commands.predict import Beams


def evaluate(
    store: Annotated[str, typer.Argument(metavar="STORE", help="The --out folder of a launch with --keep-weights.")],
    file: Annotated[Path, typer.Option("--eval", metavar="FILE", help="The examples, in any format of data.eval.")],
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The results gain NAME_em, NAME_ta and NAME_loss.")
    ],
    columns: Annotated[
        str, typer.Option(metavar="A,B", help="As data.columns. Default: the launch's, if they fit.")
    ] = "",
    separator: Annotated[str | None, typer.Option(metavar="TEXT", help="As data.separator.")] = None,
    parallel: Annotated[str, typer.Option(metavar="A,B", help="As data.parallel. Default: the launch's.")] = "",
    field: Annotated[str, typer.Option(metavar="KEY", help="As data.field. Default: the launch's, if it fits.")] = "",
    target_lists: Annotated[
        str | None, typer.Option(metavar="words|references|text", help="As data.target_lists. Default: the launch's.")
    ] = None,
    encoding: options.Encoding = UTF8,
    where: options.Where = None,
    beams: Beams = 1,
    metrics: Annotated[
        Path | None, typer.Option(metavar="FILE", help="As data.metrics. Default: the launch's, with --trust-code.")
    ] = None,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Run the launch's Python files.")] = False,
) -> None:
    """Score every saved model on a new file, without training. The same command again resumes.

    Exit status: 0 if every saved model was scored, 1 if some could not be, 2 for bad input.
    """
    filters = options.parse_filters(where)

    from cgjax.commands.shared.evaluating import evaluate_store
    from cgjax.data.files import Reading
    from cgjax.data.settings import parallel_words
    from cgjax.inference.inputs import choose_strategy

    reading = Reading(
        tuple(options.parse_names(columns)),
        encoding,
        separator,
        target_lists=target_lists,
        parallel=parallel_words(parallel, "--parallel") if parallel else (),
        field=(field,) if field else (),
    )
    complete = evaluate_store(
        store,
        file,
        name,
        reading,
        filters=filters,
        strategy=choose_strategy(beams),
        metrics=metrics,
        trust_code=trust_code,
        own_process=True,
    )
    raise typer.Exit(0 if complete else 1)
