"""A score by the category of the examples, and a user's metric that is no proportion."""

import json

import pandas as pd
import pytest
from scipy import stats as scipy_stats

from cganalysis.analyses import validate
from cganalysis.io.errors import InputError
from cgjax.config import grid
from tests.support.reports import axes_of, sections_of, small_files, table
from tests.support.simulated import simulate

GRID = """
seeds = [0, 1, 2]
data.name = "addition"
model.name = "tiny"
train.updates = 100
sweep."model.positions" = ["learned", "rotary"]
"""
LENGTHS = ("1", "10", "100", "2", "20", "9")


def make_store(folder, text, categories=LENGTHS):
    (folder / "grid.toml").write_text(text)
    return simulate(grid.load(str(folder / "grid.toml")), folder / "store", categories=categories)


def test_numeric_categories_are_the_first_figure_by_default(tmp_path):
    copy = small_files(make_store(tmp_path, GRID), tmp_path / "copy")
    section = sections_of(copy)[0]
    figure, means = section.blocks
    assert means.frame["length"].tolist() == ["1", "2", "9", "10", "20", "100"]
    runs = pd.read_csv(copy / "results.csv").set_index("run")["model.positions"]
    groups = pd.read_csv(copy / "groups.csv").query("set == 'gen'")
    expected = groups.groupby([groups["run"].map(runs), "label"])["em"].mean()
    assert [mean.value for mean in means.frame["positions rotary"]] == pytest.approx(expected["rotary"].tolist())
    beyond = expected.unstack()[[20, 100]].mean(axis=1)
    assert f"“positions {beyond.idxmax()}”, at {beyond.max():.1%}" in section.findings[0].partition("worst")[0]
    assert (figure.plot.x, figure.plot.series, len(figure.plot.frame)) == ("length", "model.positions", 36)
    assert [text.get_text() for text in axes_of(figure).legend().get_texts()] == ["learned", "rotary"]


@pytest.mark.parametrize(("analysis", "shown"), [("", False), ('[[analysis]]\nkind = "categories"', True)])
def test_named_categories_are_drawn_if_declared(tmp_path, analysis, shown):
    text = GRID.replace("addition", "scan") + analysis
    first = sections_of(make_store(tmp_path, text, ("len10", "len9", "other")))[0]
    assert (first.blocks[0].name == "against-category") == shown
    if shown:
        assert table([first], "against-category")["category"].tolist() == ["len9", "len10", "other"]
        assert [text.get_text() for text in axes_of(first.blocks[0]).get_xticklabels()] == ["len9", "len10", "other"]


def test_the_partitions_names_are_explained(tmp_path):
    text = GRID.replace("addition", "scan") + '[[analysis]]\nkind = "categories"\ngrouping = "partition"'
    copy = small_files(make_store(tmp_path, text, ("iid", "far_ood")), tmp_path / "copy")
    groups = pd.read_csv(copy / "groups.csv").query("grouping == 'category'")
    groups.assign(grouping="partition").to_csv(copy / "groups.csv", index=False)
    figure, means = sections_of(copy)[0].blocks
    assert means.frame["partition"].tolist() == ["far_ood", "iid"]
    assert all(label in figure.caption for label in means.frame["partition"])


OWN = """
seeds = [0, 1, 2]
data.name = "scan"
model.name = "tiny"
sweep = { "select.n_unique" = [100, 200], "train.exposure" = [10, 20] }
analysis = [
    { kind = "cells", metric = "f1", by = ["n_unique"], within = ["exposure"], margin = 25, contrasts = [
        { name = "more", of = { n_unique = 200 }, against = { n_unique = 100 } }] },
    { kind = "dose", metric = "f1", targets = [-3] },
    { kind = "escape", metric = "f1", threshold = 0 },
    { kind = "audit", metric = "f1" },
    { kind = "scaling", metric = "f1" },
]
"""


@pytest.mark.parametrize("unit", [1, 0.01])
def test_a_metric_that_is_no_proportion_is_never_treated_as_one(tmp_path, unit):
    """Whether its values are wide, or happen to lie between 0 and 1, and though its name is a usual one."""
    copy = small_files(make_store(tmp_path, OWN), tmp_path / "copy")
    results = pd.read_csv(copy / "results.csv").copy()
    results["f1"] = unit * (results["n_unique"] / 10 + 4 * results["seed"] ** 2 - (15 if unit == 1 else 9.9))
    results.to_csv(copy / "results.csv", index=False)
    (path,) = (copy / "grids").iterdir()
    own = {"name": "f1", "label": "f1", "is_share": False, "higher_is_better": True}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"metrics": {cell: [own] for cell in results["cell"]}}))

    sections = [section for section in sections_of(copy) if section.spec.kind]
    values = results.query("n_unique == 100 and exposure == 10")["f1"]
    mean = table(sections, "means")["f1"][0]
    assert (mean.low, mean.high) == pytest.approx(scipy_stats.ttest_1samp(values, 0).confidence_interval())
    assert not [text for section in sections for text in section.findings if "points" in text or "%," in text]
    assert {section.spec.kind for section in sections if not section.blocks} == {"audit", "scaling"}


@pytest.mark.parametrize(
    "keys", [{"kind": "cells", "margin": 3}, {"kind": "dose", "targets": [30]}, {"kind": "escape", "threshold": -0.1}]
)
def test_only_a_built_in_proportion_has_its_amounts_checked(keys):
    validate(keys | {"metric": "bleu"}, "")
    with pytest.raises(InputError, match=list(keys)[1]):
        validate(keys | {"metric": "test_em"}, "")
