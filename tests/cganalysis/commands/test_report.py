"""Writing a report on a store, a copy of a store's small files, or a CSV file."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest

import cganalysis
from cganalysis.render import tables
from cganalysis.store import layout
from cgjax.config import grid
from tests.support.reports import factorial, report_on, sections_of, small_files, table, text_of, write_on
from tests.support.simulated import rising, simulate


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


def test_a_stores_small_files_give_its_declared_analyses(cogs, mine, tmp_path):
    for store, sections in (cogs, (mine, sections_of(mine))):
        copied = sections_of(small_files(store, tmp_path / store.name))
        declared, again = ([(s.title, s.findings) for s in each if s.spec.kind] for each in (sections, copied))
        assert declared == again != []
        assert tables.format_table(table(copied, "published")) == tables.format_table(table(sections, "published"))


def test_a_copys_groups_are_read_whatever_the_case_of_their_header(mine, tmp_path):
    path = small_files(mine, tmp_path / "copy") / "groups.csv"
    expected = tables.format_table(table(sections_of(path.parent), "contrasts"))
    header, rows = path.read_text().split("\n", 1)
    path.write_text(f"{header.upper()}\n{rows}")
    assert tables.format_table(table(sections_of(path.parent), "contrasts")) == expected


def test_a_copy_counts_the_runs_that_it_lacks_and_is_left_alone(mine, tmp_path, drafts):
    folder = small_files(mine, tmp_path / "copy")
    rows = "".join((folder / "results.csv").read_text().splitlines(keepends=True)[:-1])
    (folder / "results.csv").write_text(rows)
    (folder / "groups.csv").write_text("run,set,grouping,label,examples\n")
    page = write_on(folder)
    assert page == tmp_path / "copy-report" / "report.html"
    assert "1 of the 6 runs planned have no result" in text_of(page)
    assert (folder / "results.csv").read_text() == rows


def test_failed_runs_are_counted_and_left_out(tmp_path, drafts):
    def scorer(settings, random):
        return None if settings["select.n_unique"] == 50 else rising(settings, random)

    store = simulate(grid.load("e4"), tmp_path, scorer)
    text = text_of(cganalysis.write_report(cganalysis.open_store(store), store))
    assert all(part in text for part in ("5 of 35 runs failed", "0 (+5 failed)", "not finite at update 7"))
    assert "than at N_unique 100:" in text


def test_a_spreadsheets_file_gives_the_same_tables_and_is_left_alone(tmp_path, drafts):
    frame = factorial()
    clean = report_on(frame, tmp_path).parent
    saved = frame.assign(em=[f"{100 * em:.2f}%".replace(".", ",") for em in frame["em"]]).rename(columns=str.upper)
    (other := tmp_path / "other").mkdir()
    content = ("\ufeffMy runs;;;\n;;;\n" + saved.to_csv(sep=";", index=False)).encode()
    (other / "results.csv").write_bytes(content)
    write_on(other / "results.csv", str(other))
    assert (other / "results.csv").read_bytes() == content
    for name in ("gain", "anova-repeated", "scores"):
        pd.testing.assert_frame_equal(
            pd.read_csv(clean / f"tables/runs-csv-{name}.csv"), pd.read_csv(other / f"tables/results-csv-{name}.csv")
        )


def test_another_trainers_cells_are_never_pooled(tmp_path, drafts):
    frame = pd.DataFrame({"optimiser": ["adam"] * 3 + ["sgd"] * 3, "accuracy": [0.8, 0.81, 0.82, 0.2, 0.21, 0.22]})
    assert "from 21.0% [18.6, 23.6] in “optimiser sgd” to 81.0%" in text_of(report_on(frame, tmp_path, replicates=True))
    frame = pd.DataFrame({"lr": [0.1] * 3 + [0.5] * 3, "seed": range(6), "Score (%)": [80, 81, 82, 20, 21, 22]})
    assert "Score ranges from 21.0% [18.6, 23.6] in “lr 0.5” to 81.0%" in text_of(report_on(frame, tmp_path))
    with pytest.raises(cganalysis.InputError, match="are both seed 1 of one cell"):
        report_on(pd.DataFrame({"seed": [1, 1, 2, 2], "em": [0.1, 0.2, 0.3, 0.4]}), tmp_path)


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
    page = report_on(DEGENERATE[case](factorial()), tmp_path, replicates=case == "no seeds")
    for text in (text_of(page), *(path.read_text(encoding="utf-8") for path in page.parent.glob("tables/*"))):
        assert not re.search(r"\b(nan|NaN|inf|None)\b(?!\.)", text)
    assert ("ot estimable, because" in text_of(page)) or case in ("no seeds", "duplicates")


@pytest.mark.parametrize("name", ["results.csv", "groups.csv", "methods.txt", "report.html"])
def test_a_report_writes_over_no_file_of_the_users(run, mine, tmp_path, drafts, name):
    (tmp_path / name).write_text("mine")
    assert name in run("report", mine, "--out", tmp_path, status=2).notes
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]
