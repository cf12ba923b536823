"""Loading stores and other trainers' files."""

import shutil

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

from cganalysis import load_results, open_store
from cganalysis.results import columns
from cgjax.config.settings import KEYS, SECTIONS

FACTORS = "--factors", "n_unique,exposure"


def spreadsheet(frame):
    rows = [f"{n};{e};{seed};{100 * em:.1f}%".replace(".", ",") for n, e, seed, em in frame.itertuples(index=False)]
    return "\r\n".join(
        ["\ufeffMy runs;;;", ";;;", "N Unique;EXPOSURE;Seed;Exact Match", *rows[:5], ";;;", *rows[5:], ""]
    )


@pytest.mark.parametrize(
    ("respell", "note"),
    [
        (spreadsheet, ""),
        (lambda frame: frame.assign(em=(100 * frame["em"]).round(1)), "percent"),
        (lambda frame: frame.assign(em=(100 * frame["em"]).round(1)).rename(columns={"em": "EM (%)"}), ""),
        (lambda frame: frame.assign(ta=34.1).rename(columns={"em": "em (fraction)"}), ": ta "),
        (lambda frame: frame.assign(model=frame["n_unique"].map({500: "small", 2000: "big"})), "model"),
        (lambda frame: pd.concat([frame, frame[:3]]).to_csv(), ": 3,"),
        (lambda frame: pd.concat([frame.assign(status="OK"), frame[:2].assign(em=0, status="Crashed")]), "2 of 26"),
        (lambda frame: pd.concat([frame, frame[:1].assign(seed=7, em=np.nan)]), "1 of 25"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_statistics(run, save, frame, respell, note):
    clean, other = save(frame), save(respell(frame), "other.csv")
    for command, *flags in [("anova", *FACTORS), ("tost", "--between", "n_unique", "--by", "exposure")]:
        done = run(command, other, *flags, "--json")
        expected = run(command, clean, *flags, "--json")
        assert done.data == expected.data
        assert note in done.notes if note else done.notes == expected.notes


@pytest.mark.parametrize(
    "text",
    [
        "Results,final,May,draft\nseed,em\n1,0.1\n2,0.2\n",
        "model,t5\nlr,0.1\n\nseed,em\n1,0.1\n2,0.2\n",
        "seed,em,100\n1,0.1,0.5\n2,0.2,0.6\n",
        "method,em,\na,NA,crashed\nb,0.1,ok\nc,0.2,ok\n",
        'seed,em,notes\n1,0.1,"a\tb"\n2,0.2,"c\td"\n',
    ],
    ids=["a wide title", "settings above", "a number for a name", "a row without numbers", "tabs in quotes"],
)
def test_the_header_is_the_row_with_the_usual_names(save, text):
    assert load_results(save(text)).frame["em"].dropna().tolist() == [0.1, 0.2]


def test_levels_match_in_any_case_and_lose_our_apostrophes(save):
    results = load_results(save("Arm,seed,em\nHigh,1,0.5\nhigh,2,0.6\n'=low,1,0.1\n"))
    assert results.frame["arm"].tolist() == ["High", "High", "=low"]
    assert len(results.where("ARM", ["HIGH"]).frame) == 2


def test_every_key_of_a_grid_is_a_setting(arc):
    assert set(columns.SECTIONS) == {f"{name}." for name in SECTIONS}
    assert set(KEYS) - {"data.name", "data.metrics", "select.n_unique"} <= set(load_results(arc).settings)


def test_a_confound_and_the_units_of_other_files_are_named(run, save, frame):
    confounded = save(frame.assign(model=frame["n_unique"].map({500: "small", 2000: "big"})))
    assert "model" in run("audit", confounded, "--metric", "em").notes
    other = save(frame.assign(em=100 * frame["em"]), "percent.csv")
    assert "'em (%)'" in run("audit", confounded, other, "--metric", "em", status=2).notes


def test_a_store_its_copy_and_its_csv_are_the_same_runs(run, arc, tmp_path):
    open_store(arc).results().to_csv(tmp_path / "results.csv", index=False)
    copy = shutil.copytree(arc, tmp_path / "copy", symlinks=True)
    flags = "--factors", "quantile,pool", "--where", "strategy=screened", "--json"
    expected = run("anova", arc, *flags).data
    assert run("anova", tmp_path / "results.csv", *flags).data == expected
    assert run("anova", tmp_path / "results.csv", arc, copy, *flags).data == expected
    group = run("anova", arc, *flags, "--metric", "em[category=category_a]").data
    assert group[0]["F"] == approx(expected[0]["F"])  # The simulated categories are multiples of the whole.


def test_a_file_in_a_code_page_is_read_once_its_encoding_is_named(run, frame, tmp_path):
    path = tmp_path / "polish.csv"
    frame.assign(dataset="żółć").to_csv(path, index=False, encoding="cp1250")
    assert load_results(path, encoding="cp1250").levels("dataset") == ["żółć"]
    between = "--between", "n_unique", "--where", "exposure=100"
    for command in [("anova", *FACTORS), ("tost", *between), ("power", *between, "--effect", "2%")]:
        assert "--encoding" in run(*command, path, status=2).notes
        run(*command, path, "--encoding", "cp1250")
    for command in ("audit", "decompose", "scaling", "report"):
        assert "'polish'" in run(command, path, "--encoding", "polish", status=2).notes


@pytest.mark.parametrize("typed", ["1700000001", "1.700000001e9", 1_700_000_001])
def test_a_large_whole_number_selects_only_itself(typed):
    seeds = [1_700_000_000, 1_700_000_001, 1_700_000_002]
    results = load_results(pd.DataFrame({"seed": seeds, "em": [0.1, 0.2, 0.3]}))
    assert results.where("seed", [typed]).frame["seed"].tolist() == [1_700_000_001]
