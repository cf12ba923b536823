"""The settings that a report shows, and its methods paragraph."""

import pandas as pd
import pytest

from cganalysis.analyses.standard import methods, settings
from cgjax.config.settings import KEYS
from cgjax.models.families.transformer import SHAPES
from cgjax.selection.settings import USED_BY
from tests.support.paths import ROOT
from tests.support.reports import report_of


@pytest.fixture(scope="module")
def rows():
    """Runs from before a store left out the keys that do not apply, or described its models."""
    return pd.read_csv(ROOT / "results/diversity/results.csv").query("grid == 'e4'").head(3)


@pytest.fixture
def chapter(rows, save):
    return lambda **columns: report_of(save(rows.assign(**columns))).chapters[0]


@pytest.mark.parametrize(
    ("columns", "shown"),
    [
        ({}, set()),
        ({"model.name": "t5-small"}, {"model.pretrained", "model.vocabulary"}),
        ({"model.name": "lstm", "model.attention": False}, {"model.attention"}),
        ({"model.name": "policy-resnet"}, {"model.pretrained", "model.image_encoder"}),
        ({"model.name": "policy-resnet", "model.pretrained": False}, {"model.pretrained"}),
        ({"select.strategy": "tails"}, {"select.rarest"}),
        ({"intervene.subject_pps": "on"}, {"intervene.subject_pps", "intervene.subject_pp_count"}),
    ],
)
def test_only_the_settings_that_act_are_shown(chapter, columns, shown):
    assert settings.find_settings(chapter(**columns)).keys() & settings.CONDITIONAL.keys() == {"data.pool", *shown}


def test_the_defaults_and_presets_are_those_of_the_trainer():
    defaults = {key: default for key, (default, _) in settings.CONDITIONAL.items()}
    assert defaults == {key: KEYS[key].default for key in defaults}
    of_some_strategies = {f"select.{key}" for key in USED_BY}
    assert {key for key in of_some_strategies if KEYS[key].default is not None} <= defaults.keys()
    shapes = {
        name: (arch.decoder_layers or arch.encoder_layers, arch.width, arch.heads, arch.hidden, arch.activation)
        for name, arch in SHAPES.items()
    }
    assert shapes == settings.PRESETS


@pytest.mark.parametrize(
    ("columns", "said", "unsaid"),
    [
        (
            {},
            ["encoder-decoder", "2 layers", "width 64", "4 heads", "Token accuracy (TA) is", "(EM) is"],
            ["pretrained"],
        ),
        ({"model.name": "transformer", "model.width": 32}, ["width 32", "width 128"], ["model.width"]),
        ({"model.name": "decoder"}, ["decoder-only", f"{SHAPES['decoder'].norm_place}-norm"], ["a side"]),
        ({"model.name": "gru", "model.attention": False}, ["GRU", "200 units", "no attention"], ["heads"]),
        ({"train.batch_size": "all"}, ["whole manifest"], ["batches of"]),
        ({"train.warmup": 0.07}, ["7% of the updates"], ["0.07"]),
        ({"train.warmup": 0, "train.clip": 0}, ["no warm-up", "no gradient clipping"], ["0 warm-up"]),
        ({"train.decay_floor": 0.1}, ["0.1 times the peak"], ["decay_floor"]),
        ({"train.init_from": "runs/first"}, ["runs/first"], ["initial weights"]),
    ],
)
def test_the_methods_describe_the_model_the_recipe_and_the_metrics(chapter, columns, said, unsaid):
    paragraph = methods.write_paragraph(chapter(**columns))
    assert [part for part in said + unsaid if part in paragraph] == said


def test_a_runs_own_description_of_its_model_is_used(mine):
    (runs,) = report_of(mine).chapters
    for record in runs.sources.records.values():
        record["model_description"] = [["kind", "a perceptron"], ["width", f"width {record['n_unique']}"]]
        if record["n_unique"] == 2000:
            record["model_description"].append(["head", "a head"])
    (phrase,), _ = settings.describe_models(runs)
    assert phrase == "a perceptron (“tiny”), with width 200 or width 2000 and a head (in some cells)"
