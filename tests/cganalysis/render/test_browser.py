"""Drives the report's controls, and checks what they show against the files beside it.

Loading a page is most of a test's time, so the tests at a desktop's width share one, and each sets the controls back.
"""

import re

import pandas as pd
import pytest

import cganalysis
from cgjax.config import grid
from tests.support.browser import chromium, opened
from tests.support.paths import ROOT
from tests.support.reports import HOSTILE, MINE, report_on, write_on
from tests.support.simulated import simulate

pytestmark = pytest.mark.reference

GRID = (
    MINE.partition("cells.")[0]
    + """
sweep."select.n_unique" = [200, 2000, 9000]
sweep."train.dropout" = [0.0, 0.1]
analysis = [{ kind = "dose", metric = "ta", question = "Is <b>more</b> better?" }]
"""
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explored")
    (folder / "mine.toml").write_text(GRID)
    store = simulate(grid.load(str(folder / "mine.toml")), folder / "store", categories=HOSTILE)
    write_on(store)
    return store


@pytest.fixture(scope="module")
def results(store):
    return pd.read_csv(store / "results.csv")


@pytest.fixture(scope="module")
def shared_page(browser, store):
    with opened(browser, store / "report.html") as page:
        yield page


@pytest.fixture
def page(shared_page):
    yield shared_page
    shared_page.evaluate(
        """async () => {
            for (const key in state) delete state[key];
            Object.assign(state, { unticked: [], search: "", page: 0 });
            byId("filters").chapter = null;
            explorer.draw();
            await examples.draw();
            scrollTo(0, 0);
        }"""
    )


@pytest.fixture(scope="module")
def phone(browser, store):
    with opened(browser, store / "report.html", width=375, has_touch=True, is_mobile=True) as page:
        yield page


def read_rows(page, table="#cells"):
    return page.locator(f"{table} tbody tr").evaluate_all("rows => rows.map(r => [...r.cells].map(c => c.textContent))")


def read_dots(page):
    return page.evaluate("byId('plot').data.filter(trace => trace.hoverinfo == 'text')")


def assert_shows(page, runs, column, scale=100):
    expected = (scale * runs[column]).groupby([runs["n_unique"], runs["cell"]]).agg(["count", "mean", "std"])
    found = sorted([float(text) for text in row[1:4]] for row in read_rows(page))
    digits = 1 if scale > 1 else 3
    assert found == [pytest.approx(row, abs=10**-digits) for row in sorted(expected.round(digits).to_numpy().tolist())]
    dots = [y for trace in read_dots(page) for y in trace["y"]]
    assert sorted(dots) == pytest.approx(sorted(scale * runs[column]), rel=1e-6)


def find_named_run(page, results):
    """Return the run that the readout names, having checked its seed and its score."""
    text = page.text_content("#readout")
    (run,) = results[results["run"].map(lambda name: f"{name})" in text)].to_dict("records")
    assert f"seed {run['seed']}: {100 * run['ta']:.1f} " in text
    return run["run"]


def is_on_screen(page, selector):
    box, size = page.locator(selector).first.bounding_box(), page.viewport_size
    return box["y"] >= 0 and box["y"] + box["height"] <= size["height"] and box["x"] + box["width"] <= size["width"]


def test_the_first_screen_has_the_question_the_answer_and_its_figure(page, phone):
    for each in (page, phone):
        each.evaluate("scrollTo(0, 0)")
        assert each.text_content("h1") == "Is <b>more</b> better?"
        assert [is_on_screen(each, part) for part in ("h1", ".sentence", ".answer img")] == [True] * 3
    assert phone.evaluate("document.documentElement.scrollWidth") == 375


def test_the_contents_are_at_hand_from_the_end_of_the_page(page, phone):
    for each in (page, phone):
        each.evaluate("scrollTo(0, document.body.scrollHeight)")
        assert is_on_screen(each, "#contents")
    phone.tap("#contents")
    for each in (page, phone):
        each.locator("nav").get_by_role("link", name="All cells").click()
        assert is_on_screen(each, "h3:text('All cells')")
    assert [each.locator("nav a").first.is_visible() for each in (page, phone)] == [True, False]


def test_explore_opens_on_the_main_metric_and_shows_the_results(page, store, results):
    assert_shows(page, results, "ta")
    page.select_option("#metric", label="loss")
    assert_shows(page, results, "loss", 1)
    page.select_option("#metric", label="exact match")
    page.select_option("#category", label=HOSTILE[0])
    groups = pd.read_csv(store / "groups.csv")
    own = groups[(groups["set"] == "gen") & (groups["label"] == HOSTILE[0])]
    assert_shows(page, own, "em")
    assert HOSTILE[0] in page.text_content("#plot .ytitle")
    page.get_by_role("checkbox", name="2,000").uncheck()
    page.select_option("#x", label="dropout")
    assert_shows(page, own[own["n_unique"] != 2000], "em")


def test_unticking_a_cell_leaves_the_others_their_colours(page):
    page.select_option("#x", label="dropout")
    before = {trace["name"]: trace["marker"] for trace in read_dots(page)}
    page.get_by_role("checkbox", name="200", exact=True).uncheck()
    del before["N_unique 200"]
    assert {trace["name"]: trace["marker"] for trace in read_dots(page)} == before


def test_the_keyboard_reaches_every_runs_score(page, results):
    page.get_by_role("checkbox").last.focus()
    page.keyboard.press("Tab")
    named = []
    for _ in results.index:
        page.keyboard.press("ArrowRight")
        named.append(find_named_run(page, results))
    assert sorted(named) == sorted(results["run"])


def test_a_dot_names_its_run_when_pointed_at_or_tapped(page, phone, results):
    page.locator("#plot .scatterlayer .trace").last.locator(".point").last.hover(force=True)
    _, score, run = page.locator("#plot .hovertext tspan.line").all_text_contents()
    assert score == "seed {:.0f}: {:.1f}".format(*results.set_index("run").loc[run, ["seed", "ta"]] * [1, 100])
    axis = "byId('plot').layout.xaxis.range"
    before, named = phone.evaluate(axis), []
    for index in (0, -1, -1):
        phone.locator("#plot .scatterlayer .trace").last.locator(".point").nth(index).tap(force=True)
        named.append(find_named_run(phone, results))
    sizes = results.set_index("run")["n_unique"][named].tolist()
    assert (sizes, phone.evaluate(axis)) == ([200, 9000, 9000], before)


def test_tables_sort_by_number(page):
    for table, column in (("#cells", 2), ("section table:has-text('N_unique') >> nth=-1 >>", 1)):
        for descending in (False, True):
            page.locator(f"{table} th button").nth(column).dispatch_event("click")
            numbers = [float(row[column].split()[0].replace(",", "")) for row in read_rows(page, table)]
            assert numbers == sorted(numbers, reverse=descending)


def test_a_search_lists_every_match_in_pages_under_no_hidden_filter(page, store, results):
    examples = cganalysis.open_store(store).examples(results["run"][0])
    page.select_option("#category", label=HOSTILE[0])
    page.get_by_role("checkbox", name="200", exact=True).uncheck()
    page.fill("#search", "INPUT 1")
    expected = examples["source"][examples["source"].str.contains("input 1")].tolist()
    page.get_by_text(f"{len(expected)} of {len(examples)} examples match").wait_for()
    listed = []
    for number in range(1, 1 + -(-len(expected) // 20)):
        page.get_by_text(f"Page {number} of").wait_for()
        listed += page.locator("#examples summary").evaluate_all("all => all.map(each => each.firstChild.data)")
        page.locator("#next").press("Enter")
    assert listed == expected
    page.select_option("#group", label=HOSTILE[1])
    in_group = examples[examples["source"].isin(expected) & (examples["category"] == HOSTILE[1])]
    page.get_by_text(f"{len(in_group)} of {len(examples)} examples match").wait_for()


def test_each_seeds_difference_from_the_gold_is_marked(page, store, results):
    examples = cganalysis.open_store(store).examples(results["run"][0])
    wrong = examples[examples["em"] == 0]
    page.select_option("#right", label="no seed")
    page.get_by_text(f"{len(wrong)} of {len(examples)} examples match").wait_for()
    page.fill("#search", wrong["target"].iloc[-1])
    page.get_by_text(f"1 of {len(examples)} examples match").wait_for()
    assert [row[0] for row in read_rows(page, "#examples")] == ["gold", "seed 1", "seed 2", "seed 3"]
    output = page.locator("#examples tr").nth(1)
    assert output.locator("ins").all_text_contents() == ["something", "else"]
    assert output.locator("del").all_text_contents() == wrong["source"].iloc[-1].split()


def test_each_figure_table_and_methods_paragraph_has_its_files_beside_it(page, store):
    beside = {"figure": [".pdf", ".png"], ".caption": [".tex", ".csv"], "#grid1-methods + p": [".txt"]}
    read_links = "parts => parts.map(part => [...part.querySelectorAll('a')].map(link => link.getAttribute('href')))"
    for selector, endings in beside.items():
        files = [[store / link for link in links] for links in page.locator(selector).evaluate_all(read_links)]
        assert {tuple(file.suffix for file in own if file.exists()) for own in files} == {tuple(endings)}


def test_the_settings_and_the_methods_are_those_of_this_study(page):
    settings = dict(read_rows(page, "details:has(th:text-is('setting'), th button:text-is('setting'))"))
    assert settings["model.name"] == "tiny"
    assert not settings.keys() & {"model.pretrained", "model.image_encoder", "model.attention", "select.draws"}
    methods = page.text_content("#grid1-methods + p")
    assert [part for part in ("2 layers", "width 64", "4 heads", "(EM)", "(TA)") if part not in methods] == []
    assert not re.findall("diversity study|Henry|the paper|COGS", page.text_content("main"))


def test_e5s_pools_have_one_name_each_which_its_chapter_explains(browser, tmp_path, drafts):
    with opened(browser, write_on(ROOT / "results/e5", str(tmp_path)), java_script_enabled=False) as page:
        assert not re.findall(r"companion|\bmain\b(?! eval)", page.text_content("main"))
        explanation = page.locator("#grid1 ~ p").first.text_content()
        assert re.findall(r"(\w+) pool", explanation) == ["easy", "hard"]
        assert "easy pool" in page.text_content(".sentence")


def test_a_sentence_on_a_collapse_has_its_tables_verdict(browser, tmp_path, drafts):
    verdicts = {"The curves collapse": "collapse", "The curves do not collapse": "no collapse"}
    verdicts["Whether the curves collapse"] = "inconclusive"
    with opened(browser, write_on(ROOT / "results/radius", str(tmp_path)), java_script_enabled=False) as page:
        said, tabulated = [], []
        for section in page.locator("section:has(th:text-is('curves'))").all():
            rows = section.locator("table:has(th:text-is('curves')) tbody tr").all()
            for measure, *_, verdict in (row.locator("td").all_text_contents() for row in rows):
                pattern = rf"({'|'.join(verdicts)}) against {re.escape(measure)}(?:[:,]| is)"
                for opening in re.findall(pattern, section.text_content()):
                    said.append(verdicts[opening])
                    tabulated.append(verdict.partition(",")[0])
        assert len(said) >= 3
        assert said == tabulated


def test_going_back_restores_the_controls_and_their_plot_together(page, results):
    page.select_option("#metric", label="loss")
    page.get_by_role("checkbox", name="2,000").uncheck()
    page.fill("#search", "input 209")
    link = page.locator("nav").get_by_role("link", name="Methods")
    assert link.evaluate("link => (link.click(), history.state)"), "The reader may leave before any queued event."
    page.goto("about:blank")
    page.go_back()
    page.get_by_text("1 of 210 examples match").wait_for()
    assert page.locator("#metric option:checked").text_content() == "loss"
    assert not page.get_by_role("checkbox", name="2,000").is_checked()
    assert page.input_value("#search") == "input 209"
    assert_shows(page, results[results["n_unique"] != 2000], "loss", 1)


def test_a_users_text_stays_text_in_the_pages_data(browser, tmp_path, drafts):
    names = [
        *HOSTILE,
        "</script><img src=x onerror=alert(1)>",
        '<a href="https://example.invalid">x</a>',
        "<!--<script>",
    ]
    frame = pd.DataFrame({"method": names * 3, "seed": sorted([*range(3)] * len(names)), "em": 0.5})
    with opened(browser, report_on(frame, tmp_path)) as page:
        assert set(page.locator("#plot .xtick text").all_text_contents()) == set(names)
        assert {row[0] for row in read_rows(page)} == {f"method {name}" for name in names}
        assert not page.locator("#plot a, img[src=x]").count()


def test_it_reads_without_scripts(browser, store):
    with opened(browser, store / "report.html", java_script_enabled=False) as page:
        parts = ".answer img", ".sentence", "section table", "#contents", "#explore"
        assert [page.locator(part).first.is_visible() for part in parts] == [True, True, True, True, False]
