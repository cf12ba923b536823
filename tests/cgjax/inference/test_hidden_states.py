"""A saved model's hidden states, example by example."""

from functools import partial

import jax
import numpy as np
import pytest

import cgjax
from cgjax.errors import InputError
from cgjax.inference import predictions
from tests.support.saved_models import EXAMPLES, SOURCES, keep, keep_t5

TARGETS = [example.target for example in EXAMPLES]


def test_the_last_states_give_the_greedy_output_whatever_shares_their_call(tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "STATE_TOKENS", 70)
    saved = keep(tmp_path, "tiny", layers=1, width=8, heads=2)
    model = cgjax.load_model(saved.store)
    for source, states in zip(SOURCES, model.hidden_states(SOURCES), strict=True):
        assert [layer.shape for layer in states.source] == [(len(source.split()) + 1, 8)] * 2
        assert "".join(states.source_tokens).split() == source.split()
        logits = saved.model.apply({"params": saved.params}, states.target[-1][None], method="logits")
        assert [saved.tokenizer.pieces[token] for token in np.argmax(logits[0], -1)] == states.target_tokens
    with pytest.raises(InputError, match="3 sources and 1 targets"):
        model.hidden_states(SOURCES, "a")
    with pytest.raises(InputError, match="'z'"):
        model.hidden_states("a", "z")


@pytest.mark.reference
def test_t5s_states_are_transformers(tmp_path):
    import torch
    from transformers import T5ForConditionalGeneration

    from cgjax.commands.export import export
    from tests.support.saved_models import run

    saved = keep_t5(tmp_path)
    run(export, saved.store, "--out", tmp_path / "exported")
    theirs = T5ForConditionalGeneration.from_pretrained(tmp_path / "exported").eval()
    found = cgjax.load_model(saved.store).hidden_states(SOURCES, TARGETS)
    for states, example in zip(found, EXAMPLES, strict=True):
        source, target = (torch.tensor([ids]) for ids in saved.tokenizer.encode(example[:2]))
        with torch.no_grad():
            output = theirs(source, labels=target, output_hidden_states=True)
        expected = [layer[0].numpy() for layer in (*output.encoder_hidden_states, *output.decoder_hidden_states)]
        jax.tree.map(partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4), states.source + states.target, expected)
