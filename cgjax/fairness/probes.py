"""Two probes of what a model has learned from COGS or ReCOGS.

Similarity: how near a word that was seen only as a primitive has come to the other words of its category.
Surprisal: how much less a masked language model expects a PP on a subject than on an object.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
from jaxtyping import Float

from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.fairness.lexicon import find_primitive_only, group_words_by_category
from cgjax.fairness.sentence import NAME, NOUN, PP, VERB
from cgjax.fairness.settings import PREPOSITIONS
from cgjax.fairness.uses import SUBJECT, Context, find_uses, is_readable
from cgjax.streams import Stream, integers
from cgjax.text.tokenizer import Tokenizer

PAIRS_EACH = 100
"""For each preposition."""
SITES = {"object": 4, "subject": 2}
"""The place of the preposition in each sentence of a pair."""


def measure_similarities(
    dataset: Dataset, tokenizer: Tokenizer, table: Float[np.ndarray, "vocab width"]
) -> dict[str, float]:
    """Return each primitive-only word's mean cosine similarity with its category, and with the other content words.

    `table` embeds the source. A word of several tokens has their mean. Only COGS and ReCOGS have such words.
    """
    if not is_readable(dataset):
        return {}
    lexicon, tested = _classify_words(dataset)
    if not tested or not all(lexicon.values()):
        return {}
    words = sorted(set(tested).union(*lexicon.values()))
    without_end_token = [ids[:-1] for ids in tokenizer.encode(words)]
    vectors = np.stack([table[ids].astype(np.float64).mean(0) for ids in without_end_token])
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    is_tested = np.isin(words, list(tested))
    probes = {}
    for word, category in tested.items():
        cosines = vectors @ vectors[words.index(word)]
        in_category = np.array([other in lexicon[category] for other in words])
        probes[f"similarity_{word.lower()}"] = float(cosines[in_category].mean())
        probes[f"similarity_{word.lower()}_others"] = float(cosines[~in_category & ~is_tested].mean())
    return probes


@lru_cache(maxsize=4)
def _classify_words(dataset: Dataset) -> tuple[dict[str, set[str]], dict[str, str]]:
    """Return the content words of train's sentences by category, and the category that gen gives each tested word."""
    train = group_words_by_category(dataset.splits["train"])
    gen = group_words_by_category(dataset.splits["gen"])
    lexicon = {category: train[category] for category in (NAME, NOUN, VERB)}
    tested = {word: category for word in find_primitive_only(dataset) for category in lexicon if word in gen[category]}
    return lexicon, tested


def make_matched_pairs(dataset: Dataset) -> list[Example]:
    """Return pairs such as `Emma burned the cake on the table .` and `The cake on the table burned .`, in turn.

    The words come from the test set, which no intervention changes. Train has every word, and neither sentence.
    """
    if not is_readable(dataset):
        return []
    trained = {example.source for example in dataset.splits["train"]}
    known = {word for source in trained for word in source.split()}
    usable = [example for example in dataset.splits.get("test", ()) if known.issuperset(example.source.split())]
    names, verbs, phrases = _collect_parts(usable)
    sentences = []
    for index, preposition in enumerate(PREPOSITIONS):
        own = [" ".join(phrase) for phrase in phrases if phrase[2] == preposition]
        if not (names and verbs and own):
            continue
        # Ten times the pairs are drawn, since some repeat or are in train.
        draws = integers(10 * PAIRS_EACH * 3, 2**31, 0, Stream.FAIRNESS, 2 + index).reshape(-1, 3)
        pairs: dict[str, str] = {}
        for name, verb, phrase in (draws % [len(names), len(verbs), len(own)]).tolist():
            text = own[phrase]
            on_subject = f"{text[0].upper()}{text[1:]} {verbs[verb]} ."
            on_object = f"{names[name]} {verbs[verb]} {text} ."
            if on_subject not in trained and on_object not in trained:
                pairs.setdefault(on_subject, on_object)
        for on_subject, on_object in islice(pairs.items(), PAIRS_EACH):
            sentences += [Example(on_object, "", "object"), Example(on_subject, "", "subject")]
    return sentences


def _collect_parts(examples: Sequence[Example]) -> tuple[list[str], list[str], list[tuple[str, ...]]]:
    """Return the names that are agents, the verbs that may lack one, and the objects with a PP that may be subjects."""
    words_in: dict[Context, set[str]] = defaultdict(set)
    phrases = set()
    for example in examples:
        words = example.source.split()
        for place, (word, context) in enumerate(find_uses(example)):
            words_in[context].add(word)
            if context == Context(PP, "on the direct object"):
                phrases.add(tuple(words[place - 2 : place + 3]))  # As in: the cake on the table.
    names = words_in[Context(NAME, f"{SUBJECT} (agent)")]
    verbs = words_in[Context(VERB, 'in "agent _ theme"')] & words_in[Context(VERB, 'in "theme _"')]
    subjects = words_in[Context(NOUN, f"{SUBJECT} (theme)")]
    return sorted(names), sorted(verbs), sorted(phrase for phrase in phrases if phrase[1] in subjects)


def average_surprisals(
    gold: Float[np.ndarray, " sentence"], likeliest: Float[np.ndarray, " sentence"]
) -> dict[str, float]:
    """Return means over the matched pairs, in nats, of the likeliest preposition's surprisal and of the gold one's."""
    probes: dict[str, float] = {}
    for name, values in (("surprisal", likeliest), ("surprisal_gold", gold)):
        on_object, on_subject = values.reshape(-1, 2).mean(0, dtype=float).tolist()
        probes |= {f"{name}_object": on_object, f"{name}_subject": on_subject}
    return probes
