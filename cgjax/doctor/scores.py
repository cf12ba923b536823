"""Checks that the outputs, scores and losses that a launch would store are those of plain greedy decoding."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from cgjax.doctor.record import Finding
from cgjax.doctor.trial import SEEDS, Trial, relative_error
from cgjax.models.packed_tokens import PackedTokens
from cgjax.text.tokenizer import END, START, Tokenizer

NEAR_TIE = {"fp32": 1e-3, "bf16": 0.15}
"""Rounding may swap two tokens whose log-probabilities are closer than this."""
MAX_TIED_FRACTION = 0.1
LOSS_ERROR = {"fp32": 1e-4, "bf16": 0.02}


class Scored(NamedTuple):
    """What a launch would store for one example."""

    words: list[str]
    cut: bool
    """Whether decoding stopped before the end token."""
    em: float
    ta: float


class PlainDecoder:
    """Greedy decoding in its plainest form: one example a row, no cache, and a whole forward pass for each token.

    It shares only the model with the code that scores a launch, so it can stand as the reference for that code.
    """

    def __init__(self, model: Any, sources: Sequence[Sequence[int]], length: int, device: Any) -> None:
        self._source = _pad(sources)
        self._length = length
        self._device = device
        self._forward = jax.jit(lambda params, *rows: jax.nn.log_softmax(model.apply({"params": params}, *rows)))

    def decode(self, params: Any) -> Float[np.ndarray, "example step vocab"]:
        """Return the log-probabilities at each step. The output is their argmax, up to the first end token."""
        params = jax.device_put(params, self._device)
        tokens = np.full((len(self._source.tokens), self._length), START, np.int32)
        steps = []
        for step in range(self._length):
            steps.append(self._log_probabilities(params, tokens)[:, step])
            tokens[:, step] = steps[-1].argmax(-1)
        return np.stack(steps, axis=1)

    def losses(self, params: Any, targets: Sequence[Sequence[int]]) -> Float[np.ndarray, " example"]:
        """Return the cross-entropy of each target, summed over its tokens."""
        gold = _pad(targets, self._length)
        tokens = np.asarray(gold.tokens)
        found = self._log_probabilities(jax.device_put(params, self._device), tokens)
        return -np.sum(np.take_along_axis(found, tokens[..., None], -1)[..., 0], -1, where=gold.segments >= 0)

    def _log_probabilities(self, params: Any, outputs: Int[np.ndarray, "example step"]) -> np.ndarray:
        """Return each step's log-probabilities, given the outputs before that step."""
        inputs = _pad([[START, *output[:-1]] for output in outputs.tolist()])
        return np.asarray(self._forward(params, self._source, inputs))


def _pad(sequences: Sequence[Sequence[int]], length: int | None = None) -> PackedTokens:
    places = np.arange(length or max(map(len, sequences)))
    real = places < np.array([len(sequence) for sequence in sequences])[:, None]
    tokens = np.full(real.shape, START)
    tokens[real] = np.concatenate(sequences)
    arrays: Any = np.array([tokens, np.where(real, 0, -1), np.where(real, places, 0)], np.int32)
    return PackedTokens(*arrays)


def check(trial: Trial) -> Finding:
    group, task = trial.group(SEEDS), trial.task(trial.precision)
    list(group.train())
    corpus, rows = task.corpus, task.sets.scored["gen"]
    sources = [corpus.source.row(row).tolist() for row in rows]
    targets = [corpus.target.row(row).tolist() for row in rows]
    golds = [corpus.examples[row].target.split() for row in rows]
    plain = PlainDecoder(task.model, sources, max(map(len, targets)) + 1, trial.hardware.devices[0])
    counts: Counter[str] = Counter()
    loss_errors, right = [], 0
    for params, result in zip(group.params(), group.score(), strict=True):
        if result is None:
            return Finding(False, "A run's loss was not finite, so there was nothing to score.")
        stored = result.sets["gen"]
        loss_errors.append(relative_error(stored.loss, plain.losses(params, targets)))
        right += int(stored.metrics["em"].sum())
        for scored, gold, steps in zip(_split_by_example(stored), golds, plain.decode(params), strict=True):
            counts[compare(scored, gold, steps, corpus.tokenizer, NEAR_TIE[trial.precision])] += 1
    total, loss_error, loss_limit = counts.total(), float(np.max(loss_errors)), LOSS_ERROR[trial.precision]
    agrees = not counts["different"] and counts["tied"] <= MAX_TIED_FRACTION * total and loss_error < loss_limit
    learned = 0 < right < total
    summary = (
        f"Of {total} outputs ({right} right, {total - right} wrong), {counts['different']} differ from plain greedy "
        f"decoding, and {counts['tied']} part from it at a near-tie. Losses are within {loss_error:.0e} (limit "
        f"{loss_limit:g})."
    )
    if not learned:
        summary += " A model that trains properly gets some right and some wrong."
    measured = {"outputs": total, "right": right, "different": counts["different"], "tied": counts["tied"]}
    return Finding(agrees and learned, summary, {**measured, "loss_error": loss_error})


def compare(
    scored: Scored, gold: list[str], steps: Float[np.ndarray, "step vocab"], tokenizer: Tokenizer, near_tie: float
) -> Literal["same", "tied", "different"]:
    """Compare one stored output with the plain decoder's log-probabilities. Each word is one token."""
    tokens = tokenizer.encode([" ".join(scored.words)])[0]
    for token, step in zip(tokens[:-1] if scored.cut else tokens, steps, strict=False):
        if token != step.argmax():
            return "tied" if step.max() - step[token] < near_tie else "different"
    choices = [*steps.argmax(-1), END]
    words = tokenizer.decode(np.array(choices[: choices.index(END)], int)).split()
    accuracy = sum(word == wanted for word, wanted in zip(words, gold, strict=False)) / len(gold)
    return "same" if scored.em == (words == gold) and np.isclose(scored.ta, accuracy) else "different"


def _split_by_example(stored: Any) -> list[Scored]:
    words = [line.split() for line in stored.details["predictions"].tobytes().decode().splitlines()]
    columns = words, stored.details["cut"], stored.metrics["em"], stored.metrics["ta"]
    return [Scored(*values) for values in zip(*columns, strict=True)]
