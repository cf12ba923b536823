"""A task's loss on some examples, summed over any microbatches, without the engine."""

from functools import partial

import jax
import numpy as np


def one_batch(task, examples):
    return jax.tree.map(lambda leaf: leaf[0, 0], task.collate(np.asarray(examples)[None, None]))


def batch_loss(task, params, examples):
    return jax.jit(partial(_add_losses, task))(params, task.data, _microbatches(task, examples))


def loss_and_gradients(task, params, examples):
    return jax.jit(jax.value_and_grad(partial(_add_losses, task)))(params, task.data, _microbatches(task, examples))


def _microbatches(task, examples):
    batch = one_batch(task, examples)
    return [task.take_microbatch(batch, index) for index in range(int(task.count_microbatches(batch)))]


def _add_losses(task, params, data, microbatches):
    return sum(task.loss(params, data, each, jax.random.key(0)) for each in microbatches)
