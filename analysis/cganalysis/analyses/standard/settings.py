"""Which of a run's settings had an effect, and the model that they made, in words."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import pandas as pd

from cganalysis.results.columns import SECTIONS
from cganalysis.results.runs import Runs
from cganalysis.results.wording import format_level, format_number, join_words, name_column, natural_order, pluralize

MAX_LEVELS = 8
PRESETS = {
    "tiny": (2, 64, 4, 128, "relu"),
    "transformer": (2, 128, 4, 512, "relu"),
    "transformer-1m": (2, 128, 4, 512, "relu"),
    "transformer-4m": (2, 300, 4, 512, "gelu"),
    "transformer-12m": (4, 320, 5, 1280, "relu"),
    "transformer-45m": (6, 512, 8, 2048, "relu"),
    "transformer-100m": (6, 768, 12, 3072, "relu"),
    "bert-tiny": (2, 128, 2, 512, "gelu"),
    "decoder": (2, 128, 4, 512, "relu"),
}
"""The layers, width, heads, feed-forward width and activation of each built-in transformer.

They are for runs whose store holds no description of their model: older ones, and those of a lone results.csv.
"""
ACTIVATIONS = {"relu": "ReLU", "gelu": "GELU", "geglu": "GEGLU", "swiglu": "SwiGLU"}
RECURRENT = ("lstm", "gru")
POLICIES = {
    "policy-state": "a policy that maps the places of the blocks and the goal to an action",
    "policy-pixels": "a policy that maps a frame, through eight learned keypoints, to an action",
    "policy-subgoal": "a policy that maps a frame to a point, to which a fixed controller goes",
    "policy-resnet": "a policy that maps keypoints in a frozen ResNet's features to an action",
}
POOLS = {
    "easy": "The easy pool is COGS's training examples of depth up to 3, counted in the logical form's variables.",
    "hard": "The hard pool is COGS's training examples of depth over 3, counted in the logical form's variables.",
}

Cell = Mapping[str, Any]
"""A cell's settings, without those that are unset."""


def _has(key: str, *values: Any) -> Callable[[Cell], bool]:
    return lambda cell: cell.get(key) in values


def _never(cell: Cell) -> bool:
    return False


def _has_candidates(cell: Cell) -> bool:
    return cell.get("select.strategy") in ("halves", "fixed") or "select.n_candidates" in cell


def _splits_words(cell: Cell) -> bool:
    name = cell.get("model.name", "")
    return name in (*PRESETS, *RECURRENT) or name.endswith(".py")


def _may_be_pretrained(cell: Cell) -> bool:
    name = cell.get("model.name", "")
    return name == "policy-resnet" or not (_splits_words(cell) or name in POLICIES)


def _has_image_encoder(cell: Cell) -> bool:
    return cell.get("model.name") == "policy-resnet" and bool(cell.get("model.pretrained"))


CONDITIONAL: dict[str, tuple[Any, Callable[[Cell], bool]]] = {
    "data.pool": ("all", _has("data.name", "cogs")),
    "data.overlap": ("remove", lambda cell: "data.train" in cell),
    "data.holdout": (0, _never),
    "intervene.primitive_as": ("unaccusative", lambda cell: "intervene.primitive" in cell),
    "intervene.hold_out_names": ("none", _never),
    "intervene.at_random": (False, _has("intervene.hold_out_names", "subjects", "objects")),
    "intervene.subject_pps": ("none", _never),
    "intervene.subject_pp_count": (1000, lambda cell: cell.get("intervene.subject_pps", "none") != "none"),
    "intervene.force": ("none", _never),
    "select.cover": ("reference", _has("select.strategy", "greedy", "screened")),
    "select.window": (0.005, _has("select.strategy", "screened")),
    "select.draws": (10_000, _has("select.strategy", "screened")),
    "select.depth_tolerance": (0.05, _has("select.strategy", "screened")),
    "select.length_tolerance": (5, _has("select.strategy", "screened")),
    "select.rarest": (0.25, _has("select.strategy", "tails")),
    "select.unit": ("row", _has_candidates),
    "select.decoys": (0, _has_candidates),
    "model.pretrained": (True, _may_be_pretrained),
    "model.vocabulary": ("full", lambda cell: "t5" in cell.get("model.name", "").lower()),
    "model.tokens": ("words", _splits_words),
    "model.shared_layers": (False, _has("model.name", *PRESETS)),
    "model.attention": (False, _has("model.name", *RECURRENT)),
    "model.image_encoder": ("timm/resnet18.a1_in1k", _has_image_encoder),
    "train.betas": ("0.9, 0.999", _has("train.optimizer", "adamw", "adam")),
    "train.decay_floor": (0, _has("train.schedule", "linear", "cosine")),
    "train.label_smoothing": (0, lambda cell: cell.get("model.name") not in POLICIES),
    "train.teacher_forcing": (1, _has("model.name", *RECURRENT)),
    "train.monitor": ("loss", lambda cell: "train.patience" in cell or bool(cell.get("train.restore_best"))),
}
"""A run records these keys even where they do nothing, and then at their default. Each has that, and when it acts."""


