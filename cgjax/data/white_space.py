"""Reduces white space for a model of words, and refuses data in which it carries meaning."""

import re
from collections.abc import Mapping, Sequence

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
    collapsed = {name: [_collapse_example(example) for example in examples] for name, examples in splits.items()}
    if collapsed != splits:
        _check_nothing_is_lost([pair for name in splits for pair in zip(splits[name], collapsed[name], strict=True)])
    return collapsed


def _collapse_example(example: Example) -> Example:
    both = example.source + example.target
    if "  " not in both and both.isprintable():  # A space is the only printable white space.
        return example
    return example._replace(source=" ".join(example.source.split()), target=" ".join(example.target.split()))


def _check_nothing_is_lost(pairs: Sequence[tuple[Example, Example]]) -> None:
    """Refuse examples that only white space tells apart, and indented targets. Each pair is raw, then collapsed."""
    first_with_source: dict[str, tuple[Example, Example]] = {}
    first_with_target: dict[str, Example] = {}
    for raw, collapsed in pairs:
        first, first_collapsed = first_with_source.setdefault(collapsed.source, (raw, collapsed))
        if first.source != raw.source and first_collapsed.target != collapsed.target:
            raise _make_merge_error(first, raw, "source")
        first = first_with_target.setdefault(collapsed.target, raw)
        if first.target != raw.target and LAYOUT.findall(first.target) != LAYOUT.findall(raw.target):
            raise _make_merge_error(first, raw, "target")
    for raw, _ in pairs:
        if INDENTED.search(raw.target):
            raise InputError(f"{raw.file}, line {raw.line}: the target has indented lines. {REMEDY}")


def _make_merge_error(first: Example, second: Example, side: str) -> InputError:
    return InputError(
        f"{second.file}, line {second.line}: the {side} differs only in white space from that in {first.file}, line "
        f"{first.line}. {REMEDY}"
    )
