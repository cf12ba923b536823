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
    str, typer.Argument(metavar="STORE", help="The --out folder of a launch with --keep-weights, or one kept run's.")
]
Run = Annotated[
    str | None, typer.Option("--run", metavar="RUN", help="A name from results.csv, if the store keeps several runs.")
]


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
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines of source, prediction and cut.")] = False,
    trust_code: Annotated[bool, typer.Option("--trust-code", help="Run the model.py that the run has kept.")] = False,
) -> None:
    """Decode new inputs greedily with a kept run, and print an output a line."""
    if bool(texts) == bool(file):
        raise InputError("Give the inputs either as arguments, each in quotes, or with --input FILE.")
    if column and not file:
        raise InputError("--column chooses a column of --input FILE. Add that, or remove it.")

    from cganalysis.io.text import trim
    from cgjax.data.benchmark import Example
    from cgjax.data.files import read_sources
    from cgjax.inference.inputs import check_inputs
    from cgjax.inference.saved_model import opened

    inputs = [Example(trim(text), "", line=number) for number, text in enumerate(texts or (), start=1)]
    if empty := [example.line for example in inputs if not example.source]:
        raise InputError(f"Input {empty[0]} is empty. Give it some text, or leave it out.")
    if file:
        inputs = read_sources(file, [column] if column else [], encoding, field)
    with opened(store, run) as saved:
        saved.require_trust(trust_code)
        checked = check_inputs(saved, inputs, max_tokens)

        from cgjax.execution import backend
        from cgjax.inference.predictions import Predictor

        backend.keep_to_this_host()
        predictions, warnings = Predictor(saved).predict(checked)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Outputs are data, so no locale may turn a letter into "?".
    for each in predictions:
        print(json.dumps(each._asdict()) if as_json else each.prediction)
    for warning in checked.warnings + warnings:
        print("warning:", warning, file=sys.stderr)
