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
    said, wanted = _conjuncts(prediction), _conjuncts(gold)
    if len(said) != len(wanted) or len(set(said)) < len(said):
        return False
    if set(said) == set(wanted):
        return True
    sides = [[Fact(tuple(p[::2]), tuple(p[1::2])) for p in map(VARIABLE.split, side)] for side in (said, wanted)]
    if Counter(fact.shape for fact in sides[0]) != Counter(fact.shape for fact in sides[1]):
        return False
    return _isomorphic(sides, [{name: 0 for fact in side for name in fact.variables} for side in sides])


def _conjuncts(form: str) -> list[str]:
    return re.split("AND|;", "".join(form.split()))


def _isomorphic(sides: list[list[Fact]], colours: list[Colours]) -> bool:
    """Only variables of one colour can be paired. Where refining leaves a choice, try each in turn."""
    while True:
        before = len(set(colours[0].values()))
        palette: dict[object, int] = {}
        colours = [_refined(side, each, palette) for side, each in zip(sides, colours, strict=True)]
        sizes = Counter(colours[0].values())
        if sizes != Counter(colours[1].values()):
            return False
        if len(sizes) == before:
            break
    said, wanted = colours
    tied = next((name for name, colour in said.items() if sizes[colour] > 1), None)
    if tied is None:
        # No colour split, so a variable and its partner occur in the same conjuncts with the same partners.
        return True
    return any(
        _isomorphic(sides, [said | {tied: -1}, wanted | {name: -1}])
        for name, colour in wanted.items()
        if colour == said[tied]
    )


def _refined(facts: list[Fact], colours: Colours, palette: dict[object, int]) -> Colours:
    """A new colour for each variable, from its old one and from every conjunct that it occurs in."""
    uses = defaultdict(list)
    for shape, variables in facts:
        company = tuple([colours[name] for name in variables])
        for place, name in enumerate(variables):
            uses[name].append((shape, place, company))
    return {name: palette.setdefault((colours[name], *sorted(each)), len(palette)) for name, each in uses.items()}
