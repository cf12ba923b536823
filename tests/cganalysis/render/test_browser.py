"""Drives the report's controls, and checks what they show against the files beside it."""

import pandas as pd
import pytest

import cganalysis
from cgjax.config import grid
from tests.support.browser import chromium, opened
from tests.support.reports import HOSTILE, MINE, report_on, write_on
from tests.support.simulated import simulate

pytestmark = pytest.mark.reference


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored")
    (folder / "mine.toml").write_text(
        MINE.partition("cells.")[0] + 'sweep."select.n_unique" = [200, 2000, 9000]\nsweep."train.dropout" = [0.0, 0.1]'
    )
    write_on(store := simulate(grid.load(str(folder / "mine.toml")), folder / "store", categories=HOSTILE))
    return store


def rows(page, table="#cells"):
    return page.locator(f"{table} tbody tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.textContent))")


def assert_shows(page, runs, column, scale=100):
    expected = (scale * runs[column]).groupby([runs["n_unique"], runs["cell"]]).agg(["count", "mean", "std"])
    found = sorted([float(text) for text in row[1:]] for row in rows(page))
    assert found == [
        pytest.approx(row, abs=0.051 if scale > 1 else 0.001) for row in sorted(expected.to_numpy().tolist())
    ]
    dots = page.evaluate("document.getElementById('plot').data.filter(t => t.hoverinfo == 'text').flatMap(t => t.y)")
    assert sorted(dots) == pytest.approx(sorted(scale * runs[column]), rel=1e-6)


def test_the_controls_show_the_numbers_of_the_results(browser, store):
    results, groups = (pd.read_csv(store / name) for name in ("results.csv", "groups.csv"))
    with opened(browser, store / "report.html") as page:
        assert_shows(page, results, "em")
        page.select_option("#metric", label="loss")
        assert_shows(page, results, "loss", 1)
        page.select_option("#metric", label="token accuracy")
        page.select_option("#category", label=HOSTILE[0])
        own = groups[(groups["set"] == "gen") & (groups["label"] == HOSTILE[0])]
        assert_shows(page, own, "ta")
        assert HOSTILE[0] in page.text_content("#plot .ytitle")
        page.get_by_role("checkbox", name="2,000").uncheck()
        page.select_option("#x", label="dropout")
        assert_shows(page, own[own["n_unique"] != 2000], "ta")


def test_a_dot_names_its_run_and_tables_sort(browser, store):
    results = pd.read_csv(store / "results.csv").set_index("run")
    with opened(browser, store / "report.html") as page:
        page.locator("#plot .scatterlayer .trace").last.locator(".point").last.hover(force=True)
        _, score, run = page.locator("#plot .hovertext tspan.line").all_text_contents()
        assert score == f"seed {results['seed'][run]}: {100 * results['em'][run]:.1f}"
        for table, column in (("#cells", 2), ("section table >> nth=0 >>", 1)):
            for descending in (False, True):
                page.locator(f"{table} th button").nth(column).click()
                numbers = [float(row[column].split()[0].replace(",", "")) for row in rows(page, table)]
                assert numbers == sorted(numbers, reverse=descending)


def test_examples_are_searched_and_each_seeds_difference_from_the_gold_is_marked(browser, store):
    opened_store = cganalysis.open_store(store)
    examples = opened_store.examples(opened_store.results()["run"][0])
    wrong = examples[examples["em"] == 0].iloc[-1]
    with opened(browser, store / "report.html") as page:
        page.select_option("#right", "none")
        page.get_by_text(f"{(examples['em'] == 0).sum()} of {len(examples)} examples match").wait_for()
        page.fill("#search", wrong["target"].upper())
        page.get_by_text(f"1 of {len(examples)} examples match").wait_for()
        assert [row[0] for row in rows(page, "#examples")] == ["gold", "seed 1", "seed 2", "seed 3"]
        output = page.locator("#examples tr").nth(1)
        assert output.locator("ins").all_text_contents() == ["something", "else"]
        assert output.locator("del").all_text_contents() == wrong["source"].split()


def test_a_users_text_stays_text_in_the_pages_data(browser, tmp_path):
    names = [
        *HOSTILE,
        "</script><img src=x onerror=alert(1)>",
        '<a href="https://example.invalid">x</a>',
        "<!--<script>",
    ]
    frame = pd.DataFrame({"method": names * 3, "seed": sorted([*range(3)] * len(names)), "em": 0.5})
    with opened(browser, report_on(frame, tmp_path)) as page:
        assert set(page.locator("#plot .xtick text").all_text_contents()) == set(names)
        assert {row[0] for row in rows(page)} == {f"method {name}" for name in names}
        assert not page.locator("#plot a, img[src=x]").count()


def test_it_reads_without_scripts_and_fits_a_phone(browser, store):
    with opened(browser, store / "report.html", java_script_enabled=False) as page:
        parts = ".answer img", ".answer li", "section table", "#explore"
        assert [page.locator(part).first.is_visible() for part in parts] == [True, True, True, False]
    with opened(browser, store / "report.html", width=375) as page:
        assert page.evaluate("document.documentElement.scrollWidth") == 375
