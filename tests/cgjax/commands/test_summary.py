import json

import pytest

from cgjax.commands.data import data
from cgjax.config import grid
from cgjax.errors import InputError
from cgjax.planning.prepare import prepare
from tests.support.saved_models import run
from tests.support.t5x import save_t5x, t5x_target

TRAIN = "source,target\na b,b a\na b,b a\na b,c\nc,{ c }\n"
EVAL = "a b\tb a\tnear\n\nc\ta\tnear\nd a\ta\tfar\n"


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.csv").write_text(TRAIN)
    (tmp_path / "eval.tsv").write_text(EVAL)
    return tmp_path


def test_the_figures_of_a_small_data_set(files):
    save_t5x(files / "t5x", t5x_target(gated=False))
    arguments = "train.csv", "--eval", "eval.tsv", "--set", "model.name=t5x", "--json"
    (summary,) = json.loads(run(data, *arguments).stdout)
    assert (summary["splits"]["train"]["rows"], summary["splits"]["train"]["overlap_removed"]) == (2, 2)
    (summary,) = json.loads(run(data, *arguments, "--set", "data.overlap=keep").stdout)
    train, gen = summary["splits"]["train"], summary["splits"]["gen"]
    assert (train["rows"], gen["rows"], gen["categories"]) == (4, 3, 2)
    assert train["target_words"] == {"min": 1, "mean": 2.0, "max": 3}
    assert train["duplicates"] == {"count": 1, "first": f"{files / 'train.csv'}, line 3"}
    assert train["conflicts"] == {"count": 1, "first": f"{files / 'train.csv'}, line 4"}
    assert (gen["sources_in_pool"]["count"], gen["examples_in_pool"]["count"]) == (2, 1)
    assert gen["unseen_words"] == {"count": 1, "first": f"{files / 'eval.tsv'}, line 4"}
    (tokenized,) = summary["tokenizers"].values()
    assert tokenized["splits"]["train"]["unwritable"] == {"count": 0, "first": None}
    assert tokenized["splits"]["gen"]["source_tokens"]["max"] == 3


def test_one_file_is_not_compared_with_itself(files):
    printed = run(data, "train.csv").stdout
    assert "train.csv, line 3 is the first that repeats" in printed
    assert "in the pool" not in printed


def test_an_example_past_the_limit_is_reported_and_refused_with_its_line(files):
    (files / "eval.tsv").write_text(EVAL + f"a\t{'b ' * 511}\tfar\na\t{'b ' * 512}\tfar\n")
    (files / "grid.toml").write_text(
        'data = {train = "train.csv", eval = "eval.tsv"}\nmodel.name = "tiny"\ntrain.updates = 1\n'
    )
    (summary,) = json.loads(run(data, "grid.toml", "--json").stdout)
    too_long = summary["tokenizers"]["tiny"]["splits"]["gen"]["too_long"]
    assert too_long == {"count": 1, "first": f"{files / 'eval.tsv'}, line 6"}
    with pytest.raises(InputError, match=r"eval\.tsv, line 6: the target has 513 tokens.*at most 512"):
        prepare(grid.load("grid.toml"))
