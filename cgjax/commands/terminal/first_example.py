"""Shows the first example of a user's data as it was read and tokenized, so that a misreading shows before training."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from cgjax.data.benchmark import Example
from cgjax.tasks.text_workload import TextWorkload
from cgjax.text.summary import first_tokens

if TYPE_CHECKING:
    from cgjax.planning.prepare import PreparedCell

MAX_DATA_SETS = 4
MAX_CHARACTERS = 200
MAX_TOKENS = 24
Tokens = Mapping[str, list[str]]
"""The tokens of the `source`, and of the `target` if the model writes it."""


def first_examples(cells: Iterable["PreparedCell"]) -> list[str]:
    """Return the lines that a launch prints. The built-in benchmarks have none."""
    found: dict[Example, dict[str, Tokens]] = {}
    for cell in cells:
        if cell.cell.settings.data.is_own and isinstance(cell.workload, TextWorkload):
            by_model = found.setdefault(cell.dataset.splits["train"][0], {})
            tokens = first_tokens(cell.workload.corpus, cell.dataset)
            if tokens not in by_model.values():
                model = Path(cell.cell.settings.model.name).name
                by_model[cell.label if model in by_model else model] = tokens
    shown = list(found.items())[:MAX_DATA_SETS]
    return [line for example, by_model in shown for line in example_lines(example, by_model)]


def example_lines(example: Example, by_model: Mapping[str, Tokens]) -> list[str]:
    """Return an example's columns, each with its tokens under each model."""
    lines = [f"{Path(example.file).name}, line {example.line}, was read as:"]
    for side, text in (("source", example.source), ("target", example.target)):
        lines.append(f"  {side:<9} {_quote(text)}")
        for model, tokens in by_model.items():
            if side in tokens:
                under = f"  ({model})" if len(by_model) > 1 else ""
                lines.append(f"    tokens  {_list_tokens(tokens[side])}{under}")
    if example.category:
        lines.append(
            f"  category  {_quote(example.category)}, which groups the scores and which the model never sees. "
            "data.columns can join it to the source."
        )
    return lines


def _quote(text: str) -> str:
    return repr(text[:MAX_CHARACTERS]) + (" ..." if len(text) > MAX_CHARACTERS else "")


def _list_tokens(tokens: list[str]) -> str:
    rest = f" and {len(tokens) - MAX_TOKENS:,} more" if len(tokens) > MAX_TOKENS else ""
    return " ".join(map(_quote, tokens[:MAX_TOKENS])) + rest
