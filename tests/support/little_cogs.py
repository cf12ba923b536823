"""A few clause types of COGS, written out with their logical forms by code that shares nothing with cgjax's."""

import random
from functools import cache

import numpy as np

from cgjax.data.benchmark import Example
from cgjax.data.cogs import Cogs
from cgjax.data.dataset import Dataset
from cgjax.data.recogs import Recogs

NAMES = ["Emma", "Liam", "Ava", "Noah"]
NOUNS = ["cake", "girl", "dog", "box", "ball", "TV", "table", "house"]
VERBS = {"burned": "burn", "rolled": "roll", "changed": "change"}
ENTRIES = {
    "Paula": "Paula",
    "Emma": "Emma",
    "shark": "LAMBDA a . shark ( a )",
    "cake": "LAMBDA a . cake ( a )",
    "burn": "LAMBDA a . LAMBDA e . burn . theme ( e , a )",
}


def clause(subject, verb, theme=None, category="in_distribution"):
    """A phrase is a name, or a determiner and a noun followed by any PPs. With no theme, the verb is unaccusative."""
    subject, theme = subject.split(), (theme or "").split()
    event = len(subject)
    definite, first, second = [], [], []

    def argument(words, start, conjuncts):
        for place in range(1, len(words), 3):
            noun, index = words[place].lower(), start + place
            if words[place - 1] == "the":
                definite.append(f"* {noun} ( x _ {index} ) ; ")
            else:
                conjuncts.append(f"{noun} ( x _ {index} )")
            if place + 1 < len(words):
                conjuncts.append(f"{noun} . nmod . {words[place + 1]} ( x _ {index} , x _ {index + 3} )")
        return words[0] if len(words) == 1 else f"x _ {start + 1}"

    roles = {"agent" if theme else "theme": argument(subject, 0, first)}
    if theme:
        roles["theme"] = argument(theme, event + 1, second)
    middle = [f"{VERBS[verb]} . {role} ( x _ {event} , {value} )" for role, value in roles.items()]
    text = " ".join([*subject, verb, *theme, "."])
    return Example(text[0].upper() + text[1:], "".join(definite) + " AND ".join(first + middle + second), category)


def random_clause(generator):
    names, nouns = generator.sample(NAMES, 2), generator.sample(NOUNS, 3)
    phrases = [f"{generator.choice(['a', 'the'])} {noun}" for noun in nouns]
    modified = f"{phrases[1]} {generator.choice(['in', 'on', 'beside'])} {phrases[2]}"
    theme = generator.choice([None, names[1], phrases[1], modified, modified])
    return clause(generator.choice([names[0], phrases[0]]), generator.choice(list(VERBS)), theme)


@cache
def little_cogs(notation="cogs"):
    """Like ReCOGS's, a training set with random indices has several copies of each sentence."""
    generator = random.Random(0)
    plain = list(dict.fromkeys(random_clause(generator) for _ in range(1500)))
    generator.shuffle(plain)
    exposure = [
        clause("Lina", "burned", "the box", "exposure_example_subj_proper"),
        clause("a hedgehog", "rolled", "the ball in the box", "exposure_example_subj_common"),
    ]
    gen = [
        clause("Paula", "burned", "a cake", "name as subject"),
        clause("the dog", "rolled", "Paula", "name as object"),
        clause("a shark", "changed", None, "noun as subject"),
        clause("the dog", "changed", "the hedgehog", "noun as object"),
        clause("the girl beside a box", "rolled", None, "beside on a subject"),
        clause("a girl in the house on a TV", "rolled", "a ball", "in on a subject"),
        clause("a girl on a TV", "rolled", "a ball", "on on a subject"),
        clause("the dog", "rolled", "a gardner", "unseen word"),
    ]
    copies = 2 if notation in ("v1", "v2") else 1
    entries = [Example(word, form, "primitive") for word, form in ENTRIES.items()]
    splits = {
        "train": (plain[200:] + exposure) * copies + entries,
        "dev": plain[:40],
        "test": plain[40:200],
        "gen": gen,
    }
    benchmark = Cogs() if notation == "cogs" else Recogs(notation)
    splits = {name: benchmark.in_own_notation(examples, key) for key, (name, examples) in enumerate(splits.items(), 1)}
    return Dataset(benchmark.name, splits, np.arange(len(splits["train"])), benchmark)
