"""A store of simulated runs for any grid, written without data, JAX or training. No number in it is measured."""

import gzip
import hashlib
import json
import math
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import tensorstore as ts

from cganalysis.store import layout
from cgjax.config.grid import Grid
from cgjax.execution.declared import analyses

Scorer = Callable[[dict[str, Any], np.random.Generator], float | None]
"""A run's exact match from its settings, or None if it fails."""

POOL, EXAMPLES = 20_000, 210
CATEGORIES = tuple(f"category_{letter}" for letter in "abcdefghijklmnopqrstu")
MEASURES = ("atoms", "pairs", "depth", "length", "benchmark_atoms", "source_length", "target_atoms", "characters")


def rising(settings: dict[str, Any], random: np.random.Generator) -> float:
    """A logistic in log N_unique, with some short runs stuck on the floor."""
    size = settings["select.n_unique"]
    stuck = random.logistic() > 3 * math.log(size / 500) + math.log((settings["train.exposure"] or 1e6) / 400)
    level = (
        0.34 / (1 + (400 / size) ** 1.7) * (0.6 if settings.get("select.strategy") == "greedy" and size < 500 else 1)
    )
    return float(np.clip(level * (0.05 if stuck else 1) * random.normal(1, 0.06), 0, 1))


def simulate(grid: Grid, folder: Path, scorer: Scorer = rising, categories: tuple[str, ...] = CATEGORIES) -> Path:
    """Add the grid's runs to the store in `folder`. Runs of one data set and size share their arrays."""
    layout.write_file(folder / layout.MARKER, json.dumps({"format_version": layout.FORMAT_VERSION}).encode())
    kinds = np.arange(EXAMPLES) % len(categories)
    texts = [[f"input {row}", f"the gold of input {row}", categories[kind]] for row, kind in enumerate(kinds)]
    text = _digest(texts)
    layout.write_file(layout.set_file(folder, text), gzip.compress(json.dumps(texts).encode()))
    cells, runs = [], []
    for cell in grid.cells:
        settings = cell.settings.flat()
        settings |= {"select.n_unique": settings["select.n_unique"] or POOL, "train.precision": "fp32"}
        identity = _digest(settings)
        cells.append(SimpleNamespace(cell=cell, identity=lambda _, identity=identity: identity))
        for seed in cell.seeds:
            runs.append(run := f"{identity}-{seed}")
            if not (path := folder / layout.RUNS / run).exists():
                em = scorer(settings, np.random.default_rng([int(identity, 16), seed]))
                record = {"run": run, "cell": identity, "cell_name": cell.name, "seed": seed}
                record |= {"grid": grid.name, "scale": grid.scale, "changed": list(cell.settings.flat(defaults=False))}
                record |= _record(settings, em, text, categories)
                layout.write_file(path / layout.RECORD, json.dumps({"custom_metadata": record}).encode())
                arrays = _arrays(folder, record["dataset"], record["n_unique"], len(categories))
                (path / layout.ARRAYS).symlink_to(Path("..", "..", arrays))
    launch = {"grid": grid.name, "scale": grid.scale, "description": grid.description, "overrides": grid.overrides}
    launch |= {"source": grid.source, "runs": runs, "analyses": analyses(grid, cells, str)}
    layout.write_file(folder / layout.GRIDS / f"{grid.slug}.json", json.dumps(launch).encode())
    return folder


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _record(settings: dict[str, Any], em: float | None, text: str, categories: tuple[str, ...]) -> dict[str, Any]:
    size, name, batch = settings["select.n_unique"], settings["data.name"], settings["train.batch_size"]
    batch = size if batch == "all" else batch
    exposure = settings["train.exposure"]
    updates = settings["train.updates"] if exposure is None else math.ceil(size * exposure / batch)
    scores = {}
    for split, level in {} if em is None else {"gen": em, "test": min(2.5 * em, 1)}.items():
        weights = np.linspace(0.5, 1.5, len(categories)) if level < 0.6 else np.ones(len(categories))
        share = EXAMPLES // len(categories)
        groups = {label: _scores(name, level * w, share) for label, w in zip(sorted(categories), weights, strict=True)}
        scores[split] = _scores(name, level, EXAMPLES) | {"constant_em": 0.005, "constant_ta": 0.09}
        scores[split] |= {"set": text, "groups": {"category": groups}}
    measures = dict.fromkeys(["atoms", "pairs", "depth", "template"], "simulated")
    return {
        "status": "failed" if em is None else "done",
        "failure": "the loss was not finite at update 7" if em is None else None,
        "dataset": name,
        "benchmark": {"name": name, "construct": "simulated", "measures": measures, "note": "simulated scores"},
        "n_unique": size,
        "exposure": updates * batch / size if exposure is None else exposure,
        "manifest_size": size,
        "manifest": {"coverage": size / (size + 200) + 0.1 * ((settings.get("select.quantile") or 0.5) - 0.5)},
        "updates": updates,
        "example_passes": updates * batch,
        "plateau_update": None,
        "seconds": 0,
        "scores": scores,
        "probes": {},
        "settings": settings,
        "hashes": {"data": {"train": _digest(name)}, "model": {}},
        "versions": {"cgjax": "simulated", "jax": "simulated"},
        "devices": "no device",
    }


