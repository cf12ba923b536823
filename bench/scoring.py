"""cgjax's scoring against transformers' cached `generate` on batches sorted by length, with the same weights.

python -m bench.scoring [--rounds N] [--updates N]

It trains `tiny` on COGS, and then picks two sets of 2,000 examples by what that model does:

  all wrong    examples of COGS gen that it gets wrong
  half wrong   every other one of those, and 1,000 examples of COGS test that it gets right, which are shorter

Both libraries compute in fp32 on all the cores that this process may use. Each time includes turning the outputs
into text and scores, and leaves out compilation. Only cgjax also computes the loss.
"""

import argparse
import os
import sys
import time
from dataclasses import replace
from importlib.metadata import version
from statistics import median
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from cgjax.config import grid
from cgjax.execution.allocator import keep_freed_memory
from cgjax.planning.prepare import prepare
from cgjax.tasks.seq2seq.metrics import exact_match, token_accuracy

EXAMPLES = 2000
CELL = (
    "data.pool=easy",
    "data.eval_limit=2400",
    "select.n_unique=4000",
    "model.name=tiny",
    "train.batch_size=16",
    "train.learning_rate=2.5e-3",
    "train.dropout=0.0",
    "train.curve_points=0",
)
CHUNK = 25

Examples = Int[np.ndarray, " example"]
Scores = Float[np.ndarray, "example 2"]
"""Exact match and token accuracy."""


class Ours:
    """One run, scored as a launch scores it."""

    def __init__(self, cell: Any) -> None:
        import jax.numpy as jnp

        from cgjax.planning.hardware import Hardware
        from cgjax.tasks.seq2seq.task import Seq2Seq

        hardware = Hardware.detect()
        self.cell, self.device = cell, hardware.devices[0]
        self.task = Seq2Seq.of(cell.workload, 0.0, jnp.float32, self.device.platform != "cpu", hardware.memory)

    def train(self) -> Any:
        from cgjax.engine.block import Lane
        from cgjax.engine.group import Group
        from cgjax.engine.mesh import mesh_of

        seed = self.cell.cell.seeds[0]
        group = Group(
            self.task, [Lane(seed, self.cell.manifest(seed).rows, self.cell.recipe)], mesh_of([self.device]), CHUNK
        )
        list(group.train())
        return group.params()[0]

    def scorer(self, params: Any, examples: Examples) -> Any:
        """Return a function that scores the examples."""
        import jax

        from cgjax.engine.mesh import mesh_of
        from cgjax.engine.placement import Placement

        placement = Placement(mesh_of([self.device]), 1)
        lanes = placement.share(jax.tree.map(lambda leaf: leaf[None], params))
        task = replace(self.task, sets=self.task.sets._replace(scored={"gen": examples}))

        def score() -> Scores:
            found = task.score(lanes, placement, [0])[0].sets["gen"].metrics
            return np.column_stack([found["em"], found["ta"]])

        return score


class Theirs:
    """The same model in transformers. It knows the golds' lengths, both to sort by and to stop at."""

    def __init__(self, cell: Any, params: Any) -> None:
        from bench import twins
        from bench.peer import Peer

        self.corpus, arch = cell.workload.corpus, cell.workload.arch
        self.peer = Peer(twins.load(twins.bert(arch, 0.0), arch, params), cell.recipe, "fp32")
        self.batch_size = 64 if self.peer.device == "cpu" else 512

    def score(self, examples: Examples) -> Scores:
        from bench.peer import padded

        corpus, scores = self.corpus, np.zeros((len(examples), 2))
        order = np.argsort(corpus.target.lengths[examples], kind="stable")
        for start in range(0, len(order), self.batch_size):
            batch = order[start : start + self.batch_size]
            outputs = self.peer.generate(padded(corpus, examples[batch], self.peer.device))
            for index, output in zip(batch, outputs, strict=True):
                pair = corpus.tokenizer.decode(output), corpus.examples[examples[index]].target
                scores[index] = exact_match(*pair), token_accuracy(*pair)
        return scores


def choose_cases(ours: Ours, params: Any) -> dict[str, Examples]:
    gen, test = ours.task.sets.scored["gen"], ours.task.sets.scored["test"]
    matched = ours.scorer(params, np.concatenate([gen, test]))()[:, 0] == 1
    wrong, right = gen[~matched[: len(gen)]], test[matched[len(gen) :]]
    print(
        f"the model's exact match is {1 - len(wrong) / len(gen):.1%} on gen, and {len(right) / len(test):.1%} on test"
    )
    if len(wrong) < EXAMPLES or len(right) < EXAMPLES // 2:
        sys.exit("The model has too few wrong outputs on gen, or too few right ones on test. Change --updates.")
    wrong, right = _evenly(wrong, EXAMPLES), _evenly(right, EXAMPLES // 2)
    return {"all wrong": wrong, "half wrong": np.concatenate([wrong[::2], right])}


def compare(name: str, examples: Examples, ours: Any, theirs: Theirs, rounds: int) -> bool:
    """Time the libraries in turns, and return whether they gave every example the same scores."""
    ours()
    theirs.score(examples[: theirs.batch_size])
    seconds, same = np.zeros((rounds, 2)), np.ones(len(examples), bool)
    for times in seconds:
        start = time.perf_counter()
        found = ours()
        middle = time.perf_counter()
        expected = theirs.score(examples)
        times[:] = middle - start, time.perf_counter() - middle
        same &= (found == expected).all(-1)
    (em, ta), tokens = found.mean(0), theirs.corpus.target.lengths[examples].mean()
    print(
        f"\n{name}: {len(examples):,} examples with golds of {tokens:.0f} tokens on average; EM {em:.1%}, TA {ta:.1%}"
    )
    print(f"  cgjax     {_spread(seconds[:, 0], ' s')}")
    print(f"  generate  {_spread(seconds[:, 1], ' s')}, in batches of {theirs.batch_size}")
    print(f"  ratio     {_spread(seconds[:, 1] / seconds[:, 0], 'x')}")
    print(f"  the scores are the same for {same.sum():,} examples", flush=True)
    return bool(same.all())


def _evenly(examples: Examples, count: int) -> Examples:
    return examples[np.arange(count) * len(examples) // count]


def _spread(values: Float[np.ndarray, " round"], unit: str) -> str:
    return f"{median(values):.2f}{unit} ({min(values):.2f} to {max(values):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--updates", type=int, default=3000, help="how long to train the model")
    options = parser.parse_args()
    keep_freed_memory(largest_block=0)  # As in a launch of a small model. It serves both libraries.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print(", ".join(f"{library} {version(library)}" for library in ("jax", "torch", "transformers")), flush=True)
    (cell,) = prepare(grid.load("e5", overrides=(*CELL, f"train.updates={options.updates}"), num_seeds=1))
    ours = Ours(cell)
    params = ours.train()
    theirs = Theirs(cell, params)
    agreed = [
        compare(name, examples, ours.scorer(params, examples), theirs, options.rounds)
        for name, examples in choose_cases(ours, params).items()
    ]
    if not all(agreed):
        sys.exit("The two libraries gave different scores.")


if __name__ == "__main__":
    main()
