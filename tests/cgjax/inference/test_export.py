"""`cgjax export` writes what transformers loads."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from cgjax.commands.export import export
from cgjax.commands.predict import predict
from cgjax.errors import InputError
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.text.tokenizer import START
from tests.support.saved_models import MICRO, SOURCES, built, keep, keep_t5, model_file, rows, run
from tests.support.t5x import save_t5x, t5x_target


class TestExport:
    def test_an_export_is_imported_unchanged(self, tmp_path, tmp_path_factory):
        t5 = keep_t5(tmp_path_factory.mktemp("t5"))
        assert "{ as [" in run(export, t5.store, "--out", tmp_path).stdout
        family = open_model(Model(name=str(tmp_path)))
        model, params = built(family)
        assert model.arch == t5.model.arch
        np.testing.assert_equal(flatten_dict(params), flatten_dict(t5.params))
        with pytest.raises(InputError, match="writes over nothing"):
            run(export, t5.store, "--out", tmp_path)

    def test_only_a_t5_is_exported(self, tmp_path):
        bert = keep(tmp_path / "store", model_file(tmp_path, MICRO.replace("tied=False", "style='bert'")))
        with pytest.raises(InputError, match="is not a T5"):
            run(export, bert.store, "--out", tmp_path / "out")

    @pytest.mark.reference
    @pytest.mark.parametrize("kind", ["1.0", "1.1", "words, untied and scaled", "words, tied and unscaled"])
    def test_transformers_gives_the_same_logits_and_outputs(self, tmp_path, kind):
        import torch
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        if kind.startswith("words"):
            name = model_file(tmp_path, MICRO if "untied" in kind else MICRO.replace("tied", "scale_output"))
        else:
            name = save_t5x(tmp_path / "t5x", t5x_target(gated=kind == "1.1"))
        ours = keep(tmp_path / "store", name)
        run(export, ours.store, "--out", out := tmp_path / "out")
        theirs, report = AutoModelForSeq2SeqLM.from_pretrained(out, output_loading_info=True)
        assert not any(report.values())
        tokenizer = AutoTokenizer.from_pretrained(out)
        ids, inputs = tokenizer(SOURCES[1])["input_ids"], [START, 3, 4, 5]
        assert [ids] == ours.tokenizer.encode(SOURCES[1:2])
        with torch.no_grad():
            expected = theirs(torch.tensor([ids]), decoder_input_ids=torch.tensor([inputs])).logits
        found = jax.jit(ours.model.apply)({"params": ours.params}, rows(ids), rows(inputs))
        np.testing.assert_allclose(found, expected, atol=1e-4)
        # transformers sizes its cache by the encoder's depth, which is too little for this decoder.
        batch = tokenizer(SOURCES, padding=True, return_tensors="pt")
        outputs = theirs.generate(**batch, max_new_tokens=12, use_cache=False)
        texts = tokenizer.batch_decode(outputs, skip_special_tokens=True)
        texts = [" ".join(text.replace("[", "{").replace("]", "}").split()) for text in texts]
        assert run(predict, ours.store, *SOURCES, "--max-tokens", 12).stdout.splitlines() == texts
