"""Parquet, Arrow, instruction and chat data, parallel files, other separators, and white space that matters."""

import json

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from cgjax.data import files
from cgjax.data.loading import load
from cgjax.data.logical_form import parse
from cgjax.data.settings import Data
from cgjax.errors import InputError

PAIRS = [("add 1 , 2", "sum ( 1 , 2 )"), ("négate 3 , now", "neg ( 3 , 0 )")]


def pairs(path, *, keeps_white_space=False, **keys):
    dataset = load(Data(train=str(path), eval=str(path), overlap="keep", **keys), keeps_white_space)
    return [example[:2] for example in dataset.splits["train"]]


def saved(folder, name, text):
    (folder / name).write_text(text if isinstance(text, str) else "\n".join(map(json.dumps, text)), "utf-8")
    return folder / name


def write_stream(table, path):
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write(table)


@pytest.mark.parametrize("write", [parquet.write_table, feather.write_feather, write_stream])
def test_columnar_files_are_read_and_a_cut_one_is_refused(tmp_path, write):
    table = pa.Table.from_pylist([{"id": 7, "pair": {"en": a, "lf": b.split()}} for a, b in PAIRS])
    write(table, path := tmp_path / "rows")
    assert pairs(path, columns="pair.en, pair.lf", target_lists="words") == PAIRS
    assert pairs(path, columns="id + pair.en, id")[0] == ("7 add 1 , 2", "7")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="rows is a damaged"):
        pairs(path, columns="pair.en, pair.lf")


@pytest.mark.parametrize(
    "rows",
    [
        [{"instruction": "add", "context": "1 , 2", "response": "3", "text": "add 1 , 2 3"}],
        [{"instruction": "add 1 , 2", "input": "", "output": "3"}],
        [{"Instruction": "add 1 , 2", "Output": "3"}],
        [
            {
                "conversations": [
                    {"from": "system", "value": "add"},
                    {"from": "human", "value": "1 , 2"},
                    {"from": "gpt", "value": "3"},
                ]
            }
        ],
        [{"prompt": [{"role": "user", "content": "add 1 , 2"}], "completion": [{"role": "assistant", "content": "3"}]}],
        [
            {
                "messages": [
                    {"role": "user", "content": [{"type": "text", "text": "add 1 , 2"}]},
                    {"role": "assistant", "content": "3"},
                ]
            }
        ],
        'output,input,instruction\n3,"1 , 2",add\n',
    ],
)
def test_no_part_of_an_instruction_or_a_chat_is_dropped(tmp_path, rows):
    assert pairs(saved(tmp_path, "rows.txt", rows)) == [("add 1 , 2", "3")]


def test_a_chat_without_an_answer_is_refused_but_can_be_predicted_from(tmp_path):
    path = saved(tmp_path, "rows.jsonl", [{"messages": [{"role": "user", "content": "add"}]}])
    with pytest.raises(InputError, match="line 1: the chat does not end with the assistant's turn"):
        pairs(path)
    assert files.read_sources(path)[0].source == "add"


@pytest.mark.parametrize(
    "names", [("a.source", "a.target"), ("src-train.txt", "tgt-train.txt"), ("A.SRC", "A.TRG"), ("a.in", "a.out")]
)
def test_parallel_files_are_paired_line_by_line(tmp_path, names):
    sources, targets = (
        saved(tmp_path, name, "\n".join(pair[side] for pair in PAIRS)) for side, name in enumerate(names)
    )
    assert pairs(sources) == PAIRS
    with pytest.raises(InputError, match="Name that file instead"):
        pairs(targets)
    targets.write_text("one")
    with pytest.raises(InputError, match=r"has 2 lines, but .* has 1"):
        pairs(sources)


def test_sources_without_their_targets_are_not_split_at_commas(tmp_path):
    with pytest.raises(InputError, match=r"there is no a\.tgt"):
        pairs(saved(tmp_path, "a.src", "add 1 , 2\nadd 3 , 4\n"))


