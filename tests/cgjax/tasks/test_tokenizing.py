"""Text survives the tokenizer, or the launch is refused."""

import json

import numpy as np
import pytest
from pydantic import ValidationError

import cganalysis
from cgjax.commands.predict import predict
from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.text.tokenizer import fit_pattern_tokenizer
from tests.support.saved_models import MICRO, run
from tests.support.t5x import save_t5x, t5x_target


def workload(pairs, **model):
    examples = [Example(*pair, "", "rows.tsv", line) for line, pair in enumerate(pairs, start=1)]
    dataset = Dataset("rows", {"train": examples[1:], "gen": examples[:1]}, np.arange(len(pairs) - 1))
    return Seq2SeqWorkload.of(dataset, open_model(Model(**model)))


def round_trips(corpus):
    read = [
        tuple(corpus.tokenizer.decode(side.row(n)) for side in (corpus.source, corpus.target))
        for n in range(len(corpus.examples))
    ]
    return read == [example[:2] for example in corpus.examples]


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    return str(save_t5x(tmp_path_factory.mktemp("t5") / "t5x", t5x_target(gated=False)))


@pytest.mark.parametrize("vocabulary", ["full", "task"])
def test_missing_characters_get_stand_ins_and_another_identity(t5, vocabulary):
    plain = workload([("a", "b"), ("b", "a")], name=t5, vocabulary=vocabulary)
    assert plain.hashes == plain.family.hashes
    for pairs in [("a", "a ~"), ("b", "a")], [("я", "a"), ("ю", "b")]:
        mended = workload(pairs, name=t5, vocabulary=vocabulary)
        assert round_trips(mended.corpus)
        assert mended.hashes != plain.hashes


def test_a_script_with_more_characters_than_stand_ins_is_refused(t5):
    script = [chr(0x4E00 + n) for n in range(60)]
    with pytest.raises(InputError, match=r"rows\.tsv, line \d+: .* cannot tell them apart.*from scratch"):
        workload([(each, "a") for each in script], name=t5)
    with pytest.raises(InputError, match="cannot write"):
        workload([("a", each) for each in script], name=t5)
    assert round_trips(workload([(each, "a") for each in script], name="tiny").corpus)


def test_words_that_each_occur_once_need_other_tokens():
    pairs = [(f"{a}+{b}", f"={a}{b}.") for a in range(5) for b in range(5)]
    with pytest.raises(InputError, match=r"model\.tokens"):
        workload(pairs, name="tiny")
    assert round_trips(workload(pairs, name="tiny", tokens=r"\d+").corpus)
    assert round_trips(workload([(source, f"is {target}") for source, target in pairs], name="tiny").corpus)


@pytest.mark.parametrize("source", ["{}+{}", "{0}+{1} {1}+{0}"])
def test_evaluation_sources_with_no_word_of_the_pools_need_other_tokens(source):
    def sums(seconds):
        return [Example(source.format(a, b), str(a + b)) for a in range(10) for b in seconds]

    dataset = Dataset("sums", {"train": sums(range(10, 18)), "gen": sums([18])}, np.arange(80))
    with pytest.raises(InputError, match=r"10 of 10 .*model\.tokens = 'characters'"):
        Seq2SeqWorkload.of(dataset, open_model(Model(name="tiny")))
    assert round_trips(Seq2SeqWorkload.of(dataset, open_model(Model(name="tiny", tokens="characters"))).corpus)


@pytest.mark.parametrize("pattern", [".", r"\w+", "<[^>]*>", "a*", "(a)(b)?", r"(?i)A\s"])
def test_any_pattern_keeps_any_text(pattern):
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("ab <>\n\té"), 12)) for _ in range(50)]
    tokenizer = fit_pattern_tokenizer(texts, pattern)
    assert [tokenizer.decode(np.array(ids)) for ids in tokenizer.encode(texts)] == texts


@pytest.mark.parametrize("tokens", ["chars", "(", ""])
def test_a_misspelt_value_is_no_pattern(tokens):
    with pytest.raises(ValidationError, match=r"model\.tokens"):
        Model(name="tiny", tokens=tokens)


@pytest.mark.slow
def test_characters_are_learned_scored_on_each_set_and_predicted_with_their_layout(study, tmp_path):
    rows = [{"source": "in", "target": "a:\n  b"}, {"source": "out", "target": "a:\nb"}]
    files = {"train": rows, "gen": rows, "gen long": [rows[0] | {"target": "a:\n b"}], "test": rows[1:]}
    for name, own in files.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, own)))
    (tmp_path / "micro.py").write_text(MICRO.replace("width=8", "width=16", 1))
    (tmp_path / "g.toml").write_text(
        'seeds = [1]\nmodel = {name = "micro.py", tokens = "characters"}\n'
        'data = {train = "train.jsonl", eval = ["gen.jsonl", "gen long.jsonl", "test.jsonl"], overlap = "keep"}\n'
        "train = {updates = 300, batch_size = 2, learning_rate = 0.02, warmup = 5, dropout = 0.0}"
    )
    done = study.command("launch", "--grid", tmp_path / "g.toml", "--out", out := tmp_path / "out", "--keep-weights")
    assert done.returncode == 0, done.stderr
    store = cganalysis.open_store(out)
    ((name, *scores),) = store.results()[["run", "em", "gen_long_em", "eval_test_em"]].to_numpy()
    assert scores == [1, 0, 1]
    assert store.examples(name)["prediction"].tolist() == [row["target"] for row in rows]
    assert json.loads(run(predict, out, "in", "--json").stdout)["prediction"] == "a:\n  b"
