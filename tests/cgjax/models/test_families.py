"""The built-in families of text: their settings, their hashes, and a user's model file."""

import jax
import numpy as np
import pytest
from pydantic import ValidationError

from cgjax.commands.export import export
from cgjax.errors import InputError
from cgjax.inference import saved_model
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.text.tokenizer import END, START, UNKNOWN
from tests.support.saved_models import ALWAYS_B, MICRO, SOURCES, built, keep, keep_t5, model_file, rows, run
from tests.support.t5x import PIECES, save_t5x, t5x_logits, t5x_target


class TestSettings:
    def test_random_weights_need_only_the_configuration_and_the_tokenizer(self, tmp_path, tmp_path_factory):
        t5 = keep_t5(tmp_path_factory.mktemp("t5"))
        run(export, t5.store, "--out", tmp_path)
        (tmp_path / "model.safetensors").unlink()
        family = open_model(Model(name=str(tmp_path), pretrained=False))
        tokenizer, arch = family.fit([], {})
        assert (arch, built(family)[1]) == (t5.model.arch, None)
        assert tokenizer.encode(SOURCES) == t5.tokenizer.encode(SOURCES)
        assert set(family.hashes) == {"config.json", "tokenizer.json"}

    def test_a_model_without_weights_is_one_cell_either_way(self):
        assert Model(name="tiny", pretrained=False, vocabulary="task") == Model(name="tiny")

    @pytest.mark.parametrize("gated", [False, True])
    def test_a_cut_vocabulary_keeps_the_logits_of_the_tasks_tokens(self, tmp_path, gated):
        cut = keep(tmp_path / "store", save_t5x(tmp_path / "t5x", target := t5x_target(gated)), vocabulary="task")
        whole = np.array(cut.tokenizer.original_ids)
        assert [PIECES[token] for token in whole] == [*PIECES[:3], "▁a", "▁b", "▁c", "▁[", "▁]"]
        tokens, inputs = cut.tokenizer.encode(SOURCES)[1], [START, 6, 3, 7]
        found = jax.jit(cut.model.apply)({"params": cut.params}, rows(tokens), rows(inputs))[0]
        np.testing.assert_allclose(found, t5x_logits(target, whole[tokens], whole[inputs])[:, whole], atol=1e-4)
        reread = saved_model.SavedModel.read(cut.folder).tokenizer()
        assert reread.encode(["{ c } e"]) == [[6, 5, 7, UNKNOWN, END]]
        with pytest.raises(InputError, match="no longer fits"):
            run(export, cut.store, "--out", tmp_path / "out")

    def test_a_model_file_counts_by_its_text(self, tmp_path):
        texts = MICRO, "\ufeff" + MICRO.replace("\n", "\r\n"), MICRO.replace("hidden=8", "hidden=9")
        first, resaved, changed = (open_model(Model(name=str(model_file(tmp_path, text)))).hashes for text in texts)
        assert first == resaved != changed

    @pytest.mark.parametrize(
        ("text", "message"),
        [
            ("x = 1\n", "does not set ARCHITECTURE"),
            ("x = 1\ny = (\n", "line 2: SyntaxError"),
            (MICRO.replace("heads=2", "heads=0"), "line 3: ValueError: heads is 0"),
            (MICRO.replace("tied=False", "style='gpt'"), "style is 'gpt', but must be one of t5, bert"),
            (MICRO.replace("tied=False", "norm='post'"), "norm is set.*'bert'"),
            (MICRO.replace("tied=False", "style='bert', rotary_theta=0"), "rotary_theta is 0"),
            (MICRO.replace("tied=False", "style='bert', position_scale=-1"), "position_scale is -1"),
            (MICRO + ALWAYS_B + "class Other(Transformer): ...", "several subclasses of Transformer"),
        ],
    )
    def test_a_fault_in_a_model_file_is_named(self, tmp_path, text, message):
        with pytest.raises(InputError, match=rf"micro\.py.*{message}"):
            keep(tmp_path / "store", model_file(tmp_path, text))

    def test_a_missing_model_file(self, tmp_path):
        with pytest.raises(ValidationError, match="does not exist"):
            Model(name=str(tmp_path / "none.py"))
