"""Pretrained T5 in cgjax and in transformers, and the comparison of the two."""

from dataclasses import replace

import jax
import numpy as np

from cgjax.data import cogs
from cgjax.models.weights import conversion
from cgjax.models.weights.t5 import TransformersCheckpoint
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import read_t5_tokenizer
from tests.support.builders import (
    RECIPE,
    make_task,
    relative_error,
    teacher_forced,
)

TOLERANCE = 1e-3
SHORT = replace(RECIPE, batch_size=4, learning_rate=3e-4)


def pretrained_task(name, **options):
    model = TransformersCheckpoint(name)
    arch, params = conversion.load(model)
    corpus = Corpus.of(cogs.load("all"), read_t5_tokenizer(model.tokenizer_file, arch.vocab_size))
    return make_task(
        corpus, arch, params=params, batch_size=SHORT.batch_size, compact=jax.default_backend() == "cpu", **options
    )


def reference(name):
    from transformers import T5ForConditionalGeneration

    return T5ForConditionalGeneration.from_pretrained(name, dropout_rate=0.0).eval()


def as_params(arch, named_tensors):
    tensors = {name: tensor.detach().cpu().numpy() for name, tensor in named_tensors}
    return conversion.convert(arch, tensors)[1]


def logit_error(model, params, theirs, corpus, examples):
    import torch

    from tests.support.peer import padded

    source, inputs, _ = teacher_forced(corpus, examples)
    with torch.no_grad():
        expected = theirs(**padded(corpus, examples)).logits.numpy()
    found = np.asarray(jax.jit(model.apply)({"params": params}, source, inputs))
    real = inputs.segments >= 0
    return max(relative_error(found[row, real[row]], expected[row, real[row]]) for row in range(len(examples)))
