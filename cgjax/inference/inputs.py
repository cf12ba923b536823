"""Checks and tokenizes new inputs for a saved model. This module does not import JAX."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from cganalysis.io.text import tidy
from cgjax.data.benchmark import Example
from cgjax.errors import InputError
from cgjax.inference.saved_model import SavedModel
from cgjax.text.tokenizer import Tokenizer


class Inputs(NamedTuple):
    examples: Sequence[Example]
    tokenizer: Tokenizer
    sources: list[list[int]]
    limit: int
    """The most tokens in an output."""
    warnings: list[str]


def check_inputs(saved: SavedModel, inputs: Sequence[Example], max_tokens: int | None) -> Inputs:
    """Tokenize the inputs, and refuse any that the model cannot read."""
    longest = saved.arch.max_length
    if max_tokens and max_tokens > longest:
        raise InputError(f"--max-tokens {max_tokens} is more than this model can write. Use at most {longest}.")
    limit = max_tokens or min(2 * saved.longest_target + 16, longest)
    if saved.target_length:
        limit = min(limit, saved.target_length)
    tokenizer = saved.tokenizer()
    if not tokenizer.pattern:
        inputs = [example._replace(source=tidy(example.source)) for example in inputs]
    notes = check_words(saved, tokenizer, inputs)
    sources = tokenizer.encode_sources(example.source for example in inputs)
    if long := [(example, len(ids)) for example, ids in zip(inputs, sources, strict=True) if len(ids) > longest]:
        raise InputError(
            f"{locate(long[0][0])}: the input has {long[0][1]:,} tokens, and this model takes at most {longest:,}. "
            f"Nothing is truncated: shorten or remove the inputs that are too long ({len(long):,} in all)."
        )
    return Inputs(inputs, tokenizer, sources, limit, notes)


def check_words(saved: SavedModel, tokenizer: Tokenizer, inputs: Sequence[Example]) -> list[str]:
    """Refuse unknown words for a model of whole words. For one of subwords, return a warning if it misreads any."""
    words = {word for example in inputs for word in tokenizer.split(example.source)}
    if saved.words is not None:
        odd = words.difference(saved.words)
    else:
        odd = {word for word in words if tokenizer.decode(np.array(tokenizer.encode_word(word), int)) != word}
    if not odd:
        return []
    affected = [example for example in inputs if not odd.isdisjoint(tokenizer.split(example.source))]
    word = next(word for word in tokenizer.split(affected[0].source) if word in odd)
    share = f"{len(affected):,} of {len(inputs):,} inputs"
    if saved.words is None:
        fault = "The tokenizer changes or lacks characters"
        if saved.tokens:
            fault = "The vocabulary, which was cut to the task's, cannot spell words"
        return [f"{fault} in {share}. The first is '{word}', in {locate(affected[0])}."]
    near = "".join(f"Did you mean '{known}'? " for known in get_close_matches(word, saved.words, n=1))
    raise InputError(
        f"{locate(affected[0])}: '{word}' is not in this run's vocabulary, which is the words of its data set. "
        f"{near}Reword or remove the inputs with unknown words ({share}). Words "
        "are split at spaces, and their case counts."
    )


def locate(example: Example) -> str:
    """Return where an input is, for a message."""
    return f"{example.file}, line {example.line}" if example.file else f"input {example.line}"
