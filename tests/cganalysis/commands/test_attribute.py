"""An attribution study and its follow-ups: on simulated outcomes of real manifests, and as the manual shows them."""

import json
import shutil
from importlib import import_module

import jax
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from cganalysis.analyses.blocks import Figure
from cganalysis.analyses.links import Study
from cganalysis.commands.attribute import attribute
from cganalysis.commands.shared.app import build_app
from cganalysis.io.errors import InputError
from cganalysis.results.attribution import Outcomes
from cganalysis.store import layout
from cgjax.config import grid
from cgjax.planning.hardware import Hardware
from cgjax.planning.requests import RequestLoader
from cgjax.selection.manifest import choose
from cgjax.store.writer import StoreWriter
from tests.support.commands import invoke
from tests.support.manual import blocks, command_lines
from tests.support.reports import axes_of, report_of, small_files, table
from tests.support.simulated import CATEGORIES, EXAMPLES, simulate

AWKWARD = '=say "<b>$hi$" | \\ ü*'
TEACHES = {"teacher": 0, AWKWARD: 1, "spoiler": 2}
"""The category of simulated examples that each decides."""
GRID = """
[data]
name = "mine"
train = "train.tsv"
eval = "eval.tsv"
[select]
strategy = "halves"
candidates = "new"
[model]
name = "tiny"
[train]
exposure = 10
optimizer = "adam"
weight_decay = 0.01
"""


def launch(path, store, **options):
    """Store simulated runs of a grid, in which each of `TEACHES` decides its category and all else is chance."""
    loaded, writer = grid.load(str(path), **options), StoreWriter(store)
    simulate(loaded, store, lambda settings, random: 0.3)
    requests = {cell.name: RequestLoader().load(cell.settings) for cell in loaded.cells}
    kinds = np.arange(EXAMPLES) % len(CATEGORIES)
    with writer.writing():
        for folder in layout.run_folders(store):
            record = layout.read_record(folder)
            if "candidates" in record:
                continue
            request = requests[record["cell_name"]]
            included = choose(request.dataset, request.settings, record["seed"]).included
            has = dict(zip((text[1] for text in request.candidates.texts), included, strict=True))
            chances = np.full(EXAMPLES, 0.3)
            for source, kind in TEACHES.items():
                chances[kinds == kind] = 0.95 if has[source] != (source == "spoiler") else 0.05
            correct = np.random.default_rng([int(record["cell"], 16), record["seed"]]).random(EXAMPLES) < chances
            record |= {"candidates": writer.save_set(request.candidates.texts), "n_unique": request.n_unique}
            arrays = {"gen_em": correct, "manifest_candidates": included.astype(np.uint8)}
            shutil.rmtree(folder)
            writer.save_run(record, arrays)
    return store


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    rows = [(f"plain {row}", "x", "old") for row in range(30)]
    rows += [(source, "y", "new") for source in [*TEACHES, *(f"decoy {row}" for row in range(9))]]
    (folder / "train.tsv").write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    (folder / "eval.tsv").write_text("other\tx\n")
    (folder / "study.toml").write_text(GRID)
    return launch(folder / "study.toml", folder / "store", num_seeds=32)


def as_json(*arguments):
    return json.loads(invoke(attribute, *arguments, "--json").stdout)


def test_the_planted_links_are_found_with_their_texts_and_signs(study, tmp_path):
    found = as_json(study, "--ranking", tmp_path / "ranked.csv", "--links", tmp_path / "links.csv")
    links = {(link["train_source"], link["eval_source"]): link["effect"] for link in found["links"]}
    planted = {(source, f"input {row}") for source, kind in TEACHES.items() for row in range(kind, EXAMPLES, 21)}
    assert len(planted & links.keys()) >= 27
    assert len(links.keys() - planted) <= 2
    assert all((links[pair] < 0) == (pair[0] == "spoiler") for pair in planted & links.keys())
    assert all(link["q"] <= 0.05 and link["low"] <= link["effect"] <= link["high"] for link in found["links"])
    strong = {(link["train_source"], link["category"]) for link in found["category_links"] if abs(link["effect"]) > 0.5}
    assert strong == {(source, CATEGORIES[kind]) for source, kind in TEACHES.items()}
    assert 0.05 < found["explained_held_out"] < 0.16
    ranked = pd.read_csv(tmp_path / "ranked.csv")
    assert set(ranked["train_source"][:2]) == {"teacher", f"'{AWKWARD}"}
    assert (len(ranked), ranked["train_source"].iloc[-1]) == (12, "spoiler")
    assert len(pd.read_csv(tmp_path / "links.csv")) == len(links)


def test_a_category_on_which_each_sides_runs_agree_still_gets_an_interval_with_a_width():
    included = (np.arange(30) < 15)[:, None]
    texts = pd.DataFrame({"source": ["dax"], "category": ["new"]})
    (link,) = Study(Outcomes(list("r" * 30), included, included, texts, texts, "set")).category_links.itertuples()
    assert 0.5 < link.low < 0.99
    assert link.effect == link.high == 1


def test_a_report_shows_them_unasked_with_a_heat_map(study):
    (section,) = report_of(study).of_kinds(["attribution"])
    assert set(table([section], "candidates")["candidate"][:3]) == set(TEACHES)
    (figure,) = (block for block in section.blocks if isinstance(block, Figure))
    assert figure.plot.values.loc["teacher", CATEGORIES[0]] == pytest.approx(90, abs=8)
    assert "spoiler" in [label.get_text() for label in axes_of(figure).get_yticklabels()]


