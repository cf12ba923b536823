"""Scores of an output string against its references."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from cgjax.data.benchmark import Benchmark, Example

Split = Callable[[str], list[str]]
"""Divides a text into the words that are scored, or into tokens where `model.tokens` is set."""
Credit = dict[tuple[int, str], float]
"""For one gold, the token accuracy that an output earns by having a word in a place."""
MAX_STARTS = 4
"""How many references of one example also start the search for the best constant output."""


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
    """Return the fraction of the gold's content words that the output has in the same position."""
    if output == gold:
        return 1.0
    written, wanted = split(output), split(gold)
    places = scored_places(wanted)
    right = [place for place in places if place < len(written) and written[place] == wanted[place]]
    return len(right) / len(places)


def score_outputs(
    outputs: Sequence[str], references: Sequence[Sequence[Example]], benchmark: Benchmark, split: Split = str.split
) -> dict[str, np.ndarray]:
    """Return `em`, `ta` and the benchmark's own scores of each output. Each is the best over its references."""
    scores: dict[str, list[float]] = defaultdict(list)
    for output, own in zip(outputs, references, strict=True):
        scores["em"].append(any(exact_match(output, example.target, split) for example in own))
        scores["ta"].append(max(token_accuracy(output, example.target, split) for example in own))
        matches = [benchmark.matches(output, example) for example in own]
        for name in matches[0]:
            scores[name].append(any(each[name] for each in matches))
    return {name: np.array(values) for name, values in scores.items()}


def constant_baselines(references: Sequence[Sequence[Example]], split: Split = str.split) -> dict[str, float]:
    """Return the scores of the best outputs that ignore their input."""
    golds = [[example.target for example in own] for own in references]
    return {"constant_em": constant_exact_match(golds), "constant_ta": constant_token_accuracy(golds, split)}


def constant_exact_match(golds: Sequence[Sequence[str]]) -> float:
    """Return the exact match of the best output that ignores its input. `golds` has each example's references."""
    return max(Counter(gold for own in golds for gold in set(own)).values()) / len(golds)


def constant_token_accuracy(golds: Sequence[Sequence[str]], split: Split = str.split) -> float:
    """Return the mean token accuracy of the best output that ignores its input.

    With several references this is a local search. It alternates between the best output for one reference of each
    example, and each example's best reference for that output.
    """
    credits = [[_credit(split(gold)) for gold in own] for own in golds]
    output, total = _best_constant(chain.from_iterable(credits))
    if all(len(own) == 1 for own in golds):
        return total / len(golds)
    counts = Counter(gold for own in golds for gold in dict.fromkeys(own))
    commonest, _ = counts.most_common(1)[0]
    starts = [output, set(enumerate(split(commonest)))]
    starts += [set(credit) for credit in credits[0][:MAX_STARTS]]
    return max(_improve_constant(start, credits) for start in starts) / len(golds)


def _credit(gold: Sequence[str]) -> Credit:
    places = scored_places(gold)
    return {(place, gold[place]): 1 / len(places) for place in places}


def _best_constant(credits: Iterable[Credit]) -> tuple[set[tuple[int, str]], float]:
    """Return the output that earns the most from all these golds, as its words by place, and what it earns."""
    earned: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for credit in credits:
        for (place, word), amount in credit.items():
            earned[place][word] += amount
    output = {(place, max(words, key=words.__getitem__)) for place, words in earned.items()}
    return output, sum(max(words.values()) for words in earned.values())


def _improve_constant(output: set[tuple[int, str]], credits: Sequence[Sequence[Credit]]) -> float:
    """Return the summed token accuracy at which the search from this output ends."""

    def accuracy(credit: Credit) -> float:
        return sum(amount for word, amount in credit.items() if word in output)

    best = 0.0
    while True:
        output, total = _best_constant([max(own, key=accuracy) for own in credits])
        if total <= best:
            return best
        best = total
