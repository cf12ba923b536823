"""A new kind of analysis takes one subpackage, and its name in `KINDS`."""

import pandas as pd
import pytest

import cganalysis
from cganalysis import analyses, open_store
from cganalysis.io.errors import InputError
from cgjax.config import grid
from tests.support.reports import MINE, text_of
from tests.support.simulated import simulate

SPEC = """
from cganalysis.analyses.base import Analysis


class Worst(Analysis):
    count: int = 1

    def statistics(self):
        return ["worst"]
"""
SECTIONS = """
from cganalysis.analyses.blocks import Figure, Quantity, Section, Table
from cganalysis.analyses.plots import DotPlot, dots
from cganalysis.analyses.values import to_score


def sections(spec, runs):
    metric = runs.metric(spec.metric)
    worst = [to_score(value, metric) for value in runs.values(metric.name).nsmallest(spec.count)]
    table = Table("worst", "The worst runs.", [{metric.label: value} for value in worst])
    figure = Figure("all", "Every run.", DotPlot(dots(runs, metric).assign(cell="large"), "cell", metric))
    finding = f"The worst {metric.label} is {worst[0]}."
    yield Section(runs, "The worst runs", [finding], [figure, table], [Quantity("worst", worst[0], runs.frame)])
"""
TABLE = """
[[analysis]]
kind = "worst"
where = "large"
count = 2
source = "Someone (2020)"
published = [{ statistic = "worst", value = 0.25 }]
"""


def test_a_new_kind_runs_from_a_grid_file_to_the_report(tmp_path, monkeypatch, drafts):
    (package := tmp_path / "kinds" / "worst").mkdir(parents=True)
    (package / "__init__.py").write_text(SPEC)
    (package / "sections.py").write_text(SECTIONS)
    monkeypatch.setattr(analyses, "__path__", [*analyses.__path__, str(package.parent)])
    monkeypatch.setattr(analyses, "KINDS", [*analyses.KINDS, "worst"])

    (path := tmp_path / "mine.toml").write_text(MINE.partition("[[")[0] + TABLE.replace("count", "cuont"))
    with pytest.raises(InputError, match="Did you mean 'count'"):
        grid.load(str(path))
    path.write_text(path.read_text().replace("cuont", "count"))
    scores = iter([0.1, 0.2, 0.3, 0.6, 0.4, 0.5])
    store = simulate(grid.load(str(path)), tmp_path / "store", lambda *_: next(scores))
    page = cganalysis.write_report(open_store(store), store)

    assert "The worst exact match is 40.0%." in text_of(page)
    assert pd.read_csv(store / "tables/mine-worst.csv")["exact match (%)"].tolist() == [40, 50]
    assert pd.read_csv(store / "tables/published.csv").filter(like="%").to_numpy().tolist() == [[40, 25]]
    assert (store / "figures/mine-all.pdf").exists()
