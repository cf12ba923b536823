"""Reads a text file however it was saved. This module imports nothing slow, as input errors must be quick."""

import codecs
import gzip
import re
import sys
import zlib
from pathlib import Path

from cganalysis.io.errors import InputError

MAX_BYTES = 1 << 30
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
}


def read_bytes(path: Path) -> bytes:
    """A file's content, uncompressed if it is gzip."""
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
            content = stream.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file ({error}). Replace it with a whole copy.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if content is None or len(content) > MAX_BYTES:
        raise InputError(f"{path} holds more than 1 GiB of text, which is the limit. Use a sample of its rows.")
    return content


def read_text(path: Path) -> str:
    """The text, without byte-order marks. Every kind of line end becomes a newline."""
    content = read_bytes(path)
    if kind := next((kind for start, kind in NOT_TEXT.items() if content.startswith(start)), None):
        raise InputError(f"{path} is {kind}, not text. Save it as UTF-8 text, plain or gzip.")
    declared = _declared_encoding(content)
    try:
        text = content.decode(declared or "utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        if declared or not _looks_western(content):
            raise InputError(
                f"{path}, line {line}: the byte 0x{content[error.start]:02x} is not valid {declared or 'utf-8'}, so "
                "the file is in another encoding, or in several. If this is a text file, save it as UTF-8."
            ) from None
        text = content.decode("cp1252")
        print(
            f"note: {path} is not UTF-8, and was read as Windows-1252 (line {line} has '{text[error.start]}'). "
            "If that is wrong, save it as UTF-8.",
            file=sys.stderr,
        )
    if "\0" in text:
        raise InputError(f"{path} holds null bytes, so it is damaged or not text. Save it as UTF-8 text.")
    # Files that were joined with `cat` have marks in the middle too.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def _declared_encoding(content: bytes) -> str | None:
    """From a byte-order mark, or from the null in every other byte that gives away UTF-16 without one."""
    if marked := next((name for mark, name in MARKS.items() if content.startswith(mark)), None):
        return marked
    head = content[:4096]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _looks_western(content: bytes) -> bool:
    """Whether this is like Excel's plain CSV in western Europe: lone accents, and no part that is UTF-8."""
    return not re.search(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]|[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]", content)
