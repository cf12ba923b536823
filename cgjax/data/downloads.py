"""Finds a benchmark's file in `CGJAX_DATA`, in the cache or at its pinned URL, and checks its hash."""

import codecs
import hashlib
import logging
import os
import tarfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from pydantic import model_validator

from cganalysis.io.text import open_bytes, read_bytes
from cgjax.cache import cache_folder
from cgjax.data.benchmark import BenchmarkSettings
from cgjax.errors import InputError

UNOFFICIAL = "not the official release"
UNCHECKED = "not checked against the official archive"


class ReleaseSettings(BenchmarkSettings):
    """Of a benchmark that has a stand-in for its official release."""

    official: bool | None = None
    """`true` accepts only the official release, and `false` only its stand-in."""


class ReleaseOrPathSettings(ReleaseSettings):
    path: str | None = None
    """Another file or folder in the benchmark's format."""

    @classmethod
    def displaced(cls, earlier: Mapping[str, list[Any]], later: Mapping[str, list[Any]]) -> set[str]:
        alternatives = {"official", "path"}
        return alternatives if later.keys() & alternatives else set()

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if self.path and self.official is not None:
            raise ValueError("data.path and data.official both say which files to read. Remove one.")
        return self


class Download(NamedTuple):
    name: str
    """The path below `CGJAX_DATA`. A text file may also have `.gz` after it."""
    url: str
    digest: str
    """The sha256 of the file as published or, where only that is known, its git blob hash."""

    def matches(self, content: bytes) -> bool:
        if len(self.digest) == 2 * hashlib.sha256().digest_size:
            return hashlib.sha256(content).hexdigest() == self.digest
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == self.digest


def fetch(file: Download) -> bytes:
    """Return the verified content of a text file, downloading it if there is no local copy."""
    path = locate(file)
    # Git on Windows may have changed the line ends of an otherwise official copy.
    content = read_bytes(path).removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    verify(file, path, content)
    return content


def locate(file: Download) -> Path:
    """Return the path of a local copy, which is not verified, or else download the file."""
    return local_copy(file.name) or _download(file)


def local_copy(name: str) -> Path | None:
    """Return the file of this name in `CGJAX_DATA` or else in the cache, if either has it."""
    given = os.environ.get("CGJAX_DATA")
    if not given:
        return plain_or_gzip(cache_folder("data") / name)
    folder = Path(given).expanduser()
    if not folder.is_dir():
        raise InputError(
            f"CGJAX_DATA is '{given}', which is not a folder. Point it at the folder that holds {name}, or unset it "
            "to download the data."
        )
    return plain_or_gzip(folder / name) or plain_or_gzip(cache_folder("data") / name)


def plain_or_gzip(path: Path) -> Path | None:
    """Return the path, or else the path with `.gz`, if such a file exists."""
    for candidate in (path, path.with_name(f"{path.name}.gz")):
        if candidate.is_file():
            return candidate
    return None


@contextmanager
def open_archive(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that may be a tar or zip archive. Damage that shows while it is read is an `InputError`."""
    try:
        with open_bytes(path) as file:
            yield file
    except (tarfile.TarError, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{path} is damaged or in another format ({cause}). Replace it with a whole copy.") from None


def verify(file: Download, path: Path, content: bytes | None = None) -> None:
    """Refuse a copy whose hash is not the official one. `content` is the copy's, if it has been read already."""
    if not file.matches(path.read_bytes() if content is None else content):
        raise InputError(
            f"{path} is not the official {file.name}: its hash is not {file.digest[:12]}... Replace it with "
            f"{file.url}, or delete it to have it downloaded. To train on other files, name them in data.train "
            "and data.eval or, for gSCAN and CFQ, in data.path."
        )


class _WrongHashError(ValueError):
    pass


def _download(file: Download) -> Path:
    import pooch

    def download(url: str, temporary: str, _: object) -> None:
        pooch.HTTPDownloader()(url, temporary, None)
        if not file.matches(Path(temporary).read_bytes()):
            raise _WrongHashError

    target = cache_folder("data") / file.name
    pooch.get_logger().setLevel("WARNING")
    logging.getLogger(__name__).info(f"Downloading {file.url}")
    try:
        # pooch moves the temporary file into place only if `download` returns, and removes it otherwise.
        pooch.retrieve(file.url, None, fname=target.name, path=target.parent, downloader=download)
    except (OSError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        if isinstance(error, _WrongHashError):
            cause = "the download has the wrong hash"
        raise InputError(
            f"{file.name} is not in CGJAX_DATA or the cache, and fetching {file.url} failed ({cause}). "
            f"Save that file as DIR/{file.name} and set CGJAX_DATA=DIR."
        ) from None
    return target
