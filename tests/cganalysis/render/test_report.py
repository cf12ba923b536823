"""The report, on stores of simulated runs and on CSV files."""

import csv
import json
import re
import shutil
from html.parser import HTMLParser

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import cganalysis
from bench.simulated import rising, simulate
from cganalysis.report import methods, tables
from cganalysis.report.content import Figure, Table, Value, quoted
from cganalysis.report.page import gather
from cganalysis.report.sections import decomposition
from cganalysis.report.study import Study
from cganalysis.report.write import write_anew
from cganalysis.stats import NotEstimable
from cganalysis.store import layout
from cgjax.config import grid
from tests.support.reports import text_of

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


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mine")
    (folder / "mine.toml").write_text(MINE)
    store = simulate(grid.load(str(folder / "mine.toml"), "cpu"), folder / "store", categories=HOSTILE)
    cganalysis.write_report(cganalysis.open_store(store), store)
    return store


@pytest.fixture(scope="module")
def cogs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cogs")
    for name in ("e1", "e2", "e3", "e4"):
        simulate(grid.load(name), folder, categories=HOSTILE)
    return folder, sections_of(folder)


def sections_of(path):
    return gather(Study(cganalysis.load_results(path), "results"))


def table(sections, name):
    return next(b.frame for s in sections for b in s.blocks if isinstance(b, Table) and b.name == name)


def report_on(frame, folder):
    frame.to_csv(folder / "runs.csv", index=False)
    return write_anew([str(folder / "runs.csv")], None)


def factorial(seeds=5):
    random = np.random.default_rng(0)
    levels = {"n_unique": [100, 300, 1000, 3000], "exposure": [100, 1600], "seed": range(seeds)}
    frame = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    scores = [rising({"select.n_unique": n, "train.exposure": e}, random) for n, e, _ in frame.to_numpy()]
    return frame.assign(em=np.round(scores, 4))


