"""What cgjax needs to know of a benchmark. The defaults suit any pair of token sequences."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from re import findall
from typing import Any, ClassVar, NamedTuple

from cgjax.section import Section


class Example(NamedTuple):
    """A source and its target, with runs of white space as one space, unless `model.tokens` keeps them."""

    source: str
    target: str
    category: str = ""
    file: str = ""
    line: int = 0
    annotation: str = ""
    """Anything else that the benchmark's measures read. A model never sees it."""


Splits = Mapping[str, Sequence[Example]]
SPLITS = ("train", "gen", "dev", "test")


class BenchmarkSettings(Section):
    """A benchmark's own keys of `[data]`. Each is a field, whose value is text, a number or a boolean."""

    defining_keys: ClassVar[tuple[str, ...]] = ()
    """Keys of a built-in benchmark that count as set even at their defaults, in the methods and in a run's identity.
    Adding one changes the ids of stored runs."""
    portable_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that keep their values when a cell, a scale or `--set` names another benchmark that lists them too."""


class Benchmark:
    """A source of examples, and how to measure them. Override `splits`, and any measure whose default does not suit."""

    name = "generic"
    Settings: ClassVar[type[BenchmarkSettings]] = BenchmarkSettings
    """The class of the benchmark's own keys of `[data]`. Their values are in `settings`."""
    settings = BenchmarkSettings()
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
    """The split whose pair types coverage is measured against."""
    reference_depth: int | None = None
    """If set, only that split's rows of at most this depth count."""
    escapes: Mapping[str, str] = {}
    """For each character that a subword tokenizer lacks, one that it has and that the data never uses."""
    fixed_length_targets = False
    """Whether all targets have one length. A model from scratch then writes that many tokens, and no end token."""
    is_text = True
    """False if the examples are scenes for a policy, which have no atoms, pairs or depth."""
    fingerprint = ""
    """A hash of the code, if that is not cgjax's own."""

    def __init__(self, **keys: Any) -> None:
        self.settings = self.Settings(**keys)

    def splits(self) -> Splits:
        """Return the examples of `train` and `gen` (the main evaluation set), and of any `dev` and `test`."""
        raise NotImplementedError

    def pool_rows(self, train: Sequence[Example]) -> Sequence[int]:
        """Return the rows of `train` that a manifest may hold. By default, all of them."""
        return range(len(train))

    def atoms(self, example: Example) -> Iterable[Hashable]:
        """Return the units that an example is made of. By default, these are the source's words."""
        return example.source.split()

    def pairs(self, example: Example) -> Iterable[Hashable]:
        """Return the combinations of atoms in an example, which coverage counts. By default, adjacent words."""
        return pairwise(example.source.split())

    def depth(self, example: Example) -> int:
        """Return how deep an example's structure is. By default, 1 + the deepest nesting of the target's brackets."""
        steps = (1 if bracket in "([{" else -1 for bracket in findall(r"[][(){}]", example.target))
        return max(accumulate(steps, initial=1))

    def template(self, example: Example) -> Hashable:
        """Return a value that examples of the same structure share. By default, the target with words numbered."""
        numbers: dict[str, int] = {}
        template: list[int | str] = []
        for word in example.target.split():
            is_punctuation = not any(map(str.isalnum, word))
            template.append(word if is_punctuation else numbers.setdefault(word, len(numbers)))
        return tuple(template)

    def matches(self, prediction: str, example: Example) -> Mapping[str, bool]:
        """Return further scores of a model's whole output, by name."""
        return {}

    def record(self) -> dict[str, Any]:
        """Return the description of the benchmark that is stored with each run."""
        return {"name": self.name, "construct": self.construct, "measures": dict(self.measures), "note": self.note}
