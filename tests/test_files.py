import gzip
import unicodedata

import pytest

from cgjax.data.files import read_examples
from cgjax.errors import InputError

ROWS = [("Zoë ran , fast", "run ( Zoë )", "a"), ("NA", "007", "null")]
CLEAN = "".join("\t".join(row) + "\n" for row in ROWS)


def read(tmp_path, content):
    path = tmp_path / "data.tsv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [example[:3] for example in read_examples(path)]


VARIANTS = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "no last newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\t\t\n"),
    "spaces": CLEAN.replace(" ", " \xa0").replace("\t", " \t "),
    "margins": "".join("\t" + "\t".join(row) + "\t\t\n" for row in ROWS),
    "header": "Source\tTARGET\tCategory\n" + CLEAN,
    "title": "My data\t\t\n\ninput\toutput\ttype\n" + CLEAN,
    "other order": "id\tcategory\ttarget\tsource\n" + "".join("1\t" + "\t".join(row[::-1]) + "\n" for row in ROWS),
    "synonyms beside the names": "text\tanswer\tsource\ttarget\ttype\n"
    + "".join(f"x\ty\t{row}\n" for row in CLEAN.splitlines()),
    "all quoted": "".join("\t".join(f'"{cell}"' for cell in row) + "\n" for row in ROWS),
    "quoted as needed": CLEAN.replace("Zoë ran , fast", '"Zoë ran , fast"'),
    "line break in a cell": CLEAN.replace("run ( Zoë )", '"run (\nZoë )"'),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, variant):
    assert read(tmp_path, VARIANTS[variant]) == ROWS


@pytest.mark.parametrize("source", ['"hi" she said', 'say " hi', '"hi"'])
def test_quotes_that_belong_to_the_text_stay(tmp_path, source):
    assert read(tmp_path, f"{source}\tx\nb\ty\n") == [(source, "x", ""), ("b", "y", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tb\n\nc,d\n", "line 3: the row has no tab"),
        ("a\tb\nc\t\n", "line 2: the row has an empty target"),
        ("a\tb\n\td\n", "line 2: the row has an empty source"),
        ("a\tb\tc\td\n", "line 1: there are more than three columns"),
        ("a\tb\nZoë\tc\n".encode("cp1252"), "line 2.*UTF-8"),
        ("source\ttarget\n", "holds no examples"),
        ("", "holds no examples"),
        ("target\tcategory\na\tb\n", "line 1: this header has no source column"),
        ("source\tgold\na\tb\n", "line 1: this header has no target column"),
        ("input\tanswer\toutput\na\tb\tc\n", "line 1: the columns 'answer' and 'output' could each be the target"),
        (b"a\0\t\0b\0", "null bytes"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"data\.tsv.*{message}"):
        read(tmp_path, content)


def test_quotes_that_pair_up_across_rows_do_not_merge_them(tmp_path):
    assert [row[0] for row in read(tmp_path, '"hello\tA\nplain\tB\nbye"\tC\n')] == ['"hello', "plain", 'bye"']