def test_users_text_stays_text_on_the_page(mine):
    tags = set()
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed((mine / "report.html").read_text(encoding="utf-8"))
    assert not tags & {"script", "b", "link"}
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
    page = (mine / "report.html").read_text(encoding="utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    pictures = list(mine.glob("figures/*.png"))
    assert len(pictures) == page.count("<img") > 0
    for picture in pictures:
        assert Image.open(picture).convert("L").getextrema() == (0, 255)
        pdf = picture.with_suffix(".pdf").read_bytes()
        assert pdf.startswith(b"%PDF")
        assert b"/Type3" not in pdf


def test_groups_and_contrasts_are_those_of_the_stored_scores(mine):
    groups = cganalysis.open_store(mine).groups()
    chosen = groups[(groups["set"] == "gen") & groups["label"].isin(HOSTILE[:2])]
    scores = 100 * chosen.groupby(["n_unique", "seed"])["em"].mean()
    means = pd.read_csv(mine / "tables/mine-cpu-means.csv")
    assert means["cell"].tolist() == ["<script>", "'=1+1"]
    interval = stats.ttest_1samp(scores[2000], 0).confidence_interval()
    assert means.filter(like="$both$").iloc[1].tolist() == pytest.approx([scores[2000].mean(), *interval, 31.25])
    assert "no category 'nothing'" in means["notes"][0]
    contrast = pd.read_csv(mine / "tables/mine-cpu-contrasts.csv").iloc[0]
    expected = stats.ttest_ind(scores[2000], scores[200], equal_var=False)
    found = contrast[["difference low (points)", "difference high (points)", "p"]].tolist()
    assert found == pytest.approx([*expected.confidence_interval(), expected.pvalue])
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


def test_a_report_is_made_again_only_if_something_changed(mine, tmp_path, drafts):
    store = shutil.copytree(mine, tmp_path / "store", symlinks=True)
    figure, stale, own = store / "figures/mine-cpu-train-loss.pdf", store / "tables/mine-cpu-errors.csv", "tables/a.csv"
    (store / own).write_text("the user's own")

    def redrawn():
        figure.write_text("old")
        cganalysis.write_report(cganalysis.open_store(store), store)
        return figure.read_text() != "old"

    assert not redrawn()
    stale.unlink()
    assert redrawn()
    assert not redrawn()
    shutil.rmtree(layout.run_folders(store)[0])
    assert redrawn()
    assert "1 of the 6 runs planned have no result yet" in text_of(store / "report.html")
    assert "2 (+1 missing)" in text_of(store / "report.html")
    shutil.rmtree(store / "runs")
    cganalysis.write_report(cganalysis.open_store(store), store)
    assert (stale.exists(), figure.exists(), (store / own).exists()) == (False, False, True)


def test_a_folder_that_cannot_be_written_is_named(mine, tmp_path):
    (tmp_path / "results.csv").mkdir()
    with pytest.raises(cganalysis.InputError, match=r"Cannot write .*results\.csv"):
        cganalysis.write_report(cganalysis.open_store(mine), tmp_path)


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


def test_cells_are_drawn_over_the_best_constant_output(tmp_path):
    sections = sections_of(simulate(grid.load("e2", "cpu"), tmp_path))
    drawn = [block for section in sections for block in section.blocks if isinstance(block, Figure)]
    axes = matplotlib.figure.Figure().subplots()
    next(figure for figure in drawn if figure.name == "means-token accuracy").draw(axes)
    assert [(text.get_text(), text.get_position()[1]) for text in axes.texts] == [("best constant output", 9)]


def small_files(store, folder):
    shutil.copytree(store / "grids", folder / "grids")
    opened = cganalysis.open_store(store)
    (folder / "results.csv").write_text(tables.runs_to_csv(opened.results()))
    (folder / "groups.csv").write_text(tables.runs_to_csv(opened.groups()))
    return folder


def test_a_stores_small_files_give_its_declared_analyses(cogs, mine, tmp_path):
    for store, sections in (cogs, (mine, sections_of(mine))):
        copied = sections_of(small_files(store, tmp_path / store.name))
        declared, again = ([(s.title, s.findings) for s in each if s.scope.analysis] for each in (sections, copied))
        assert declared == again != []
        assert tables.show(table(copied, "published")) == tables.show(table(sections, "published"))


def test_a_copys_groups_are_read_whatever_the_case_of_their_header(mine, tmp_path):
    path = small_files(mine, tmp_path / "copy") / "groups.csv"
    expected = tables.show(table(sections_of(path.parent), "contrasts"))
    header, rows = path.read_text().split("\n", 1)
    path.write_text(f"{header.upper()}\n{rows}")
    assert tables.show(table(sections_of(path.parent), "contrasts")) == expected


def test_a_copy_counts_the_runs_that_it_lacks_and_is_left_alone(mine, tmp_path, drafts):
    folder = small_files(mine, tmp_path / "copy")
    rows = "".join((folder / "results.csv").read_text().splitlines(keepends=True)[:-1])
    (folder / "results.csv").write_text(rows)
    (folder / "groups.csv").write_text("run,set,grouping,label,examples\n")
    page = write_anew([str(folder)], None)
    assert page == tmp_path / "copy-report" / "report.html"
    assert "1 of the 6 runs planned have no result" in text_of(page)
    assert (folder / "results.csv").read_text() == rows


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
        """
    )
    for scale, shown, published in (("full", ["em"], 1), ("cpu", ["ta", "em"], 0)):
        store = simulate(grid.load(str(path), scale), tmp_path / scale)
        cells, dose = (scope.analysis for scope in Study(cganalysis.load_results(store), "").analyses)
        assert (list(cells.shown().values()), len(cells.published), dose.metric) == (shown, published, "test_em")
    path.write_text(path.read_text().replace('"ta"', '"ta["'))
    with pytest.raises(cganalysis.InputError, match=r"mine\.toml.*'ta\[' is not a metric"):
        grid.load(str(path), "cpu")


def test_the_methods_name_what_was_set_and_no_unused_default(cogs):
    chapters = Study(cganalysis.load_results(cogs[0]), "").chapters
    e3, e4 = (methods.paragraph(scope) for scope in chapters[2:])
    assert "select.quantile = 0 and 1" in e3
    assert "select.draws = 1,000" in e3
    assert "select.draws" not in e4


def test_a_seed_that_only_another_grid_ran_does_not_unbalance_this_one(cogs):
    assert table(cogs[1], "means")["seeds"].tolist() == ["3"] * 4


def test_the_decomposition_waits_for_three_grids_that_were_trained_alike(tmp_path):
    def finding():
        return next(decomposition.sections(Study(cganalysis.load_results(tmp_path), ""))).findings[0]

    simulate(grid.load("e3"), tmp_path)
    assert "needs finished runs of e1/high_easy" in finding()
    simulate(grid.load("e2"), tmp_path)
    simulate(grid.load("e1", overrides=["train.updates=100"]), tmp_path)
    assert "not estimable, because its cells differ in train.updates" in finding()


def test_failed_runs_are_counted_and_left_out(tmp_path, drafts):
    def scorer(settings, random):
        return None if settings["select.n_unique"] == 50 else rising(settings, random)

    store = simulate(grid.load("e4"), tmp_path, scorer)
    text = text_of(cganalysis.write_report(cganalysis.open_store(store), store))
    assert all(part in text for part in ("5 of 35 runs failed", "0 (+5 failed)", "not finite at update 7"))
    assert "than at N_unique 100 (" in text


def test_runs_share_a_figure_by_their_files_content_and_not_its_path(mine, tmp_path):
    store = shutil.copytree(mine, tmp_path / "store", symlinks=True)

    def titles(content):
        for run in layout.run_folders(store):
            record = layout.read_record(run)
            record["settings"]["data.train"] = str(tmp_path / str(record["n_unique"]) / "train.tsv")
            record["hashes"]["data"]["train"] = content.format(record["n_unique"])
            (run / layout.RECORD).write_text(json.dumps({"custom_metadata": record}))
        (chapter,) = Study(cganalysis.load_results(store), "").chapters
        return {panel.title for panel in chapter.panels()}

    assert (len(titles("moved")), len(titles("{} edited"))) == (1, 2)


def test_a_spreadsheets_file_gives_the_same_tables_and_is_left_alone(tmp_path, drafts):
    frame = factorial()
    clean = report_on(frame, tmp_path).parent
    saved = frame.assign(em=[f"{100 * em:.2f}%".replace(".", ",") for em in frame["em"]]).rename(columns=str.upper)
    (other := tmp_path / "other").mkdir()
    content = ("\ufeffMy runs;;;\n;;;\n" + saved.to_csv(sep=";", index=False)).encode()
    (other / "results.csv").write_bytes(content)
    write_anew([str(other / "results.csv")], str(other))
    assert (other / "results.csv").read_bytes() == content
    for name in ("gain", "anova-repeated", "scores"):
        pd.testing.assert_frame_equal(
            pd.read_csv(clean / f"tables/runs-csv-{name}.csv"), pd.read_csv(other / f"tables/results-csv-{name}.csv")
        )


def test_another_trainers_cells_are_never_pooled(tmp_path, drafts):
    frame = pd.DataFrame({"optimiser": ["adam"] * 3 + ["sgd"] * 3, "accuracy": [0.8, 0.81, 0.82, 0.2, 0.21, 0.22]})
    assert "from 21.0% [18.5, 23.5] in “optimiser sgd” to 81.0%" in text_of(report_on(frame, tmp_path))
    frame = pd.DataFrame({"lr": [0.1] * 3 + [0.5] * 3, "seed": range(6), "Score (%)": [80, 81, 82, 20, 21, 22]})
    assert "Score ranges from 21.0% [18.5, 23.5] in “lr 0.5” to 81.0%" in text_of(report_on(frame, tmp_path))
    with pytest.raises(cganalysis.InputError, match="are both seed 1 of one cell"):
        report_on(pd.DataFrame({"seed": [1, 1, 2, 2], "em": [0.1, 0.2, 0.3, 0.4]}), tmp_path)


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
    assert f"after Holm's correction for 3 contrasts, p is {3 * p:.3f}" in sections_of(store)[0].findings[0]


DEGENERATE = {
    "one seed": lambda frame: frame[frame["seed"] == 0],
    "one run": lambda frame: frame[:1],
    "no seeds": lambda frame: frame.drop(columns="seed"),
    "zero variance": lambda frame: frame.assign(em=frame["n_unique"] / 4000),
    "all zero": lambda frame: frame.assign(em=0.0),
    "an empty cell": lambda frame: frame[5:],
    "gaps": lambda frame: frame.assign(em=frame["em"].where(frame.index % 7 > 0).where(frame["n_unique"] != 300)),
    "no score": lambda frame: frame.assign(em=np.nan),
    "duplicates": lambda frame: pd.concat([frame, frame[:3]]),
    "zero dose": lambda frame: frame.replace({"n_unique": {100: 0}, "exposure": {100: 0}}),
    "all failed": lambda frame: frame.assign(status="failed"),
    "two data sets, one flat": lambda frame: pd.concat([frame.assign(dataset="a"), frame.assign(dataset="b", em=0)]),
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_results_give_an_answer_or_a_reason(case, tmp_path, drafts):
    page = report_on(DEGENERATE[case](factorial()), tmp_path)
    for text in (text_of(page), *(path.read_text(encoding="utf-8") for path in page.parent.glob("tables/*"))):
        assert not re.search(r"\b(nan|NaN|inf|None)\b(?!\.)", text)
    assert ("ot estimable, because" in text_of(page)) or case in ("no seeds", "duplicates")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Value(0.341, 0.32, 0.362, percent=True), "34.1% [32.0, 36.2]"),
        (Value(0.1066, 0.1059, 0.1073, percent=True), "10.66% [10.59, 10.73]"),
        (Value(-0.0433, -0.05, 0.00001, percent=True, signed=True), "-4.3 points [-5.0, 0.0]"),
        (Value(-0.000015, percent=True), "-0.0015%"),
        (Value(885.2, 700.1, 1119.4), "885 [700, 1,119]"),
        (quoted(0.2395, percent=True), "23.95%"),
        (quoted(400, percent=False), "400"),
    ],
)
def test_numbers_read_well(value, text):
    assert str(value) == text.replace("-", "\N{MINUS SIGN}")


def test_a_csv_table_keeps_numbers_apart_from_reasons():
    frame = pd.DataFrame({"cell": ["a,\r1", "b"], "em": [Value(0.5, 0.25, 0.75, percent=True), NotEstimable("why")]})
    assert list(csv.reader(tables.to_csv(frame, tables.show(frame)).split("\n")[:-1])) == [
        ["cell", "em (%)", "em low (%)", "em high (%)", "notes"],
        ["a,\r1", "50", "25", "75", ""],
        ["b", "", "", "", "Not estimable, because why."],
    ]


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
