"""Scores of an output string against the gold."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import compress
from operator import eq

Split = Callable[[str], list[str]]
"""Divides a text into the words that are scored, or into tokens where `model.tokens` is set."""


@lru_cache(maxsize=1 << 16)
def is_content(word: str) -> bool:
    """Whether a word has a letter or a digit, and so is more than punctuation."""
    return any(character.isalnum() for character in word)


def scored_places(gold: Sequence[str]) -> list[int]:
    """Return the positions of the gold's content words, or of all its words if it has none."""
    return [place for place, word in enumerate(gold) if is_content(word)] or list(range(len(gold)))


def exact_match(output: str, gold: str, split: Split = str.split) -> bool:
    return output == gold or split(output) == split(gold)


def token_accuracy(output: str, gold: str, split: Split = str.split) -> float:
    """Return the share of the gold's content words that the output has in the same position."""
    if output == gold:
        return 1.0
    wanted = split(gold)
    same = map(eq, split(output), wanted)
    scored = list(map(is_content, wanted))
    return sum(compress(same, scored)) / sum(scored) if any(scored) else sum(same) / len(wanted)


def constant_exact_match(golds: Sequence[str]) -> float:
    """Return the exact match of the best output that ignores its input."""
    return max(Counter(golds).values()) / len(golds)


def constant_token_accuracy(golds: Sequence[str], split: Split = str.split) -> float:
    """Return the mean token accuracy of the best output that ignores its input."""
    credit: dict[int, Counter[str]] = defaultdict(Counter)
    for gold in golds:
        words = split(gold)
        places = scored_places(words)
        for place in places:
            credit[place][words[place]] += 1 / len(places)  # type: ignore[assignment]
    return sum(max(words.values()) for words in credit.values()) / len(golds)
