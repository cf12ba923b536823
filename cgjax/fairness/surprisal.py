"""The surprisal probe: how much less a masked language model expects a PP on a subject than on an object."""

from collections import defaultdict
from itertools import islice

import numpy as np
from jaxtyping import Float

from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.fairness.grammar import is_readable
from cgjax.fairness.sentence import NAME, NOUN, PP, VERB
from cgjax.fairness.settings import PREPOSITIONS
from cgjax.fairness.uses import SUBJECT, Context, uses
from cgjax.streams import Stream, integers

PAIRS_EACH = 100
"""For each preposition."""
SITES = {"object": 4, "subject": 2}
"""The place of the preposition in each sentence of a pair."""


def matched_pairs(dataset: Dataset) -> list[Example]:
    """Return pairs such as `Emma burned the cake on the table .` and `The cake on the table burned .`, in turn.

    The words come from the test set, which no intervention changes. Train has every word, and neither sentence.
    """
    if not is_readable(dataset):
        return []
    trained = {example.source for example in dataset.splits["train"]}
    known = set(" ".join(trained).split())
    lexicon: dict[Context, set[str]] = defaultdict(set)
    phrases = set()
    for example in dataset.splits.get("test", ()):
        words = example.source.split()
        if not known.issuperset(words):
            continue
        for place, (word, context) in enumerate(uses(example)):
            lexicon[context].add(word)
            if context == Context(PP, "on the direct object"):
                phrases.add(tuple(words[place - 2 : place + 3]))
    names = sorted(lexicon[Context(NAME, f"{SUBJECT} (agent)")])
    heads = lexicon[Context(NOUN, f"{SUBJECT} (theme)")]
    verbs = sorted(lexicon[Context(VERB, 'in "agent _ theme"')] & lexicon[Context(VERB, 'in "theme _"')])
    sentences = []
    for index, preposition in enumerate(PREPOSITIONS):
        own = sorted(each for each in phrases if each[2] == preposition and each[1] in heads)
        if not (names and verbs and own):
            continue
        pairs: dict[str, str] = {}
        draws = integers(30 * PAIRS_EACH, 1 << 31, 0, Stream.FAIRNESS, 2 + index).reshape(-1, 3)
        for first, second, third in (draws % [len(names), len(verbs), len(own)]).tolist():
            name, verb, text = names[first], verbs[second], " ".join(own[third])
            pair = f"{text[0].upper()}{text[1:]} {verb} .", f"{name} {verb} {text} ."
            if trained.isdisjoint(pair):
                pairs.setdefault(*pair)
        for on_subject, on_object in islice(pairs.items(), PAIRS_EACH):
            sentences += [Example(on_object, "", "object"), Example(on_subject, "", "subject")]
    return sentences


def surprisals(gold: Float[np.ndarray, " sentence"], likeliest: Float[np.ndarray, " sentence"]) -> dict[str, float]:
    """Means over `matched_pairs`, in nats, of the likeliest preposition's surprisal and of the sentence's own."""
    probes: dict[str, float] = {}
    for name, values in ("surprisal", likeliest), ("surprisal_gold", gold):
        on_object, on_subject = values.reshape(-1, 2).mean(0, dtype=float).tolist()
        probes |= {f"{name}_object": on_object, f"{name}_subject": on_subject}
    return probes
