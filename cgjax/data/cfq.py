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
from cgjax.data.cfq_files import read_splits, walk_rule_tree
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
        splits, self.note = read_splits(settings.split, settings.official, path, traces=settings.pairs == "canonical")
        if splits["train"][0].annotation:
            self.construct, self.measures = "rule-trace compounds", TRACE
        return splits

    def atoms(self, example: Example) -> Iterable[Hashable]:
        if example.annotation:
            return [rule for _, rule, _ in walk_rule_tree(example.annotation)]
        return [word for clause in _split_query(example.target)[1] for word in _split_clause(clause)]

    def pairs(self, example: Example) -> Iterable[Hashable]:
        if example.annotation:
            return [(parent, rule) for parent, rule, _ in walk_rule_tree(example.annotation) if parent]
        clauses = _split_query(example.target)[1]
        if self.settings.pairs == "surface":
            return [pair for clause in clauses for pair in pairwise(_split_clause(clause))]
        ends_by_node = defaultdict(list)
        for clause in dict.fromkeys(clauses):
            for node, end in _find_ends(clause):
                ends_by_node[node].append(end)
        return [pair for ends in ends_by_node.values() for pair in combinations(sorted(ends), 2)]

    def depth(self, example: Example) -> int:
        if example.annotation:
            return max(level for _, _, level in walk_rule_tree(example.annotation))
        return 1 + len(set(re.findall(r"\?x[0-9]+", example.target)))

    def template(self, example: Example) -> Hashable:
        head, clauses = _split_query(example.target)
        return head + " . ".join(sorted(map(_mask_constants, clauses)))

    def matches(self, prediction: str, example: Example) -> Mapping[str, bool]:
        output = " ".join(prediction.split())
        head, clauses = _split_query(output)
        gold_head, gold_clauses = _split_query(example.target)
        is_complete = len(output) == len(example.target)  # The parts leave the braces out.
        return {"em_unordered": is_complete and head == gold_head and sorted(clauses) == sorted(gold_clauses)}


def _split_query(query: str) -> tuple[str, list[str]]:
    """Split a query into its SELECT part and its clauses."""
    head, _, body = query.partition(" { ")
    return head, body.removesuffix(" }").split(" . ")


@lru_cache(maxsize=1 << 14)
def _split_clause(clause: str) -> list[str]:
    """Return a clause's words, without brackets and without the numbers of its variables and entities."""
    return [word for word in NODE.sub(r"\1", clause).split() if word not in ("(", ")")]


@lru_cache(maxsize=1 << 14)
def _mask_constants(clause: str) -> str:
    return " ".join(word if NODE.match(word) or word in ("a", "FILTER") else "_" for word in clause.split())


@lru_cache(maxsize=1 << 14)
def _find_ends(clause: str) -> list[tuple[str, str]]:
    """Return each node of a triple, with the triple as it sees it: `?x0 a film.actor` gives `_ a film.actor`."""
    if clause.startswith("FILTER"):
        return []
    words = clause.split()
    without_nodes = ["" if NODE.match(word) else word for word in words]
    ends = []
    for place, word in enumerate(words):
        if NODE.match(word):
            marked = [*without_nodes[:place], "_", *without_nodes[place + 1 :]]
            ends.append((word, " ".join(marked).strip()))
    return ends
