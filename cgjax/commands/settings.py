"""`cgjax settings`, whose output is docs/settings.md."""

import json
from collections import defaultdict
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo

OPENING = """# Settings

`cgjax settings` prints this page from the code. A key goes in the table of its name in [a grid](grids.md#the-file), as
`updates` under `[train]`. After `--set`, or under `[sweep]` or `[tune]`, write it in full: `train.updates`."""
PAGES = {
    "data": "[Benchmarks](data.md) and [data formats](formats.md) say more.",
    "intervene": "These change the training data of COGS or ReCOGS. [Fair and unfair tasks](fairness.md) says more.",
    "select": "[Selection](selection.md) describes the strategies. A key that the strategy does not use is refused.",
    "model": "[Models](models.md) describes the families. A size that is unset is the model's own.",
    "train": "[Methods](methods.md#training) defines the recipe.",
}
BOUNDS = {"ge": "from", "gt": "above", "le": "to", "lt": "to under"}


def settings() -> None:
    """Print every setting of a grid, with its default and its meaning, as Markdown."""
    from cgjax.config.settings import SECTIONS
    from cgjax.data.registry import BENCHMARKS

    print(OPENING)
    for name, section in SECTIONS.items():
        print(f"\n## {name}\n\n{PAGES[name]}\n\n| key | default | values | meaning |\n|---|---|---|---|")
        for key, field in section.model_fields.items():
            print(_row(f"{name}.{key}", field))
    benchmarks_by_row = defaultdict(list)
    for name, benchmark in BENCHMARKS.items():
        for key, field in benchmark.Settings.model_fields.items():
            benchmarks_by_row[_row(f"data.{key}", field)].append(name)
    print("\n## data, by benchmark\n\n| key | default | values | meaning | of |\n|---|---|---|---|---|")
    for row, names in benchmarks_by_row.items():
        print(f"{row} {', '.join(names)} |")


def _row(key: str, field: "FieldInfo") -> str:
    from cgjax.section import choices_of

    values = ", ".join(f"`{choice}`" for choice in choices_of(field)) or _range(field)
    meaning = " ".join((field.description or "").split())
    return f"| `{key}` | {_default(field)} | {values} | {meaning} |"


def _default(field: "FieldInfo") -> str:
    if field.is_required():
        return "must be set"
    return "unset" if field.default in (None, "") else f"`{json.dumps(field.default)}`"


def _range(field: "FieldInfo") -> str:
    limits = [
        (word, getattr(rule, name)) for name, word in BOUNDS.items() for rule in field.metadata if hasattr(rule, name)
    ]
    return " ".join(f"{word} {limit:,}" for word, limit in limits)
