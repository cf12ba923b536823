"""How far does float rounding alone move a cell's mean?

    python -m bench.rounding tier2a-gscan --scale cpu --set select.n_unique=2000 train.exposure=8 --trials 4 --out FILE

Trial 0 trains the grid as it is. Each further trial moves every initial weight up or down by one unit in the last
place, and keeps the seeds, the data and the order of the batches. The scores go to a CSV file that cganalysis reads.
"""

import argparse
import tempfile
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import pandas as pd
from jax.flatten_util import ravel_pytree
from jaxtyping import PRNGKeyArray

import cgjax
from cgjax.config.grid import Grid, load
from cgjax.engine.task import Params
from cgjax.tasks.seq2seq.task import Seq2Seq

CELL = ["dataset", "n_unique", "exposure"]
SEEDS = (42, 123, 456)


def nudge(params: Params, trial: int) -> Params:
    """Move each weight to one of its two neighbouring floats. The trial's number decides which."""
    weights, unravel = ravel_pytree(params)
    upwards = jax.random.bernoulli(jax.random.key(trial), shape=weights.shape)
    return unravel(jnp.nextafter(weights, jnp.where(upwards, jnp.inf, -jnp.inf)))


def train(grid: Grid, trial: int) -> pd.DataFrame:
    """Train the grid in a store that is then deleted, since a nudged run has the id of the real one."""
    init_params = Seq2Seq.init_params

    def draw_nudged(task: Seq2Seq, key: PRNGKeyArray) -> Params:
        params = init_params(task, key)
        return nudge(params, trial) if trial else params

    with tempfile.TemporaryDirectory() as store, mock.patch.object(Seq2Seq, "init_params", draw_nudged):
        return cgjax.run(grid, store)[[*CELL, "seed", "ta"]].assign(trial=trial)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("grid")
    parser.add_argument("--scale", default="full")
    parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE")
    parser.add_argument("--trials", type=int, default=1)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()

    grid = load(arguments.grid, arguments.scale, arguments.set, SEEDS)
    runs = pd.concat(train(grid, trial) for trial in range(arguments.trials + 1))
    runs[[*CELL, "trial", "seed", "ta"]].to_csv(arguments.out, index=False)
    print("Mean token accuracy, in percent:")
    print((100 * runs.pivot_table("ta", CELL, "trial")).round(1).to_string())


if __name__ == "__main__":
    main()
