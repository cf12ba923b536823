"""Runs a user's Python file, which defines a model or a benchmark."""

import hashlib
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeVar

from cganalysis.io.text import read_text
from cgjax.errors import InputError

T = TypeVar("T")


class UserCode(NamedTuple):
    path: Path
    text: str
    sha256: str
    """The hash of the text, so the file's encoding and line ends do not count."""
    module: ModuleType

    def subclass(self, base: type[T]) -> type[T] | None:
        """Return the most derived subclass of `base` that the file itself defines, if any."""
        own = {
            value
            for value in vars(self.module).values()
            if isinstance(value, type) and issubclass(value, base) and value.__module__ == self.module.__name__
        }
        leaves = [one for one in own if not any(other is not one and issubclass(other, one) for other in own)]
        if len(leaves) > 1:
            names = " and ".join(sorted(leaf.__name__ for leaf in leaves))
            raise InputError(f"{self.path} defines several subclasses of {base.__name__}: {names}. Keep one in a file.")
        return leaves[0] if leaves else None


def run_file(path: Path) -> UserCode:
    """Run a Python file as a module. Any error in it becomes an `InputError` with its line."""
    text = read_text(path)
    sha256 = hashlib.sha256(text.encode()).hexdigest()
    module = ModuleType(f"cgjax_user_{sha256[:16]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses, and so Flax modules, look their module up.
    try:
        exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    except InputError:
        raise
    except Exception as error:  # The user's code may raise anything.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        cause = str(error.msg if isinstance(error, SyntaxError) else error).rstrip(".")
        raise InputError(f"{path}, line {line}: {type(error).__name__}: {cause}. Correct that file.") from None
    return UserCode(path, text, sha256, module)
