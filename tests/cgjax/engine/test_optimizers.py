"""The optimizers, accumulation and label smoothing, through the engine."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from cgjax.config.settings import Train
from cgjax.engine.block import Lane
from cgjax.engine.group import Group
from cgjax.engine.mesh import make_mesh
from cgjax.engine.optimizers.registry import OPTIMIZERS, Optimizer, OptimizerEntry
from cgjax.engine.optimizers.rule import UpdateRule
from cgjax.engine.recipe import BatchOrder
from cgjax.engine.task import Task
from cgjax.models.kernels.output import smoothed_cross_entropy
from tests.support.builders import RECIPE, relative_error

RANDOM = np.random.default_rng(0)
INPUTS, LABELS = RANDOM.normal(size=(40, 128)).astype("f"), RANDOM.integers(0, 130, 40)
START = {"kernel": RANDOM.normal(0, 0.1, (128, 130)).astype("f"), "bias": RANDOM.normal(0, 0.1, 130).astype("f")}


class Classifier(Task):
    """Its matrix is large enough for Adafactor to factor."""

    data, pretrained = (INPUTS, LABELS), START

    def collate(self, examples):
        return examples

    def loss(self, params, data, batch, key, bf16_params, rows):
        own = rows.take(batch)
        losses = smoothed_cross_entropy(data[0][own] @ params["kernel"] + params["bias"], data[1][own], 0.2)
        return jnp.where(own >= 0, losses, 0).sum() * rows.stride / len(batch)


TASK = Classifier()


def recipe_of(name, accumulate=1):
    return replace(RECIPE, batch_size=7, weight_decay=0.1, optimizer=Optimizer(name, (0.8, 0.95), accumulate))


def learned(recipe, per_run=1):
    group = Group(TASK, [Lane(1, np.arange(40), recipe)], make_mesh(jax.devices()[:per_run], per_run), 5)
    list(group.train())
    return jax.tree.map(np.subtract, group.params()[0], START)


@pytest.mark.parametrize("name", ["adamw", "adafactor"])
def test_accumulation_and_sharing_equal_the_whole_batch(name):
    assert relative_error(learned(recipe_of(name, accumulate=3), per_run=2), learned(recipe_of(name))) < 1e-4


@pytest.mark.parametrize("name", ["adamw", "adam"])
def test_adams_steps_are_optaxs_and_an_inactive_one_changes_nothing(name):
    rule = Optimizer(name, (0.8, 0.95)).make_rule(0.01, 0.1)
    step, plain = jax.jit(rule.apply_gradients), rule.build()
    ours = theirs = START, plain.init(START)
    for active in (False, True, True, False, True):
        gradients = {key: RANDOM.normal(size=value.shape).astype("f") for key, value in START.items()}
        ours = step(*ours, gradients if active else jax.tree.map(lambda x: x * np.nan, START), active)
        if active:
            changes, moments = plain.update(gradients, theirs[1], theirs[0])
            theirs = optax.apply_updates(theirs[0], changes), moments
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), ours, theirs)


class SignSGD(UpdateRule):
    def build(self):
        return optax.sign_sgd(self.learning_rate)


def test_a_new_optimizer_is_a_class_and_a_line_in_the_registry(monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "sign", OptimizerEntry(f"{__name__}:SignSGD"))
    train = Train(updates=1, optimizer="sign")
    assert train.weight_decay == 0
    recipe = replace(recipe_of(train.optimizer), updates=1, warmup=0, learning_rate=0.25)
    np.testing.assert_allclose(abs(learned(recipe)["bias"]), 0.25, atol=1e-6)


@pytest.mark.reference
@pytest.mark.parametrize("name", ["adamw", "adam", "adafactor", "sgd"])
def test_each_optimizer_and_label_smoothing_agree_with_pytorch(name):
    import torch
    from transformers.optimization import Adafactor

    recipe, params = recipe_of(name), {key: torch.tensor(value, requires_grad=True) for key, value in START.items()}
    kind, options = {
        "adamw": (torch.optim.AdamW, {"betas": (0.8, 0.95)}),
        "adam": (torch.optim.Adam, {"betas": (0.8, 0.95)}),
        "adafactor": (Adafactor, {"relative_step": False}),
        "sgd": (torch.optim.SGD, {}),
    }[name]
    # transformers scales Adafactor's decay by each array's size too, and optax does not.
    recipe = replace(recipe, weight_decay=0.0) if name == "adafactor" else recipe
    optimizer = kind(params.values(), lr=1.0, weight_decay=recipe.weight_decay, **options)
    batches = BatchOrder(np.arange(40), 1, 7).batches(0, recipe.updates)
    for batch, rate in zip(batches, recipe.learning_rates(np.arange(recipe.updates)), strict=True):
        logits = torch.tensor(INPUTS[batch]) @ params["kernel"] + params["bias"]
        torch.nn.functional.cross_entropy(logits, torch.tensor(LABELS[batch]), label_smoothing=0.2).backward()
        torch.nn.utils.clip_grad_norm_(params.values(), recipe.clip)
        optimizer.param_groups[0]["lr"] = float(rate)
        optimizer.step()
        optimizer.zero_grad()
    expected = {key: value.detach().numpy() - START[key] for key, value in params.items()}
    assert relative_error(learned(recipe), expected) < 1e-3
