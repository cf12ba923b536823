"""Analyses: each turns runs into blocks of findings, tables and figures.

A kind of analysis is a module of its name, with `sections(spec, runs)` and, if the kind is also to be shown where no
grid declares it, `undeclared(runs)`. Both yield a `Section`, or a `Draft` where there are tests. The keys of its
`[[analysis]]` table are a class in `specs`, which imports nothing slow, so that a grid is checked quickly.
"""

from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ValidationError

from cganalysis.analyses import specs
from cganalysis.analyses.base import Analysis, Contrast, Published
from cganalysis.io.errors import InputError, suggest
from cganalysis.store.metrics import describe

KINDS = [
    "attribution",
    "confirmation",
    "ranking",
    "dynamics",
    "categories",
    "sequential",
    "cells",
    "decomposition",
    "dose",
    "anova",
    "escape",
    "audit",
    "forcing",
    "scaling",
    "aggregate",
    "variance",
    "items",
]
"""In the order of their sections in a report."""
KEYS_IN_METRIC_UNITS = ("published", "targets", "threshold")


def find_spec_class(kind: str) -> type[Analysis]:
    """Return the class named after the kind, from `specs` or else from the kind's own module."""
    name = kind.capitalize()
    return getattr(specs if hasattr(specs, name) else import_module(f"{__name__}.{kind}"), name)


def import_kind(kind: str) -> ModuleType:
    """Return the module that has the kind's `sections`. In a kind that is a package, that is its module `sections`."""
    module = import_module(f"{__name__}.{kind}")
    is_package = hasattr(module, "__path__")
    return import_module(".sections", module.__name__) if is_package else module


def validate(
    table: Mapping[str, Any], origin: str, cells: Iterable[str] | None = None, settings: Iterable[str] | None = None
) -> Analysis:
    """Return the spec of one table. Given the grid's cell names and setting keys, check every mention of one."""
    kind = table.get("kind")
    if kind not in KINDS:
        fault = f"kind cannot be {kind!r}" if "kind" in table else "kind is not set"
        raise InputError(f"{origin}: {fault}. {suggest(str(kind or ''), sorted(KINDS))}")
    model = find_spec_class(kind)
    context = None if cells is None else {"cells": [name for name in cells if name], "settings": list(settings or ())}
    try:
        return model.model_validate(dict(table), context=context)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and only the first explains both.
        first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
        raise InputError(f"{origin}: {_explain(first, model)}") from None


def rescored(table: Mapping[str, Any], metric: str) -> Mapping[str, Any]:
    """Switch a valid table whose main metric is `em` to `metric`, and drop its keys that hold values of `em`.

    At a reduced scale exact match may stay at zero, where token accuracy still tells cells apart. An analysis that
    `keeps_its_metric` is left as it is.
    """
    analysis = validate(table, "")
    if metric == "em" or analysis.main_metric != "em" or analysis.keeps_its_metric:
        return table
    switched = {key: value for key, value in table.items() if key not in KEYS_IN_METRIC_UNITS} | {"metric": metric}
    if "metrics" in type(analysis).model_fields:
        others = {label: name for label, name in analysis.get_metric_names().items() if name != metric}
        switched["metrics"] = {describe(metric).label: metric} | others
    return switched


def _explain(error: Mapping[str, Any], model: type[Analysis]) -> str:
    """Reword one of pydantic's errors for the author of a grid file."""
    place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    place = place.removesuffix(".[key]")
    if error["type"] == "extra_forbidden":
        nested: dict[str, type[BaseModel]] = {"published": Published, "contrasts": Contrast}
        owner = nested.get(error["loc"][0], model) if error["loc"][1:] else model
        return f"'{place}' is not a key of this analysis. {suggest(error['loc'][-1], owner.model_fields)}"
    if error["type"] == "missing":
        return f"{place} is not set. Add it."
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
        return f"{place}: {problem}" if place else problem
    rule = error["msg"].replace("Input should be", "must be").replace("a valid", "of type")
    return f"{place} {rule[0].lower()}{rule[1:]}, but is {error['input']!r}."
