"""How near a word that was seen only as a primitive has come to the other words of its category."""

from functools import lru_cache

import numpy as np
from jaxtyping import Float

from cgjax.data.dataset import Dataset
from cgjax.fairness.grammar import is_readable
from cgjax.fairness.lexicon import by_category, primitive_only
from cgjax.fairness.sentence import NAME, NOUN, VERB
from cgjax.text.tokenizer import Tokenizer


def similarities(dataset: Dataset, tokenizer: Tokenizer, table: Float[np.ndarray, "vocab width"]) -> dict[str, float]:
    """Return each primitive-only word's mean cosine similarity with its category, and with the other content words.

    `table` embeds the source. A word of several tokens has their mean. Only COGS and ReCOGS have such words.
    """
    if not is_readable(dataset):
        return {}
    lexicon, tested = _classes(dataset)
    if not tested or not all(lexicon.values()):
        return {}
    words = sorted(set(tested).union(*lexicon.values()))
    vectors = np.stack([table[ids[:-1]].astype(np.float64).mean(0) for ids in tokenizer.encode(words)])
    vectors /= np.linalg.norm(vectors, axis=-1, keepdims=True)
    probes = {}
    for word, category in tested.items():
        cosines = vectors @ vectors[words.index(word)]
        within = np.array([other in lexicon[category] for other in words])
        probes[f"similarity_{word.lower()}"] = float(cosines[within].mean())
        probes[f"similarity_{word.lower()}_others"] = float(cosines[~within & ~np.isin(words, list(tested))].mean())
    return probes


@lru_cache(maxsize=4)
def _classes(dataset: Dataset) -> tuple[dict[str, set[str]], dict[str, str]]:
    """The content words of train's sentences by category, and the category in which gen uses each tested word."""
    train, gen = by_category(dataset.splits["train"]), by_category(dataset.splits["gen"])
    lexicon = {category: train[category] for category in (NAME, NOUN, VERB)}
    words = primitive_only(dataset)
    return lexicon, {word: category for word in words for category in lexicon if word in gen[category]}
