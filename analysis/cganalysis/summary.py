"""Groups runs so that only like is compared with like, and summarises scores over seeds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import stdtrit

FILES = ("data.train", "data.eval", "data.dev", "data.test")
DOSES = ("select.n_unique", "train.exposure", "train.updates")


class Estimate(NamedTuple):
    """A mean over seeds. With one seed, there is no standard deviation or interval."""

    mean: float
    sd: float | None
    half_width: float | None
    """Of the 95% t interval."""


def estimate(values: Float[np.ndarray, " seed"] | pd.Series) -> Estimate:
    if len(values) < 2:
        return Estimate(float(np.mean(values)), None, None)
    sd = float(np.std(values, ddof=1))
    return Estimate(float(np.mean(values)), sd, float(stdtrit(len(values) - 1, 0.975)) * sd / math.sqrt(len(values)))


@dataclass(frozen=True)
class Panel:
    """Runs with the same data, model and settings, apart from N_unique, the length of training and the seed."""

    title: str
    runs: pd.DataFrame
    """Rows of the results, with `length`: the setting that fixed how long each trained."""
    length_name: str
    settings: Mapping[str, Any]

    @property
    def done(self) -> pd.DataFrame:
        return self.runs[self.runs["status"] == "done"]


def panels(results: pd.DataFrame, records: Mapping[str, Mapping[str, Any]]) -> list[Panel]:
    groups: dict[str, tuple[dict[str, Any], list[str]]] = {}
    for run in results["run"]:
        record = records[run]
        context = {key: value for key, value in record["settings"].items() if key not in DOSES}
        context["length"] = "updates" if record["settings"]["train.exposure"] is None else "exposure"
        # A file may have been edited or moved between launches, so its content identifies it, not its name.
        for kind, hashes in record["hashes"].items():
            context[f"{kind} hash"] = "-".join(hashes[name][:4] for name in sorted(hashes)) or None
        places = {*FILES, *(["model.name"] if record["hashes"]["model"] else [])}
        key = repr([record["hashes"], [item for item in context.items() if item[0] not in places]])
        groups.setdefault(key, (context | {"data.name": record["dataset"]}, []))[1].append(run)

    contexts = [context for context, _ in groups.values()]
    keys = list(dict.fromkeys(key for context in contexts for key in context))
    varying = [key for key in keys if len({context.get(key) for context in contexts}) > 1]
    named = [key for key in varying if not key.endswith(" hash")]
    if len({_title(context, named) for context in contexts}) == len(contexts):
        varying = named
    found = []
    for context, runs in groups.values():
        rows = results[results["run"].isin(runs)]
        rows = rows.assign(length=rows[f"train.{context['length']}"].astype(float))
        settings = {key: value for key, value in context.items() if value is not None and key != "length"}
        found.append(Panel(_title(context, varying), rows, context["length"], settings))
    return found


def _title(context: Mapping[str, Any], varying: list[str]) -> str:
    parts = [context["data.name"]]
    if context["data.split"]:
        parts.append(f"{context['data.split']} split")
    if context["data.pool"] != "all":
        parts.append(f"{context['data.pool']} pool")
    model = PurePath(context["model.name"])
    parts.append(model.name if model.is_absolute() else context["model.name"])
    shown = ("data.name", "data.split", "data.pool", "model.name")
    return ", ".join(
        parts + [f"{key} = {context[key]}" for key in varying if key not in shown and context.get(key) is not None]
    )
