"""Runs a user's Python file, which defines a model, a benchmark or metrics, and notes the files that it depends on."""

import hashlib
import re
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeVar

from cganalysis.io.text import read_text
from cgjax.errors import InputError
from cgjax.user_code.dependencies import Dependencies, files_used_by
from cgjax.user_code.importer import Importer

T = TypeVar("T")
# The user's code may raise anything, and its `exit(0)` must not end a launch as if it had succeeded.
USER_ERRORS = (Exception, SystemExit)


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
        hashes = {"code": hashlib.sha256(self.text.encode()).hexdigest()}
        if self.files.contents:
            hashes["files"] = self.files.sha256()
        return hashes

    @property
    def reads_environment(self) -> bool:
        """Whether what it defines may depend on an environment variable or on the command line."""
        texts = [self.text.encode(), *(text for path, text in self.files.contents.items() if path.suffix == ".py")]
        return any(re.search(rb"\b(environ|getenv|argv)\b", text) for text in texts)

    def bundle_files(self, name: str) -> dict[Path, bytes]:
        """Return the files that it has used, and itself as `name`, by their places in a folder where it runs alone.

        A file that uses no others needs no such folder, and gets an empty result.
        """
        folder = self.path.parent
        places = {path: path.relative_to(folder) for path in self.files.contents if path.is_relative_to(folder)}
        for dotted_name, module in self.importer.modules.items():
            file = Path(getattr(module, "__file__", None) or "")
            if file in self.files.contents:
                place = Path(*dotted_name.split("."))
                is_package = hasattr(module, "__path__")
                places[file] = place / file.name if is_package else place.with_suffix(".py")
        files = {place: self.files.contents[path] for path, place in places.items() if ".." not in place.parts}
        if files:
            files[Path(name)] = self.text.encode()
        return files

    def defines(self, kind: type) -> bool:
        """Whether a class is from this file, or from one of the user's that it imports."""
        return kind.__module__.startswith(self.importer.package)

    def find_subclass(self, base: type[T]) -> type[T] | None:
        """Return the most derived subclass of `base` that the file defines, or else imports from the user's own."""
        visible = {value for value in vars(self.module).values() if isinstance(value, type) and issubclass(value, base)}
        candidates = {kind for kind in visible if kind.__module__ == self.module.__name__}
        if not candidates:
            candidates = {kind for kind in visible if self.defines(kind)}
        leaves = candidates - {parent for kind in candidates for parent in kind.__mro__[1:]}
        if len(leaves) > 1:
            names = " and ".join(sorted(leaf.__name__ for leaf in leaves))
            raise InputError(f"{self.path} defines several subclasses of {base.__name__}: {names}. Keep one in a file.")
        return next(iter(leaves), None)

    def running(self) -> AbstractContextManager[None]:
        """Within this, the files that the code reads are noted, and an error is an `InputError` with its line."""
        return _running(self.importer)


def run_file(path: Path) -> UserCode:
    """Run a Python file as a module. It may import the modules beside it."""
    text = read_text(path)
    importer = Importer(path)
    with _running(importer):
        module = importer.run_main(text)
    return UserCode(path, text, module, importer)


@contextmanager
def _running(importer: Importer) -> Iterator[None]:
    try:
        with importer.files.recording():
            yield
    except InputError:
        raise
    except USER_ERRORS as error:
        cause = str(error.msg if isinstance(error, SyntaxError) else error).rstrip(".")
        cause = cause.replace(f"{importer.package}.", "")
        place = locate_error(error, importer.files.main)
        raise InputError(f"{place}: {type(error).__name__}: {cause}. Correct that file.") from None


def locate_error(error: BaseException, main: Path) -> str:
    """Return the innermost line that an error passed through, in a file of the user's or in one that it uses."""
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((str(error.filename), error.lineno))
    own = {main, *files_used_by(main)}
    for file, line in reversed(places):
        if Path(file) in own:
            return f"{file}, line {line}"
    return str(main)
