"""The keys of the families and of the recipes: what they build, and where they are refused."""

import json

import pytest

from cgjax.config import grid
from cgjax.errors import InputError
from cgjax.models.architecture import PRESETS
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.models.weights import hub
from cgjax.planning.prepare import prepare
from tests.support.language_models import save_language_model


def cells(*settings):
    return [cell.settings for cell in grid.load("smoke", overrides=["select.n_unique=9", *settings]).cells]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["model.name=lstm", "model.heads=2"], "model.heads means nothing with model.name = 'lstm'"),
        (["model.name=t5-small", "model.pretrained=false", "model.lora_rank=2"], "model.lora_rank means nothing"),
        (["model.name=[tiny,gru]", "model.lora_rank=2"], "model.lora_rank means nothing"),
        (["model.name=gpt2", "model.layers=2"], "model.layers means nothing"),
        (["model.attention=true"], "It is for lstm and gru"),
        (["train.teacher_forcing=0.5"], "It is for lstm and gru"),
        (["data.prefix=parse:"], "It is for T5"),
        (["train.optimizer=sgd", "train.betas=[0.9,0.98]"], "with train.optimizer = 'sgd'"),
        (["train.betas=[0.9,1]"], "two numbers from 0 to under 1"),
        (["model.width=30"], "30 does not divide among 4 heads"),
        (["model.width=12", "model.positions=rotary"], "an even width for each head"),
        (["model.positions=alibi"], "model.positions cannot be 'alibi'"),
        (["model.rotary_theta=500"], "model.rotary_theta"),
        (["model.positions=rotary", "model.rotary_theta=1"], "model.rotary_theta"),
        (["model.positions=relative", "model.position_scale=2"], "model.position_scale"),
        (["model.name=decoder", "model.shared_embeddings=true"], "model.shared_embeddings"),
        (["model.name=decoder", "model.positions=rotary", "model.rotary_cross_attention=true"], "rotary_cross_att"),
        (["model.name=gpt2", "model.norm=pre"], "model.norm"),
        (["model.name=lstm", "model.activation=gelu"], "model.activation"),
        (["model.init_scale=0"], "model.init_scale"),
        (["model.embedding_scale=nan"], "model.embedding_scale"),
    ],
)
def test_a_key_that_cannot_apply_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        cells(*settings)


def test_a_key_that_another_model_of_the_sweep_uses_makes_no_further_cell():
    found = cells("model.name=[tiny,lstm]", "model.heads=[2,4]", "train.teacher_forcing=0.5")
    assert [(each.model.name, each.model.heads, each.train.teacher_forcing) for each in found] == [
        ("tiny", 2, 1),
        ("tiny", 4, 1),
        ("lstm", None, 0.5),
    ]


def test_a_key_may_be_for_the_model_that_a_scale_replaces(tmp_path):
    text = (
        'data.name = "scan"\ntrain.updates = 1\nmodel = {name = "gpt2", lora_rank = 2}\nscale.cpu.model.name = "tiny"'
    )
    (tmp_path / "g.toml").write_text(text)
    assert grid.load(str(tmp_path / "g.toml"), "cpu").cells[0].settings.model == Model(name="tiny")


def test_defaults_that_are_spelled_out_are_the_same_cell():
    spelled = "train.optimizer=adamw", "train.betas=[0.9,0.999]", "train.accumulate=1", "train.teacher_forcing=1.0"
    assert cells(*spelled, "model.attention=false") == cells()
    assert [each.train.betas for each in cells("train.betas=[[0.9,0.98],[0,0.5]]")] == ["0.9, 0.98", "0.0, 0.5"]
    assert [each.train.weight_decay for each in cells("train.optimizer=[adamw,adam]")] == [0.01, 0]


def test_the_keys_resize_a_preset():
    _, arch = open_model(Model(name="transformer", layers=3, width=96, heads=6)).fit([], {})
    assert (arch.encoder_layers, arch.decoder_layers, arch.head_width, arch.hidden) == (3, 3, 16, 384)
    assert open_model(Model(name="tiny")).fit([], {})[1] == PRESETS["tiny"].with_vocabulary(2)


def test_accumulation_counts_in_the_batch_and_in_the_exposure():
    settings = "select.n_unique=40", "train.exposure=6", "train.batch_size=4", "train.accumulate=3"
    (cell,) = prepare(grid.load("smoke", overrides=settings))
    assert (cell.recipe.batch_size, cell.recipe.updates, cell.exposure) == (12, 20, 6)


@pytest.mark.parametrize(
    ("style", "option", "named"),
    [
        ("llama", {"rope_scaling": {"rope_type": "llama3"}}, "lacks the key 'rope_scaling.factor'"),
        ("llama", {"rope_parameters": {"rope_type": "yarn"}}, "rope_parameters.rope_type to yarn"),
        ("llama", {"attention_bias": True}, "attention_bias"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt2", {"activation_function": "mish"}, "activation_function to mish"),
        ("gpt2", {"n_embd": None}, "lacks the key 'n_embd'"),
    ],
)
def test_an_unsupported_option_is_refused_by_name_after_fetching_only_the_config(
    tmp_path, monkeypatch, style, option, named
):
    folder, fetched = save_language_model(tmp_path / "model", style, ["a"], **option), set()
    monkeypatch.setattr(hub, "find", lambda _, name, revision: fetched.add((name, revision)) or folder / name)
    with pytest.raises(InputError, match=named):
        open_model(Model(name="someone/model", revision="abc")).fit([], {})
    assert fetched == {("config.json", "abc")}


def test_weights_that_do_not_fit_and_examples_that_are_too_long_together_are_refused(tmp_path):
    folder = save_language_model(tmp_path / "model", "llama", ["a"], num_hidden_layers=1)
    with pytest.raises(InputError, match=r"no place for model\.layers\.1"):
        open_model(Model(name=str(folder))).fit([], {})
    (rows := tmp_path / "rows.tsv").write_text(f"a\tb\n{'x' * 40}\t{'y' * 30}\n")
    settings = [f"data.{key}={json.dumps(str(rows))}" for key in ("train", "eval")]
    settings += [f"model.name={folder}", "model.pretrained=false", "data.overlap=keep", "select.n_unique=1"]
    with pytest.raises(InputError, match=r"line 2: the source and the target have 72 tokens together.* at most 64"):
        prepare(grid.load("smoke", overrides=[*settings, "data.holdout=0"]))
