"""`cgjax predict` decodes as the model does, and refuses what the model cannot read."""

import json
import shutil

import numpy as np
import pytest

from cgjax.commands.predict import predict
from cgjax.errors import InputError
from cgjax.inference import predictions, saved_model
from cgjax.text.tokenizer import END, START
from tests.support.saved_models import ALWAYS_B, MICRO, RUN, SOURCES, keep, keep_t5, model_file, run
from tests.support.t5x import t5x_logits, t5x_target


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    return keep_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture
def words(tmp_path):
    return keep(tmp_path / "store", model_file(tmp_path, MICRO))


class TestPredict:
    def test_outputs_are_those_of_uncached_greedy_decoding(self, t5, tmp_path, monkeypatch):
        monkeypatch.setattr(predictions, "USUAL_OUTPUT", 2)
        target, sources, expected = t5x_target(gated=True), [*SOURCES, "{ e }", "dab", "e e"], []
        for source in sources:
            ids, output = t5.tokenizer.encode([source])[0], [START]
            while len(output) <= 8 and output[-1] != END:
                output.append(int(t5x_logits(target, ids, output)[-1].argmax()))
            expected.append(
                {"source": source, "prediction": t5.tokenizer.decode(np.array(output)), "cut": output[-1] != END}
            )
        (tmp_path / "new.txt").write_text("\n".join(sources))
        result = run(predict, t5.store, "--input", tmp_path / "new.txt", "--json", "--max-tokens", 8)
        assert [json.loads(line) for line in result.stdout.splitlines()] == expected
        assert len({row["prediction"] for row in expected}) > 2
        assert {row["cut"] for row in expected} == {False, True}
        assert "had not ended after 8 tokens" in result.stderr
        assert "lacks characters" not in result.stderr

    def test_a_file_is_read_in_its_named_encoding(self, words, tmp_path):
        (path := tmp_path / "new.txt").write_text("żółć", encoding="cp1250")
        with pytest.raises(InputError, match="--encoding"):
            run(predict, words.store, "--input", path)
        with pytest.raises(InputError, match="'żółć' is not in this run's vocabulary"):
            run(predict, words.store, "--input", path, "--encoding", "cp1250")

    @pytest.mark.slow
    def test_a_saved_subclass_runs_only_when_it_is_trusted(self, tmp_path):
        stubborn = keep(tmp_path / "store", path := model_file(tmp_path, MICRO + ALWAYS_B))
        path.unlink()
        with pytest.raises(InputError, match="--trust-code"):
            run(predict, stubborn.store, "a")
        assert run(predict, stubborn.folder, "a", "--trust-code", "--max-tokens", 3).stdout == "b b b\n"

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["a", "b aa"], r"input 2: 'aa' is not in this run's vocabulary.*Did you mean 'a'"),
            (["a " * 12], "input 1: the input has 13 tokens, and this model takes at most 12"),
            (["a", "--max-tokens", 13], "Use at most 12"),
            (["a", "--run", "f"], f"no saved model whose name starts with f.*{RUN}"),
            (["a", " "], "Input 2 is empty"),
            ([], "Give the inputs"),
        ],
    )
    def test_bad_input(self, words, arguments, message):
        with pytest.raises(InputError, match=message):
            run(predict, words.store, *arguments)

    def test_a_run_is_chosen_by_its_name(self, words):
        shutil.copytree(words.folder, words.folder.with_name(RUN + "1"))
        with saved_model.opened(str(words.store), RUN) as chosen:
            assert chosen.folder == words.folder
        with pytest.raises(InputError, match="has 2 saved models"):
            run(predict, words.store, "a")

    def test_a_record_need_not_name_its_family(self, t5, tmp_path):
        record = shutil.copytree(t5.folder, tmp_path / "run") / saved_model.RECORD
        fields = json.loads(record.read_text())
        assert fields.pop("family") == "t5"
        record.write_text(json.dumps(fields))
        assert saved_model.SavedModel.read(record.parent).network() == t5.model

    def test_a_later_format_is_refused(self, words):
        (words.folder / saved_model.RECORD).write_text('{"format_version": 2}')
        with pytest.raises(InputError, match="format version 2"):
            run(predict, words.store, "a")
