"""Saves untrained models as a launch would, and runs a command on them in this process."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from typer.testing import CliRunner

from cganalysis.commands.shared.app import new_app
from cganalysis.store import layout
from cgjax.data.benchmark import Benchmark, Example
from cgjax.data.dataset import Dataset
from cgjax.inference import saved_model
from cgjax.models.packed_tokens import PackedTokens
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from tests.support.t5x import save_t5x, t5x_target

RUN = "0123456789abcdef-42"
EXAMPLES = [Example("a b", "{ b a }"), Example("c a b b", "{ c }"), Example("b", "a")]
SOURCES = [example.source for example in EXAMPLES]
MICRO = """
from cgjax.models.architecture import Architecture
ARCHITECTURE = Architecture(
    width=8, heads=2, head_width=4, hidden=8, encoder_layers=1, decoder_layers=1, max_length=12, tied=False
)
"""
ALWAYS_B = """
from cgjax.models.transformer import Transformer
class Stubborn(Transformer):
    def logits(self, x):
        return super().logits(x).at[..., 3].set(1e9)
"""


class Braces(Benchmark):
    escapes = {"{": "[", "}": "]"}  # noqa: RUF012


def run(command, *arguments):
    app = new_app()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rows(tokens):
    return PackedTokens(np.array([tokens]), np.zeros((1, len(tokens)), int), np.arange(len(tokens))[None])


def keep(store, name, **settings):
    """Keep a model's first weights as if a run had ended with them."""
    family, splits = open_model(Model(name=str(name), **settings)), {"train": EXAMPLES, "gen": EXAMPLES}
    workload = Seq2SeqWorkload.of(Dataset("micro", splits, np.arange(len(EXAMPLES)), Braces()), family)
    tokenizer = workload.corpus.tokenizer
    model, params = family.build(workload.arch, jnp.float32, tokenizer)
    if params is None:
        rng, shapes = np.random.default_rng(1), jax.eval_shape(model.init, jax.random.key(0), rows([0]), rows([0]))
        params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype("f"), shapes["params"])
    (folder := store / layout.WEIGHTS / RUN).mkdir(parents=True)
    (store / layout.MARKER).write_text('{"format_version": 1}')
    saved_model.write(folder, workload, params)
    return SimpleNamespace(store=store, folder=folder, model=model, params=params, tokenizer=tokenizer)


def keep_t5(folder):
    return keep(folder / "store", save_t5x(folder / "t5x", t5x_target(gated=True)))


def built(family):
    """The family's network and pretrained parameters, for a data set with no text."""
    tokenizer, arch = family.fit([], {})
    return family.build(arch, jnp.float32, tokenizer)


def model_file(folder, text):
    (folder / "micro.py").write_bytes(text.encode())
    return folder / "micro.py"
