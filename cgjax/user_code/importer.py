"""Imports the user's own modules for one Python file, apart from those of any other.

Two models may each have a `helper.py`, and a notebook may run one again after editing it. So each run of a file gets a
package with a unique name, and its `import helper` is passed on to importlib as `import PACKAGE.helper`.
"""

import builtins
import importlib
import sys
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from cganalysis.io.text import read_text
from cgjax.user_code.dependencies import Dependencies, editable_folders, is_installed


class Importer(MetaPathFinder, Loader):
    def __init__(self, main: Path) -> None:
        self.files = Dependencies(main)
        self.package = f"cgjax_user_{uuid.uuid4().hex}"

    @property
    def modules(self) -> dict[str, ModuleType]:
        """The user's modules, by the names that they were imported under."""
        prefix = f"{self.package}."
        names = [name for name in list(sys.modules) if name.startswith(prefix)]
        return {name.removeprefix(prefix): sys.modules[name] for name in names}

    def run_main(self, text: str) -> ModuleType:
        """Run the main file's text. Its module is beside the package, so that no import can overwrite its names."""
        package = ModuleType(self.package)
        package.__path__ = []
        module = ModuleType(f"{self.package}_main")
        module.__file__ = str(self.files.main)
        # Dataclasses, and so Flax modules, look their module up.
        sys.modules.update({package.__name__: package, module.__name__: module})
        self._execute(module, text)
        return module

    def find_spec(self, fullname: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        """Find a module within the package. This is called by importlib."""
        parent, _, name = fullname.rpartition(".")
        if parent.partition(".")[0] != self.package:
            return None
        found = self._find_own(name) if parent == self.package else _find_source(name, path or [])
        if found is None:
            return None
        spec = ModuleSpec(fullname, self, origin=found.origin)
        spec.has_location = found.has_location
        if found.submodule_search_locations is not None:
            spec.submodule_search_locations = list(found.submodule_search_locations)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        """Run a module from its source, since Python's cached bytecode misses an edit within the same second."""
        file = getattr(module, "__file__", None)
        if file:  # A bare folder has no code.
            self.files.add(Path(file))
            self._execute(module, read_text(Path(file)))

    def _execute(self, module: ModuleType, text: str) -> None:
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
        exec(compile(text, str(module.__file__), "exec", dont_inherit=True), vars(module))

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        """Stand in for `__import__`, which the `import` statement calls."""
        if level == 0 and self._is_own(name):
            module = builtins.__import__(f"{self.package}.{name}", fromlist=fromlist)
            # `import a.b` binds `a`, and `from a.b import c` reads from `a.b`.
            return module if fromlist else sys.modules[f"{self.package}.{name.partition('.')[0]}"]
        module = builtins.__import__(name, globals, locals, fromlist, level)
        return self._redirected_importlib() if module is importlib else module

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        name = resolve_name(name, package)
        return importlib.import_module(f"{self.package}.{name}" if self._is_own(name) else name)

    def _redirected_importlib(self) -> ModuleType:
        """Return importlib, with an `import_module` that finds what the `import` statement finds."""
        module = ModuleType("importlib")
        vars(module).update(import_module=self._import_module, __getattr__=partial(getattr, importlib))
        return module

    def _is_own(self, name: str) -> bool:
        top = name.partition(".")[0]
        if f"{self.package}.{top}" not in sys.modules and self._find_own(top) is None:
            return False
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        return True

    def _find_own(self, name: str) -> ModuleSpec | None:
        """Find a top-level module beside the main file, in the current folder or on the path, if not installed."""
        if name in sys.stdlib_module_names or name in ("cgjax", "cganalysis"):
            return None
        on_path = [folder for folder in sys.path if Path(folder) not in editable_folders()]
        spec = _find_source(name, [str(self.files.main.parent), str(Path.cwd()), *on_path])
        if spec is None:
            return None
        if spec.origin:
            return None if is_installed(Path(spec.origin)) else spec
        # A bare folder is a package only if nothing that is installed has its name.
        folders = spec.submodule_search_locations or []
        return None if name in sys.modules or any(is_installed(Path(folder)) for folder in folders) else spec


def _find_source(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    """Find a `.py` file or a folder of this name."""
    for folder in folders:
        sys.path_importer_cache.pop(folder, None)  # Its listing may be older than the file.
    spec = PathFinder.find_spec(name, list(folders))
    is_compiled = spec and spec.origin and not spec.origin.endswith(".py")
    return None if is_compiled else spec
