"""Each key of config.json that changes the computation is used as transformers uses it, or refused by name."""

import json
import shutil

import jax
import numpy as np
import pytest

from cgjax.commands.export import export
from cgjax.errors import InputError
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from tests.support.language_models import CONFIGS, save_language_model
from tests.support.saved_models import built, keep, keep_t5, rows, run

SOURCE, TARGET = [5, 9, 4, 7, 1], [0, 3, 4, 5]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    run(export, keep_t5(folder).store, "--out", folder / "t5")
    for style in CONFIGS:
        save_language_model(folder / style, style, ["a b c"])
    return folder


@pytest.fixture
def changed(folders, tmp_path):
    def changed(style, changes, **settings):
        folder = shutil.copytree(folders / style, tmp_path / "model")
        config = json.loads((folder / "config.json").read_text())
        config.pop("dense_act_fn", None)
        (folder / "config.json").write_text(json.dumps(config | changes))
        return open_model(Model(name=str(folder), **settings))

    return changed


@pytest.mark.parametrize(
    ("style", "key", "value"),
    [
        ("t5", "decoder_start_token_id", 2),
        ("t5", "eos_token_id", 2),
        ("t5", "eos_token_id", [1, 2]),
        ("t5", "eos_token_id", []),
        ("t5", "dense_act_fn", "mish"),
        ("t5", "feed_forward_proj", "gated-mish"),
        ("t5", "quantization_config", {"load_in_8bit": True}),
        ("t5", "auto_map", {"AutoModel": "own.Model"}),
        ("t5", "num_attention_heads", 7),
        ("t5", "initializer_factor", 0.5),
        ("gpt2", "eos_token_id", []),
        ("gpt2", "num_attention_heads", 4),
        ("llama", "eos_token_id", None),
        ("llama", "is_causal", False),
        ("llama", "layer_types", ["full_attention", "sliding_attention"]),
        ("llama", "rope_scaling", "linear"),
        ("llama", "rope_parameters", {"full_attention": {"rope_theta": 5}}),
        ("llama", "intermediate_size", None),
        ("llama", "partial_rotary_factor", 0.5),
        ("llama", "rope_scaling", {"rope_type": "llama3", "factor": 8}),
        ("gpt_neox", "attention_bias", False),
        ("gpt_neox", "rope_scaling", {"type": "linear", "factor": 2}),
        ("qwen2", "use_sliding_window", True),
        ("qwen2", "num_key_value_heads", None),
    ],
)
def test_a_key_that_cannot_be_followed_is_refused_by_name(changed, style, key, value):
    with pytest.raises(InputError, match=key):
        changed(style, {key: value}, pretrained=False).fit([], {})


def test_examples_must_fit_in_a_sliding_window(changed):
    assert changed("llama", {"sliding_window": 20}).fit([], {})[1].max_length == 20


def test_qwens_window_is_switched_off(changed):
    assert changed("qwen2", {"sliding_window": 20, "use_sliding_window": False}).fit([], {})[1].max_length == 64


def test_every_end_token_ends_an_output_and_only_several_make_a_new_run(changed):
    family = changed("llama", {"eos_token_id": [0, 7, 0]})
    tokenizer, _ = family.fit([], {})
    assert (tokenizer.ends, bool(family.revisions)) == ((0, 7), True)


USED = [
    ("t5", {"dense_act_fn": "gelu_new", "is_gated_act": True, "eos_token_id": [1]}, False),
    ("t5", {"dense_act_fn": "relu"}, True),
    ("t5", {"dense_act_fn": "gelu"}, True),
    ("t5", {"feed_forward_proj": "gated-silu"}, False),
    ("t5", {"feed_forward_proj": "relu", "is_gated_act": True}, True),
    ("llama", {"rope_theta": 3.0, "rope_scaling": None}, False),
    ("llama", {"rope_theta": 3.0, "rope_scaling": {"rope_type": "default", "rope_theta": 3.0}}, False),
    ("llama", {"rope_theta": 500.0, "rope_parameters": {"rope_theta": 3.0}}, False),
    ("llama", {"rope_theta": 500.0, "rope_scaling": {"rope_type": "default", "rope_theta": 3.0}}, True),
    ("llama", {"rope_parameters": {"rope_theta": 3.0}, "rope_scaling": {"type": "default"}}, True),
    ("llama", {"eos_token_id": [0]}, False),
]


@pytest.mark.parametrize(("style", "changes", "revised"), USED)
def test_only_a_model_that_was_misread_has_a_revision(changed, style, changes, revised):
    assert bool(changed(style, changes).revisions) == revised


@pytest.mark.reference
@pytest.mark.parametrize(("style", "changes"), [case[:2] for case in USED])
def test_the_logits_are_those_of_transformers_and_an_export_keeps_them(changed, tmp_path, style, changes):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    family = changed(style, changes)
    model, params = built(family)
    found = jax.jit(model.apply)({"params": params}, rows(SOURCE), rows(TARGET))
    run(export, keep(tmp_path / "store", family.location).store, "--out", tmp_path / "exported")
    for folder in (family.location, tmp_path / "exported"):
        if style == "t5":
            theirs = AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
            expected = theirs(torch.tensor([SOURCE]), decoder_input_ids=torch.tensor([TARGET])).logits
        else:
            theirs = AutoModelForCausalLM.from_pretrained(folder).eval()
            expected = theirs(torch.tensor([SOURCE + TARGET[1:]])).logits[:, -len(TARGET) :]
        np.testing.assert_allclose(found, expected.detach(), atol=1e-4)
