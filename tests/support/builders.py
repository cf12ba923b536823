"""Small tasks and plain, slow implementations to compare the fast ones with."""

from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np

from cgjax.data import scan
from cgjax.engine.block import Lane
from cgjax.engine.compiling import COMPILER_OPTIONS
from cgjax.engine.group import Group
from cgjax.engine.mesh import make_mesh
from cgjax.engine.recipe import Recipe
from cgjax.models.architecture import Architecture
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.transformer import Transformer
from cgjax.selection.manifest import choose
from cgjax.selection.settings import Select
from cgjax.tasks.seq2seq.budget import Budget
from cgjax.tasks.seq2seq.task import Seq2Seq
from cgjax.tasks.workload import EvalSets
from cgjax.text.corpus import Corpus
from cgjax.text.packing import BatchShapes
from cgjax.text.tokenizer import START, fit_word_tokenizer

MICRO = Architecture(width=32, heads=2, head_width=16, hidden=48, encoder_layers=1, decoder_layers=1)
RECIPE = Recipe(
    updates=10,
    batch_size=8,
    learning_rate=3e-3,
    warmup=2,
    schedule="constant",
    weight_decay=0.01,
    clip=1.0,
    curve_points=0,
    patience=None,
)


def word_corpus(dataset):
    texts = (text for split in dataset.splits.values() for example in split for text in example[:2])
    return Corpus.of(dataset, fit_word_tokenizer(texts))


@cache
def scan_corpus():
    return word_corpus(scan.load("simple").hold_out(32))


def make_task(corpus, arch, *, params=None, dropout=0.0, batch_size=8, limit=32, dtype=jnp.float32, compact=False):
    arch = arch.with_vocabulary(len(corpus.tokenizer.pieces))
    shapes = BatchShapes(corpus.sizes[corpus.dataset.pool], batch_size, arch, compact=compact)
    model = Transformer(arch, dtype)
    sets = EvalSets.of(corpus.dataset, limit)
    return Seq2Seq(corpus, model, sets, Budget(512, 2048, 16, 16, 1e9), params, shapes, dropout)


def scores_of(outcome, name="gen"):
    """One set of a sequence-to-sequence outcome, with each score as an attribute and the predictions as text."""
    scored = outcome.sets[name]
    predictions = scored.details["predictions"].tobytes().decode().splitlines()
    return SimpleNamespace(
        **scored.metrics, loss=scored.loss, tokens=scored.tokens, cut=scored.details["cut"], predictions=predictions
    )


def manifest(task, seed, n_unique=50):
    return choose(task.corpus.dataset, Select(n_unique=n_unique), seed).rows


def make_group(task, seeds, *, device=0, chunk=5, n_unique=50, snapshot=None, together=False, **recipe):
    """With `together`, the lanes share each call, as on an accelerator."""
    lanes = [Lane(seed, manifest(task, seed, n_unique), replace(RECIPE, **recipe)) for seed in seeds]
    return Group(
        task,
        lanes,
        make_mesh([jax.devices()[device]]),
        chunk,
        snapshot,
        lanes_per_block=len(lanes) if together else None,
    )


def trained(task, seeds, **options):
    group = make_group(task, seeds, **options)
    list(group.train())
    return group


def lane_params(group, lane=0):
    return jax.tree.map(np.array, group.params()[lane])


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def relative_error(found, expected):
    found, expected = (flat(tree).astype(np.float64) for tree in (found, expected))
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def padded_rows(sequences, length=None):
    """One sequence a row."""
    places = np.arange(length or max(map(len, sequences)))
    real = places < np.array([len(sequence) for sequence in sequences])[:, None]
    tokens = np.zeros(real.shape, np.int32)
    tokens[real] = np.concatenate(sequences)
    return PackedTokens(tokens, np.where(real, 0, -1), np.where(real, places, 0))


def teacher_forced(corpus, examples):
    """The padded source, the decoder's inputs, and the gold."""
    targets = [corpus.target.row(example) for example in examples]
    source = padded_rows([corpus.source.row(example) for example in examples])
    return (source, padded_rows([[START, *target[:-1]] for target in targets]), padded_rows(targets))


def plain_greedy(task, params, examples, limits):
    """Greedy decoding with no cache and no knowledge of the gold: a whole forward pass for each token."""
    end = task.corpus.tokenizer.end
    source = padded_rows([task.corpus.source.row(example) for example in examples])
    inputs = padded_rows([[START] * (max(limits) + 1)] * len(examples))

    @partial(jax.jit, compiler_options={"xla_backend_optimization_level": 2} | COMPILER_OPTIONS["cpu"])
    def choose(params, source, inputs, place):
        return task.model.apply({"params": params}, source, inputs)[:, place].argmax(-1)

    for place in range(max(limits)):
        inputs.tokens[:, place + 1] = choose(params, source, inputs, place)
        if (inputs.tokens[:, 1 : place + 2] == end).any(-1).all():
            break
    outputs = [row[1 : limit + 1] for row, limit in zip(inputs.tokens, limits, strict=True)]
    return [output[: np.argmax(np.append(output, [end]) == end)] for output in outputs]


@contextmanager
def compilations():
    """Yields the names of the programs that are compiled meanwhile, on any thread."""
    names = []

    def note(event, seconds, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
