"""The sections that a report's analyses give, on simulated runs."""

import json
import shutil

import pandas as pd
import pytest
from scipy import stats

import cganalysis
import cganalysis.stats
from cganalysis.analyses.blocks import Figure, Table
from cganalysis.analyses.standard import methods
from cganalysis.analyses.values import Value
from cganalysis.results.grouping import split_panels
from cganalysis.store import layout
from cgjax.config import grid
from tests.support.reports import HOSTILE, MINE, axes_of, factorial, report_of, sections_of, table, text_of
from tests.support.simulated import simulate


def test_groups_and_contrasts_are_those_of_the_stored_scores(mine):
    groups = cganalysis.open_store(mine).groups()
    chosen = groups[(groups["set"] == "gen") & groups["label"].isin(HOSTILE[:2])]
    scores = 100 * chosen.groupby(["n_unique", "seed"])["em"].mean()
    means = pd.read_csv(mine / "tables/mine-cpu-means.csv")
    assert means["cell"].tolist() == ["<script>", "'=1+1"]
    interval = [100 * end for end in cganalysis.stats.mean(scores[2000] / 100, examples=140).interval]
    assert means.filter(like="$both$").iloc[1].tolist() == pytest.approx([scores[2000].mean(), *interval, 31.25])
    assert "no category 'nothing'" in means["notes"][0]
    contrast = pd.read_csv(mine / "tables/mine-cpu-contrasts.csv").iloc[0]
    expected = cganalysis.stats.contrast(scores[2000] / 100, scores[200] / 100, examples=140)
    found = contrast[["difference low (points)", "difference high (points)", "p"]].tolist()
    assert found == pytest.approx([*(100 * end for end in expected.interval), expected.p])
    assert "is higher in “=1+1” than in “<script>”" in text_of(mine / "report.html")


def test_a_reduced_scale_is_never_a_reproduction(mine):
    published = pd.read_csv(mine / "tables/published.csv")
    assert published[["scale", "published", "published unit"]].to_numpy().tolist() == [
        ["cpu", 31.25, "%"],
        ["cpu", -1, "points"],
    ]
    assert "no reproduction" in text_of(mine / "report.html")
    assert set(pd.read_csv(mine / "results.csv")["data_note"]) == {"simulated scores"}
    methods = (mine / "methods.txt").read_text(encoding="utf-8")
    assert all(part in methods for part in ("200 or 2,000 distinct", "10 updates", "reproduce no published result"))


def test_the_decomposition_joins_three_launches(cogs):
    folder, sections = cogs
    results = cganalysis.open_store(folder).results().query("seed in (42, 123, 456) and `data.pool` == 'easy'")
    means = results.fillna({"select.quantile": -1}).groupby(["select.strategy", "n_unique", "select.quantile"])["em"]
    e1, e2 = (means.mean()["greedy", size, -1] - means.mean()["random", 200, -1] for size in (4000, 200))
    e3 = means.mean()["screened", 200, 1] - means.mean()["screened", 200, 0]
    expected = {"diversity": e1 - e2, "typicality": e2 - e3, "coverage": e3, "apparent": e1}
    assert {c: size.value for c, size in table(sections, "components")[["component", "size"]].to_numpy()} == (
        pytest.approx(expected)
    )
    published = table(sections, "published").set_index("quantity")
    assert published["ours"]["diversity"].value == pytest.approx(e1 - e2)
    assert str(published["published"]["diversity"]) == "+30.2 points"
    assert all(isinstance(ours, Value) for ours in published["ours"])
    (board,) = next(section for section in sections if section.title == "Storyboard").blocks
    assert [title[:2] for title in board.panels] == ["E1", "E2", "E3", "E4"]


def test_a_scale_may_name_another_main_metric_and_then_has_no_published_value(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        MINE.partition("[[")[0]
        + """scale.cpu.metric = "ta"
        [[analysis]]
        kind = "cells"
        contrasts = [{ name = "size", of = "large", against = "small" }]
        source = "Someone (2020)"
        published = [{ statistic = "size", value = 0.25 }]
        [[analysis]]
        kind = "dose"
        metric = "test_em"
        [[analysis]]
        kind = "escape"
        threshold = 0.2
        """
    )
    for scale, shown, published in (("full", ["em"], 1), ("cpu", ["ta", "em"], 0)):
        store = simulate(grid.load(str(path), scale), tmp_path / scale)
        cells, dose, escape = (spec for spec, _ in report_of(store).declared)
        assert (list(cells.get_metric_names().values()), len(cells.published), dose.metric) == (
            shown,
            published,
            "test_em",
        )
        assert (escape.metric, escape.threshold) == ("em", 0.2)
    path.write_text(path.read_text().replace('"ta"', '"ta["'))
    with pytest.raises(cganalysis.InputError, match=r"mine\.toml.*'ta\[' is not a metric"):
        grid.load(str(path), "cpu")


