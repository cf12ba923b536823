"""Imports the user's own modules for one Python file, apart from those of any other.

Two models may each have a `helper.py`, and a notebook may run one again after editing it. So these modules are not
kept under their names in `sys.modules`, and the code gets an `import` statement and an
`importlib.import_module` of its own.
"""

import builtins
import importlib
import sys
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from cganalysis.io.text import read_text
from cgjax.user_code.dependencies import Dependencies, editable_folders, is_installed


class Importer:
    def __init__(self, main: Path) -> None:
        self.files = Dependencies(main)
        self.modules: dict[str, ModuleType] = {}
        """The user's modules, by the names that they were imported under."""
        self.names: set[str] = set()
        """The `__name__` of each, and of the main file."""
        self._folders = [str(main.parent), str(Path.cwd())]
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(import_module=self._import_module, __getattr__=partial(getattr, importlib))

    def run(self, path: Path | None, text: str, name: str = "", folders: Sequence[str] | None = None) -> ModuleType:
        """Make a module from its text. A package has the `folders` of its submodules, and may have no file."""
        module = ModuleType(f"cgjax_user_{uuid.uuid4().hex}")
        vars(module).update(__builtins__=vars(builtins) | {"__import__": self._import}, __file__=path and str(path))
        module.__package__ = name if folders is not None else name.rpartition(".")[0]
        if folders is not None:
            module.__path__ = list(folders)
        sys.modules[module.__name__] = module  # Dataclasses, and so Flax modules, look their module up.
        self.names.add(module.__name__)
        if name:
            self.modules[name] = module
        exec(compile(text, str(path), "exec", dont_inherit=True), vars(module))
        return module

    def _import(
        self, name: str, scope: Mapping[str, Any] | None = None, _: Any = None, wanted: Any = (), level: int = 0
    ) -> ModuleType:
        name = resolve_name("." * level + name, (scope or {}).get("__package__"))
        if not ((top := self._load(name.partition(".")[0])) and (module := self._load(name))):
            installed = builtins.__import__(name, fromlist=wanted)
            return self._importlib if installed is importlib else installed
        for member in wanted or ():
            if not hasattr(module, member):
                self._load(f"{name}.{member}")
        return module if wanted else top

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        return self._load(name := resolve_name(name, package)) or importlib.import_module(name)

    def _load(self, name: str) -> ModuleType | None:
        """Return the user's module of this name, or None if there is none."""
        if name in self.modules:
            return self.modules[name]
        above, _, last = name.rpartition(".")
        parent = self._load(above) if above else None
        if not (spec := _find(last, getattr(parent, "__path__", [])) if above else self._find_top(name)):
            return None
        if path := Path(spec.origin) if spec.origin else None:
            self.files.add(path)
        module = self.run(path, read_text(path) if path else "", name, spec.submodule_search_locations)
        if parent:
            setattr(parent, last, module)
        return module

    def _find_top(self, name: str) -> ModuleSpec | None:
        if name in sys.stdlib_module_names or name in ("cgjax", "cganalysis"):
            return None
        folders = [*self._folders, *(folder for folder in sys.path if Path(folder) not in editable_folders())]
        if spec := _find(name, folders):
            places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
            # A bare folder is a package only if nothing that is installed has its name.
            if not any(is_installed(Path(place)) for place in places) and (spec.origin or name not in sys.modules):
                return spec
        return None


def _find(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    for folder in folders:
        sys.path_importer_cache.pop(folder, None)  # Its listing may be older than the file.
    spec = PathFinder.find_spec(name, list(folders))
    return spec if spec and (spec.origin or ".py").endswith(".py") else None
