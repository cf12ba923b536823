"""Runs a user's Python file, which defines a model or a benchmark, and notes the other files that it depends on."""

import hashlib
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeVar

from cganalysis.io.text import read_text
from cgjax.errors import InputError
from cgjax.user_code.dependencies import Dependencies
from cgjax.user_code.importer import Importer

T = TypeVar("T")


class UserCode(NamedTuple):
    path: Path
    text: str
    module: ModuleType
    importer: Importer

    @property
    def files(self) -> Dependencies:
        return self.importer.files

    def hashes(self) -> dict[str, str]:
        """Return a hash of the text, whose line ends do not count, and one of the files that it has used, if any."""
        used = self.files.sha256()
        return {"code": hashlib.sha256(self.text.encode()).hexdigest()} | ({"files": used} if used else {})

    @property
    def reads_environment(self) -> bool:
        """Whether what it defines may depend on an environment variable or on the command line."""
        texts = [self.text.encode(), *(text for path, text in self.files.contents.items() if path.suffix == ".py")]
        return any(re.search(rb"\b(environ|getenv|argv)\b", text) for text in texts)

    def with_its_files(self, name: str) -> dict[Path, bytes]:
        """Return the files that it has used, and itself as `name`, by their places in a folder where it runs alone."""
        places = {
            path: path.relative_to(self.path.parent)
            for path in self.files.contents
            if path.is_relative_to(self.path.parent)
        }
        for dotted, module in self.importer.modules.items():
            if module.__file__:
                path, place = Path(module.__file__), Path(*dotted.split("."))
                places[path] = place / path.name if hasattr(module, "__path__") else place.with_suffix(".py")
        files = {place: self.files.contents[path] for path, place in places.items() if ".." not in place.parts}
        return files and files | {Path(name): self.text.encode()}

    def defines(self, kind: type) -> bool:
        """Whether a class is from this file, or from one of the user's that it imports."""
        return kind.__module__ in self.importer.names

    def subclass(self, base: type[T]) -> type[T] | None:
        """Return the most derived subclass of `base` that the file defines, or else imports from the user's own."""
        named = {value for value in vars(self.module).values() if isinstance(value, type) and issubclass(value, base)}
        own = {kind for kind in named if kind.__module__ == self.module.__name__} or set(filter(self.defines, named))
        leaves = [one for one in own if not any(other is not one and issubclass(other, one) for other in own)]
        if len(leaves) > 1:
            names = " and ".join(sorted(leaf.__name__ for leaf in leaves))
            raise InputError(f"{self.path} defines several subclasses of {base.__name__}: {names}. Keep one in a file.")
        return leaves[0] if leaves else None

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within this, the files that the code reads are noted, and an error is an `InputError` with its line."""
        with _running(self.path, self.files):
            yield


def run_file(path: Path) -> UserCode:
    """Run a Python file as a module. It may import the modules beside it."""
    text, importer = read_text(path), Importer(path)
    with _running(path, importer.files):
        return UserCode(path, text, importer.run(path, text), importer)


@contextmanager
def _running(path: Path, files: Dependencies) -> Iterator[None]:
    try:
        with files.recording():
            yield
    except InputError:
        raise
    except Exception as error:  # The user's code may raise anything.
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        places += [(str(error.filename), error.lineno)] if isinstance(error, SyntaxError) else []
        own = [f"{file}, line {line}" for file, line in places if Path(file) in (path, *files.contents)]
        cause = str(error.msg if isinstance(error, SyntaxError) else error).rstrip(".")
        raise InputError(f"{own[-1] if own else path}: {type(error).__name__}: {cause}. Correct that file.") from None
