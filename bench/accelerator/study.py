"""The study that both sides are timed on: a T5's shape with random weights, and one batch of COGS's lengths.

It is made without a grid, so that it needs none of the packages that read one.
"""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from bench import stand_ins
from bench.accelerator.packages import mock_missing
from cgjax.engine.recipe import Recipe

SHAPES = {"t5-small": stand_ins.T5_SMALL, "narrow": stand_ins.NARROW_T5}
BATCH = np.arange(len(stand_ins.COGS_LENGTHS))
"""The examples of every update: one of each length, so that one program is compiled."""
POOL = 1024
DROPOUT = 0.1
RECIPE = Recipe(
    updates=1_000_000,
    batch_size=len(BATCH),
    learning_rate=3e-4,
    warmup=100,
    schedule="constant",
    weight_decay=0.01,
    clip=1.0,
    curve_points=0,
    patience=None,
)


def make_workload(shape: str) -> Any:
    mock_missing()
    from cgjax.data.benchmark import Benchmark, Example
    from cgjax.data.dataset import Dataset
    from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
    from cgjax.text.corpus import Corpus
    from cgjax.text.tokenizer import read_t5_tokenizer

    arch, examples = SHAPES[shape], [Example(*pair) for pair in stand_ins.generate_text(POOL)]
    dataset = Dataset.of(Benchmark(), {"train": examples, "gen": examples[:1]})
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = read_t5_tokenizer(stand_ins.write_tokenizer(Path(folder, "tokenizer.json"), arch.vocab_size), None)
    family = SimpleNamespace(settings=SimpleNamespace(name=shape), build=_build)
    return Seq2SeqWorkload(dataset, family, arch, Corpus.of(dataset, tokenizer), batch_size=len(BATCH))


def make_torch_trainer(shape: str, precision: str, updates: int) -> Any:
    from transformers import T5Config, T5ForConditionalGeneration

    workload = make_workload(shape)
    from bench.interfaces.torch_trainer import TorchTrainer
    from cgjax.models.weights.t5 import transformers_config
    from tests.support.peer import Peer, padded

    model = T5ForConditionalGeneration(T5Config(**transformers_config(workload.arch), dropout_rate=DROPOUT))
    return TorchTrainer(Peer(model, RECIPE, precision), padded, workload, np.tile(BATCH, (updates, 1)))


def _build(arch: Any, dtype: Any, _tokenizer: Any) -> tuple[Any, Any]:
    """Return the network and its weights. They are drawn on the host, which saves compiling a program for that."""
    import jax

    from cgjax.models.packed_tokens import PackedTokens
    from cgjax.models.transformer import Transformer

    model, token = Transformer(arch, dtype), PackedTokens(*np.zeros((3, 1, 1), np.int32))
    shapes, chance = jax.eval_shape(model.init, jax.random.key(0), token, token)["params"], np.random.default_rng(0)
    return model, jax.tree.map(lambda leaf: stand_ins.draw_weights(leaf.shape, chance), shapes)
