"""One self-contained HTML page about a store, with its tables as CSV beside it."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from cganalysis import figures, layout
from cganalysis.errors import InputError
from cganalysis.figures import number
from cganalysis.store import Store
from cganalysis.summary import Panel, estimate, panels
from cganalysis.tables import write_csv

PICTURED = {
    "em": ("exact match", "Exact match on the main evaluation set"),
    "ta": ("token accuracy", "Token accuracy on the main evaluation set"),
    "test_em": ("in-distribution exact match", "Exact match on the in-distribution test set"),
}
CURVES_DRAWN = 60
"""The most lines in one figure of learning curves."""


class Picture(NamedTuple):
    uri: str
    caption: str


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def write_report(store: Store, out: str | Path) -> Path:
    """Write report.html, results.csv and categories.csv into `out`, and return the report's path."""
    folder = Path(out)
    results, categories = store.results(), store.categories()
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("cganalysis"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_csv(results, folder / layout.RESULTS)
        write_csv(categories, folder / layout.CATEGORIES)
        with matplotlib.rc_context(figures.STYLE):
            sections = [_section(store, panel, categories) for panel in panels(results, store.records)]
        page = templates.get_template("report.html").render(
            grids=[grid | {"missing": len(set(grid["runs"]) - store.records.keys())} for grid in store.grids.values()],
            done=int((results["status"] == "done").sum()),
            failed=results[results["status"] == "failed"].to_dict("records"),
            sections=sections,
            provenance=sorted({_provenance(record) for record in store.records.values()}),
        )
        (folder / layout.REPORT).write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename or folder}: {error.strerror}. The store is unharmed. Close the file if "
            f"it is open, or run `cganalysis report {store.folder} --out DIR`."
        ) from None
    return folder / layout.REPORT


def _section(store: Store, panel: Panel, categories: pd.DataFrame) -> dict[str, Any]:
    done = panel.done
    return {
        "title": panel.title,
        "scales": sorted(set(panel.runs["scale"])),
        "examples": number(done["examples"].iloc[0]) if len(done) else None,
        "constant_ta": f"{100 * done['constant_ta'].iloc[0]:.1f}" if len(done) else None,
        "scores": list(_score_pictures(panel)) if len(done) else [],
        "curves": list(_curve_pictures(store, panel)) if len(done) else [],
        "cells": _cell_table(panel),
        "categories": _category_table(panel, categories),
        "settings": Table(["setting", "value"], [[key, str(value)] for key, value in panel.settings.items()]),
    }


def _score_pictures(panel: Panel) -> Iterator[Picture]:
    for metric, (label, what) in PICTURED.items():
        if panel.done[metric].isna().any():
            continue
        caption = f"{what}. A dot is a seed; the line joins the means, with 95% t intervals."
        yield _picture(figures.dose_response(panel, metric, label), caption)
        if panel.runs["length"].nunique() > 1:
            caption = f"{what}, by N_unique and {panel.length_name}: mean ± SD over seeds."
            yield _picture(figures.heat_map(panel, metric, label), caption)


def _curve_pictures(store: Store, panel: Panel) -> Iterator[Picture]:
    done = panel.done
    longest = done[(done["length"] == done.groupby("n_unique")["length"].transform("max")) & (done["updates"] > 0)]
    if longest.empty:
        return
    runs = longest.groupby("n_unique").head(max(CURVES_DRAWN // longest["n_unique"].nunique(), 1))
    which = "A line is a seed" + (f" ({len(runs)} of {len(longest)} are drawn)" if len(runs) < len(longest) else "")
    which += " of the longest-trained cell at each N_unique." if done["length"].nunique() > 1 else "."
    losses = {run: figures.smoothed(store.train_loss(run)) for run in runs["run"]}
    yield _picture(figures.learning_curves(runs, losses, "training loss", log=True), f"Training loss. {which}")
    probes = {run: store.curves(run).set_index("update") for run in runs["run"]}
    for column, name in (("dev_em", "the in-distribution dev set"), ("gen_em", "the main evaluation set")):
        if all(column in probe for probe in probes.values()):
            figure = figures.learning_curves(
                runs, {run: 100 * p[column] for run, p in probes.items()}, "exact match (%)"
            )
            yield _picture(figure, f"Exact match on a sample of {name}. {which}")


def _cell_table(panel: Panel) -> Table:
    metrics = {"em": "EM %", "ta": "TA %", "loss": "loss", "test_em": "test EM %"}
    if panel.runs["test_em"].isna().all():
        del metrics["test_em"]
    rows = []
    for _, runs in panel.runs.groupby(["n_unique", "length"]):
        done, first = runs[runs["status"] == "done"], runs.iloc[0]
        seeds = f"{len(done)}" + (f" (+{len(runs) - len(done)} failed)" if len(done) < len(runs) else "")
        updates = " to ".join(number(n) for n in sorted({runs["updates"].min(), runs["updates"].max()}))
        scores = [_spread(done[metric], 1 if metric == "loss" else 100) for metric in metrics]
        rows.append([number(first["n_unique"]), number(first["exposure"]), updates, seeds, *scores])
    return Table(["N_unique", "exposure", "updates", "seeds", *metrics.values()], rows)


def _category_table(panel: Panel, categories: pd.DataFrame) -> Table | None:
    """Mean exact match by category, for the longest-trained cell at each N_unique."""
    done = panel.done
    longest = done[done["length"] == done.groupby("n_unique")["length"].transform("max")]
    scores = categories[(categories["set"] == "gen") & categories["run"].isin(longest["run"])]
    if scores.empty:
        return None
    means = 100 * scores.pivot_table("em", "category", "n_unique", "mean")
    counts = scores.groupby("category")["examples"].first()
    rows = [
        [str(name) or "(none)", number(counts[name]), *(f"{v:.1f}" for v in means.loc[name])] for name in means.index
    ]
    return Table(["category", "examples", *(f"N = {number(float(size))}" for size in means.columns)], rows)


def _spread(values: pd.Series, unit: int) -> str:
    if values.empty:
        return "no run"
    found, digits = estimate(unit * values), 1 if unit == 100 else 3
    return f"{found.mean:.{digits}f}" + ("" if found.sd is None else f" ± {found.sd:.{digits}f}")


def _picture(figure: Figure, caption: str) -> Picture:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return Picture("data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode(), caption)


def _provenance(record: dict[str, Any]) -> str:
    return f"{record['devices']}, with " + ", ".join(
        f"{name} {version}" for name, version in record["versions"].items()
    )
