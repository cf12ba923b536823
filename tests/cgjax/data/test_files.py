import csv
import gzip
import io
import json
import random
import unicodedata

import pytest
from pydantic import ValidationError

from cgjax.data import files
from cgjax.data.files import read_sources
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError
from tests.support.data_files import read_examples

ROLES = ("source", "target", "category")
ROWS = [("Zoë ran , fast", "* run ( Zoë , e ) ; f", "a"), ("NA", "007", "null")]
CLEAN = "".join("\t".join(row) + "\n" for row in ROWS)


def written(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def saved(tmp_path, content, name="data.tsv"):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(tmp_path, content, *wanted):
    return [example[:3] for example in read_examples(saved(tmp_path, content), wanted)]


RECORDS = [dict(zip(ROLES, row, strict=True)) for row in ROWS]
VARIANTS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "no last newline": CLEAN.rstrip(),
    "many blank rows": CLEAN.replace("\n", " \n" * 1000),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\t\t\n"),
    "spaces": CLEAN.replace(" ", " \xa0").replace("\t", " \t "),
    "margins": "".join("\t" + "\t".join(row) + "\t\t\n" for row in ROWS),
    "header": "Source\tTARGET\tCategory\n" + CLEAN,
    "title": "My data\t\t\n\ninput\toutput\ttype\n" + CLEAN,
    "title and no header": "My data\t\t\n\n" + CLEAN,
    "comments": "# Exported: May 3, 2024\n# Source: lab\n" + written([ROLES, *ROWS]),
    "joined with cat": b"".join(written([ROLES, row]).encode("utf-8-sig") for row in ROWS),
    "other order": "id\tcategory\ttarget\tsource\n" + "".join("1\t" + "\t".join(row[::-1]) + "\n" for row in ROWS),
    "synonyms beside the names": "text\tanswer\tsource\ttarget\ttype\n"
    + "".join(f"x\ty\t{row}\n" for row in CLEAN.splitlines()),
    "all quoted": written(ROWS, delimiter="\t", quoting=csv.QUOTE_ALL),
    "quoted as needed": CLEAN.replace("Zoë ran , fast", '"Zoë ran , fast"'),
    "line break in a cell": CLEAN.replace(ROWS[0][1], '"' + ROWS[0][1].replace("( ", "(\n") + '"'),
    "commas": written(ROWS),
    "semicolons": written(ROWS, delimiter=";"),
    "semicolons, title and header": written([("Data, final", "", ""), ROLES, *ROWS], delimiter=";"),
    "space after commas": written([ROLES, *ROWS], quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "sep line": "sep=|\r\n" + written(ROWS, delimiter="|"),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "json lists of words": "\n".join(json.dumps({"Input": s.split(), "Output": t, "Type": c}) for s, t, c in ROWS),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, variant):
    assert read(tmp_path, VARIANTS[variant]) == ROWS


@pytest.mark.parametrize("delimiter", "\t,;")
def test_whatever_a_csv_writer_wrote_under_a_header_comes_back(tmp_path, delimiter):
    draw = random.Random(0)
    words = ["a", ",", ";", '"', "'", "é", "NA", "1,5", "007", "#", "=1", "\\"]
    for _ in range(100):
        count = draw.randint(1, 5)
        rows = [tuple(" ".join(draw.choices(words, k=draw.randint(1, 4))) for _ in ROLES) for _ in range(count)]
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        assert read(tmp_path, written([ROLES, *rows], delimiter=delimiter, quoting=quoting)) == rows


@pytest.mark.parametrize("header", [[], [ROLES[:2]]])
@pytest.mark.parametrize(
    ("name", "delimiter", "target"),
    [
        ("code.csv", ",", "if x:\n\treturn\ta, b"),
        ("code.csv", ";", "a\tb"),
        ("code.tsv", "\t", "x, 1\ny, 2\nz, 3\nw, 4"),
    ],
)
def test_what_is_within_quotes_does_not_choose_the_separator(tmp_path, name, delimiter, target, header):
    rows = [("f", target), ("g", target), ("h", target)]
    path = saved(tmp_path, written([*header, *rows], delimiter=delimiter, quoting=csv.QUOTE_ALL), name)
    splits = files.read_splits({"train": path}, files.Reading(keeps_white_space=True))
    assert [example[:2] for example in splits["train"]] == rows


@pytest.mark.parametrize(
    ("content", "wanted"),
    [
        ("id,French,English\n1,un,one\n", ("english", "french")),
        ("1\tun\tone\tx\n", ("3", "2")),
        ("target\tsource\nun\tone\n", ("2", "1")),
        ('{"pair": {"en": "one", "fr": "un"}}', ("pair.en", "pair.fr")),
        ("IN: one OUT: un\n", ()),
    ],
)
def test_columns_by_name_or_position(tmp_path, content, wanted):
    assert read(tmp_path, content, *wanted) == [("one", "un", "")]


def test_json_rows_may_be_lists_and_numbers_keep_their_spelling(tmp_path):
    path = saved(tmp_path, '["half", 0.50]\n\n["yes", true]\n', "data.jsonl")
    assert [(row.target, row.line) for row in read_examples(path)] == [("0.50", 1), ("true", 3)]


def test_lines_are_counted_in_the_file(tmp_path):
    path = saved(tmp_path, 'sep=,\nTitle\n\nsource,target\n"a\nb",c\n\nd,e\n')
    assert [row.line for row in read_examples(path)] == [5, 8]


@pytest.mark.parametrize("source", ['"hi" she said', 'say " hi', '"hi"', "# hi"])
def test_marks_that_belong_to_the_text_stay(tmp_path, source):
    assert read(tmp_path, f"{source}\tx\nb\ty\n") == [(source, "x", ""), ("b", "y", "")]


def test_quotes_that_pair_up_across_rows_do_not_merge_them(tmp_path):
    assert [row[0] for row in read(tmp_path, '"hello\tA\nplain\tB\nbye"\tC\n')] == ['"hello', "plain", 'bye"']


def test_a_row_that_is_taken_for_a_title_is_announced(tmp_path, caplog):
    read(tmp_path, VARIANTS["title and no header"])
    assert "line 1: 'My data'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tb\n\nc,d\n", "line 3: .*data.separator"),
        ("a b\nc d\n", "line 1: .*data.separator"),
        ("a\tb\nc\t\n", "line 2: .*empty target"),
        ("a\tb\n\td\n", "line 2: .*empty source"),
        ("a\tb\tc\td\n", "line 1: .*data.columns"),
        ("1,a,b\n2,c,d\n", 'line 1: .*data.columns = "2, 3"'),
        ("a,b\nc, d,e\nf,g\n", "line 2: .*3 cells.*2 columns.*comma"),
        ("a, b,c\nd, e,f\ng,h\n", "line 3: .*2 cells.*3 columns.*comma"),
        ("source,target\na,f ( x , y )\n", "line 2: .*3 cells"),
        ('a,b\n"c,d\ne,f\n', "line 2: .*quote"),
        ("a,b;c\nd,e;f\n", "data.separator.*sep=;"),
        (b"a\tb\n" + "жили".encode("cp1251"), "line 2.*UTF-8"),
        ("é\tb\n".encode() + "é\tc\n".encode("cp1252"), "line 2.*UTF-8"),
        ("source\ttarget\n", "no examples"),
        ("", "no examples"),
        ("target\tcategory\na\tb\n", "line 1: .*no source"),
        ("source\tgold\na\tb\n", "line 1: .*no target"),
        ("input\tanswer\toutput\na\tb\tc\n", "line 1: .*'answer' and 'output'.*data.columns"),
        (CLEAN.encode("cp1252"), "line 1.*data.encoding"),
        (b"a\tb\0\nc\td\n", "null bytes"),
        (b"PK\x03\x04\x14\0", "workbook"),
        ('{"source": "a", "target": "b"}\n{"source": "c",}\n', "line 2: .*JSON"),
        ('{"source": "a", "target": "b"}\n{"source": "c"}\n', "line 2: .*no target"),
        ('{"source": "a", "target": null}\n', "line 1: .*empty target"),
        ('{"source": "a", "target": [{"b": 1}]}\n', "line 1: .*data.columns"),
        ("IN: a OUT: b\nc\n", "line 2: .*SCAN"),
        ("IN: a OUT: b\nIN: c\n", "line 2: .*empty target"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"data\.tsv.*{message}"):
        read(tmp_path, content)


