"""The scaling analysis's findings, tables and figures."""

import numpy as np
import pytest

from cganalysis.analyses import scaling_fits as fits
from cganalysis.analyses.blocks import Figure, Table
from cganalysis.stats import NotEstimable
from cganalysis.stats.multiplicity import Family
from cganalysis.store import reader
from cganalysis.store.metrics import describe
from cganalysis.store.reader import Store
from cgjax.config import grid
from tests.support.reports import axes_of, report_of
from tests.support.scaling_runs import analysed, simulated
from tests.support.simulated import simulate


def test_curves_collapse_against_the_axis_that_drives_them_and_no_other():
    found = analysed(simulated(seeds=10, repeats=(1, 4, 16), noise=0.008))
    assert found.laws["d_eff"].exponent.value == pytest.approx(-0.5, abs=0.02)
    verdicts = {name: predictor.verdict for name, predictor in found.collapse.predictors.items()}
    assert list(verdicts.items()) == [("d_eff", "collapse"), ("contexts", "no collapse"), ("episodes", "no collapse")]
    (sentence,) = fits.word_best_predictor(found.collapse)
    assert "is d_eff" in sentence
    assert [predictor.behind.sign for predictor in list(found.collapse.ranked.values())[1:]] == [1, 1]
    assert "ahead" in sentence


@pytest.mark.parametrize(("seeds", "noise"), [(3, 0.008), (3, 0.03), (4, 0.02), (10, 0.008)])
def test_a_sentence_and_its_table_give_one_verdict(seeds, noise):
    collapse = analysed(simulated(seeds=seeds, repeats=(1, 4), noise=noise)).collapse
    family = Family([*fits.list_ps(collapse, judged=True), *[0.9] * 100])
    (ranking,) = fits.tabulate_ranking("collapse", collapse, describe("em"), family, judged=True)
    for row in ranking.rows[:-1]:
        sentence = fits.word_collapse(collapse, row["measure"], family)
        for in_table, in_sentence in (("no collapse", "do not"), ("inconclusive",) * 2, ("correcting",) * 2):
            assert (in_table in row["curves"]) == (in_sentence in sentence)


def test_the_numbers_in_curves_names_sort_as_numbers():
    runs = simulated()
    names = dict(zip(runs["curve"].unique(), ["budget 1,000", "budget 200"], strict=True))
    rows = fits.tabulate_cell_errors(analysed(runs.assign(curve=runs["curve"].map(names)))).frame
    assert rows["curve"].unique().tolist() == ["budget 200", "budget 1,000"]


def test_noise_is_no_collapse_and_twins_are_a_tie():
    runs = simulated()
    noise = analysed(runs.assign(error=np.random.default_rng(0).normal(0.5, 0.02, len(runs)))).collapse
    assert {predictor.verdict for predictor in noise.predictors.values()} == {"inconclusive"}
    assert next(iter(noise.ranked.values())).gain.sign <= 0
    assert "not clearly" in next(fits.word_best_predictor(noise))
    twins = analysed(runs.assign(saturated=1.0), ["radius", "d_eff", "saturated"]).collapse
    best, flat = fits.word_best_predictor(twins)
    assert list(twins.ranked.values())[1].behind.sign == 0
    assert "ahead" not in best
    assert isinstance(twins.predictors["saturated"], NotEstimable)
    assert "saturated" in flat


def test_few_seeds_or_one_curve_give_an_order_but_no_verdict():
    alone = analysed(simulated(seeds=1).drop(columns="seed")).collapse
    assert next(iter(alone.predictors)) == "d_eff"
    assert "may be chance" in next(fits.word_best_predictor(alone))
    assert not alone.predictors["d_eff"].verdict
    single = analysed(simulated().query("curve == 'random'")).collapse
    assert (single.held_out, type(single.predictors["d_eff"].verdict)) == ("cell", NotEstimable)
    assert "occurs twice" in analysed(simulated().drop(columns="curve")).reason


def test_seen_error_that_is_high_or_still_falls_is_a_warning():
    runs = simulated(repeats=(1, 4, 16))
    jitter = np.random.default_rng(0).random(len(runs)) / 1000
    assert isinstance(analysed(runs).saturation, NotEstimable)
    assert analysed(runs.assign(seen_error=0.01 + jitter)).saturation == []
    high, falling = analysed(runs.assign(seen_error=0.395 / runs["repeats"] + jitter)).saturation
    assert "20 of 30" in high
    assert "3.7 points" in falling


def drawn(path):
    sections = report_of(path).of_kinds(["scaling"])
    for figure in (block for section in sections for block in section.blocks if isinstance(block, Figure)):
        assert not any("$" in label.get_text() for label in axes_of(figure).get_xticklabels())
    tables = {block.name: block.frame for section in sections for block in section.blocks if isinstance(block, Table)}
    return sections, tables


