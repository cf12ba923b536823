"""What the first screen says, and the files that the page links to."""

import re

import pandas as pd
import pytest

from cganalysis.analyses import answer
from cganalysis.analyses.assembly import Report
from cganalysis.results import load_results
from cgjax.config import grid
from tests.support.paths import ROOT
from tests.support.reports import MINE, factorial, report_of, report_on, text_of, write_on
from tests.support.simulated import simulate


def choose(report):
    return answer.choose_answer(
        report, answer.rank_findings(report, report.of_kinds(["cells", "decomposition", "dose"]))
    )


def test_the_analysis_that_joins_the_grids_is_the_answer(cogs):
    assert choose(report_of(cogs[0])).spec.kind == "decomposition"


@pytest.mark.parametrize(
    ("text", "question", "kind", "figure"),
    [
        ('analysis = [{ kind = "categories" }, { kind = "cells" }]', "category", "categories", "against"),
        ('analysis = [{ kind = "cells" }, { kind = "dose", question = "Why?" }]', "Why?", "dose", "dose"),
        (
            'description = "Who?"\nanalysis = [{ kind = "attribution" }, { kind = "cells" }]',
            "Who?",
            "attribution",
            "means",
        ),
    ],
)
def test_the_question_chooses_the_answer_which_may_borrow_a_figure(tmp_path, text, question, kind, figure):
    (tmp_path / "mine.toml").write_text(MINE.partition("[[analysis]]")[0] + text)
    report = report_of(simulate(grid.load(str(tmp_path / "mine.toml")), tmp_path / "store"))
    ranked = answer.rank_findings(report, report.of_kinds(["attribution", "categories", "cells", "dose"]))
    chosen = answer.choose_answer(report, ranked)
    assert chosen.spec.kind == kind
    assert question in answer.ask_question(chosen)
    assert answer.choose_figure(chosen, ranked).name.startswith(figure)


def test_without_a_question_the_figure_gives_one():
    section = choose(Report(load_results(factorial()), "results"))
    assert re.findall("exact match|N_unique|exposure", answer.ask_question(section)) == [
        "exact match",
        "N_unique",
        "exposure",
    ]


def test_an_answer_about_some_of_the_runs_says_which():
    frame = pd.concat([factorial().assign(dataset="mine"), factorial().assign(dataset="yours")])
    section = choose(Report(load_results(frame), "results"))
    (name,) = section.runs.levels("dataset")
    assert name in answer.state_finding(section)[0]


def test_a_full_stop_in_a_name_does_not_end_the_sentence():
    first = "Kim et al. Found “St. John” 0.5 higher."
    assert answer.split_first_sentence(f"{first} More. And more.") == (first, "More. And more.")


def test_every_link_leads_to_a_part_of_the_page_or_a_file_beside_it(mine):
    page = re.sub(r"<script>.*?</script>", "", (mine / "report.html").read_text(encoding="utf-8"), flags=re.DOTALL)
    links = set(re.findall(r'href="([^"]*)"', page))
    anchors = {link[1:] for link in links if link.startswith("#")}
    assert anchors <= set(re.findall(r' id="([^"]*)"', page))
    files = {str(path.relative_to(mine)) for folder in ("figures", "tables") for path in (mine / folder).iterdir()}
    assert {link for link in links if not link.startswith("#")} == {*files, "methods.txt"}


def test_a_report_on_other_data_does_not_speak_of_the_shipped_studies(tmp_path, drafts):
    frame = pd.concat([factorial().assign(dataset="mine"), factorial().assign(dataset="yours")])
    text = text_of(report_on(frame, tmp_path))
    assert not re.findall("diversity study|Henry|the paper|COGS", text)


@pytest.mark.slow
def test_an_audit_of_several_grids_comes_before_any_one_of_them():
    report = report_of(ROOT / "results/tier2a")
    ranked = answer.rank_findings(report, report.of_kinds(["dose", "audit"]))
    assert answer.choose_answer(report, ranked).spec.kind == "audit"


@pytest.mark.slow
def test_the_committed_studies_lead_with_their_answers(tmp_path, drafts):
    page = write_on(ROOT / "results/diversity", str(tmp_path / "diversity")).read_text(encoding="utf-8")
    header = re.search(r"<header.*</header>", page, re.DOTALL)[0]
    assert re.findall(r"figures/(.*?)\.pdf", header) == ["e3-cpu-waterfall"]
    assert re.findall(r'href="#(grid\d+)"', header) == [f"grid{number}" for number in range(1, 8)]