def test_a_header_with_unknown_names_is_not_trained_on(tmp_path):
    paths = {
        key: str(saved(tmp_path, f"English,French\n{row}\n", f"{key}.csv"))
        for key, row in (("train", "one,un"), ("eval", "two,deux"))
    }
    with pytest.raises(InputError, match=r"line 1: .*'English'.*data.columns"):
        load(Data(**paths))
    with pytest.raises(InputError, match=r"'Frensh'.*'French'"):
        load(Data(**paths, columns="English, Frensh"))
    dataset = load(Data(**paths, columns="english,french"))
    assert (dataset.name, [row[:2] for row in dataset.splits["gen"]]) == ("train", [("two", "deux")])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": "a"}, "data.train and data.eval"),
        ({"train": "a", "eval": "b", "tfds": "scan"}, "data.tfds"),
        ({"train": "a", "eval": "b", "columns": "source"}, "data.columns"),
        ({"columns": "a, b"}, "data.columns"),
        ({"tfds_splits": "a, b"}, r"data\.tfds\b"),
    ],
)
def test_keys_that_do_not_go_together(keys, message):
    with pytest.raises(ValidationError, match=message):
        Data(**keys)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new.txt", "a , b\n\nc\n"),
        ("new.txt", "a , b\tx\nc\ty\n"),
        ("new.txt", "IN: a , b\nIN: c OUT: y\n"),
        ("new.csv", 'Source\n"a , b"\nc\n'),
        ("new.csv", 'id,input\n1,"a , b"\n2,c\n'),
        ("new.jsonl", '{"source": "a , b"}\n{"source": "c"}\n'),
    ],
)
def test_new_inputs_need_no_targets(tmp_path, name, content):
    assert [row.source for row in read_sources(saved(tmp_path, content, name))] == ["a , b", "c"]