@lru_cache(maxsize=1)
def list_cells(runs: Runs) -> list[dict[str, Any]]:
    """Return the settings of each cell, with its id as `cell`, its name as `cell_name`, and one `run`."""
    keys = ["cell", "cell_name", "run", *(name for name in runs.frame.columns if name.startswith(SECTIONS))]
    rows = runs.frame.drop_duplicates("cell")[keys].to_numpy(object)
    return [
        {key: _read_flag(value) for key, value, is_set in zip(keys, row, mask, strict=True) if is_set}
        for row, mask in zip(rows, pd.notna(rows), strict=True)
    ]


def _read_flag(value: Any) -> Any:
    """A results.csv has true and false as text."""
    return {"true": True, "false": False}.get(value.casefold(), value) if isinstance(value, str) else value


def find_settings(runs: Runs) -> dict[str, list[Any]]:
    """Return the values of each setting that has an effect in some of these runs."""
    cells, found = list_cells(runs), {}
    for key in runs.frame.columns:
        if key.startswith(SECTIONS) and any(_applies(key, cell) for cell in cells):
            found[key] = sorted({cell[key] for cell in cells if key in cell}, key=natural_order)
    return found


def _applies(key: str, cell: Cell) -> bool:
    if cell.get(key, "") == "" or key.endswith(".content"):
        return False
    if key not in CONDITIONAL:
        return True
    default, acts = CONDITIONAL[key]
    return cell[key] != default or acts(cell)


def list_values(key: str, values: list[Any], word: str = "or") -> str:
    texts = [text for text in dict.fromkeys(format_level(key, value) for value in values) if text]
    return join_words(texts, word) if len(texts) <= MAX_LEVELS else f"{texts[0]} to {texts[-1]} ({len(texts)} values)"


# The names in a chapter


def explain_pools(runs: Runs) -> list[str]:
    pools = [pool for pool in runs.levels("data.pool") if pool in POOLS]
    if len(pools) == len(POOLS):
        return [POOLS["easy"], "The hard pool is the deeper ones."]
    return [POOLS[pool] for pool in pools]


def explain_cell_names(runs: Runs) -> list[str]:
    """Say what sets each named cell apart, since some sections call it by its name and others by its settings."""
    named: dict[str, list[Cell]] = defaultdict(list)
    for cell in list_cells(runs):
        named[cell.get("cell_name", "")].append(cell)
    if "" in named or not 1 < len(named) <= MAX_LEVELS:
        return []
    settings = find_settings(runs)
    phrases = []
    for name, cells in named.items():
        own = {key: {cell.get(key) for cell in cells} for key in settings if len(settings[key]) > 1}
        fixed = [key for key, values in own.items() if len(values) == 1 and _applies_or_contrasts(key, cells[0])]
        if fixed and not any(cells[0][key] == name for key in fixed):
            assignments = [f"{name_column(key)} = {format_level(key, cells[0][key])}" for key in fixed]
            phrases.append(f"“{name}” has {join_words(assignments)}")
    return [f"Of the named cells, {'; '.join(phrases)}."] if phrases else []


