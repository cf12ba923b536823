"""Notes the files that a user's code imports or reads, apart from those of installed packages.

An edit to any of them must make a new run. Code can read a file through any library, and the one place where all such
reads show is Python's audit event `open`.
"""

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

SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/run", "/usr/share")
INCIDENTAL_READERS = (
    "linecache",
    "tokenize",
    "inspect",
    "importlib.metadata",
    "jax._src.compil",
    "jax._src.xla",
    "cgjax.",
)
"""Prefixes of modules that read for their own purposes, whoever calls them. What cgjax reads is hashed elsewhere."""
_recording: ContextVar["Dependencies | None"] = ContextVar("recording", default=None)
_latest: dict[Path, "Dependencies"] = {}
"""Those of each file of the user's, from when it was last run."""


class Dependencies:
    def __init__(self, main: Path) -> None:
        self.main = main
        self.contents: dict[Path, bytes] = {}
        """Each file as it was when it was first used, in that order."""
        _latest[main] = self

    def __contains__(self, path: Path) -> bool:
        return path == self.main or path in self.contents

    def add(self, path: Path) -> None:
        if path not in self:
            self.contents[path] = b""  # First, since reading the file calls the audit hook again.
            self.contents[path] = path.read_bytes()

    def sha256(self) -> str:
        """Return a hash of the files' content, but not of their places or line ends."""
        digests = [hashlib.sha256(content.replace(b"\r\n", b"\n")).digest() for content in self.contents.values()]
        return hashlib.sha256(b"".join(digests)).hexdigest()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Within this, add each file that the user's code opens to read."""
        _install_hook()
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
    return any(path.is_relative_to(folder) for folder in _installed_folders(tuple(sys.path)))


@cache
def editable_folders() -> set[Path]:
    """Return the folders that packages which were installed in place have put on Python's path."""
    folders = set()
    for site_packages in (*site.getsitepackages(), site.getusersitepackages()):
        for file in Path(site_packages).glob("*.pth"):
            folders |= {Path(line) for line in file.read_text(errors="replace").splitlines()}
    return folders


@cache
def _installed_folders(search_path: tuple[str, ...]) -> list[Path]:
    folders = [Path(folder) for folder in SYSTEM_FOLDERS]
    folders += [Path(sysconfig.get_path(name)) for name in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [Path(folder) for folder in search_path if folder and any(Path(folder).glob("*.dist-info"))]
    folders += [Path(__file__).parents[1], Path(cganalysis.__file__).parent]
    return [folder.absolute() for folder in folders] + [folder.resolve() for folder in folders]


@cache
def _install_hook() -> None:
    """Python cannot remove a hook, so there is one for the process, which does nothing outside `recording`."""
    sys.addaudithook(_note_open_file)


def _note_open_file(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open":
        return
    files = _recording.get()
    name, _, flags = arguments
    is_descriptor = isinstance(name, int)
    if files is None or is_descriptor or flags & (os.O_WRONLY | os.O_CREAT):
        return
    if not _was_asked_by_the_user(sys._getframe(1), files):
        return
    path = Path(os.fsdecode(name)).absolute()
    with suppress(ValueError):  # Cached bytecode stands for its source.
        path = Path(source_from_cache(path))
    with suppress(OSError):
        if not is_installed(path) and path.is_file():
            files.add(path)


def _was_asked_by_the_user(frame: FrameType | None, files: Dependencies) -> bool:
    """Whether the user's code asked for this read, and not a library that is starting up or helping itself."""
    while frame:
        if Path(frame.f_code.co_filename) in files:
            return True
        is_starting_up = frame.f_code.co_name == "<module>"
        if is_starting_up or str(frame.f_globals.get("__name__")).startswith(INCIDENTAL_READERS):
            return False
        frame = frame.f_back
    return False
