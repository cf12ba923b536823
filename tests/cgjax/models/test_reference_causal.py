"""Pythia, Qwen 2.5 and Llama 3.1 against transformers, on small models that transformers itself draws and saves."""

import json
import shutil

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import cgjax
from cgjax.commands.export import export
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.models.weights import links
from tests.support.builders import relative_error
from tests.support.language_models import save_language_model
from tests.support.saved_models import built, keep, rows, run

pytestmark = pytest.mark.reference

SIZES = {
    "vocab_size": 300,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
    "max_position_embeddings": 64,
    "eos_token_id": 0,
}
# Of each head's eight rotations, this keeps one, blends one and slows six.
SCALING = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
MODELS = {
    "Pythia": ("gpt_neox", {"rotary_pct": 0.25, "rotary_emb_base": 50}),
    "sequential NeoX": ("gpt_neox", {"rotary_pct": 0.5, "use_parallel_residual": False, "tie_word_embeddings": True}),
    "Qwen 2.5": ("qwen2", {"num_key_value_heads": 1, "rope_theta": 1e6, "tie_word_embeddings": True}),
    "Llama 3.1": ("llama", {"num_key_value_heads": 1, "rope_scaling": {"rope_type": "llama3", **SCALING}}),
}
SOURCE, TARGET = list(range(5, 25)), [30, 31, 32, 0]


def save_theirs(folder, style, options):
    """Return a model of which no parameter is zero or one, and save it with a tokenizer."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    config = AutoConfig.for_model(style, **json.loads(json.dumps(SIZES | options)))
    theirs = AutoModelForCausalLM.from_config(config).eval()
    for parameter in theirs.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    theirs.save_pretrained(folder / "model")
    shutil.copy(save_language_model(folder / "other", style, ["a b c"]) / "tokenizer.json", folder / "model")
    return theirs


@pytest.mark.parametrize("name", MODELS)
def test_logits_gradients_states_and_an_export_are_those_of_transformers(tmp_path, name):
    import torch
    from transformers import AutoModelForCausalLM

    style, options = MODELS[name]
    theirs, tokens = save_theirs(tmp_path, style, options), torch.tensor([SOURCE + TARGET[:-1]])
    output = theirs(tokens, output_hidden_states=True)
    expected = output.logits[0, -len(TARGET) :]
    torch.nn.functional.cross_entropy(expected, torch.tensor(TARGET), reduction="sum").backward()

    family = open_model(Model(name=str(tmp_path / "model")))
    network, params = built(family)
    inputs = rows(SOURCE), rows([0, *TARGET[:-1]])

    def loss(params):
        variables = {"params": params}
        losses = network.apply(variables, *inputs, np.array([TARGET]), method="losses")
        return losses.sum(), (network.apply(variables, *inputs), network.hidden_states(variables, *inputs))

    gradients, (logits, states) = jax.jit(jax.grad(loss, has_aux=True))(params)
    np.testing.assert_allclose(logits[0], expected.detach(), atol=1e-4, rtol=1e-4)
    for ours, layer in zip(states.target, output.hidden_states, strict=True):
        np.testing.assert_allclose(ours, layer[:, -len(TARGET) :].detach(), atol=1e-4, rtol=1e-4)
    layout = family.transformers_format(network.arch, flatten_dict(gradients, sep="/"))
    found = links.to_tensors(layout.links, layout.params)
    found = {tensor.replace("embed_out", "lm_head"): gradient for tensor, gradient in found.items()}
    assert relative_error(found, {tensor: each.grad.numpy() for tensor, each in theirs.named_parameters()}) < 1e-4

    run(export, keep(tmp_path / "store", family.location).store, "--out", tmp_path / "exported")
    assert torch.equal(AutoModelForCausalLM.from_pretrained(tmp_path / "exported").eval()(tokens).logits, output.logits)

    # Published configs have the older names of the rotary options, which transformers no longer writes.
    (tmp_path / "model/config.json").write_text(json.dumps({"model_type": style} | SIZES | options))
    assert open_model(Model(name=str(tmp_path / "model"))).fit([], {})[1] == network.arch


def test_an_output_stops_at_any_end_token(tmp_path):
    import tokenizers
    import torch

    theirs = save_theirs(tmp_path, *MODELS["Pythia"])
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "model/tokenizer.json"))
    prompt = torch.tensor([tokenizer.encode("a b c\n").ids])
    output = theirs.generate(prompt, max_new_tokens=8, do_sample=False)[0, prompt.shape[1] :].tolist()
    second_end = output[3]
    assert len(output) == 8
    assert second_end not in output[:3]
    config = tmp_path / "model/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"eos_token_id": [0, second_end]}))

    store = keep(tmp_path / "store", str(tmp_path / "model")).store
    assert cgjax.load_model(store).predict(["a b c"]) == [" ".join(tokenizer.decode(output[:3]).split())]
    run(export, store, "--out", tmp_path / "exported")
    assert json.loads((tmp_path / "exported/config.json").read_text())["eos_token_id"] == [0, second_end]