def _applies_or_contrasts(key: str, cell: Cell) -> bool:
    """A switch that is off, such as an intervention, still sets a cell apart from one that has it on."""
    return _applies(key, cell) or (key in cell and key in CONDITIONAL and CONDITIONAL[key][1] is _never)


# Models


def describe_models(runs: Runs) -> tuple[list[str], set[str]]:
    """Return a phrase for each model, and the settings that the phrases cover."""
    recorded = {cell: parts for launch in runs.sources.launches for cell, parts in launch.get("models", {}).items()}
    models: dict[tuple[str, str], list[dict[str, str]]] = defaultdict(list)
    uncovered = {"model.revision", "model.image_encoder"}
    for cell in list_cells(runs):
        if "model.name" not in cell:
            continue
        pairs = runs.sources.records.get(cell["run"], {}).get("model_description") or recorded.get(cell["cell"])
        parts = dict(pairs) if pairs else _describe_by_name(cell)
        if not pairs:
            uncovered |= {key for key in cell if key.startswith("model.") and key.removeprefix("model.") not in parts}
        kind = parts.pop("kind", "")
        models[format_level("model.name", cell["model.name"]), kind].append(parts)
    phrases = []
    for (name, kind), variants in models.items():
        details = _join_variants(variants)
        phrase = f"{kind} (“{name}”)" if kind else f"“{name}”"
        phrases.append(f"{phrase}, with {details}" if details else phrase)
    covered = {key for key in runs.frame.columns if key.startswith("model.") and key not in uncovered}
    return phrases, covered | {"model.name"}


def _join_variants(variants: list[dict[str, str]]) -> str:
    """Describe a model part by part, from each cell's phrase for each part. A part that some cells lack says so."""
    details = []
    for part in dict.fromkeys(part for variant in variants for part in variant):
        phrases = [variant.get(part, "") for variant in variants]
        if any(phrases):
            options = " or ".join(dict.fromkeys(phrase for phrase in phrases if phrase))
            details.append(options if all(phrases) else f"{options} (in some cells)")
    return join_words(details)


def _describe_by_name(cell: Cell) -> dict[str, str]:
    """For a run that has no description of its own. The parts are named after the keys that they cover."""
    name = cell["model.name"]
    if name in POLICIES:
        return {"kind": POLICIES[name]}
    if name in RECURRENT:
        return {
            "kind": f"an encoder-decoder {name.upper()} from random weights",
            "layers": f"{pluralize(int(cell.get('model.layers', 2)), 'layer')} a side",
            "width": f"{format_number(cell.get('model.width', 200))} units",
            "attention": "Luong attention" if cell.get("model.attention") else "no attention",
        }
    if name in PRESETS:
        return _describe_preset(cell)
    if name.endswith(".py"):
        return {"kind": "the model that a Python file defines"}
    if cell.get("model.pretrained", True):
        return {"kind": "a pretrained model", "pretrained": ""}
    return {"kind": "a published model's shape, from random weights", "pretrained": ""}


def _describe_preset(cell: Cell) -> dict[str, str]:
    name = cell["model.name"]
    keys = ("layers", "width", "heads", "hidden", "activation")
    layers, width, heads, hidden, activation = (
        cell.get(f"model.{key}", usual) for key, usual in zip(keys, PRESETS[name], strict=True)
    )
    if name in ("transformer", "decoder") and "model.hidden" not in cell:
        hidden = 4 * width
    stack = {"bert-tiny": "an encoder-only", "decoder": "a decoder-only"}.get(name, "an encoder-decoder")
    depth = pluralize(int(layers), "layer")
    positions = cell.get("model.positions", "learned")
    norm = cell.get("model.norm", "pre" if name == "decoder" else "post")
    return {
        "kind": f"{stack} transformer from random weights",
        "layers": f"{depth} a side" if stack == "an encoder-decoder" else depth,
        "width": f"width {format_number(width)}",
        "heads": pluralize(int(heads), "head"),
        "hidden": f"feed-forward width {format_number(hidden)}",
        "activation": ACTIVATIONS.get(activation, activation),
        "norm": "no layer norm" if norm == "none" else f"{norm}-norm",
        "positions": "no position encoding" if positions == "none" else f"{positions} positions",
    }
