"""SCAN (Lake and Baroni, 2018), generated from its grammar. Loula et al. (2018) defined `around_right`."""

from functools import cache
from itertools import product

import numpy as np

from cgjax.data.dataset import Dataset, Example
from cgjax.streams import Stream, permutation

VERBS = {"walk": ["I_WALK"], "look": ["I_LOOK"], "run": ["I_RUN"], "jump": ["I_JUMP"], "turn": []}
LONGEST_SHORT = 22


@cache
def commands() -> tuple[Example, ...]:
    """All 20,910 commands. The category is the conjunction: `and`, `after`, or `single` with none."""
    phrases = {verb: actions for verb, actions in VERBS.items() if actions}
    for (verb, actions), side in product(VERBS.items(), ("left", "right")):
        turn = [f"I_TURN_{side.upper()}"]
        phrases[f"{verb} {side}"] = turn + actions
        phrases[f"{verb} opposite {side}"] = 2 * turn + actions
        phrases[f"{verb} around {side}"] = 4 * (turn + actions)
    clauses = {
        phrase + adverb: " ".join(times * actions)
        for phrase, actions in phrases.items()
        for times, adverb in enumerate(("", " twice", " thrice"), start=1)
    }
    rows = [(clause, actions, "single") for clause, actions in clauses.items()]
    for first, second in product(clauses, repeat=2):
        rows.append((f"{first} and {second}", f"{clauses[first]} {clauses[second]}", "and"))
        rows.append((f"{first} after {second}", f"{clauses[second]} {clauses[first]}", "after"))
    return tuple(Example(*row, "SCAN", line) for line, row in enumerate(rows, start=1))


def load(split: str) -> Dataset:
    examples = list(commands())
    primitive = split.removeprefix("add_").replace("_", " ") if split.startswith("add_") else None
    if split == "simple":
        held = permutation(len(examples), 0, Stream.SPLIT) < len(examples) // 5
    elif split == "length":
        held = np.array([len(example.target.split()) > LONGEST_SHORT for example in examples])
    elif primitive:
        held = np.array([primitive in example.source and example.source != primitive for example in examples])
    else:
        examples = [example for example in examples if "turn around right" not in example.source]
        held = np.array([" around right" in example.source for example in examples])
    train = [examples[row] for row in np.flatnonzero(~held)]
    if primitive:
        # As in the official files, the bare primitive makes up a tenth of the rows.
        bare = next(example for example in train if example.source == primitive)
        train += [bare] * ((len(train) - 1) // 9 - 1)
    return Dataset(
        "scan", {"train": train, "gen": [examples[row] for row in np.flatnonzero(held)]}, np.arange(len(train))
    )
