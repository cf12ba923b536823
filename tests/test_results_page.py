"""Each measured number and figure of docs/results.md is rebuilt from results/ by the command that stands with it."""

import io
import math
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from cganalysis.commands.shared.app import build_app
from cganalysis.render import figure_queue, figures
from tests.support.manual import PAGES
from tests.support.paths import ROOT
from tests.support.reports import text_of

NUMBER = r"(?<![\w.])-?\d+(?:[.,]\d+)*"
NOT_REBUILT = rf"(?s:```.*?```)|`[^`]*`|\]\([^)]*\)|(?<!\*)\*[^*\s][^*]*\*(?!\*)|{NUMBER}%?†|(?m:^\d+\. )"
"""Code, links, what is published (in italics), what needs a whole store, and a list's numbering."""


def passages(page):
    """Each section, with its commands."""
    for section in re.split(r"^#+ .*\n", page, flags=re.MULTILINE):
        yield section, re.findall(r"^python -m cganalysis (.*)", section, re.MULTILINE)


def numbers(text):
    return f" {' '.join(re.findall(NUMBER, text.replace(chr(0x2212), '-')))} "


def missing(passage, rebuilt):
    """The passage's numbers that are not in the rebuilt text. A value and its interval must be there together."""
    shown = re.findall(rf"{NUMBER}(?:(?:%| points)? \[[^]]*\])?", re.sub(NOT_REBUILT, " ", passage))
    return [each for each in shown if numbers(each) not in numbers(rebuilt)]


def test_a_number_is_excused_only_if_it_is_marked():
    passage = "*5%* and 7†, but **8.1%** [x](9), 2.5 [1.0, 4.0], -3 and `6`, in E4."
    assert missing(passage, "8.1 2.5 [1.0, 4.0] \N{MINUS SIGN}3") == []
    assert missing(passage, "8.12 2.5 [1.1, 4.0] 1.0 3") == ["8.1", "2.5 [1.0, 4.0]", "-3"]


def assert_same_picture(name, rebuilt):
    ours, rebuilt = (np.asarray(Image.open(file).convert("RGB"), int) for file in (ROOT / "docs" / name, rebuilt))
    assert ours.shape == rebuilt.shape, name
    assert abs(ours - rebuilt).max() < 64, name


@pytest.mark.slow
def test_the_opening_figure_is_what_its_script_draws(tmp_path):
    subprocess.run([sys.executable, ROOT / "examples" / "reproductions.py", tmp_path / "drawn.png"], check=True)
    assert_same_picture("reproductions.png", tmp_path / "drawn.png")


@pytest.mark.slow
def test_the_page_shows_what_its_commands_rebuild(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "results", tmp_path / "results", ignore=shutil.ignore_patterns("*-report"))
    monkeypatch.chdir(tmp_path)
    app, render, undrawn = build_app(import_module("cganalysis.commands"), "cganalysis"), figures.render, []

    def put_off(*figure):
        """Drawing is most of a report's time, so a figure's file only says where it waits."""
        undrawn.append(figure)
        return figures.Picture(str(len(undrawn) - 1).encode(), b"", b"")

    @cache
    def output(command):
        result = CliRunner().invoke(app, words := shlex.split(command), catch_exceptions=False)
        assert result.exit_code == 0, command
        return text_of(Path(f"{words[1]}-report", "report.html")) if words[0] == "report" else result.stdout

    monkeypatch.setattr(figures, "render", put_off)
    monkeypatch.setattr(figure_queue, "MIN_RUNS", math.inf)
    page = PAGES["results.md"].read_text()
    wrong = [each for text, commands in passages(page) for each in missing(text, " ".join(map(output, commands)))]
    assert wrong == []

    shown = set(re.findall(r"!\[.*?\]\((.*?)\)", page)) - {"reproductions.png"}
    assert shown == {f"figures/{path.name}" for path in (ROOT / "docs" / "figures").iterdir()}
    for name in shown:
        (file,) = tmp_path.glob(f"results/*-report/{name}")
        assert_same_picture(name, io.BytesIO(render(*undrawn[int(file.read_text())]).png))
