"""Lists the public surface: `python -m tests.support.surface > tests/surface.txt` pins it anew."""

import inspect
import re
from importlib import import_module

import typer

from cganalysis import analyses
from cganalysis.analyses.base import Contrast, Published
from cganalysis.commands.shared.app import app_of
from cganalysis.store.metadata import StoreMetadata
from cgjax.config import grid
from cgjax.config.settings import KEYS, choices
from tests.support.paths import ROOT

MANUAL = "".join(path.read_text() for path in sorted(ROOT.glob("docs/*.md")))
SHOWN = {
    "cganalysis.results": ["Results"],
    "cgjax.data.cogs": ["Cogs"],
    "cgjax.data.scan": ["Scan"],
    "cgjax.models.architecture": ["Architecture", "from_scratch"],
    "cgjax.models.transformer": ["Transformer"],
}
"""What the manual shows, besides each package's `__all__` and the table of geometry in docs/radius.md."""


def commands():
    for package in ("cgjax", "cganalysis"):
        group = typer.main.get_command(app_of(import_module(f"{package}.commands"), package))
        yield from ((package, name, command) for name, command in group.commands.items())


def lines():
    for package, name, command in commands():
        yield f"command {package} {name}"
        yield from (f"flag {package} {name} {' '.join(each.opts)}" for each in command.params if each.opts[0][0] == "-")
    yield from (f"grid {name}" for name in grid.shipped())
    for key, field in KEYS.items():
        yield f"key {key}" + ("" if field.is_required() else f" = {field.default!r}")
        yield from (f"value {key} {choice}" for choice in choices(key))
    kinds = {kind: getattr(import_module(f"cganalysis.analyses.{kind}"), kind.capitalize()) for kind in analyses.KINDS}
    for kind, model in (kinds | {"contrasts": Contrast, "published": Published}).items():
        yield from (f"analysis {kind} {key}" for key in model.model_fields)
    exported = {name: import_module(name).__all__ for name in ("cgjax", "cgjax.data", "cganalysis", "cganalysis.stats")}
    for module, names in (exported | SHOWN | _geometry()).items():
        for name in names:
            yield from _described(f"{module}.{name}", getattr(import_module(module), name))


def _geometry():
    table = (ROOT / "docs" / "radius.md").read_text().partition("| module of `cganalysis.geometry`")[2]
    found = {}
    for modules, names in re.findall(r"\n\| (`.*?) \| (.*) \|", table):
        for module in (f"cganalysis.geometry.{name}" for name in re.findall(r"`(\w+)`", modules)):
            own = vars(import_module(module))
            found[module] = [
                name for name in re.findall(r"`(\w+)`", names) if name in own and own[name].__module__ == module
            ]
    return found


def _described(name, thing):
    if inspect.isfunction(thing):
        parameters = inspect.signature(thing).parameters.values()
        yield f"name {name}({', '.join(each.name + '=' * (each.default is not each.empty) for each in parameters)})"
        return
    yield f"name {name}"
    if not inspect.isclass(thing):
        return
    # A result's fields are public, and of any other class's members, those that the manual names.
    fields = inspect.get_annotations(thing) if name.startswith(("cganalysis.stats", "cganalysis.geometry")) else ()
    members = vars(StoreMetadata) | vars(thing) if issubclass(thing, StoreMetadata) else vars(thing)
    for member in {*members, *inspect.get_annotations(thing)} - {"name"}:
        if not member.startswith("_") and (member in fields or re.search(rf"[`.]{member}[`(\[ ]", MANUAL)):
            method = members.get(member)
            yield from _described(f"{name}.{member}", method if inspect.isfunction(method) else None)


if __name__ == "__main__":
    print(*sorted(lines()), sep="\n")
