"""`predict(beams=...)` against a plain beam search for every family of text, and against transformers."""

from functools import partial

import jax
import numpy as np
import pytest

import cgjax
from cgjax.commands.predict import predict
from cgjax.errors import InputError
from cgjax.text.tokenizer import START
from tests.support.builders import padded_rows
from tests.support.language_models import save_language_model
from tests.support.plain_beams import plain_beam_search
from tests.support.saved_models import SOURCES, keep, run

pytestmark = pytest.mark.filterwarnings("ignore:.*had not ended")
SMALL = {"layers": 2, "width": 8}
FAMILIES = {
    "lstm": {"name": "lstm", **SMALL},
    "gru with attention": {"name": "gru", "attention": True, **SMALL},
    "decoder": {"name": "decoder", "heads": 2, "positions": "rotary", **SMALL},
}
SENTENCES = [
    "The house is wonderful.",
    "A cat that nobody had seen before was sleeping on the stairs",
    "Thanks!",
    "Emma gave the cake to a friend in the garden, and then she left.",
    "What time is it?",
    "The End",
]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_gives_the_outputs_of_a_plain_beam_search(family, tmp_path):
    saved = keep(tmp_path, **FAMILIES[family])
    forward = jax.jit(lambda *rows: jax.nn.log_softmax(saved.model.apply({"params": saved.params}, *rows)))

    def log_probabilities(source, prefixes):
        inputs = [[START, *prefix] for prefix in (prefixes * 3)[:3]]
        steps = forward(padded_rows([source] * 3, 8), padded_rows(inputs, 8))
        return np.asarray(steps)[: len(prefixes), len(prefixes[0])]

    texts = [*SOURCES, "c c", "a", "b a c"]
    searches = (partial(log_probabilities, source) for source in saved.tokenizer.encode_sources(texts))
    outputs = [plain_beam_search(search, 3, 7, saved.tokenizer.ends) for search in searches]
    expected = [saved.tokenizer.decode(np.array(output)) for output in outputs]
    assert run(predict, saved.store, *texts, "--beams", 3, "--max-tokens", 7).stdout.splitlines() == expected
    assert any(expected)


@pytest.mark.parametrize("beams", [0, 2.5, 257, "4"])
def test_a_number_of_beams_that_makes_no_sense_is_refused(tmp_path, beams):
    model = cgjax.load_model(keep(tmp_path, **FAMILIES["lstm"]).store)
    with pytest.raises(InputError, match="beams"):
        model.predict("a", beams=beams)


def generated_by_transformers(name, saved, texts, beams, limit):
    import torch
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

    is_t5 = "t5" in str(name).rpartition("/")[2]
    model = (AutoModelForSeq2SeqLM if is_t5 else AutoModelForCausalLM).from_pretrained(name).eval()
    outputs = []
    for source in saved.tokenizer.encode_sources(texts):
        tokens = torch.tensor([source])
        ids = model.generate(tokens, attention_mask=torch.ones_like(tokens), num_beams=beams, max_new_tokens=limit)[0]
        outputs.append(saved.tokenizer.decode(ids.numpy()[1 if is_t5 else len(source) :]))
    return outputs


@pytest.mark.reference
@pytest.mark.parametrize(("style", "ends"), [("gpt2", 0), ("llama", list(range(0, 300, 12)))])
def test_a_random_causal_model_gives_transformers_outputs(style, ends, tmp_path):
    """With many end tokens, hypotheses finish at every step, so the length penalty and the stopping rule decide."""
    folder = save_language_model(tmp_path / "model", style, SENTENCES, eos_token_id=ends)
    saved, texts = keep(tmp_path / "store", folder), " ".join(SENTENCES).split()[:24]
    model = cgjax.load_model(saved.store)
    expected = generated_by_transformers(folder, saved, texts, 4, 12)
    assert model.predict(texts, 12, beams=4) == expected


@pytest.mark.reference
@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "prefix"), [("google-t5/t5-small", "translate English to German: "), ("distilbert/distilgpt2", "")]
)
def test_a_pretrained_model_gives_transformers_outputs(name, prefix, tmp_path):
    saved, texts = keep(tmp_path, name), [prefix + sentence for sentence in SENTENCES]
    expected = generated_by_transformers(name, saved, texts, 4, 24)
    assert cgjax.load_model(saved.store).predict(texts, 24, beams=4) == expected