def test_a_title_with_a_comma_does_not_hide_the_header(tmp_path, caplog):
    content = "Training set, March 2026\n{}\nA B,a b\nC,c\n"
    found = read_examples(saved(tmp_path, content.format("target,source")))
    assert [example[:2] for example in found] == [("a b", "A B"), ("c", "C")]
    assert "line 1: 'Training set March 2026'" in caplog.text
    with pytest.raises(InputError, match=r"line 2: .*line 1 "):
        read_examples(saved(tmp_path, content.format("output,input")))


def test_an_unknown_header_in_a_lone_file_is_not_passed_in_silence(tmp_path, caplog):
    body = "".join(f"add {n},{n + 1}\n" for n in range(12))
    path = saved(tmp_path, "input,label\n" + body)
    with pytest.raises(InputError, match=r"line 1: .*header.*data.columns"):
        files.load("mine", {"train": path, "gen": path}, files.Reading())
    paths = {"train": saved(tmp_path, "English,French\n" + body + "yes,oui\n"), "gen": path}
    with pytest.raises(InputError, match=r"line 1: .*header.*data.columns"):
        files.load("mine", paths, files.Reading())
    assert files.load("mine", paths, files.Reading(["1", "2"])).splits["train"][0][:2] == ("English", "French")
    assert not caplog.text
