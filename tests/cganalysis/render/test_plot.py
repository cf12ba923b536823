"""`cganalysis.plot` and its command: the numbers against pandas and SciPy, and the text against its bounding boxes."""

import re
from itertools import product

import matplotlib.style
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from cycler import cycler
from matplotlib import pyplot
from matplotlib.collections import LineCollection, PathCollection

import cganalysis
from cganalysis import InputError
from cgjax.config import grid
from tests.support.figures import find_faults
from tests.support.manual import blocks, command_lines
from tests.support.reports import HOSTILE
from tests.support.simulated import simulate


@pytest.fixture(autouse=True)
def no_open_figures():
    yield
    pyplot.close("all")


def make_runs(**levels):
    frame = pd.DataFrame(product(*levels.values(), range(4)), columns=[*levels, "seed"])
    random = np.random.default_rng(0)
    return frame.assign(
        em=random.uniform(0.2, 0.8, len(frame)).round(3), loss=random.uniform(1, 9, len(frame)).round(3)
    )


def read_series(axes):
    return {label: line.get_xydata().T.tolist() for line, label in zip(*axes.get_legend_handles_labels(), strict=True)}


def read_ticks(axes):
    return [label.get_text() for label in axes.get_xticklabels()]


def test_each_series_has_its_seeds_its_means_and_their_intervals(tmp_path):
    runs = make_runs(model=["b", "a"], length=[12, 3, 6, 9])
    (axes,) = cganalysis.plot(runs, x="length", y="loss", hue="model", save_numbers=tmp_path / "numbers.csv").axes
    cells = runs.groupby(["model", "length"])["loss"]
    assert read_series(axes) == {name: [[3, 6, 9, 12], pytest.approx(cells.mean()[name].tolist())] for name in "ab"}
    dots = [y for each in axes.collections if isinstance(each, PathCollection) for _, y in each.get_offsets()]
    assert sorted(dots) == sorted(runs["loss"])
    intervals = np.column_stack(scipy.stats.t.interval(0.95, 3, cells.mean(), cells.sem()))
    bars = [bar[:, 1] for each in axes.collections if isinstance(each, LineCollection) for bar in each.get_segments()]
    np.testing.assert_allclose(bars, intervals)
    saved = pd.read_csv(tmp_path / "numbers.csv")
    assert len(saved.merge(runs, on=["model", "length", "seed", "loss"])) == len(runs)
    np.testing.assert_allclose(saved.groupby(["model", "length"])[["low", "high"]].first(), intervals)


def test_it_draws_on_the_users_axes_in_their_style():
    style = {"axes.prop_cycle": cycler(color=["red", "green", "blue"]), "font.size": 8, "lines.linewidth": 3}
    with matplotlib.style.context(style):
        before = dict(matplotlib.rcParams)
        figure, (left, right) = pyplot.subplots(1, 2)
        assert cganalysis.plot(make_runs(size=[1, 2], lr=[0.1, 0.2, 0.3]), "size", "em", "lr", ax=right) is figure
        assert dict(matplotlib.rcParams) == before
    lines, _ = right.get_legend_handles_labels()
    assert [(line.get_color(), line.get_linewidth()) for line in lines] == [("red", 3), ("green", 3), ("blue", 3)]
    assert [text.get_text() for text in right.legend().get_texts()] == ["0.1", "0.2", "0.3"]
    assert (right.xaxis.label.get_fontsize(), left.has_data(), pyplot.get_fignums()) == (8, False, [figure.number])


def test_numbers_sort_as_numbers_and_the_user_may_reorder_and_rename():
    runs = make_runs(bucket=["len10", "len9", "len100"], model=["a", "b"])
    assert read_ticks(cganalysis.plot(runs, "bucket", "em", "model").axes[0]) == ["len9", "len10", "len100"]
    options = {"order": ["len100", "len9"], "hue_order": ["b"], "labels": {"len9": "$n=9$", "b": "B", "model": "M"}}
    (axes,) = cganalysis.plot(runs, "bucket", "em", "model", xlabel="X", **options).axes
    means = 100 * runs[runs["model"] == "b"].groupby("bucket")["em"].mean()
    assert read_series(axes) == {"B": [[0, 1], pytest.approx([means["len100"], means["len9"]])]}
    assert (read_ticks(axes), axes.get_xlabel(), axes.get_legend().get_title().get_text()) == (
        ["len100", "$n=9$"],
        "X",
        "M",
    )


@pytest.mark.parametrize(
    ("levels", "log_x", "scale"),
    [
        ([10, 100, 1000], None, "log"),
        ([10, 100, 1000], False, "linear"),
        ([1, 2, 3, 4], None, "linear"),
        ([1, 2], True, "log"),
    ],
)
def test_the_axis_is_logarithmic_where_that_suits_or_is_asked(levels, log_x, scale):
    assert cganalysis.plot(make_runs(size=levels), "size", "em", log_x=log_x).axes[0].get_xscale() == scale


def test_a_stores_categories_and_curves_are_plotted(mine):
    store = cganalysis.open_store(mine)
    (axes,) = cganalysis.plot(store, "category", "ta", "cell", size=3.25).axes
    groups = store.groups().query("set == 'gen' and n_unique == 2000").groupby("label")["ta"].mean()
    assert sorted(read_series(axes)["large"][1]) == pytest.approx(sorted(100 * groups))
    assert find_faults(axes.figure) == []
    (axes,) = cganalysis.plot(mine, "update", "em", where={"n_unique": 200}, seeds="none").axes
    curves = pd.concat(map(store.curves, store.results().query("n_unique == 200")["run"])).groupby("update")["gen_em"]
    np.testing.assert_allclose(axes.lines[-1].get_xydata().T, [curves.mean().index, 100 * curves.mean()])


