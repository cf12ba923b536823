"""Checks that the outputs, scores and losses that a launch would store are those of plain greedy decoding."""

from collections import Counter
from typing import Any, Literal, NamedTuple

import numpy as np
from jaxtyping import Float

from cgjax.doctor.plain_decoder import PlainDecoder
from cgjax.doctor.record import Finding
from cgjax.doctor.trial import SEEDS, Trial, relative_error
from cgjax.text.tokenizer import END, Tokenizer

NEAR_TIE = {"fp32": 1e-3, "bf16": 0.15}
"""Rounding may swap two tokens whose log-probabilities are closer than this."""
MAX_TIED_SHARE = 0.1
LOSS_ERROR = {"fp32": 1e-4, "bf16": 0.02}


class Scored(NamedTuple):
    """What a launch would store for one example."""

    words: list[str]
    cut: bool
    """Whether decoding stopped before the end token."""
    em: float
    ta: float


def check(trial: Trial) -> Finding:
    group, task = trial.group(SEEDS), trial.task(trial.precision)
    list(group.train())
    corpus, rows = task.corpus, task.sets.scored["gen"]
    sources, targets = ([side.row(row).tolist() for row in rows] for side in (corpus.source, corpus.target))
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
        for scored, gold, steps in zip(_by_example(stored), golds, plain.decode(params), strict=True):
            counts[compare(scored, gold, steps, corpus.tokenizer, NEAR_TIE[trial.precision])] += 1
    total, loss_error, loss_limit = counts.total(), float(np.max(loss_errors)), LOSS_ERROR[trial.precision]
    agrees = not counts["different"] and counts["tied"] <= MAX_TIED_SHARE * total and loss_error < loss_limit
    learned = 0 < right < total
    return Finding(
        agrees and learned,
        f"Of {total} outputs ({right} right, {total - right} wrong), {counts['different']} differ from plain greedy "
        f"decoding, and {counts['tied']} part from it at a near-tie. Losses are within {loss_error:.0e} (limit "
        f"{loss_limit:g})." + ("" if learned else " A model that trains properly gets some right and some wrong."),
        {"outputs": total, "right": right, "different": counts["different"], "tied": counts["tied"]}
        | {"loss_error": loss_error},
    )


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


def _by_example(stored: Any) -> list[Scored]:
    words = [line.split() for line in stored.details["predictions"].tobytes().decode().splitlines()]
    columns = words, stored.details["cut"], stored.metrics["em"], stored.metrics["ta"]
    return [Scored(*values) for values in zip(*columns, strict=True)]
