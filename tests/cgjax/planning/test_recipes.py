"""From the keys of `[train]` to the recipe that the engine follows."""

import pytest

from cgjax.config import grid
from cgjax.errors import InputError
from cgjax.planning.prepare import prepare


def prepared(*overrides):
    (cell,) = prepare(grid.load("smoke", overrides=["select.n_unique=90", *overrides]))
    return cell


def test_a_full_batch_is_the_manifest_and_exposure_counts_its_updates():
    recipe = prepared("train.batch_size=all", "train.exposure=7").recipe
    assert (recipe.batch_size, recipe.updates) == (90, 7)
    assert prepared("train.batch_size=all", "select.budget=5000").recipe.batch_size == 5000


def test_full_batches_of_unequal_manifests_are_refused(tmp_path):
    (tmp_path / "train.tsv").write_text("a\tA\n" * 30 + "b\tB\nc\tC\nd\tD\n")
    (tmp_path / "eval.tsv").write_text("e\tE\n")
    (tmp_path / "g.toml").write_text(
        'data = {train = "train.tsv", eval = "eval.tsv"}\nmodel.name = "tiny"\nselect.n_unique = 2\n'
        'train = {updates = 1, batch_size = "all"}\n'
    )
    with pytest.raises(InputError, match=r"select\.budget"):
        prepare(grid.load(str(tmp_path / "g.toml")))


@pytest.mark.parametrize(("warmup", "updates"), [(0.06, 277), (0.29, 1342), (0, 0), (1, 1), (7.0, 7)])
def test_a_warmup_under_one_is_a_fraction_of_the_updates(warmup, updates):
    assert prepared(f"train.warmup={warmup}", "train.updates=4631").recipe.warmup == updates


@pytest.mark.parametrize(
    ("overrides", "named"),
    [
        (["train.warmup=1.0"], "train.warmup"),
        (["train.warmup=2.5"], "train.warmup"),
        (["train.warmup=-0.5"], "train.warmup"),
        (["train.batch_size=full"], "'all'"),
        (["train.batch_size=0"], "train.batch_size"),
        (["train.batch_size=2000000"], "1,048,576"),
        (["train.batch_size=all", "train.accumulate=2"], "train.accumulate"),
        (["train.decay_floor=0.1", "train.schedule=constant"], "train.schedule"),
        (["train.decay_floor=1", "train.schedule=cosine"], "train.decay_floor"),
        (["train.optimizer=adamv"], "train.optimizer"),
    ],
)
def test_a_recipe_that_makes_no_sense_is_refused(overrides, named):
    with pytest.raises(InputError, match=named):
        prepared(*overrides)
