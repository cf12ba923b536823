"""Streams a benchmark's JSON file with ijson, so that one item at a time is in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import ijson
import webencodings

from cgjax.errors import InputError

CHUNK = 1 << 16


class Utf8Reader:
    """Gives ijson the UTF-8 without a byte-order mark that it needs, and counts the lines that it has been given."""

    def __init__(self, file: IO[bytes]) -> None:
        self._chunks, _ = webencodings.iter_decode(iter(lambda: file.read(CHUNK), b""), "utf-8", errors="strict")
        self.line = 1

    def read(self, size: int) -> bytes:
        chunk = next(self._chunks, "") if size else ""
        self.line += chunk.count("\n")
        return chunk.encode()


@contextmanager
def open_json(file: IO[bytes], name: str) -> Iterator[Utf8Reader]:
    """Yield the file for ijson to read, and turn a fault in its text into an `InputError` about `name`."""
    try:
        reader = Utf8Reader(file)
        yield reader
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    except ijson.JSONError as error:
        raise InputError(
            f"{name}, at or before line {reader.line}: this is not valid JSON ({str(error).splitlines()[0]}). The "
            "file may be cut short, or in another format. Replace it with a whole copy."
        ) from None


def read_named_arrays(reader: Utf8Reader, key: str, name: str) -> Iterator[tuple[str, Iterator[Any]]]:
    """Yield the name and the items of each array in the object at `key`. Use up the items before the next array."""
    events = ijson.parse(reader, use_float=True)
    for prefix, event, member in events:
        if (prefix, event) == (key, "map_key"):
            array, opening, _ = next(events)
            if opening != "start_array":
                raise InputError(f"{name}: {array} is not a list. Use a file in the benchmark's own format.")
            events_of_array = iter(events.__next__, (array, "end_array", None))
            yield member, ijson.items(events_of_array, f"{array}.item")