def test_the_methods_name_what_was_set_and_no_unused_default(cogs):
    chapters = report_of(cogs[0]).chapters
    e3, e4 = (methods.write_paragraph(runs) for runs in chapters[2:])
    assert "select.quantile = 0 and 1" in e3
    assert "select.draws = 1,000" in e3
    assert "select.draws" not in e4


def test_a_seed_that_only_another_grid_ran_does_not_unbalance_this_one(cogs):
    assert table(cogs[1], "means")["seeds"].tolist() == ["3"] * 4


def test_the_decomposition_waits_for_three_grids_that_were_trained_alike(tmp_path):
    def finding():
        return report_of(tmp_path).of_kinds(["decomposition"])[0].findings[0]

    simulate(grid.load("e3"), tmp_path)
    assert "needs finished runs of e1/high_easy" in finding()
    simulate(grid.load("e2"), tmp_path)
    simulate(grid.load("e1", overrides=["train.updates=100"]), tmp_path)
    assert "not estimable, because its cells differ in train.updates" in finding()


def test_runs_share_a_figure_by_their_files_content_and_not_its_path(mine, tmp_path):
    store = shutil.copytree(mine, tmp_path / "store", symlinks=True)

    def titles(content):
        for run in layout.run_folders(store):
            record = layout.read_record(run)
            record["settings"]["data.train"] = str(tmp_path / str(record["n_unique"]) / "train.tsv")
            record["hashes"]["data"]["train"] = content.format(record["n_unique"])
            (run / layout.RECORD).write_text(json.dumps({"custom_metadata": record}))
        (chapter,) = report_of(store).chapters
        return {panel.title for panel in split_panels(chapter)}

    assert (len(titles("moved")), len(titles("{} edited"))) == (1, 2)


def test_the_audit_takes_every_sweep(tmp_path):
    frame = factorial().query("exposure == 1600")
    sweeps = [frame.assign(dataset=name, model="big") for name in "ab"]
    sweeps += [frame.assign(dataset=name, model="small", em=0.5 - frame["em"]) for name in "ab"]
    pd.concat(sweeps).to_csv(tmp_path / "runs.csv", index=False)
    trends = table(sections := sections_of(tmp_path / "runs.csv"), "trends")
    assert not any("differ in cell" in finding for section in sections for finding in section.findings)
    assert [gain.value > 0 for gain in trends["gain"]] == ["big" in name for name in trends["data set"]]
    assert len(trends) == 4


def test_shared_seeds_never_fall_back_on_a_test_of_independent_runs(tmp_path):
    factorial(seeds=3).drop([0, 4]).to_csv(tmp_path / "runs.csv", index=False)
    (section,) = (found for found in sections_of(tmp_path / "runs.csv") if found.title == "Which factors matter")
    assert "shared seeds is not estimable, because" in section.findings[0]
    assert [block.name for block in section.blocks] == ["anova-independent"]


def test_a_difference_that_fails_the_correction_says_so(tmp_path):
    contrasts = ", ".join(f'{{ name = "{name}", of = "large", against = "small" }}' for name in "abc")
    head = MINE.partition("[[analysis]]")[0]
    (tmp_path / "mine.toml").write_text(f'{head}[[analysis]]\nkind = "cells"\ncontrasts = [{contrasts}]')
    scores = iter([0.10, 0.11, 0.12, 0.125, 0.135, 0.145])
    store = simulate(grid.load(str(tmp_path / "mine.toml")), tmp_path, lambda *_: next(scores))
    p = stats.ttest_ind([0.10, 0.11, 0.12], [0.125, 0.135, 0.145]).pvalue
    finding = sections_of(store)[0].findings[0]
    assert all(part in finding for part in ("is higher", "not after correcting for 3", f"{p:.3f}", f"{3 * p:.3f}"))


@pytest.mark.slow
def test_every_shipped_grid_gives_its_analyses_and_finds_each_published_value(tmp_path):
    sections = sections_of(simulate(grid.load("all"), tmp_path, categories=HOSTILE))
    published = table(sections, "published")
    reasons = [(row.grid, row.quantity, row.ours.reason) for row in published.itertuples() if not row.ours]
    # The simulation has neither the benchmarks' categories nor the probes.
    assert [found for found in reasons if not found[0].startswith("fair")] == []
    assert {"trends", "null", "escape-model", "needed", "fit"} <= {
        block.name for section in sections for block in section.blocks if isinstance(block, Table)
    }
    figures = {block.name: block for section in sections for block in section.blocks if isinstance(block, Figure)}
    assert [name for name, figure in figures.items() if not axes_of(figure).has_data()] == []