def _scores(dataset: str, em: float, examples: int) -> dict[str, float]:
    floor = 0.1 + int(_digest(dataset), 16) % 40 / 100
    return {"em": em, "ta": floor + (1 - floor) * em, "loss": 2 - 1.5 * em, "examples": examples}


@cache
def _arrays(folder: Path, dataset: str, size: int, kinds: int) -> str:
    """Write one item of a checkpoint as Orbax does, and return its place in the store."""
    random = np.random.default_rng(int(_digest(dataset), 16))
    pool = {name: 1 + random.poisson(random.uniform(2, 9), POOL) for name in MEASURES}
    arrays = {f"manifest_{name}": values[:size] for name, values in pool.items()}
    arrays |= {"manifest": np.arange(size), "manifest_template": random.zipf(1.5, POOL)[:size]}
    steps, reach = np.linspace(0.1, 1, 10), size / (size + 400)
    arrays |= {"train_loss": 0.01 + 5 * np.exp(-np.arange(1000) / (300 * reach)), "curve_update": 1000 * steps}
    arrays |= {f"curve_{name}": top * reach * steps**0.5 for name, top in (("dev_em", 1), ("gen_em", 0.3))}
    arrays |= {"curve_dev_loss": 1 / steps, "curve_gen_loss": 2 / steps}
    right = random.random(EXAMPLES) < 0.3
    arrays |= {"gen_em": right, "gen_ta": 0.5 + right / 2, "gen_loss": 1.0 * ~right, "gen_tokens": np.full(EXAMPLES, 6)}
    arrays |= {"gen_cut": np.zeros(EXAMPLES, bool), "gen_group_category": np.arange(EXAMPLES) % kinds}
    arrays["gen_rows"] = np.arange(EXAMPLES)
    arrays["gen_predictions"] = np.frombuffer(b"the gold of something else\n" * EXAMPLES, np.uint8)
    place = f"simulated/{_digest([dataset, size, kinds])}"
    base, context = {"driver": "ocdbt", "base": f"file://{folder.absolute() / place}/"}, ts.Context()
    with ts.Transaction(atomic=True) as together:
        for name, array in arrays.items():
            spec = {"driver": "zarr3", "kvstore": base | {"path": name}}
            options = {"dtype": array.dtype, "shape": array.shape, "context": context, "transaction": together}
            ts.open(spec, create=True, open=True, **options).result().write(array).result()
    tree = {name: {"key_metadata": [{"key": name}]} for name in arrays}
    layout.write_file(folder / place / "_METADATA", json.dumps({"tree_metadata": tree}).encode())
    return place
