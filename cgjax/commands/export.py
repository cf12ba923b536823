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
    """Write a saved model as a folder that transformers loads, or its adapters as one that peft loads."""
    from cgjax.inference.export import write_transformers
    from cgjax.inference.saved_model import opened

    with opened(store, run) as saved:
        loader = write_transformers(saved, out.expanduser())
    print(f"Wrote {out}. Load it with {loader}.from_pretrained and AutoTokenizer.from_pretrained.")
    if saved.escapes:
        swaps = ", ".join(f"{ours} as {theirs}" for ours, theirs in saved.escapes.items())
        print(f"This model reads and writes {swaps}. Its tokenizer_config.json lists these under cgjax_escapes.")
    if saved.prefix:
        print(f"Put {saved.prefix!r} before each input, as in training.")
