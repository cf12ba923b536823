"""What cgjax needs to know of a benchmark. The defaults suit any pair of token sequences."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from re import findall
from typing import Any, NamedTuple


class Example(NamedTuple):
    """A source and its target, with runs of white space reduced to one space."""

    source: str
    target: str
    category: str = ""
    file: str = ""
    line: int = 0
    annotation: str = ""
    """Anything else that the benchmark's measures read. A model never sees it."""


Splits = Mapping[str, Sequence[Example]]


class Benchmark:
    """Override `splits`, and whichever measures the defaults do not suit."""

    name = "generic"
    note = ""
    """A warning that goes with every result, such as "not the official release"."""
    construct = "surface adjacency"
    """What the pairs capture. Counts of different constructs cannot be compared."""
    measures: Mapping[str, str] = {
        "atoms": "the source's words",
        "pairs": "adjacent words of the source",
        "depth": "1 + the deepest nesting of brackets in the target",
        "template": "the target, with its words numbered by first occurrence",
    }
    reference_split = "gen"
    """Coverage is measured against the pair types of this split,"""
    reference_depth: int | None = None
    """in the rows that are at most this deep."""
    escapes: Mapping[str, str] = {}
    """For each character that a subword tokenizer lacks, one that it has and that the data never uses."""
    fingerprint = ""
    """A hash of the code, if that is not cgjax's own."""

    def splits(self) -> Splits:
        """`train` and `gen` (the main evaluation set), and the in-distribution `dev` and `test` if there are any."""
        raise NotImplementedError

    def atoms(self, example: Example) -> Iterable[Hashable]:
        return example.source.split()

    def pairs(self, example: Example) -> Iterable[Hashable]:
        return pairwise(example.source.split())

    def depth(self, example: Example) -> int:
        steps = (1 if bracket in "([{" else -1 for bracket in findall(r"[][(){}]", example.target))
        return max(accumulate(steps, initial=1))

    def template(self, example: Example) -> Hashable:
        numbers: dict[str, int] = {}
        words = example.target.split()
        return tuple(numbers.setdefault(w, len(numbers)) if any(map(str.isalnum, w)) else w for w in words)

    def matches(self, prediction: str, example: Example) -> Mapping[str, bool]:
        """Scores besides exact match, by name. An output with more words than the target is never a match."""
        return {}

    def record(self) -> dict[str, Any]:
        """What a stored run says of its benchmark."""
        return {"name": self.name, "construct": self.construct, "measures": dict(self.measures), "note": self.note}