def test_a_series_keeps_its_colour_and_a_category_its_place_in_every_panel():
    runs = make_runs(task=["x", "y"], split=["p", "q"], model=["a", "b"])
    runs = runs[(runs["task"] == "x") | ((runs["model"] == "b") & (runs["split"] == "q"))]
    first, second = cganalysis.plot(runs, "split", "em", "model", col="task").axes
    (_, in_first), (in_second,) = (axes.get_legend_handles_labels()[0] for axes in (first, second))
    assert in_first.get_color() == in_second.get_color()
    assert (in_second.get_xdata().tolist(), read_ticks(second), first.get_ylim()) == (
        [1],
        ["p", "q"],
        second.get_ylim(),
    )


LONG = [f"only_seen_as_unacc_subj_as_obj_omitted_{index}" for index in range(21)]
CROWDED = {
    "forty lengths": ({"x": range(1, 41), "hue": ["learned positions", "rotary positions", "no positions"]}, {}),
    "close sizes": ({"x": [1000, 1100, 1200, 5000, 10_000, 1_000_000], "hue": [1, 2]}, {"title": "A title " * 8}),
    "long names": ({"x": LONG, "hue": LONG[:2]}, {}),
    "a user's text": ({"x": [*HOSTILE, "$a$"], "hue": ["_a", "$", "$$b"]}, {}),
    "panels": ({"x": [100, 400, 1600, 6400], "hue": ["a", "b", "c"], "col": ["first", "second", "third"]}, {}),
}


@pytest.mark.parametrize("case", CROWDED)
def test_one_column_is_legible(case):
    levels, options = CROWDED[case]
    figure = cganalysis.plot(make_runs(**levels), y="em", size=3.25, **{role: role for role in levels}, **options)
    assert (figure.get_figwidth(), find_faults(figure)) == (3.25, [])


@pytest.mark.parametrize("levels", [range(1, 41), LONG[:12]])
def test_a_fixed_size_and_the_users_own_figure_are_legible_too(levels):
    runs = make_runs(x=levels, model=["a", "b", "c"])
    sized = cganalysis.plot(runs, "x", "em", "model", size=(3.25, 2.4))
    own = cganalysis.plot(runs, "x", "em", "model", ax=pyplot.subplots(figsize=(3.25, 2.4))[1])
    assert [(list(each.get_size_inches()), find_faults(each)) for each in (sized, own)] == [([3.25, 2.4], [])] * 2


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"hue": None}, "model"),
        ({"x": "lenght"}, "'length'"),
        ({"y": "model"}, "'model'"),
        ({"hue": "length"}, "different columns"),
        ({"order": [7]}, "length = 7"),
        ({"log_x": True}, "positive"),
        ({"labels": {"a": "b"}}, "two values of model"),
        ({"size": (300, 200)}, "inches"),
        ({"seeds": "bars"}, "dots"),
        ({"where": {"model": "c"}}, "model = c"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(options, named):
    with pytest.raises(InputError, match=re.escape(named)):
        cganalysis.plot(
            make_runs(length=[0, 1], model=["a", "b"]), **{"x": "length", "y": "em", "hue": "model"} | options
        )
    assert not pyplot.get_fignums()


def test_the_manuals_example_makes_a_one_column_figure_of_three_models(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lengths = tuple(str(length) for length in range(1, 21))
    (tmp_path / "lengths.toml").write_text(blocks("dynamics.md", "toml")[-1])
    simulate(grid.load("lengths.toml", num_seeds=3), tmp_path / "runs/lengths", categories=lengths)
    (example,) = blocks("figures.md", "python")
    with matplotlib.rc_context():
        exec(example, {})
        figure = pyplot.gcf()
        assert (figure.get_figwidth(), find_faults(figure)) == (3.25, [])
    series = read_series(figure.axes[0])
    assert [x for x, _ in series.values()] == [list(range(1, 21))] * 3
    assert len(example.splitlines()) <= 5
    assert (tmp_path / "lengths.pdf").read_bytes().startswith(b"%PDF")
    (words,) = (words[1:] for words in command_lines("figures.md") if words[1] == "plot")
    run(*words)
    assert pd.read_csv("lengths.csv")["model.positions"].nunique() == 3


def test_the_command_writes_the_figure_and_its_numbers_but_not_over_the_results(run, save, tmp_path):
    runs = make_runs(length=[1, 2, 3], model=["a", "=b"])
    results, out, numbers = save(runs), tmp_path / "figure.pdf", tmp_path / "numbers.csv"
    words = "plot", results, "--x", "length", "--hue", "model", "--size", "3.25,2.25", "--order", "3,1", "--out", out
    run(*words, "--save-numbers", numbers, "--label", "a=A", "--style", "ggplot")
    assert re.search(rb"/MediaBox \[ 0 0 234 162 \]", out.read_bytes())
    assert b"/Type3" not in out.read_bytes()
    saved = pd.read_csv(numbers).groupby(["model", "length"], sort=False)["mean (%)"].first()
    means = 100 * runs.groupby(["model", "length"])["em"].mean()
    assert saved.index.tolist() == [("'=b", 3), ("'=b", 1), ("a", 3), ("a", 1)]
    assert saved.tolist() == pytest.approx([means[model.lstrip("'"), length] for model, length in saved.index])
    assert str(results) in run(*words, "--save-numbers", results, status=2).notes
    pd.testing.assert_frame_equal(pd.read_csv(results), runs)
