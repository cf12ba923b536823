"""Compositional Freebase Questions (Keysers et al., 2020), in its authors' preprocessed form."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import model_validator

from cgjax.data.benchmark import Benchmark, Example, Splits
from cgjax.data.cfq_files import find, rule_tree
from cgjax.data.downloads import ReleaseOrPathSettings

NODE = re.compile(r"(?<!\S)(\?x|M)[0-9]+(?!\S)")
"""A variable, or an entity's placeholder."""
SURFACE = {
    "atoms": "the words of the query's clauses, with all variables as one and all entities as one",
    "pairs": "adjacent words of a clause",
    "depth": "1 + the number of distinct variables",
    "template": "the query without its relations, types and constants",
}
GRAPH = SURFACE | {"pairs": "two ends of relations that meet in a variable or an entity"}
TRACE = SURFACE | {
    "atoms": "the rules that derived the example",
    "pairs": "a rule and one that is applied directly below it",
    "depth": "the height of the rule tree",
}


SplitName = Literal[
    "mcd1", "mcd2", "mcd3", "random", "question_complexity", "question_pattern", "query_complexity", "query_pattern"
]


class CfqSettings(ReleaseOrPathSettings):
    defining_keys: ClassVar[tuple[str, ...]] = ("split", "pairs")

    split: SplitName | None = "mcd1"
    """What is held out."""
    pairs: Literal["surface", "canonical"] = "surface"
    """What coverage counts."""

    @model_validator(mode="before")
    @classmethod
    def _no_default_split_with_a_path(cls, values: dict[str, Any]) -> dict[str, Any]:
        """The folder may hold a single split, of any name."""
        return {"split": None} | values if values.get("path") else values


class Cfq(Benchmark):
    name = "cfq"
    construct = "surface co-occurrence"
    measures: Mapping[str, str] = SURFACE
    escapes: Mapping[str, str] = {"{": "[", "}": "]", "^": "#"}
    Settings = CfqSettings
    settings: CfqSettings

    def __init__(self, **keys: Any) -> None:
        super().__init__(**keys)
        if self.settings.pairs == "canonical":
            self.construct, self.measures = "query graph", GRAPH

    def splits(self) -> Splits:
        settings = self.settings
        path = Path(settings.path) if settings.path else None
        splits, self.note = find(settings.split, settings.official, path, traces=settings.pairs == "canonical")
        if splits["train"][0].annotation:
            self.construct, self.measures = "rule-trace compounds", TRACE
        return splits

    def atoms(self, example: Example) -> Iterable[Hashable]:
        if example.annotation:
            return [rule for _, rule, _ in rule_tree(example.annotation)]
        return [word for clause in _parts(example.target)[1] for word in _words(clause)]

    def pairs(self, example: Example) -> Iterable[Hashable]:
        if example.annotation:
            return [(parent, rule) for parent, rule, _ in rule_tree(example.annotation) if parent]
        clauses = _parts(example.target)[1]
        if self.settings.pairs == "surface":
            return [pair for clause in clauses for pair in pairwise(_words(clause))]
        meeting = defaultdict(list)
        for clause in dict.fromkeys(clauses):
            for node, end in _ends(clause):
                meeting[node].append(end)
        return [pair for ends in meeting.values() for pair in combinations(sorted(ends), 2)]

    def depth(self, example: Example) -> int:
        if example.annotation:
            return max(level for _, _, level in rule_tree(example.annotation))
        return 1 + len(set(re.findall(r"\?x[0-9]+", example.target)))

    def template(self, example: Example) -> Hashable:
        head, clauses = _parts(example.target)
        return head + " . ".join(sorted(map(_skeleton, clauses)))

    def matches(self, prediction: str, example: Example) -> Mapping[str, bool]:
        said = " ".join(prediction.split())
        (head, clauses), (gold_head, gold_clauses) = _parts(said), _parts(example.target)
        same = head == gold_head and sorted(clauses) == sorted(gold_clauses) and len(said) == len(example.target)
        return {"em_unordered": same}


def _parts(query: str) -> tuple[str, list[str]]:
    """Split a query into its SELECT part and its clauses."""
    head, _, body = query.partition(" { ")
    return head, body.removesuffix(" }").split(" . ")


@lru_cache(maxsize=1 << 14)
def _words(clause: str) -> list[str]:
    return [word for word in NODE.sub(r"\1", clause).split() if word not in ("(", ")")]


@lru_cache(maxsize=1 << 14)
def _skeleton(clause: str) -> str:
    return " ".join(word if NODE.match(word) or word in ("a", "FILTER") else "_" for word in clause.split())


@lru_cache(maxsize=1 << 14)
def _ends(clause: str) -> list[tuple[str, str]]:
    """Each node of a triple, with the triple as that node sees it: `?x0 a film.actor` gives `_ a film.actor`."""
    words = [] if clause.startswith("FILTER") else clause.split()
    rest = ["" if NODE.match(word) else word for word in words]
    return [
        (node, " ".join([*rest[:at], "_", *rest[at + 1 :]]).strip()) for at, node in enumerate(words) if not rest[at]
    ]
