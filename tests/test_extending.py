"""The four examples of docs/extending.md work as they are shown."""

import runpy
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.engine.optimizers.registry import OPTIMIZERS, Optimizer, OptimizerEntry
from cgjax.errors import InputError
from cgjax.inference.inputs import choose_strategy
from cgjax.tasks.seq2seq.decoding import EMPTY
from cgjax.tasks.user_metrics import MetricsFile, Reference
from tests.support.manual import blocks


def write_example(folder, name):
    (text,) = [block for block in blocks("extending.md", "python") if name in block]
    path = folder / f"shown_{name.lower()}.py"
    path.write_text(text)
    return str(path)


def test_the_metrics(tmp_path):
    references = [[Reference("", "a b", "")]] * 3
    scores = MetricsFile(Path(write_example(tmp_path, "METRICS"))).score(["a c d", "b a", ""], references)
    assert (scores["same_start"].tolist(), scores["extra_words"].tolist()) == ([1, 0, 0], [1, 0, -2])


def test_the_strategy_is_taken_and_what_is_no_strategy_is_refused(tmp_path):
    kind = runpy.run_path(write_example(tmp_path, "NoRepeats"))["NoRepeats"]
    assert choose_strategy(1, kind()).choose(jnp.array([0.0, 1, 3, 2]), jnp.array([2, EMPTY])) == 3
    for beams, strategy in [(1, kind), (1, "beam"), (2, kind())]:
        with pytest.raises(InputError, match="strategy"):
            choose_strategy(beams, strategy)


def test_the_optimizer(tmp_path, monkeypatch):
    write_example(tmp_path, "Lion")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(OPTIMIZERS, "lion", OptimizerEntry("shown_lion:Lion"))
    rule, params = Optimizer("lion").make_rule(0.1, 0.5), jnp.ones(2)
    updated, _ = rule.apply_gradients(params, rule.build().init(params), jnp.array([3.0, -0.2]), True)
    np.testing.assert_allclose(updated, [0.85, 1.05], rtol=1e-6)


def test_the_benchmark(tmp_path):
    splits = runpy.run_path(write_example(tmp_path, "Doubling"))["Doubling"](longest=2).splits()
    assert [example[:2] for example in splits["train"]] == [("a", "b b"), ("a a", "b b b b")]
    assert len(splits["gen"]) == 5
