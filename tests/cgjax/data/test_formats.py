"""Parquet, Arrow, instruction and chat data, parallel files, other separators, and white space that matters."""

import json

import pandas as pd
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
    path = tmp_path / "rows"
    write(table, path)
    assert pairs(path, columns="pair.en, pair.lf", target_lists="words") == PAIRS
    assert pairs(path, columns="id + pair.en, id")[0] == ("7 add 1 , 2", "7")
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"rows .*damaged"):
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
    with pytest.raises(InputError, match=r"line 1: .*assistant"):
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
    with pytest.raises(InputError, match=rf"{targets.name} .*{sources.name}"):
        pairs(targets)
    targets.write_text("one")
    with pytest.raises(InputError, match=rf"{sources.name} has 2 .*{targets.name} has 1"):
        pairs(sources)


@pytest.mark.parametrize(
    ("sources", "targets"),
    [
        ("train.en", "train.de"),
        ("train.de-en.en", "train.de-en.de"),
        ("news.en.txt", "news.de.txt"),
        ("en_train", "de_train"),
        ("en/train.txt", "de/train.txt"),
    ],
)
def test_any_two_names_are_refused_until_they_are_paired(tmp_path, sources, targets):
    for side, name in enumerate((sources, targets)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        saved(tmp_path, name, "\n".join(pair[side] for pair in PAIRS))
    with pytest.raises(InputError, match=r'data\.parallel = "en, de"'):
        pairs(tmp_path / sources)
    assert pairs(tmp_path / sources, parallel="en,de") == PAIRS
    assert pairs(tmp_path / targets, parallel=".de, .en") == [pair[::-1] for pair in PAIRS]
    assert pairs(tmp_path / sources, separator=",")[0] == ("add 1", "2")
    (tmp_path / targets).unlink()
    with pytest.raises(InputError, match=rf"data\.parallel.*{targets}"):
        pairs(tmp_path / sources, parallel="en,de")


def test_commas_make_columns_only_where_the_name_or_a_header_allows(tmp_path):
    with pytest.raises(InputError, match=r"data\.parallel.*data\.separator"):
        pairs(saved(tmp_path, "alone.fr", "un , deux\ntrois , quatre\n"))
    assert pairs(saved(tmp_path, "named.fr", "input,output\na,b\n")) == [("a", "b")]
    saved(tmp_path, "test.txt", "c,d\n")
    assert pairs(saved(tmp_path, "train.txt", "a,b\n")) == [("a", "b")]


@pytest.mark.parametrize("stray", ["\r", "\t", "\x0c", "\x85", "\u2028"])
def test_a_stray_character_does_not_shift_parallel_lines(tmp_path, stray):
    (tmp_path / "a.in").write_bytes(f"a{stray}b , c\nd , e\nf , g\n".encode())
    (tmp_path / "a.out").write_bytes(f"A\r\nD\r\nF{stray}G\r\n".encode())
    assert pairs(tmp_path / "a.in") == [("a b , c", "A"), ("d , e", "D"), ("f , g", "F G")]


RECORDS = [{"target": target, "source": source} for source, target in PAIRS]
FRAME = pd.DataFrame(RECORDS)


@pytest.mark.parametrize(
    "whole",
    [
        {"name": "sums", "examples": RECORDS},
        {"source": "a url", "target": "an audience", "authors": [{"name": "x"}], "data": {"rows": RECORDS}},
        {"data": [list(pair) for pair in PAIRS]},
        {"data": FRAME.to_dict("list")},
        *(json.loads(FRAME.to_json(orient=orient)) for orient in ("columns", "index", "split", "table")),
    ],
)
def test_rows_are_found_in_a_json_object_with_their_lines(tmp_path, whole):
    path = saved(tmp_path, "task.json", json.dumps(whole, indent=1))
    assert pairs(path) == PAIRS
    first, second = files.read_sources(path)
    assert [first.source, second.source] == [source for source, _ in PAIRS]
    assert 1 < first.line < second.line


def test_a_wrapped_row_is_refused_by_its_line(tmp_path):
    path = saved(tmp_path, "task.json", '{"a": "]",\n"rows": [\n{"q": "a", "r": "b"},\n\n{"q": "c", "r": ""}]}')
    with pytest.raises(InputError, match=r"line 3: .*q, r.*data\.columns"):
        pairs(path)
    with pytest.raises(InputError, match=r"line 5: .*empty target"):
        pairs(path, columns="q, r")
    path.write_text(path.read_text().replace('"c",', '"c"'))
    with pytest.raises(InputError, match="line 5"):
        pairs(path, columns="q, r")


@pytest.mark.parametrize("orient", ["records", "list"])
def test_splits_in_one_object_are_chosen_by_their_keys(tmp_path, orient):
    whole = {"train": FRAME[:1].to_dict(orient), "test": FRAME[1:].to_dict(orient)}
    path = str(saved(tmp_path, "task.json", json.dumps(whole)))
    with pytest.raises(InputError, match=r"train, test\. .*data\.field"):
        pairs(path)
    with pytest.raises(InputError, match=r"'trian'.*'train'"):
        pairs(path, field="trian")
    assert pairs(path, field="test") == PAIRS[1:]
    assert files.read_sources(tmp_path / "task.json", field="test")[0].source == PAIRS[1][0]
    splits = load(Data(train=path, eval=path, field="train, test")).splits
    assert [[row[:2] for row in splits[name]] for name in ("train", "gen")] == [PAIRS[:1], PAIRS[1:]]


def test_an_unnamed_third_column_that_decides_the_target_makes_no_references(tmp_path):
    train = str(saved(tmp_path, "train.tsv", "go\twent\tpast\n"))
    several = str(saved(tmp_path, "several.tsv", "dream\tdreamt\tpast\ndream\tdreamed\tpast\n"))
    assert len(load(Data(train=train, eval=several)).subset("gen", None)) == 1
    tagged = str(saved(tmp_path, "tagged.tsv", "be\twas\tpast\ndo\tdid\tpast\ndo\tdoes\tpresent\n"))
    with pytest.raises(InputError, match=r"lines 2 and 3: .*1\+3, 2"):
        load(Data(train=train, eval=tagged))
    assert len(load(Data(train=train, eval=tagged, columns="1+3, 2")).subset("gen", None)) == 3


def test_a_header_that_was_shuffled_among_the_rows_is_refused(tmp_path):
    rows = [f"add {n}\t{n}" for n in range(20)]
    with pytest.raises(InputError, match=r"line 16: .*header"):
        pairs(saved(tmp_path, "rows.tsv", "\n".join([*rows[:15], "source\ttarget", *rows[15:]])))


def test_sources_without_their_targets_are_not_split_at_commas(tmp_path):
    with pytest.raises(InputError, match=r"a\.tgt.*data\.parallel"):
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
    text = "see . agent ( x _ 1 , ? ) AND see . theme ( x _ 1 , Emma )"
    form = parse(text)
    assert (str(form), form.roles()) == (text, [("see", "agent", None), ("see", "theme", "Emma")])


def test_a_copy_of_cfq_with_other_sizes_needs_data_path(tmp_path, monkeypatch):
    for part in ("train", "test"):
        folder = tmp_path / "cfq" / "mcd2" / part
        folder.mkdir(parents=True)
        saved(folder, f"{part}_encode.txt", "Did M0 edit M1")
        saved(folder, f"{part}_decode.txt", "SELECT count ( * ) WHERE { M0 edit M1 }")
    monkeypatch.setenv("CGJAX_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"95,743.*11,968"):
        load(Data(name="cfq", split="mcd2"))
    assert len(load(Data(name="cfq", split="mcd2", path=str(tmp_path / "cfq"))).pool) == 1


@pytest.mark.parametrize("turns", [[], [{"role": "user", "content": "add"}, {"role": "assistant", "content": None}]])
def test_a_chat_with_an_empty_turn_is_refused_by_line(tmp_path, turns):
    with pytest.raises(InputError, match="line 1: 'messages'"):
        pairs(saved(tmp_path, "rows.jsonl", [{"messages": turns}]))


def test_a_stray_tab_does_not_hide_three_bars(tmp_path):
    text = "".join(f"{source} ||| {target}\n" for source, target in PAIRS).replace("add ", "add\t")
    assert pairs(saved(tmp_path, "rows.txt", text)) == PAIRS
