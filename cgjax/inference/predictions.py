"""Decodes new inputs with a kept run."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from cgjax.data.benchmark import Example
from cgjax.errors import InputError
from cgjax.inference.saved_model import WEIGHTS, SavedModel
from cgjax.text.tokenizer import END, Tokenizer


class Prediction(NamedTuple):
    source: str
    prediction: str
    cut: bool
    """Whether it reached the limit before its end token."""


def decode(run: SavedModel, inputs: Sequence[Example], max_tokens: int | None) -> tuple[list[Prediction], list[str]]:
    """The predictions, and warnings about them. Every input is checked before JAX is imported."""
    longest = run.arch.max_length
    if max_tokens and max_tokens > longest:
        raise InputError(f"--max-tokens {max_tokens} is more than this model can write. Use at most {longest}.")
    limit = max_tokens or min(2 * run.longest_target + 16, longest)
    tokenizer = run.tokenizer()
    notes = _check_words(run, tokenizer, inputs)
    sources = tokenizer.encode(example.source for example in inputs)
    if long := [(example, len(ids)) for example, ids in zip(inputs, sources, strict=True) if len(ids) > longest]:
        raise InputError(
            f"{_place(long[0][0])}: the input has {long[0][1]:,} tokens, and this model takes at most {longest:,}. "
            f"Nothing is truncated: shorten or remove the inputs that are too long ({len(long):,} in all)."
        )
    tensors = run.tensors()

    from flax.errors import FlaxError
    from flax.traverse_util import unflatten_dict

    from cgjax.models.greedy import greedy

    try:
        outputs = greedy(run.module(), unflatten_dict(tensors, sep="/"), sources, limit)
    except FlaxError as error:
        raise InputError(
            f"{run.folder / WEIGHTS} does not fit its model ({type(error).__name__}). Restore that folder."
        ) from None
    predictions = [
        Prediction(example.source, tokenizer.decode(output), bool(output[-1] != END))
        for example, output in zip(inputs, outputs, strict=True)
    ]
    if cut := [example for example, each in zip(inputs, predictions, strict=True) if each.cut]:
        notes.append(
            f"{len(cut):,} of {len(inputs):,} outputs had not ended after {limit:,} tokens, and stop there. The first "
            f"is for {_place(cut[0])}. --max-tokens sets that limit."
        )
    return predictions, notes


def _check_words(run: SavedModel, tokenizer: Tokenizer, inputs: Sequence[Example]) -> list[str]:
    """A model of whole words has no token for an unknown word. One of subwords reads it, perhaps in part."""
    words = {word for example in inputs for word in example.source.split()}
    if run.words is not None:
        odd = words.difference(run.words)
    else:
        odd = {word for word in words if tokenizer.decode(np.array(tokenizer.encode_word(word), int)) != word}
    if not odd:
        return []
    affected = [example for example in inputs if not odd.isdisjoint(example.source.split())]
    word = next(word for word in affected[0].source.split() if word in odd)
    share = f"{len(affected):,} of {len(inputs):,} inputs"
    if run.words is None:
        fault = "The tokenizer changes or lacks characters"
        if run.tokens:
            fault = "The vocabulary, which was cut to the task's, cannot spell words"
        return [f"{fault} in {share}. The first is '{word}', in {_place(affected[0])}."]
    near = "".join(f"Did you mean '{known}'? " for known in get_close_matches(word, run.words, n=1))
    raise InputError(
        f"{_place(affected[0])}: '{word}' is not in this run's vocabulary, which is the words of its data set. "
        f"{near}Reword or remove the inputs with unknown words ({share}). Words "
        "are split at spaces, and their case counts."
    )


def _place(example: Example) -> str:
    return f"{example.file}, line {example.line}" if example.file else f"input {example.line}"