@pytest.mark.parametrize("separator", ["=>", "->", "|", "::"])
def test_another_separator_must_be_named(tmp_path, separator):
    path = saved(tmp_path, "rows.txt", "".join(f"{a} {separator} {b}\n" for a, b in PAIRS))
    with pytest.raises(InputError, match=r"data\.separator"):
        pairs(path)
    assert pairs(path, separator=separator) == PAIRS


def test_three_bars_need_no_setting_and_a_csv_may_hold_arrows(tmp_path):
    assert pairs(saved(tmp_path, "rows.txt", "".join(f"{a}|||{b}\n" for a, b in PAIRS))) == PAIRS
    assert pairs(saved(tmp_path, "rows.csv", "f,a -> b\ng,b -> c\n")) == [("f", "a -> b"), ("g", "b -> c")]


def test_unnamed_columns_that_give_a_source_many_targets_are_refused(tmp_path):
    path = saved(tmp_path, "rows.tsv", "plural\tcat\tcats\nplural\tdog\tdogs\npast\tgo\twent\n")
    with pytest.raises(InputError, match=r"source 'plural', target 'cat', category 'cats'.*data\.columns"):
        pairs(path)
    assert pairs(path, columns="1+2, 3")[2] == ("past go", "went")
    assert len(pairs(saved(tmp_path, "one.tsv", "a\tyes\nb\tyes\nc\tyes\n"))) == 3
    assert len(pairs(saved(tmp_path, "recogs.tsv", "cat\tcat ( 4 )\ncat\tcat ( 17 )\n"))) == 2


@pytest.mark.parametrize(
    "rows",
    [
        [("one", "print('a b')"), ("two", "print('a  b')")],
        [("one", "a b"), ("two", "a\nb")],
        [("a b", "one"), ("a  b", "two")],
        [("nest", "a:\n  b: 1")],
    ],
)
def test_white_space_that_matters_is_kept_or_refused(tmp_path, rows):
    path = saved(tmp_path, "rows.jsonl", [{"source": a, "target": b} for a, b in rows])
    with pytest.raises(InputError, match=r"model\.tokens = 'characters'"):
        pairs(path)
    assert pairs(path, keeps_white_space=True) == rows


def test_stray_spaces_are_still_one_space(tmp_path):
    assert pairs(saved(tmp_path, "rows.tsv", "a  b\tA  B\nb a\tA B \n")) == [("a b", "A B"), ("b a", "A B")]


def test_a_question_mark_is_an_argument():
    form = parse(text := "see . agent ( x _ 1 , ? ) AND see . theme ( x _ 1 , Emma )")
    assert (str(form), form.roles()) == (text, [("see", "agent", None), ("see", "theme", "Emma")])


def test_a_copy_of_cfq_with_other_sizes_needs_data_path(tmp_path, monkeypatch):
    for part in ("train", "test"):
        (folder := tmp_path / "cfq" / "mcd2" / part).mkdir(parents=True)
        saved(folder, f"{part}_encode.txt", "Did M0 edit M1")
        saved(folder, f"{part}_decode.txt", "SELECT count ( * ) WHERE { M0 edit M1 }")
    monkeypatch.setenv("CGJAX_DATA", str(tmp_path))
    with pytest.raises(InputError, match="mcd2 has 95,743 and 11,968"):
        load(Data(name="cfq", split="mcd2"))
    assert len(load(Data(name="cfq", split="mcd2", path=str(tmp_path / "cfq"))).pool) == 1


@pytest.mark.parametrize("turns", [[], [{"role": "user", "content": "add"}, {"role": "assistant", "content": None}]])
def test_a_chat_with_an_empty_turn_is_refused_by_line(tmp_path, turns):
    with pytest.raises(InputError, match="line 1: 'messages' is empty, or one of its turns has no content"):
        pairs(saved(tmp_path, "rows.jsonl", [{"messages": turns}]))


def test_a_stray_tab_does_not_hide_three_bars(tmp_path):
    text = "".join(f"{source} ||| {target}\n" for source, target in PAIRS).replace("add ", "add\t")
    assert pairs(saved(tmp_path, "rows.txt", text)) == PAIRS
