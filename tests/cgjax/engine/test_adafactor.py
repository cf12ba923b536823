"""Adafactor trains each of attention's projections as the array of its own that it is in T5X and transformers."""

import jax
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

from cgjax.engine.optimizers.registry import Optimizer
from cgjax.engine.recipe import BatchOrder
from cgjax.models.architecture import FUSED_PROJECTIONS, Architecture
from cgjax.models.weights import conversion, links
from cgjax.planning.prepare import prepare
from tests.support.builders import RECIPE, make_task, manifest, relative_error, scan_corpus, trained
from tests.support.grids import BASE, load
from tests.support.language_models import save_language_model

ADAFACTOR = Optimizer("adafactor")


@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    [("kernel", (128, 130), 1), ("bias", (5,), 0), ("lora_a", (6, 2), 1), ("lora_b", (1, 2, 6), 0)],
)
def test_a_fused_parameter_steps_as_its_arrays_would(name, shape, axis):
    random = np.random.default_rng(0)
    params, gradients = ([random.normal(0, std, shape).astype("f") for std in (0.01, 0.1, 1)] for _ in range(2))

    def fuse(arrays):
        return {"encoder": {"attention": {"query_key_value": {name: np.concatenate(arrays, axis)}}}}

    def step(optimizer, gradients, params):
        return jax.jit(lambda: optimizer.update(gradients, optimizer.init(params), params)[0])()

    found = step(ADAFACTOR.make_rule(0.1, 0.0, FUSED_PROJECTIONS).build(), fuse(gradients), fuse(params))
    assert relative_error(found, fuse(step(optax.adafactor(0.1), gradients, params))) < 1e-5


@pytest.mark.reference
def test_every_tensor_of_a_t5_moves_as_in_transformers():
    import torch
    from transformers import T5Config, T5ForConditionalGeneration
    from transformers.optimization import Adafactor

    from tests.support.peer import padded

    corpus, updates = scan_corpus(), 4
    arch = Architecture(128, 2, 64, 128, 1, 1, vocab_size=len(corpus.tokenizer.pieces))
    torch.manual_seed(0)
    theirs = T5ForConditionalGeneration(T5Config(**conversion.transformers_config(arch), dropout_rate=0.0))
    start = {name: tensor.detach().numpy().copy() for name, tensor in theirs.named_parameters()}
    task = make_task(corpus, arch, params=conversion.convert(arch, start)[1])
    ours = trained(task, [1], updates=updates, optimizer=ADAFACTOR, weight_decay=0.0, clip=0.0).params()[0]
    ours = conversion.transformers_format(arch, flatten_dict(ours, sep="/"))

    optimizer = Adafactor(theirs.parameters(), lr=1.0, relative_step=False)
    # T5X and optax factor only a matrix with two sides of 128 or more, and transformers factors all.
    optimizer._get_options = lambda _, shape: (len(shape) == 2 and min(shape) >= 128, False)
    batches = BatchOrder(manifest(task, 1), 1, RECIPE.batch_size).batches(0, updates)
    for batch, rate in zip(batches, RECIPE.learning_rates(np.arange(updates)), strict=True):
        theirs(**padded(corpus, batch)).loss.backward()
        optimizer.param_groups[0]["lr"] = float(rate)
        optimizer.step()
        optimizer.zero_grad()
    found = links.to_tensors(ours.links, ours.params)
    errors = {
        name: relative_error(found[name] - start[name], tensor.detach().numpy() - start[name])
        for name, tensor in theirs.named_parameters()
    }
    assert max(errors.values()) < 0.01, errors


@pytest.mark.parametrize(
    ("model", "optimizer", "revised"),
    [
        ("tiny", "adafactor", True),
        ("bert-tiny", "adafactor", True),
        ("tiny", "adamw", False),
        ("lstm", "adafactor", False),
        ("gpt2", "adafactor", False),
    ],
)
def test_only_runs_with_fused_projections_have_a_new_identity(tmp_path, model, optimizer, revised):
    if model == "gpt2":
        model = save_language_model(tmp_path / "model", model, ["a b c d"])
    (tmp_path / "a.tsv").write_text("a b\tb\nc b\td\n")
    files = [f"data.{key}={tmp_path / 'a.tsv'}" for key in ("train", "eval")]
    settings = ["data.overlap=keep", f"model.name={model}", f"train.optimizer={optimizer}"]
    (cell,) = prepare(load(tmp_path, BASE, overrides=[*files, *settings]))
    assert cell.hashes.keys() - {"data", "model"} == ({"revisions"} if revised else set())
