"""Reads files as text, and normalizes text. This module imports nothing slow, so that bad input is refused quickly."""

import gzip
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import IO

import webencodings

from cganalysis.io.errors import InputError, suggest

MAX_BYTES = 1 << 30
UTF8 = "utf-8"
ENCODINGS = [label for label, name in webencodings.LABELS.items() if name not in ("replacement", "x-user-defined")]
NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
FORMULA_ESCAPE = re.compile(r"^'(?=[=+\-@])")


def check_encoding(encoding: str, option: str) -> None:
    """Refuse an unknown encoding. `option` is the flag or key that named it."""
    if encoding.lower() not in ENCODINGS:
        nearest = get_close_matches(encoding.lower(), ENCODINGS) or [UTF8, "windows-1252", "shift_jis", "gbk"]
        raise InputError(f"{option} names '{encoding}', which is not a known encoding. {suggest(encoding, nearest)}")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, uncompressing it if it is gzip. A failure to read it is an `InputError`."""
    try:
        with path.open("rb") as file:
            is_gzip = file.peek(2).startswith(b"\x1f\x8b")
            yield gzip.GzipFile(fileobj=file) if is_gzip else file  # type: ignore[misc]
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip or zip file ({error}). Replace it with a whole copy.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def read_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        if path.stat().st_size <= MAX_BYTES:
            content = file.read(MAX_BYTES + 1)  # A gzip file may hold more than its size.
            if len(content) <= MAX_BYTES:
                return content
    raise InputError(f"{path} holds more than 1 GiB of text, which is the limit. Use a sample of its rows.")


def get_suffix(path: Path) -> str:
    """Return the ending of a file's name in lower case, without any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str = UTF8, *, option: str | None = None) -> str:
    """Return a file's text, with each line end as a newline. A byte-order mark overrides `encoding`.

    `option` is the flag or key with which the user can name this file's encoding, if there is one.
    """
    check_encoding(encoding, option or "The argument")
    content = read_bytes(path)
    for start, kind in NOT_TEXT.items():
        if content.startswith(start):
            raise InputError(f"{path} is {kind}, not text. Save it as UTF-8 text, plain or gzip.")
    try:
        text, _ = webencodings.decode(content, encoding, errors="strict")
    except UnicodeDecodeError as error:
        line = _count_lines(error.object[: error.start].decode(error.encoding, "replace"))
        if len(error.object) < len(content):  # The library took a byte-order mark off, so no option would help.
            encoding, option = f"{error.encoding}, which the file's byte-order mark declares", None
        remedy = f", or name its encoding with {option} (such as windows-1252)" if option else ""
        raise InputError(
            f"{path}, line {line}: the byte 0x{error.object[error.start]:02x} is not valid {encoding}. Save it as "
            f"UTF-8{remedy}."
        ) from None
    null = text.find("\0")
    if null >= 0:
        remedy = f", or if it is UTF-16, name utf-16le or utf-16be with {option}" if option else ""
        raise InputError(
            f"{path}, line {_count_lines(text[:null])}: the file holds null bytes, so it is damaged, not text, UTF-32, "
            f"or UTF-16 without a byte-order mark. Save it as UTF-8{remedy}."
        )
    # Files that were joined with `cat` have marks in the middle too.
    text = text.replace("\ufeff", "")
    return _normalize_line_ends(text, path) if "\r" in text else text


def _normalize_line_ends(text: str, path: Path) -> str:
    """Lines end at LF or CRLF, and a CR within a line is a space. Only a file with no LF has lines that end at CR."""
    if "\n" not in text.rstrip():
        return text.replace("\r", "\n")
    text = re.sub(r"(?<!\r)\r+\n", "\n", text)  # Python's csv module writes two CRs on Windows.
    if text.count("\r") > text.count("\n"):
        raise InputError(
            f"{path} has line feeds, but more carriage returns without one, so it is unclear where its lines end. Save "
            "it with LF or CRLF at the end of each line."
        )
    return text.replace("\r", " ")


def _count_lines(text: str) -> int:
    return 1 + (text.count("\n") or text.count("\r"))


def tidy(text: str) -> str:
    """Compose accents, and reduce each run of white space to one space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def trim(text: str) -> str:
    """Compose accents, and strip the ends. The white space within stays."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).strip()


def name_key(name: str) -> str:
    """Return a key that is equal for two spellings of a name, such as `n_unique` and `N Unique`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def escape_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if FORMULA.match(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `escape_formula` added."""
    return FORMULA_ESCAPE.sub("", text)
