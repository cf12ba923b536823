"""The report's figures: legible when they are dense, and the same whichever process draws them."""

import matplotlib.style
import numpy as np
import pandas as pd
import pytest

from cganalysis.analyses import plots
from cganalysis.analyses.blocks import Figure
from cganalysis.analyses.values import Value
from cganalysis.render import figure_queue, figures
from cganalysis.store.metrics import describe
from tests.support.figures import find_faults
from tests.support.paths import ROOT
from tests.support.reports import sections_of

EM = describe("em")
NAMES = [f"only_seen_as_unacc_subj_as_unerg_subj_{index}" for index in range(25)]
WIDE = Value(0.02, 0.001, 0.9, percent=True)
EFFECTS = pd.DataFrame(np.random.default_rng(0).normal(0, 20, (25, 25)), NAMES, NAMES)
UPDATES = np.geomspace(1, 1e6, 30)
DENSE = {
    "many cells": plots.DotPlot(pd.DataFrame({"x": NAMES, "em": 0.02, "mean": WIDE}), "x", EM, floor=0.02),
    "many series": plots.DotPlot(
        pd.DataFrame({"x": [1, 2] * 6, "s": NAMES[:12], "em": 0.02, "mean": WIDE}), "x", EM, "s"
    ),
    "effects": plots.HeatMap(EFFECTS, EFFECTS.map("{:.0f}".format), EM, signed=True),
    "curves": plots.LinePlot({name: [pd.Series(np.log(UPDATES), UPDATES)] for name in NAMES[:8]}, EM, log_x=True),
}


def find_faults_of(plot):
    with matplotlib.style.context(["default", figures.STYLE]):
        return find_faults(figures.lay_out({"": plot}, "Reduced (cpu) scale. " * 5))


@pytest.mark.parametrize("case", DENSE)
def test_a_dense_figure_is_legible(case):
    assert find_faults_of(DENSE[case]) == []


@pytest.mark.slow
@pytest.mark.parametrize("study", ["gscan", "lake-baroni", "tier2a", "architectures", "attribution"])
def test_the_committed_studies_figures_are_legible(study):
    drawn = [
        block for each in sections_of(ROOT / "results" / study) for block in each.blocks if isinstance(block, Figure)
    ]
    assert [(figure.name, fault) for figure in drawn for fault in find_faults_of(figure.plot)] == []


@pytest.mark.slow
def test_a_second_process_draws_the_same_and_its_death_loses_nothing(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    panels = {"": DENSE["many series"]}
    with figure_queue.FigureQueue(figure_queue.MIN_RUNS) as queue:
        queue.add("there", panels, "")
        there = queue._futures["there"].result()
        queue._process.kill()
        queue.add("here", panels, "")
        assert queue._futures["here"].exception()
        assert queue.collect() == {"there": there, "here": there}
