import json

import numpy as np
import pytest

from cgjax.data import cfq, cfq_files
from cgjax.data.downloads import UNCHECKED
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError
from cgjax.text.tokenizer import read_t5_tokenizer
from tests.support.benchmark_files import CFQ_ENTRIES, CFQ_FILES, tar_of

QUERY = (
    "SELECT count ( * ) WHERE { ?x0 film.actor.film/ns:film.character M1 . ?x0 film.editor.film M0 . "
    "?x0 people.person.gender m_02zsn }"
)
TEXT_FILES = {
    "train/train_encode.txt": "Who edited M0\nDid M1 ' s female actor edit M0\n",
    "train/train_decode.txt": f"SELECT DISTINCT ?x0 WHERE {{ ?x0 a people.person . ?x0 film.editor.film M0 }}\n{QUERY}",
    "test/test_encode.txt": "\ufeffDid M1 edit M0\r\n\r\n",
    "test/test_decode.txt": "SELECT count ( * ) WHERE { M1 film.editor.film M0 }\n",
}


def loaded(folder, files, **keys):
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((value if isinstance(value, str) else json.dumps(value)).encode())
    return load(Data(name="cfq", path=str(folder), **keys))


def test_every_layout_gives_the_same_data(tmp_path):
    (tmp_path / "cfq.tgz").write_bytes(tar_of("cfq", CFQ_FILES))
    archive = load(Data(name="cfq", path=str(tmp_path / "cfq.tgz")))
    assert archive.splits["train"][1][:2] == ("Did M1 ' s female actor edit M0", QUERY)
    assert archive.hashes == loaded(tmp_path / "a", CFQ_FILES).hashes == loaded(tmp_path / "b", TEXT_FILES).hashes
    assert archive.benchmark.note == UNCHECKED


@pytest.mark.parametrize(
    ("files", "pairs", "construct", "depth", "expected"),
    [
        (
            CFQ_FILES,
            "surface",
            "surface co-occurrence",
            2,
            ["?x + a", "?x + film.editor.film", "a + people.person", "film.editor.film + M"],
        ),
        (TEXT_FILES, "canonical", "query graph", 2, ["_ a people.person + _ film.editor.film"]),
        (CFQ_FILES, "canonical", "rule-trace compounds", 2, ["rule4 + rule3"]),
    ],
    ids=["surface", "graph", "trace"],
)
def test_pairs(tmp_path, files, pairs, construct, depth, expected):
    dataset = loaded(tmp_path, files, pairs=pairs)
    found = dataset.measures("train")
    assert [found.pair_names[column] for column in found.pairs[[0]].indices] == expected
    assert (dataset.benchmark.record()["construct"], found.depth[0]) == (construct, depth)


def test_a_rule_tree_gives_its_rules_edges_and_height(tmp_path):
    dataset = loaded(tmp_path, CFQ_FILES, pairs="canonical")
    example, benchmark = dataset.splits["train"][1], dataset.benchmark
    assert benchmark.atoms(example) == ["rule0", "rule1", "rule2", "rule3"]
    assert benchmark.pairs(example) == [("rule0", "rule1"), ("rule1", "rule2"), ("rule0", "rule3")]
    assert benchmark.depth(example) == 3
    assert benchmark.pairs(dataset.splits["gen"][0]) == [("rule0", "rule3")]


@pytest.mark.parametrize(
    ("prediction", "expected"),
    [
        ("ASK { b . a . a }", True),
        ("ASK  { a . b . a } ", True),
        ("ASK { a . b }", False),
        ("ASK { a . b . b }", False),
        ("ASK { a . a . b", False),
        ("ASK { a . a . b } }", False),
        ("GET { a . a . b }", False),
        ("", False),
    ],
)
def test_the_unordered_match_ignores_order_and_nothing_else(prediction, expected):
    assert cfq.Cfq().matches(prediction, cfq_files.example("", "ASK { a . a . b }")) == {"em_unordered": expected}


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        (TEXT_FILES | {"train/train_decode.txt": QUERY}, {}, "train_encode.txt .* 2 .*train_decode.txt .* 1"),
        (TEXT_FILES | {"train/train_decode.txt": f"\n{QUERY}"}, {}, "train_decode.txt, line 1:"),
        (TEXT_FILES, {"split": "mcd2"}, "splits/mcd2.json.*mcd2/train"),
        (CFQ_FILES | {"dataset.json": CFQ_ENTRIES[:2]}, {}, "mcd1.json: testIdxs .* 0 to 1"),
        (CFQ_FILES | {"dataset.json": {}}, {}, "dataset.json .*list"),
        (CFQ_FILES | {"dataset.json": json.dumps(CFQ_ENTRIES)[:-1]}, {}, r"dataset.json, .*line 1:"),
        (CFQ_FILES | {"splits/mcd1.json": "{} {}"}, {}, "mcd1.json, .*JSON"),
        (CFQ_FILES | {"dataset.json": [{"question": "a"}]}, {}, "entry 1 .*'questionPatternModEntities'"),
        (
            CFQ_FILES | {"dataset.json": [*CFQ_ENTRIES, dict(list(CFQ_ENTRIES[0].items())[:2])]},
            {"pairs": "canonical"},
            " 1 and 4 .*ruleTree.*data.pairs",
        ),
    ],
)
def test_faulty_files_are_refused(tmp_path, files, keys, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, files, **keys)


@pytest.fixture(scope="module")
def mcd1():
    return load(Data(name="cfq", official=False))


@pytest.mark.real_data
def test_official_entries_are_preprocessed_into_rows_of_mcd1(real_data, mcd1):
    assert {name: len(rows) for name, rows in mcd1.splits.items()} == {"train": 95743, "gen": 11968}
    targets = {example.source: example.target for rows in mcd1.splits.values() for example in rows}
    sample = load(Data(name="cfq", path=str(real_data / "cfq" / "example_data"))).splits
    shared = [example for example in sample["train"] + sample["gen"] if example.source in targets]
    assert len(shared) >= 5
    assert [targets[example.source] for example in shared] == [example.target for example in shared]


@pytest.mark.real_data
@pytest.mark.reference
def test_every_target_round_trips_through_t5s_tokenizer(mcd1):
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    plain = read_t5_tokenizer(hf_hub_download("google-t5/t5-small", "tokenizer.json"), 32128)
    tokenizer = plain.with_escapes(mcd1.benchmark.escapes)
    targets = sorted({example.target for rows in mcd1.splits.values() for example in rows})
    encoded = tokenizer.encode(targets)
    assert [tokenizer.decode(np.array(ids)) for ids in encoded] == targets
    assert plain.decode(np.array(plain.encode(targets[:1])[0])) != targets[0]
    escaped = [target.translate(str.maketrans("{}^", "[]#")) for target in targets[::100]]
    assert AutoTokenizer.from_pretrained("google-t5/t5-small")(escaped).input_ids == encoded[::100]
