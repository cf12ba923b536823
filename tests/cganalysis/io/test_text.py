import codecs
import re

import pytest

from cganalysis.io.errors import InputError
from cganalysis.io.text import read_text

TEXT = "a,b\ncafé,2\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *encoding, **option):
        (tmp_path / "file.csv").write_bytes(content)
        return read_text(tmp_path / "file.csv", *encoding, **option)

    return read


@pytest.mark.parametrize("saved_as", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("named", ["utf-8", "cp1251"])
def test_a_byte_order_mark_decides(read, saved_as, named):
    assert read(f"\ufeff{TEXT}".encode(saved_as), named) == TEXT


@pytest.mark.parametrize("encoding", ["UTF8", "Windows-1252", "latin1", "macintosh", "utf-16be", "gb18030"])
def test_a_named_encoding_is_used(read, encoding):
    assert read(TEXT.encode(encoding), encoding) == TEXT


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_nothing_is_guessed_and_the_remedy_fits_the_reader(read, line_end):
    content = TEXT.replace("\n", line_end).encode("cp1252")
    with pytest.raises(InputError, match=r"file\.csv, line 2: .*0xe9.*UTF-8") as refusal:
        read(content)
    assert "--encoding" not in str(refusal.value)
    with pytest.raises(InputError, match=r"line 2: .*--encoding"):
        read(content, option="--encoding")
    with pytest.raises(InputError, match=r"line 2: .*byte-order mark") as refusal:
        read(codecs.BOM_UTF8 + content, "cp1252", option="--encoding")
    assert "--encoding" not in str(refusal.value)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r\r\n"])
def test_only_a_line_feed_ends_a_line(read, line_end):
    lines = ["a\rb", "c\x0bd\x85e\u2028f", "g"]
    assert read(line_end.join(lines).encode()).split("\n") == ["a b", *lines[1:]]


def test_carriage_returns_end_lines_only_in_a_file_without_line_feeds(read):
    assert read(b"a\rb\rc\n") == "a\nb\nc\n"
    with pytest.raises(InputError, match="carriage returns"):
        read(b"a\rb\nc\rd\r")


@pytest.mark.parametrize("saved_as", ["utf-32", "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("named", ["utf-8", "cp1252"])
def test_utf_32_and_unmarked_utf_16_are_never_misread(read, saved_as, named):
    with pytest.raises(InputError, match=r"line 1: .*null bytes"):
        read("a,b\n".encode(saved_as), named)


@pytest.mark.parametrize(("name", "hint"), [("windows1252", "'windows-1252'"), ("?", "utf-8"), ("hz-gb-2312", "")])
def test_an_unknown_encoding_is_refused_by_name(read, name, hint):
    with pytest.raises(InputError, match=rf"--encoding .*'{re.escape(name)}'.*{hint}"):
        read(b"a", name, option="--encoding")
