"""Lists the public surface: `python -m tests.support.surface > tests/surface.txt` pins it anew."""

import inspect
import re
from importlib import import_module
from pkgutil import resolve_name

import typer

from cganalysis import analyses
from cganalysis.analyses.base import Contrast, Published
from cganalysis.commands.shared.app import build_app
from cgjax.config import grid
from cgjax.config.settings import KEYS, choices
from tests.support.paths import ROOT

GEOMETRY = [
    "contexts",
    "cover",
    "dimension",
    "traversal",
    "allocation",
    "powerlaw",
    "collapse",
    "scaling",
    "transfer",
    "bump",
]
PAGES = {
    "python.md": ["cgjax"],
    "data.md": ["cgjax.data", "cgjax.data.cogs", "cgjax.data.scan"],
    "models.md": ["cgjax.models.architecture", "cgjax.models.transformer"],
    "store.md": ["cganalysis"],
    "analysis.md": ["cganalysis", "cganalysis.stats"],
    "radius.md": [f"cganalysis.geometry.{module}" for module in GEOMETRY],
}
"""The modules that each page of the manual documents. A name is public only if its page shows it as code."""
RETURNED = {
    "store.md": ["cganalysis.Store"],
    "analysis.md": ["cganalysis.results.Results", "cganalysis.stats.Audit", "cganalysis.stats.Equivalence"],
}
"""Classes whose members a page shows, though it only calls the function that returns them."""
NAMESAKES = {"cgjax.data.scan.example", "cgjax.models.transformer.Transformer.name"}
"""Private names that a page happens to use for something else."""


def commands():
    for package in ("cgjax", "cganalysis"):
        group = typer.main.get_command(build_app(import_module(f"{package}.commands"), package))
        yield from ((package, name, command) for name, command in group.commands.items())


def lines():
    for package, name, command in commands():
        yield f"command {package} {name}"
        yield from (f"flag {package} {name} {' '.join(each.opts)}" for each in command.params if each.opts[0][0] == "-")
    yield from (f"grid {name}" for name in grid.list_shipped())
    for key, field in KEYS.items():
        yield f"key {key}" + ("" if field.is_required() else f" = {field.default!r}")
        yield from (f"value {key} {choice}" for choice in choices(key))
    kinds = {kind: analyses.find_spec_class(kind) for kind in analyses.KINDS}
    for kind, model in (kinds | {"contrasts": Contrast, "published": Published}).items():
        yield from (f"analysis {kind} {key}" for key in model.model_fields)
    for page, modules in PAGES.items():
        code = " ".join(re.findall(r"```python.*?```|`[^`\n]+`", (ROOT / "docs" / page).read_text(), re.DOTALL))
        shown = set(re.findall(r"\b[a-zA-Z]\w*", code))
        names = [f"{module}.{name}" for module in modules for name in shown & _own_names(import_module(module))]
        for name in set(names + RETURNED.get(page, [])) - NAMESAKES:
            yield from _described(name, resolve_name(name), shown)


def _own_names(module):
    defined = [name for name, thing in vars(module).items() if getattr(thing, "__module__", "") == module.__name__]
    return set(getattr(module, "__all__", defined))


def _described(name, thing, shown):
    if inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        yield f"name {name}({', '.join(each.name + '=' * (each.default is not each.empty) for each in parameters)})"
        return
    yield f"name {name}"
    if inspect.isclass(thing):
        ours = [kind for kind in thing.__mro__ if kind.__module__.startswith(("cgjax", "cganalysis"))]
        for member in shown & {member for kind in ours for member in (*vars(kind), *inspect.get_annotations(kind))}:
            method = getattr(thing, member, None)
            if f"{name}.{member}" not in NAMESAKES:
                yield from _described(f"{name}.{member}", method if inspect.isroutine(method) else None, shown)


if __name__ == "__main__":
    print(*sorted(set(lines())), sep="\n")
