"""Fetches a benchmark's file from `CGJAX_DATA`, the cache or its pinned URL, and checks its sha256."""

import hashlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from cganalysis.text import read_bytes
from cgjax.cache import cache_folder
from cgjax.errors import InputError


class Download(NamedTuple):
    name: str
    """The path below `CGJAX_DATA`, without `.gz`."""
    url: str
    sha256: str
    """Of the uncompressed bytes."""


def fetch(file: Download) -> bytes:
    path = _local_copy(file) or _download(file)
    content = read_bytes(path)
    # Git on Windows may have changed the line ends of an otherwise official copy.
    content = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    if (found := hashlib.sha256(content).hexdigest()) != file.sha256:
        raise InputError(
            f"{path} is not the official {file.name}: its sha256 starts {found[:12]}, not {file.sha256[:12]}. "
            f"Replace it with {file.url}, or delete it to have it downloaded. To train on edited files, name "
            "them in data.train and data.eval."
        )
    return content


def _local_copy(file: Download) -> Path | None:
    folders = [cache_folder("data")]
    if given := os.environ.get("CGJAX_DATA"):
        folders.insert(0, Path(given).expanduser())
        if not folders[0].is_dir():
            raise InputError(
                f"CGJAX_DATA is '{given}', which is not a folder. Point it at the folder that holds "
                f"{file.name}, or unset it to download the data."
            )
    candidates = (folder / (file.name + suffix) for folder in folders for suffix in ("", ".gz"))
    return next((path for path in candidates if path.is_file()), None)


def _download(file: Download) -> Path:
    import pooch

    target = cache_folder("data") / file.name
    pooch.get_logger().setLevel("WARNING")
    if sys.stderr.isatty():
        print(f"Downloading {file.url}", file=sys.stderr)
    try:
        # pooch writes to a temporary file, and moves it into place only once the hash matches.
        pooch.retrieve(file.url, f"sha256:{file.sha256}", fname=target.name, path=target.parent)
    except (OSError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        if type(error) is ValueError:
            cause = "the download has the wrong sha256"
        raise InputError(
            f"{file.name} is not in CGJAX_DATA or the cache, and fetching {file.url} failed ({cause}). "
            f"Save that file as DIR/{file.name}, plain or gzip, and set CGJAX_DATA=DIR."
        ) from None
    return target
