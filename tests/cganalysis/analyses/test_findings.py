"""The same cells give the same numbers and words everywhere, and no finding contradicts its interval."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy

from cganalysis import load_results, open_store, stats, write_report
from cganalysis.analyses import estimating
from cganalysis.analyses.blocks import Table
from cganalysis.analyses.comparison import Comparison
from cganalysis.analyses.values import MINUS, PValue, Value
from cganalysis.results.wording import natural_order
from cganalysis.stats.multiplicity import Family
from cganalysis.store.metrics import describe
from cgjax.config import grid
from tests.support.paths import ROOT
from tests.support.reports import MINE, report_of, report_on, sections_of, table, text_of
from tests.support.simulated import simulate

HEAD = MINE.partition("[[")[0]
CONTRAST = 'kind = "cells"\ncontrasts = [{ name = "size", of = "large", against = "small" }]'
SCORES = [0.10, 0.11, 0.12], [0.125, 0.137, 0.145]


def launch(folder, name, analyses, scores, head=HEAD):
    (path := folder / f"{name}.toml").write_text(head + "".join(f"[[analysis]]\n{each}\n" for each in analyses))
    stream = iter(np.ravel(scores).tolist())
    return simulate(grid.load(str(path)), folder / "store", lambda *_: next(stream))


def intervals_in(text):
    found = re.findall(r"\[([-+\d.]+), ([-+\d.]+)\]", text.replace(MINUS, "-"))
    return [(float(low), float(high)) for low, high in found]


def test_a_sentence_never_contradicts_the_interval_that_it_prints():
    random = np.random.default_rng(0)
    for _ in range(300):
        a, b = random.normal(0.4, 0.02, (2, 4))
        edge = stats.contrast(a, b).interval[random.integers(2)]
        a += random.choice([-1, 1]) * 10 ** random.uniform(-6, -1) - edge
        found = stats.contrast(a, b)
        means = tuple(Value(cell.mean(), percent=True) for cell in (a, b))
        text = Comparison(describe("em"), found, found, means=means).write_sentence(
            Family([found.p, 0.5]), "em", "in", "a", "b"
        )
        ((low, high),) = intervals_in(text)
        assert ("is higher" in text, "is lower" in text, "no clear" in text) == (low > 0, high < 0, low < 0 < high)
        assert ("not after correcting for 2" in text) == (0.025 <= found.p < 0.05)
    assert [str(PValue(p)) for p in (0.04996, 0.05004)] == ["< 0.05", "0.050"]


def test_every_analysis_and_command_gives_two_cells_one_interval(tmp_path, run):
    store = launch(tmp_path, "mine", [CONTRAST, 'kind = "dose"', 'kind = "anova"\nfactors = ["n_unique"]'], SCORES)
    welch = scipy.stats.ttest_ind(*SCORES[::-1], equal_var=False)
    texts = [section.findings[0] for section in sections_of(store) if section.spec.kind]
    texts.append(run("tost", store, "--between", "n_unique=2000,200").text)
    texts.append(run("anova", store, "--factors", "n_unique").text)
    texts.append(run("audit", store, "--metric", "em", "--resamples", 100).text)
    assert len(texts) == 6
    for text in texts:
        assert sorted(map(abs, intervals_in(text)[0])) == pytest.approx(
            100 * np.array(welch.confidence_interval()), abs=0.05
        )
        assert all(part in text for part in ("13.6%", "11.0%", "3 seeds", "Welch", f"p = {welch.pvalue:.3f}"))


def test_pairing_is_only_where_it_is_declared(tmp_path):
    cells = [0.10, 0.15, 0.12], [0.125, 0.16, 0.17]
    store = launch(tmp_path, "mine", ['kind = "dose"\npaired = true'], cells)
    found = table(sections_of(store), "gain")["difference"][0]
    assert (found.low, found.high) == pytest.approx(tuple(scipy.stats.ttest_rel(*cells[::-1]).confidence_interval()))


@pytest.mark.parametrize("seed", range(2))
def test_an_unrelated_grid_changes_no_finding_and_no_table(tmp_path, seed):
    def mine(store):
        sections = report_of(store).of_kinds(["cells", "dose"])
        own = [section for section in sections if section.runs.grid.name == "mine"]
        return [(each.findings, [b.frame.to_csv() for b in each.blocks if isinstance(b, Table)]) for each in own]

    random = np.random.default_rng(seed)
    alone = mine(launch(tmp_path, "mine", [CONTRAST, 'kind = "dose"'], SCORES + random.normal(0, 0.002, (2, 3))))
    other = launch(tmp_path, "other", [CONTRAST] * 4, random.random((2, 3)), HEAD.replace("= 100", "= 7"))
    assert len(alone) == 2
    assert mine(other) == alone


def test_each_metric_of_an_analysis_is_a_family_of_its_own(tmp_path):
    contrasts = ", ".join(f'{{ name = "{name}", of = "large", against = "small" }}' for name in "ab")
    analysis = f'kind = "cells"\nmetrics = ["em", "ta", "coverage"]\ncontrasts = [{contrasts}]'
    rows = table(sections_of(launch(tmp_path, "mine", [analysis], SCORES)), "contrasts").set_index("metric")
    p, holm = rows.loc["exact match"].iloc[0][["p", "Holm p"]]
    assert holm.value == pytest.approx(2 * p.value)
    assert rows.loc["pair coverage", "Holm p"].isna().all()


def test_what_nobody_declared_has_an_estimate_and_no_verdict(save):
    runs = pd.DataFrame(product("ab", range(3)), columns=["m", "seed"]).assign(em=np.ravel(SCORES))
    (section,) = (each for each in sections_of(save(runs)) if each.findings)
    expected = 100 * np.array(scipy.stats.ttest_ind(*SCORES[::-1], equal_var=False).confidence_interval())
    assert section.exploratory
    assert intervals_in(section.findings[0])[-1] == pytest.approx(expected, abs=0.05)
    assert not any(word in section.findings[0] for word in ("higher", "lower", "clear", "p ="))


def test_a_mean_near_zero_has_a_narrow_interval_under_its_own_name(tmp_path, drafts):
    text = text_of(report_on(pd.DataFrame({"seed": range(3), "em": [0.003, 0, 0.036]}), tmp_path))
    assert intervals_in(text)[0][1] < 25
    assert ("Wilson" in text, "t interval" in text, "3.60%" in text) == (True, False, True)


def test_a_proportion_is_of_the_examples_that_were_scored():
    runs = load_results(ROOT / "results/t5")
    names = ["em", "test_em", "em[category=cp_recursion|pp_recursion]", "coverage"]
    assert [estimating.count_examples(runs, runs.metric(name)) for name in names] == [420, 420, 40, np.inf]


def test_a_second_interval_gets_a_column_of_its_own():
    found = Value(0.4, 0.39, 0.41, percent=True, with_sampling=(0.35, 0.45))
    frame = Table("means", "", [{"em": found, "n": 1}, {"em": Value(0.2), "n": 2}]).frame
    assert [intervals_in(str(cell)) for cell in frame.iloc[0, :2]] == [[(39, 41)], [(35, 45)]]
    assert intervals_in(str(found)) == [(39, 41), (35, 45)]


def test_numeric_categories_are_in_the_order_of_their_numbers(tmp_path, drafts):
    ordered = ["-1", "0.25", "0.5", "9", "10", "11", "len9", "len10", "other"]
    assert sorted(sorted(ordered), key=natural_order) == ordered
    (tmp_path / "mine.toml").write_text(HEAD)
    store = simulate(grid.load(str(tmp_path / "mine.toml")), tmp_path / "store", categories=("10", "11", "9"))
    assert table(sections_of(store), "by-category")["category"].tolist() == ["9", "10", "11"]
    write_report(open_store(store), store)
    assert pd.read_csv(store / "groups.csv").query("grouping == 'category'")["label"][:3].astype(int).tolist() == [
        9,
        10,
        11,
    ]