def test_too_few_runs_are_said_to_be(study):
    few = "--where", "seed=42,123,456,789,1024"
    assert (as_json(study, *few)["links"], as_json(study, *few)["detectable_effect"]) == ([], None)
    assert "too few runs" in invoke(attribute, study, *few).stdout


def test_the_follow_ups_repeat_the_study_on_fresh_seeds_and_survive_publishing(study, tmp_path):
    store = shutil.copytree(study, tmp_path / "store")
    confirm, compare = tmp_path / "deep" / "confirm.toml", tmp_path / "compare.toml"
    invoke(attribute, store, "--confirm", confirm, "--top", 3, "--num-seeds", 3)
    invoke(attribute, store, "--compare", compare, "--num-seeds", 3)
    (original,) = grid.load(str(study.with_name("study.toml")), num_seeds=32).cells
    for cell in (*grid.load(str(confirm)).cells, *grid.load(str(compare)).cells):
        assert not set(cell.seeds) & set(original.seeds)
        assert cell.settings.data == original.settings.data
        assert cell.settings.train == original.settings.train.model_copy(update={"exposure": None, "updates": 12})
    launch(confirm, store)
    launch(compare, store)

    found = as_json(store, "--publish", small_files(store, tmp_path / "copy"))
    assert {test["train_source"]: test["verdict"] for test in found["confirmation"]} == dict.fromkeys(
        TEACHES, "confirmed"
    )
    for test in found["confirmation"]:
        assert test["measured"]["value"] == pytest.approx(test["predicted"], abs=0.2)
    (comparison,) = found["comparisons"]
    assert comparison["examples"] == EXAMPLES // 2
    assert comparison["means"]["ranked"]["value"] == pytest.approx((3 * 0.95 + 18 * 0.3) / 21, abs=0.07)
    for section in report_of(store).of_kinds(["confirmation", "ranking"]):
        assert axes_of(section.blocks[0]).has_data()

    copied = as_json(tmp_path / "copy")
    assert {**copied, "candidates": None} == {**found, "candidates": None}
    assert not any(each["train_target"] for each in copied["candidates"])
    assert sum(each["train_source"].startswith("candidate ") for each in copied["candidates"]) >= 7


def test_the_comparisons_ranking_never_sees_the_held_back_examples(study, tmp_path, monkeypatch):
    invoke(attribute, study, "--compare", tmp_path / "first.toml", "--top", 6)
    read = layout.read_arrays

    def read_spoilt(*arguments):
        arrays = read(*arguments)
        arrays["gen_em"][np.arange(EXAMPLES) // 21 % 2 == 1] = arrays["manifest_candidates"][-1]
        return arrays

    monkeypatch.setattr(layout, "read_arrays", read_spoilt)
    invoke(attribute, study, "--compare", tmp_path / "second.toml", "--top", 6)
    assert (tmp_path / "first.toml").read_bytes() == (tmp_path / "second.toml").read_bytes()
    assert as_json(study)["candidates"][0]["train_source"] == "decoy 8"


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--metric", "ta"], "ta"),
        (["--fdr", "5"], "--fdr"),
        (["--confirm", "mine.toml"], "mine.toml exists"),
        (["--ranking", "mine.toml"], "--ranking"),
        (["--confirm", "a.toml", "--compare", "a.toml"], "--confirm and --compare"),
        (["--confirm", "a.toml", "--where", "seed=42,123"], "--confirm"),
        (["--compare", "a.toml", "--top", "12"], "--top"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(study, tmp_path, monkeypatch, arguments, named):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text("mine")
    with pytest.raises(InputError, match=named):
        invoke(attribute, study, *arguments)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine.toml": "mine"}


def test_runs_without_halves_or_outcomes_are_refused(study, tmp_path):
    with pytest.raises(InputError, match="halves"):
        invoke(attribute, simulate(grid.load("quickstart"), tmp_path / "other"))
    with pytest.raises(InputError, match="--publish"):
        invoke(attribute, small_files(study, tmp_path / "copy"))


@pytest.mark.slow
def test_the_manual_takes_own_files_to_a_confirmed_link(tmp_path, monkeypatch, drafts):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Hardware, "detect", lambda: Hardware((jax.devices()[0],), 4 * 10**9))
    monkeypatch.setattr("cgjax.commands.shared.launching.keep_freed_memory", lambda _: None)
    (script,) = blocks("attribution.md", "python")
    exec(script, {})
    small = "layers = 1\nwidth = 32\nheads = 2\nhidden = 32\n[train]\ncurve_points = 0"
    (tmp_path / "words.toml").write_text(blocks("attribution.md", "toml")[0].replace("[train]", small))
    for package, *words in command_lines("attribution.md"):
        if any("words" in word for word in words) and "--compare" not in words and "compare.toml" not in words:
            app = build_app(import_module(f"{package}.commands"), package)
            assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    found = as_json("runs/words")
    assert {(link["train_source"], link["category"]) for link in found["links"]} == {
        ("dax once", "dax"),
        ("wug once", "wug"),
    }
    assert [test["verdict"] for test in found["confirmation"]] == ["confirmed"] * 2
