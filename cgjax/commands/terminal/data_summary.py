"""Prints the summary of a data set, for `cgjax data`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from cgjax.commands.terminal.first_example import example_lines
from cgjax.data.benchmark import Example
from cgjax.planning.data_summary import has_subwords

FAULTS = {
    "duplicates": "repeats an earlier source and target",
    "conflicts": "gives an earlier source another target",
    "sources_in_pool": "has a source that is in the pool",
    "examples_in_pool": "is in the pool",
    "unseen_words": "has a word that the pool lacks",
    "unwritable": "has a target that the tokenizer cannot write",
    "too_long": "is past the length limit",
}


def show(summary: Mapping[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    benchmark, splits = summary["benchmark"], summary["splits"]
    settings = ", ".join(f"{key} = {value}" for key, value in summary["settings"].items() if key != "name")
    console.print(f"{summary['name']} ({settings})" if settings else summary["name"], style="bold")
    if benchmark["note"]:
        console.print(f"Note: {benchmark['note']}.")
    measure = "pairs" if "pairs" in benchmark["measures"] else "distance"
    console.print(f"{measure.capitalize()}: {benchmark['measures'][measure]} ({benchmark['construct']}).")
    if summary["settings"].keys() & {"train", "tfds"}:
        tokens = {Path(model).name: tokenized["first_tokens"] for model, tokenized in summary["tokenizers"].items()}
        console.print(*example_lines(Example(**summary["first_example"]), tokens), sep="\n")
    table = Table("lengths: mean / max", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for split in splits:
        table.add_column("pool" if split == "train" else split, justify="right")
    places = _add_rows(table, splits)
    for model, tokenized in summary["tokenizers"].items():
        table.add_section()
        table.add_row(f"{Path(model).name}, up to {tokenized['limit']:,}")
        places += _add_rows(table, tokenized["splits"], Path(model).name)
    console.print(table, soft_wrap=False)
    for place in places:
        console.print(place)
    if summary["tokenizers"] and not any(map(has_subwords, summary["tokenizers"])):
        console.print("Add --set model.name=t5-small to see what T5's tokenizer makes of it.")
    console.print()


def _add_rows(table: Table, splits: Mapping[str, Mapping[str, Any]], model: str = "") -> list[str]:
    """Add a row for each figure, and return a sentence on where each kind of fault first occurs."""
    indent, under = ("  ", f", under {model}") if model else ("", "")
    places = []
    for key in dict.fromkeys(key for figures in splits.values() for key in figures if key != "sha256"):
        values = [figures.get(key) for figures in splits.values()]
        table.add_row(indent + key.replace("_", " "), *map(_format_figure, values))
        firsts = [value["first"] for value in values if value and value["first"]] if key in FAULTS else []
        if firsts:
            places.append(f"{firsts[0]} is the first that {FAULTS[key]}{under}.")
    return places


def _format_figure(value: Any) -> str:
    if isinstance(value, dict):
        return f"{value['count']:,}" if "count" in value else f"{value['mean']:.1f} / {value['max']:,}"
    return "" if value is None else f"{value:,}"
