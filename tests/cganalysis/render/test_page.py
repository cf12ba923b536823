"""The report's page and the files beside it."""

import csv
import re
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.figure
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from PIL import Image

import cganalysis
from cganalysis.analyses.blocks import Figure
from cganalysis.analyses.plots import DotPlot
from cganalysis.render import plots
from cganalysis.store.metrics import describe
from cgjax.config import grid
from tests.support.reports import (
    HOSTILE,
    axes_of,
    sections_of,
    text_of,
)
from tests.support.simulated import simulate


def test_users_text_stays_text_on_the_page(mine):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed((mine / "report.html").read_text(encoding="utf-8"))
    own = (Path(cganalysis.__file__).parent / "render/templates/report.html").read_text()
    assert [tags.count(tag) for tag in ("script", "b", "link")] == [own.count("<script"), 0, 0]
    assert all(text in text_of(mine / "report.html") for text in (*HOSTILE, "<b>Mine</b>"))


def test_users_text_stays_text_in_every_csv(mine):
    lines = [line for path in mine.rglob("*.csv") for line in path.read_text(encoding="utf-8").splitlines()]
    cells = {cell for row in csv.reader(lines) for cell in row}
    assert {"'=1+1", "'@size", HOSTILE[0]} <= cells
    assert all(re.fullmatch(r"-[\d.e-]+", cell) for cell in cells if cell.startswith(("=", "+", "-", "@")))


def test_users_text_stays_text_in_latex(mine):
    latex = (mine / "tables/mine-cpu-by-category.tex").read_text(encoding="utf-8")
    assert r"\textless{}script\textgreater{}alert(1)" in latex
    assert r"{[}1cm{]} \textbackslash{}input\{x\} \$\_\textasciicircum{} 50\% \& \# & 70" in latex
    assert "Reduced (cpu) scale. scan: simulated scores." in latex


def test_the_page_is_self_contained_and_each_figure_is_beside_it_twice(mine):
    page = re.sub(r"<script>.*?</script>", "", (mine / "report.html").read_text(encoding="utf-8"), flags=re.DOTALL)
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)"', page))
    pictures = list(mine.glob("figures/*.png"))
    assert len(pictures) == page.count('<img loading="lazy"') > 0
    for picture in pictures:
        assert Image.open(picture).convert("L").getextrema() == (0, 255)
        pdf = picture.with_suffix(".pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf


def test_cells_are_drawn_over_the_best_constant_output(tmp_path):
    sections = sections_of(simulate(grid.load("e2", "cpu"), tmp_path))
    drawn = [block for section in sections for block in section.blocks if isinstance(block, Figure)]
    axes = axes_of(next(figure for figure in drawn if figure.name == "means-token accuracy"))
    assert [line.get_ydata()[0] for line in axes.lines if "constant" in line.get_label()] == [9]


def test_the_marks_of_a_cell_are_centred_on_its_label():
    frame = pd.DataFrame({"cell": ["a", "a", "b", "c"], "size": [1, 2, 3, 4], "em": 0.5, "mean": None})
    plots.draw(DotPlot(frame, "cell", describe("em"), "size"), axes := matplotlib.figure.Figure().subplots())
    dots = [dots.get_offsets()[0, 0] for dots in axes.collections if isinstance(dots, PathCollection)]
    assert dots == pytest.approx([-0.15, 0.15, 1, 2])
