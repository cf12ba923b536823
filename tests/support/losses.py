"""A task's loss on some examples, without the engine."""

import jax
import numpy as np


def one_batch(task, examples):
    return jax.tree.map(lambda leaf: leaf[0, 0], task.collate(np.asarray(examples)[None, None]))


def batch_loss(task, examples, key):
    """Return the loss as a function of the parameters, summed over any microbatches."""
    batch = one_batch(task, examples)
    microbatches = [task.take_microbatch(batch, index) for index in range(int(task.count_microbatches(batch)))]
    return lambda params: sum(task.loss(params, task.data, each, key) for each in microbatches)
