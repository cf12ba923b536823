"""Reads a text file however it was saved. This module imports nothing slow, as grid errors must be quick."""

import codecs
import gzip
import zlib
from pathlib import Path

from cgjax.errors import InputError

MAX_BYTES = 1 << 30
MARKS = ((codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))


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
    """UTF-8, or UTF-16 with a byte-order mark. Every kind of line end becomes a newline."""
    content = read_bytes(path)
    encoding = next((name for mark, name in MARKS if content.startswith(mark)), "utf-8-sig")
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: the byte 0x{error.object[error.start]:02x} is not valid here. If this is a "
            "text file, save it as UTF-8."
        ) from None
    if "\0" in text:
        raise InputError(f"{path} holds null bytes, so it is damaged or not text. Save it as UTF-8 text.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