def test_the_report_names_the_measure_that_was_planted(tmp_path):
    runs = simulated(seeds=4, noise=0.008).rename(columns={"curve": "select.strategy", "contexts": "n_unique"})
    runs = runs.assign(em=1 - runs["error"], coverage=runs["n_unique"] / (runs["n_unique"] + 99), dimension=2)
    runs.drop(columns=["error", "repeats", "episodes"]).to_csv(tmp_path / "runs.csv", index=False)
    (predictors, laws), tables = drawn(tmp_path / "runs.csv")
    assert tables["predictors"]["measure"][0] == "D_eff"
    assert "is D_eff" in predictors.findings[0]
    assert isinstance(tables["predictors"].set_index("measure")["RMSE"]["signatures"], NotEstimable)
    assert tables["collapse"].set_index("measure")["over seed noise"]["N_unique"].low > 2
    assert laws.exploratory
    assert "do not collapse" not in laws.findings[2]
    row = tables["laws"].set_index("against").loc["D_eff"]
    assert row["exponent"].low < row["predicted"].value == -0.5 < row["exponent"].high


def test_the_report_sets_each_dimensions_exponent_against_its_own_prediction(tmp_path, monkeypatch):
    def success(settings, random):
        return 1 - settings["select.n_unique"] ** (-1 / settings["data.dimension"]) * random.normal(1, 0.01)

    def of_control(record):
        dimension, found = record["settings"]["data.dimension"], measured(record)
        radius = record["n_unique"] ** (-1 / dimension)
        mean = radius / 2 + 0.2 * (record["n_unique"] == 4)  # So few contexts lack an instruction.
        facts = {"dimension": dimension, "radius": radius, "radius_mean": mean, "d_eff": record["n_unique"]}
        return facts | {"success": found["em"], "seen_success": 1.0, "examples": 200}

    measured = reader._collect_measurements
    monkeypatch.setattr(reader, "_collect_measurements", of_control)
    monkeypatch.setattr(Store, "manifest_measures", lambda self, run: {})
    loaded = grid.load("radius-dimension", "cpu", num_seeds=10)
    sizes = np.unique([cell.settings.select.n_unique for cell in loaded.cells])
    (laws,), tables = drawn(simulate(loaded, tmp_path, success))
    distances = [np.log(sizes ** (-1 / dimension) / 2 + 0.2 * (sizes == 4)) for dimension in (2, 4, 6)]
    slopes = np.polyfit(np.log(sizes), np.transpose(distances), 1)[0]
    assert [exponent.value for exponent in tables["exponents"]["mean distance"]] == pytest.approx(slopes)
    for row, dimension in zip(tables["exponents"].itertuples(), (2, 4, 6), strict=True):
        assert row.curve == f"dimension {dimension}"
        assert row.error.value == pytest.approx(-1 / dimension, rel=0.15)
        assert row.predicted.value == -1 / dimension
    verdicts = tables["collapse"].set_index("measure")["curves"]
    assert (verdicts["radius"], verdicts["D_eff"]) == ("collapse", "no collapse")
    assert ["not collapse" in finding for finding in laws.findings[:2]] == [False, True]
    assert max(misfit.value for misfit in tables["exponents"]["misfit"]) < 2
    assert "Warning" not in laws.findings[-1]
    assert tables["laws"].set_index("against").loc["N_unique", "predicted"] is None


@pytest.mark.slow
def test_the_selection_grid_counts_signatures_and_lines_up_the_transfer_check(tmp_path, monkeypatch):
    store = simulate(grid.load("selection", "cpu"), tmp_path)
    measures, measured = Store.manifest_measures, reader._collect_measurements
    sample = np.arange(0, 400, 2)
    nearest = {"nearest_rows": sample, "nearest": (1 + sample) / 400}
    # Every third row is scored, and the far ones are wrong.
    scored = {"rows": np.arange(0, 600, 3), "ta": np.arange(0, 600, 3) < 200}
    monkeypatch.setattr(Store, "manifest_measures", lambda self, run: measures(self, run) | nearest)
    monkeypatch.setattr(Store, "example_scores", lambda self, run: scored)
    monkeypatch.setattr(reader, "_collect_measurements", lambda record: measured(record) | {"radius": 1.0})
    _, tables = drawn(store)
    assert isinstance(tables["predictors"].set_index("measure")["RMSE"]["D_eff"], NotEstimable)
    assert tables["predictors"].set_index("measure").loc["signatures", "RMSE"].value > 0
    assert len(tables["transfer"]) == 15
    assert tables["transfer"]["error"][0].value == pytest.approx(np.mean(np.arange(0, 400, 6) >= 200))
    assert tables["transfer"]["rho"][0].value > 0.8
