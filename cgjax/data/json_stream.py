"""Walks through a JSON file of any size, holding one item at a time.

The standard library decodes each item. On gSCAN that is ten times as fast as building items from ijson's events.
"""

import codecs
import gzip
import json
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from cgjax.errors import InputError

CHUNK = 1 << 20
LARGEST_ITEM = 1 << 25
LOOKAHEAD = 32
"""A number that ends nearer than this to the end of a chunk may go on in the next."""
SPACE = re.compile(r"[ \t\r\n]*")


class JsonStream:
    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self.name = stream, name
        head = stream.read(4)
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._text, self._at, self._lines, self._ended = self._decoder.decode(head), 0, 0, False
        self._decode = json.JSONDecoder().raw_decode

    def value(self) -> Any:
        self._peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if self._ended or len(self._text) - self._at > LARGEST_ITEM:
                    raise self._error(error.msg, error.pos) from None
            else:
                if self._ended or end + LOOKAHEAD < len(self._text):
                    self._at = end
                    return value
            self._read()

    def items(self) -> Iterator[Any]:
        """The values of the array that comes next."""
        return (self.value() for _ in self._between("[", "]"))

    def members(self) -> Iterator[str]:
        """The keys of the object that comes next. The caller reads each one's value."""
        for _ in self._between("{", "}"):
            key = self.value()
            self._take(":")
            yield key

    def end(self) -> None:
        """Reading to the end also makes a compressed stream check its checksum."""
        if self._peek():
            raise self._error("Extra data", self._at)

    def _between(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        mark = self._take(closing) if self._peek() == closing else ","
        while mark == ",":
            yield
            mark = self._take(",", closing)

    def _take(self, *marks: str) -> str:
        if (mark := self._peek()) not in marks:
            raise self._error(f"Expecting {' or '.join(map(repr, marks))}", self._at)
        self._at += 1
        return mark

    def _peek(self) -> str:
        while True:
            self._at = SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._read()

    def _read(self) -> None:
        chunk = self._stream.read(CHUNK)
        self._lines += self._text.count("\n", 0, self._at)
        self._ended = not chunk
        self._text, self._at = self._text[self._at :] + self._decoder.decode(chunk, self._ended), 0

    def _error(self, cause: str, place: int) -> InputError:
        line = self._lines + self._text.count("\n", 0, place) + 1
        return InputError(
            f"{self.name}, line {line}: this is not the expected JSON ({cause}). The file may be cut short, or in "
            "another format. Replace it with a whole copy."
        )


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A file, uncompressed if it is gzip. Damage that comes to light while it is read is an `InputError`."""
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file  # type: ignore[misc]
    except (gzip.BadGzipFile, EOFError, zlib.error, tarfile.TarError, zipfile.BadZipFile, UnicodeError) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{path} is damaged or in another format ({cause}). Replace it with a whole copy.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
