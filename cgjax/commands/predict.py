"""`cgjax predict`."""

import io
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from cganalysis.commands.shared.options import Encoding
from cganalysis.io.text import UTF8
from cgjax.errors import InputError

Store = Annotated[
    str, typer.Argument(metavar="STORE", help="The --out folder of a launch with --keep-weights, or a saved model's.")
]
Run = Annotated[
    str | None,
    typer.Option("--run", metavar="RUN", help="A name from results.csv, if the store has several saved models."),
]
Beams = Annotated[int, typer.Option(metavar="N", help="Decode by beam search with this many beams. 1 is greedy.")]


def predict(
    store: Store,
    texts: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="The inputs.")] = None,
    file: Annotated[
        Path | None, typer.Option("--input", metavar="FILE", help="Read the inputs: one a line, or a data file's.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME|N", help="The column of --input that holds the inputs.")
    ] = None,
    field: Annotated[str, typer.Option(metavar="KEY", help="The key of a JSON object that holds the rows.")] = "",
    encoding: Encoding = UTF8,
    run: Run = None,
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Stop an output here. Default: twice the longest target.")
    ] = None,
    beams: Beams = 1,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines of source, prediction and cut.")] = False,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Run the saved model's model.py.")] = False,
) -> None:
    """Decode new inputs with a saved model, and print an output a line."""
    if bool(texts) == bool(file):
        raise InputError("Give the inputs either as arguments, each in quotes, or with --input FILE.")
    if column and not file:
        raise InputError("--column chooses a column of --input FILE. Add that, or remove it.")

    from cgjax.data.files import read_sources
    from cgjax.inference.inputs import as_examples, check_inputs, choose_strategy
    from cgjax.inference.saved_model import opened

    inputs = read_sources(file, [column] if column else [], encoding, field) if file else as_examples(texts or ())
    with opened(store, run) as saved:
        saved.require_trust(trust_code)
        checked = check_inputs(saved, inputs, max_tokens)
        strategy = choose_strategy(beams)

        from cgjax.execution import backend
        from cgjax.inference.predictions import Predictor

        backend.keep_to_this_host()
        predictions, warnings = Predictor(saved).predict(checked, strategy)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Outputs are data, so no locale may turn a letter into "?".
    for each in predictions:
        print(json.dumps(each._asdict()) if as_json else each.prediction)
    for warning in checked.warnings + warnings:
        print("warning:", warning, file=sys.stderr)
