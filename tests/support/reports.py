"""Making a report quickly, and reading its sections and its page."""

import html
import math
import re
import shutil

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest

import cganalysis
from cganalysis.analyses.assembly import Report
from cganalysis.analyses.blocks import Table
from cganalysis.commands.shared.reporting import rewrite_report
from cganalysis.render import figure_queue, figures, plots, tables
from tests.support.simulated import rising

HOSTILE = ("<script>alert(1)</script>", "=1+1", r"[1cm] \input{x} $_^ 50% & #")


MINE = """
seeds = [1, 2, 3]
data.name = "scan"
model.name = "tiny"
train.updates = 100
cells.small.select.n_unique = 200
cells.large.select.n_unique = 2000
scale.cpu.train.updates = 10

[[analysis]]
kind = "cells"
title = "<b>Mine</b>"
labels = { small = "<script>", large = "=1+1" }
metrics = { "$both$" = "em[category==1+1|<script>alert(1)</script>]", absent = "em[category==1+1|nothing]" }
contrasts = [{ name = "@size", of = "large", against = "small", metric = "$both$" }]
margin = 0.03
source = "Someone (2020)"
published = [{ cells = "large", value = 0.3125 }, { statistic = "@size", value = -0.01 }]
"""


def sections_of(path):
    return report_of(path).sections()


def table(sections, name):
    return next(b.frame for s in sections for b in s.blocks if isinstance(b, Table) and b.name == name)


def report_on(frame, folder, **said):
    frame.to_csv(folder / "runs.csv", index=False)
    return write_on(folder / "runs.csv", **said)


def factorial(seeds=5):
    random = np.random.default_rng(0)
    levels = {"n_unique": [100, 300, 1000, 3000], "exposure": [100, 1600], "seed": range(seeds)}
    frame = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    scores = [rising({"select.n_unique": n, "train.exposure": e}, random) for n, e, _ in frame.to_numpy()]
    return frame.assign(em=np.round(scores, 4))


def small_files(store, folder):
    shutil.copytree(store / "grids", folder / "grids")
    opened = cganalysis.open_store(store)
    (folder / "results.csv").write_text(tables.runs_to_csv(opened.results()))
    (folder / "groups.csv").write_text(tables.runs_to_csv(opened.groups()))
    return folder


def report_of(path):
    return Report(cganalysis.load_results(path), "results")


def write_on(path, out=None, **said):
    return rewrite_report(cganalysis.load_results(path, **said), [str(path)], out)


def axes_of(figure):
    axes = matplotlib.figure.Figure().subplots()
    plots.draw(figure.plot, axes)
    return axes


@pytest.fixture
def drafts(monkeypatch):
    """Figures are drawn but neither laid out nor saved, which is most of a report's time."""

    def draft(panels, stamp):
        for plot in panels.values():
            plots.draw(plot, matplotlib.figure.Figure().subplots())
        return figures.Picture(b"", stamp.encode(), b"")

    monkeypatch.setattr(figures, "render", draft)
    monkeypatch.setattr(figure_queue, "MIN_RUNS", math.inf)


def text_of(page):
    return html.unescape(
        re.sub(r"<style>.*?</style>|<script.*?</script>|<[^>]*>", " ", page.read_text(encoding="utf-8"), flags=re.S)
    )
