"""Reduces white space for a model of words, and refuses data in which it carries meaning."""

import re
from collections.abc import Hashable, Mapping, Sequence

from cgjax.data.benchmark import Example
from cgjax.errors import InputError

INDENTED = re.compile(r"\n[ \t]+\S")
LAYOUT = re.compile(r"""\n[ \t]*(?=\S)|"[^"\n]*"|'[^'\n]*'""")
"""White space that is seldom an accident: a line break with its indent, and what is within quotes."""
REMEDY = (
    "A model of words or subwords reads all white space as one space. Set model.tokens = 'characters' on a model that "
    "is trained from scratch, or write the layout with words of your own."
)


def collapse(splits: Mapping[str, Sequence[Example]]) -> dict[str, list[Example]]:
    """Return the examples with each run of white space as one space, unless that loses something."""
    flat = {name: [*map(_flat, examples)] for name, examples in splits.items()}
    if flat != splits:
        _check([pair for name in splits for pair in zip(splits[name], flat[name], strict=True)])
    return flat


def _flat(example: Example) -> Example:
    source, target = example[:2]
    if "  " not in (both := source + target) and both.isprintable():
        return example
    return example._replace(source=" ".join(source.split()), target=" ".join(target.split()))


def _check(pairs: Sequence[tuple[Example, Example]]) -> None:
    first: dict[Hashable, tuple[Example, Example]] = {}
    for raw, flat in pairs:
        other, other_flat = first.setdefault(("source", flat.source), (raw, flat))
        if other.source != raw.source and other_flat.target != flat.target:
            raise _merged(other, raw, "source")
        other, _ = first.setdefault(("target", flat.target), (raw, flat))
        if other.target != raw.target and LAYOUT.findall(other.target) != LAYOUT.findall(raw.target):
            raise _merged(other, raw, "target")
    for raw, _ in pairs:
        if INDENTED.search(raw.target):
            raise InputError(f"{raw.file}, line {raw.line}: the target has indented lines. {REMEDY}")


def _merged(first: Example, second: Example, side: str) -> InputError:
    return InputError(
        f"{second.file}, line {second.line}: the {side} differs only in white space from that in {first.file}, line "
        f"{first.line}. {REMEDY}"
    )
