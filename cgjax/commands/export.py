"""`cgjax export`."""

from pathlib import Path
from typing import Annotated

import typer

from cgjax.commands.predict import Run, Store


def export(
    store: Store,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the model and its tokenizer.")],
    run: Run = None,
) -> None:
    """Write a kept T5 run as a folder that transformers loads."""
    from cgjax.inference.export import write_transformers
    from cgjax.inference.saved_model import opened

    with opened(store, run) as saved:
        write_transformers(saved, out.expanduser())
    print(f"Wrote {out}. Load it with T5ForConditionalGeneration.from_pretrained and AutoTokenizer.from_pretrained.")
    if saved.escapes:
        swaps = ", ".join(f"{ours} as {theirs}" for ours, theirs in saved.escapes.items())
        print(f"This model reads and writes {swaps}. Its config.json lists these under cgjax_escapes.")
