"""Notes the files that a user's code imports or reads, apart from those of installed packages."""

import hashlib
import os
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

import cganalysis

SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/share")
INCIDENTAL = ("linecache", "tokenize", "inspect", "importlib.metadata", "jax._src.compil", "jax._src.xla", "cgjax.")
"""Modules that read for their own purposes, whoever calls them. What cgjax reads is hashed elsewhere."""
_recording: ContextVar["Dependencies | None"] = ContextVar("recording", default=None)
_latest: dict[Path, "Dependencies"] = {}
"""Those of each file of the user's, from when it was last run."""


class Dependencies:
    def __init__(self, main: Path) -> None:
        self.main = main
        self.contents: dict[Path, bytes] = {}
        """Each file as it was when it was first used, in that order."""
        _latest[main] = self

    def add(self, path: Path) -> None:
        if path != self.main and path not in self.contents:
            self.contents[path] = b""  # Reading it is an event too.
            self.contents[path] = path.read_bytes()

    def sha256(self) -> str:
        """Return a hash of the files' content, but not of their places or line ends. It is empty if there are none."""
        digests = [hashlib.sha256(content.replace(b"\r\n", b"\n")).digest() for content in self.contents.values()]
        return hashlib.sha256(b"".join(digests)).hexdigest() if digests else ""

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Within this, add each file that the user's code opens to read."""
        _listen()
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)


def files_used_by(main: Path) -> list[Path]:
    """Return the files that a Python file of the user's has imported or read so far. Any other file has none."""
    return list(_latest[main].contents) if main in _latest else []


def is_installed(path: Path) -> bool:
    """Whether a file belongs to Python, to the system, to cgjax or to an installed package."""
    return any(path.is_relative_to(root) for root in _roots(tuple(sys.path)))


@cache
def editable_folders() -> set[Path]:
    """The folders that packages which were installed in place have put on Python's path."""
    files = [
        file for folder in (*site.getsitepackages(), site.getusersitepackages()) for file in Path(folder).glob("*.pth")
    ]
    return {Path(line) for file in files for line in file.read_text(errors="replace").splitlines()}


@cache
def _roots(search_path: tuple[str, ...]) -> list[Path]:
    packages = [folder for folder in search_path if folder and any(Path(folder).glob("*.dist-info"))]
    ours = Path(__file__).parents[1], Path(cganalysis.__file__).parent
    roots = *SYSTEM, *map(sysconfig.get_path, ("stdlib", "platstdlib", "purelib", "platlib")), *packages, *ours
    return [form for root in map(str, roots) for form in (Path(root).absolute(), Path(root).resolve())]


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (files := _recording.get()) or isinstance(arguments[0], int):
        return
    if arguments[2] & (os.O_WRONLY | os.O_CREAT) or not _is_for_the_user(sys._getframe(1), files):
        return
    path = Path(os.fsdecode(arguments[0])).absolute()
    with suppress(ValueError):
        path = Path(source_from_cache(path))
    with suppress(OSError):
        if not is_installed(path) and path.is_file():
            files.add(path)


def _is_for_the_user(frame: FrameType | None, files: Dependencies) -> bool:
    """Whether the user's code asked for this read, and not a library that is starting up or helping itself."""
    while frame:
        if (file := Path(frame.f_code.co_filename)) == files.main or file in files.contents:
            return True
        if frame.f_code.co_name == "<module>" or str(frame.f_globals.get("__name__")).startswith(INCIDENTAL):
            return False
        frame = frame.f_back
    return False
