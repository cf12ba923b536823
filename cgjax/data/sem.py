"""Semantic Exact Match (Wu, Manning and Potts, 2023): equality up to the order of conjuncts and variables' names."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

VARIABLE = re.compile(r"([0-9]+)")
Colours = dict[str, int]


class Fact(NamedTuple):
    shape: tuple[str, ...]
    """The text round the variables."""
    variables: tuple[str, ...]


def semantic_match(prediction: str, gold: str) -> bool:
    """Whether a one-to-one renaming of variables turns the prediction's conjuncts into exactly the gold's."""
    output, expected = _split_conjuncts(prediction), _split_conjuncts(gold)
    if len(output) != len(expected) or len(set(output)) < len(output):
        return False
    if set(output) == set(expected):
        return True
    sides = [list(map(_to_fact, output)), list(map(_to_fact, expected))]
    if Counter(fact.shape for fact in sides[0]) != Counter(fact.shape for fact in sides[1]):
        return False
    return _are_isomorphic(sides, [{name: 0 for fact in side for name in fact.variables} for side in sides])


def _split_conjuncts(form: str) -> list[str]:
    return re.split("AND|;", "".join(form.split()))


def _to_fact(conjunct: str) -> Fact:
    pieces = VARIABLE.split(conjunct)  # Text and variables alternate.
    return Fact(tuple(pieces[::2]), tuple(pieces[1::2]))


def _are_isomorphic(sides: list[list[Fact]], colours: list[Colours]) -> bool:
    """Compare two forms as graphs, by colour refinement (Weisfeiler-Leman) and backtracking.

    Only variables of one colour can be paired. Where refining leaves a choice, each is tried in turn.
    """
    while True:
        before = len(set(colours[0].values()))
        palette: dict[object, int] = {}
        colours = [_refine(side, each, palette) for side, each in zip(sides, colours, strict=True)]
        sizes = Counter(colours[0].values())
        if sizes != Counter(colours[1].values()):
            return False
        if len(sizes) == before:
            break
    output, expected = colours
    tied = next((name for name, colour in output.items() if sizes[colour] > 1), None)
    if tied is None:
        # No colour split, so a variable and its partner occur in the same conjuncts with the same partners.
        return True
    return any(
        _are_isomorphic(sides, [output | {tied: -1}, expected | {name: -1}])
        for name, colour in expected.items()
        if colour == output[tied]
    )


def _refine(facts: list[Fact], colours: Colours, palette: dict[object, int]) -> Colours:
    """Return a new colour for each variable, from its old one and from every conjunct that it occurs in."""
    uses = defaultdict(list)
    for shape, variables in facts:
        neighbours = tuple([colours[name] for name in variables])
        for place, name in enumerate(variables):
            uses[name].append((shape, place, neighbours))
    return {name: palette.setdefault((colours[name], *sorted(each)), len(palette)) for name, each in uses.items()}
