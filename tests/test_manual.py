"""The public surface is the pinned one, and what the manual shows works."""

import re
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from cganalysis.commands.shared.app import build_app
from cgjax.commands.settings import settings
from cgjax.config import grid
from tests.support import surface
from tests.support.commands import invoke
from tests.support.manual import PAGES, blocks, command_lines
from tests.support.simulated import simulate
from tests.support.surface import ROOT


def test_the_surface_is_the_pinned_one():
    """A line may be added. None may be removed once released, except by one that accepts all that it did."""
    assert sorted(set(surface.lines())) == (ROOT / "tests" / "surface.txt").read_text().splitlines()


def test_the_reference_of_settings_is_what_the_code_says():
    assert invoke(settings).stdout == PAGES["settings.md"].read_text()


@pytest.mark.parametrize("page", PAGES)
def test_a_page_links_to_what_exists_and_shows_real_commands(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
    known = {(package, name): command for package, name, command in surface.commands()}
    for package, name, *arguments in command_lines(page):
        flags = {flag for parameter in known[package, name].params for flag in parameter.opts}
        assert {word for word in arguments if word.startswith("--")} <= flags


@pytest.mark.parametrize("page", ["README.md", "grids.md"])
def test_a_grid_that_is_shown_loads(page, tmp_path):
    for name in ("train.tsv", "heldout.tsv"):
        (tmp_path / name).write_text("a\tb\n")
    (tmp_path / "mine.toml").write_text(blocks(page, "toml")[0])
    assert {cell.settings.select.n_unique for cell in grid.load(str(tmp_path / "mine.toml")).cells} == {100, 400, 1600}


@pytest.mark.slow
@pytest.mark.parametrize("page", ["analysis.md", "radius.md"])
def test_the_analyses_that_are_shown_run(page, tmp_path, monkeypatch, drafts):
    monkeypatch.chdir(tmp_path)
    lines = [words[1:] for words in command_lines(page) if words[0] == "cganalysis"]
    for store in {word for words in lines for word in words if word.startswith("runs/")}:
        simulate(grid.load(store.removeprefix("runs/")), tmp_path / store)
    random = np.random.default_rng(0)
    for name in ("train.csv", "eval.csv"):
        factors = {"object": random.choice(["cup", "box"], 80), "clutter": random.integers(4, size=80)}
        pd.DataFrame(random.random((80, 2)), columns=["x", "y"]).assign(**factors).to_csv(name, index=False)
    np.save("pool.npy", random.random((500, 3)))
    runs = pd.MultiIndex.from_product([["a", "b"], [4, 8, 16, 32], range(3)], names=["method", "n_unique", "seed"])
    pd.DataFrame({"success": random.random(24)}, runs).to_csv("runs.csv")
    pd.DataFrame({"em": random.random(24)}, runs).to_csv("another_trainer.csv")

    app = build_app(import_module("cganalysis.commands"), "cganalysis")
    for words in lines:
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert (result.exit_code, bool(result.stdout)) == (0, True), words
    (example,) = blocks(page, "python")
    exec(example, {})
