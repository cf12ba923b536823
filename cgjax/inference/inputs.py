"""Checks and tokenizes new inputs for a saved model. Bad input is refused before JAX is imported."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import is_dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cganalysis.io.text import tidy, trim
from cgjax.data.benchmark import Example
from cgjax.errors import InputError
from cgjax.inference.saved_model import SavedModel
from cgjax.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from cgjax.tasks.seq2seq.decoding import Strategy

MAX_BEAMS = 256


class Inputs(NamedTuple):
    examples: Sequence[Example]
    tokenizer: Tokenizer
    sources: list[list[int]]
    limit: int
    """The most tokens in an output."""
    warnings: list[str]


def choose_strategy(beams: int, strategy: "Strategy | None" = None, option: str = "--beams") -> "Strategy | None":
    """Return the decoding strategy that the user asks for, or None for greedy decoding, which is one beam."""
    if not isinstance(beams, Integral) or not 1 <= beams <= MAX_BEAMS:
        raise InputError(f"{option} cannot be {beams!r}. Use a whole number from 1 to {MAX_BEAMS}.")
    if beams == 1 and strategy is None:
        return None
    from cgjax.tasks.seq2seq.beam_search import BeamSearch
    from cgjax.tasks.seq2seq.decoding import Strategy

    if strategy is None:
        return BeamSearch(int(beams))
    if beams > 1:
        raise InputError(f"{option} and strategy both say how to decode. Give one of them.")
    if not (isinstance(strategy, Strategy) and is_dataclass(strategy) and isinstance(strategy, Hashable)):
        raise InputError(
            f"strategy cannot be {strategy!r}. Give an instance of a frozen dataclass that subclasses Strategy or "
            "TokenByToken, of cgjax.tasks.seq2seq.decoding."
        )
    return strategy


def as_examples(texts: str | Iterable[str]) -> list[Example]:
    """Return each text as the source of an example, with its number for messages."""
    examples = []
    for number, text in enumerate([texts] if isinstance(texts, str) else texts, start=1):
        if not isinstance(text, str):
            raise InputError(f"Input {number} is {text!r}. Give it some text, or leave it out.")
        if not trim(text):
            raise InputError(f"Input {number} is empty. Give it some text, or leave it out.")
        examples.append(Example(trim(text), "", line=number))
    return examples


def check_inputs(saved: SavedModel, inputs: Sequence[Example], max_tokens: int | None) -> Inputs:
    """Tokenize the inputs, and refuse any that the model cannot read."""
    longest, tokenizer = saved.arch.max_length, saved.tokenizer()
    if max_tokens is not None and not 1 <= max_tokens <= longest:
        raise InputError(f"This model cannot write --max-tokens {max_tokens}. Use at most {longest}, and at least 1.")
    limit = max_tokens or min(2 * saved.longest_target + 16, longest)
    if tokenizer.target_length:
        limit = min(limit, tokenizer.target_length)
    inputs = _normalize(inputs, tokenizer)
    notes = _check_words(saved, inputs)
    sources = tokenizer.encode_sources(example.source for example in inputs)
    _check_lengths("input", inputs, sources, np.full(len(inputs), longest))
    return Inputs(inputs, tokenizer, sources, limit, notes)


def check_targets(saved: SavedModel, inputs: Inputs, texts: Sequence[Example]) -> tuple[list[list[int]], list[str]]:
    """Tokenize a target for each input. `texts` come from `as_examples`. Return their ids, and any warnings."""
    texts = _normalize(texts, inputs.tokenizer)
    notes = _check_words(saved, texts)
    targets = inputs.tokenizer.encode_targets(example.source for example in texts)
    room = saved.arch.longest_target(np.array([len(source) for source in inputs.sources]))
    _check_lengths("target", texts, targets, np.broadcast_to(room, len(texts)))
    return targets, notes


def locate(example: Example) -> str:
    """Return where an input is, for a message."""
    return f"{example.file}, line {example.line}" if example.file else f"input {example.line}"


def _normalize(inputs: Sequence[Example], tokenizer: Tokenizer) -> Sequence[Example]:
    """Treat white space as training did."""
    return inputs if tokenizer.pattern else [example._replace(source=tidy(example.source)) for example in inputs]


def _check_lengths(kind: str, inputs: Sequence[Example], encoded: list[list[int]], limits: np.ndarray) -> None:
    too_long = np.flatnonzero([len(ids) for ids in encoded] > limits)
    if len(too_long):
        first = too_long[0]
        raise InputError(
            f"{locate(inputs[first])}: the {kind} has {len(encoded[first]):,} tokens, and this model takes at most "
            f"{limits[first]:,}. Nothing is truncated: shorten or remove the {kind}s that are too long "
            f"({len(too_long):,} in all)."
        )


def _check_words(saved: SavedModel, inputs: Sequence[Example]) -> list[str]:
    """Refuse unknown words for a model of whole words. For one of subwords, return a warning if it misreads any."""
    tokenizer = saved.tokenizer()
    words = {word for example in inputs for word in tokenizer.split(example.source)}
    if saved.words is not None:
        unknown = words.difference(saved.words)
    else:
        unknown = {word for word in words if tokenizer.decode(np.array(tokenizer.encode_word(word), int)) != word}
    if not unknown:
        return []
    affected = [example for example in inputs if not unknown.isdisjoint(tokenizer.split(example.source))]
    word = next(word for word in tokenizer.split(affected[0].source) if word in unknown)
    count = f"{len(affected):,} of {len(inputs):,} inputs"
    if saved.words is None:
        fault = "The tokenizer changes or lacks characters"
        if saved.tokens:
            fault = "The vocabulary, which was cut to the task's, cannot spell words"
        return [f"{fault} in {count}. The first is '{word}', in {locate(affected[0])}."]
    near = get_close_matches(word, saved.words, n=1)
    hint = f"Did you mean '{near[0]}'? " if near else ""
    raise InputError(
        f"{locate(affected[0])}: '{word}' is not in this run's vocabulary, which is the words of its data set. "
        f"{hint}Reword or remove the inputs with unknown words ({count}). Words are split at spaces, and their case "
        "counts."
    )
