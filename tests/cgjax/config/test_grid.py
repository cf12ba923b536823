"""Reading grid files, overrides and seeds."""

from itertools import count

import pytest

from cgjax.config import grid
from cgjax.config.seeds import extend_seeds
from cgjax.errors import InputError
from cgjax.models.policies.architecture import POLICIES
from tests.support.grids import BASE, load


def values(loaded, *keys):
    return [tuple(cell.settings.flat()[key] for key in keys) for cell in loaded.cells]


def test_e5_is_the_papers_design():
    e5 = grid.load("e5")
    cells = values(e5, "data.pool", "select.n_unique", "train.exposure")
    assert (len(cells), sum(len(cell.seeds) for cell in e5.cells)) == (36, 180)
    assert 5 * sum(n * exposure for pool, n, exposure in cells if pool == "easy") == 331_500_000
    assert {cell[1:] for cell in cells if cell[0] == "hard"} == {
        (n, e) for n in (500, 1000, 2000, 4000) for e in (400, 1600, 6400)
    }


@pytest.mark.parametrize("name", grid.list_shipped())
def test_every_shipped_grid_has_a_cpu_scale(name):
    loaded = grid.load(name, "cpu")
    assert loaded.slug == f"{name}-cpu"
    # Only the comparison of pretraining with random weights needs a T5.
    allowed = {"tiny", "bert-tiny", "transformer-1m", "transformer", "decoder", "lstm", "gru"}
    allowed |= {"t5-small"} if name in ("fair-table5", "fairness", "all") else set()
    assert {model for (model,) in values(loaded, "model.name")} <= allowed | POLICIES.keys()


def test_an_override_replaces_an_axis_and_its_alternative():
    loaded = grid.load("e5", overrides=["data.pool=easy", "select.n_unique=500", "train.updates=3"])
    assert values(loaded, "select.n_unique", "train.updates", "train.exposure") == [(500, 3, None)]


def test_an_override_can_sweep_and_beats_the_scale():
    loaded = grid.load(
        "e5", "cpu", ["data.name=scan", "select.n_unique=9", "train.exposure=1", "model.name=[tiny,t5-small]"]
    )
    assert values(loaded, "data.pool", "data.split", "model.name") == [
        ("all", "simple", "tiny"),
        ("all", "simple", "t5-small"),
    ]


def test_another_strategy_drops_the_keys_of_the_one_before():
    cells = grid.load("e6", overrides=["select.strategy=greedy"]).cells
    assert [cell.settings.select.model_dump(exclude_defaults=True) for cell in cells] == [
        {"strategy": "greedy", "n_unique": size} for size in (1000, 2000)
    ]


def test_own_files_replace_a_benchmark_and_are_relative_to_where_they_are_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    loaded = load(
        tmp_path, BASE + '[scale.own.data]\ntrain = "a.tsv"\neval = "b.tsv"', scale="own", overrides=["data.eval=c.tsv"]
    )
    assert values(loaded, "data.name", "data.train", "data.eval") == [
        (None, str(tmp_path / "a.tsv"), str(tmp_path.parent / "c.tsv"))
    ]


def test_naming_the_data_for_the_first_time_keeps_its_split(tmp_path):
    loaded = load(tmp_path, BASE.replace('name = "scan"', 'split = "length"') + '[cells.a]\ndata.name = "scan"')
    assert values(loaded, "data.name", "data.split") == [("scan", "length")]


def test_included_grids_share_their_common_cells(tmp_path):
    (tmp_path / "a.toml").write_text("seeds = [1]\n" + BASE + "[sweep]\nselect.n_unique = [1, 2]")
    (tmp_path / "b.toml").write_text("seeds = [2]\n" + BASE + '[sweep]\n"select.n_unique" = [2, 3]')
    loaded = load(tmp_path, 'include = ["a.toml", "b.toml"]')
    assert [(cell.settings.select.n_unique, cell.seeds) for cell in loaded.cells] == [(1, (1,)), (2, (1, 2)), (3, (2,))]


@pytest.mark.parametrize("setting", ["pretrained=false", "vocabulary=task", "image_encoder=a/b"])
def test_a_key_that_no_model_uses_is_refused(tmp_path, setting):
    with pytest.raises(InputError, match=rf"model\.{setting.partition('=')[0]} .*'tiny'"):
        load(tmp_path, BASE, overrides=[f"model.{setting}"])


def test_a_key_may_be_meant_for_one_model_of_a_sweep_or_for_one_that_was_replaced(tmp_path):
    swept = load(tmp_path, BASE, overrides=["model.name=[tiny,t5-small]", "model.tokens=characters"])
    assert values(swept, "model.tokens") == [("characters",), ("words",)]
    assert set(values(grid.load("e4", "cpu-t5", ["model.name=tiny"]), "model.vocabulary")) == {("full",)}


def test_a_site_of_dropout_needs_dropout(tmp_path):
    text = BASE + '[sweep]\n"model.drop_attention" = [true, false]\n'
    with pytest.raises(InputError, match=r"line 8: model\.drop_attention .*train\.dropout"):
        load(tmp_path, text + '"train.dropout" = [0.0]')
    swept = load(tmp_path, text + '"train.dropout" = [0.0, 0.1]')
    assert sorted(values(swept, "train.dropout")) == [(0.0,), (0.1,), (0.1,)]


@pytest.mark.parametrize(
    ("written", "override"),
    [
        ('[sweep]\n"model.drop_attention" = [true, false]', "train.dropout=0"),
        ('schedule = "cosine"\ndecay_floor = 0.1', "train.schedule=constant"),
        ("betas = [0.9, 0.98]", "train.optimizer=sgd"),
    ],
)
def test_a_key_may_be_meant_for_a_recipe_that_was_replaced(tmp_path, written, override):
    with_key, without = (load(tmp_path, BASE + text, overrides=[override]) for text in (written, ""))
    assert with_key.cells == without.cells


def test_a_scale_adds_its_own_analyses(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        BASE + '[[analysis]]\nkind = "cells"\n[[scale.cpu.analysis]]\nkind = "dose"\n[[scale.bad.analysis]]\nkind = "x"'
    )
    kinds = [[each["kind"] for each in grid.load(str(path), scale).files[0].analyses] for scale in ("full", "cpu")]
    assert kinds == [["cells"], ["cells", "dose"]]
    with pytest.raises(InputError, match=r"mine\.toml, analysis 2"):
        grid.load(str(path), "bad")


def test_a_misspelt_key_is_found_in_a_preset_that_is_not_launched(tmp_path):
    with pytest.raises(InputError, match=r"'data\.spilt'.*'data\.split'"):
        load(tmp_path, BASE + '[cells.a]\n[scale.cpu.cells.a]\ndata.spilt = "length"')


def test_tasks_of_length_keep_their_lengths_when_a_cell_names_another(tmp_path):
    text = BASE.replace('"scan"', '"copying"\nmax_length = 5\nsymbols = 3')
    loaded = load(tmp_path, text + '[cells]\na.data.name = "sorting"\nb.data.name = "parity"\nc.data.name = "scan"')
    assert values(loaded, "data.max_length", "data.symbols") == [(5, 3), (5, None), (None, None)]


def test_seeds_extend_in_a_fixed_way():
    assert grid.load("e5", num_seeds=7).cells[0].seeds == (42, 123, 456, 789, 1024, 1025, 1026)
    assert grid.load("smoke", num_seeds=3).cells[0].seeds == (42, 123, 456)
    assert extend_seeds([7, 42], 3) == (7, 42, 123)
    assert extend_seeds([7, 42], 1) == (7,)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (
            BASE + "learning_rte = 1",
            r"line 7: 'train.learning_rte'.*'train.learning_rate'",
        ),
        (BASE + "n_unique = 1", "'select.n_unique'"),
        (
            BASE + 'batch_size = "32"',
            r"line 7: train.batch_size .*'32'",
        ),
        (BASE + "batch_size = true", "line 7: train.batch_size .*True"),
        (BASE + "dropout = 1.0", r"line 7: train.dropout .* 1\b"),
        (BASE + "learning_rate = nan", "line 7: train.learning_rate .*nan"),
        (BASE + "batch_size = [1, 2]", r"line 7: train.batch_size .*\[sweep\]"),
        (BASE + 'schedule = "cosin"', "'cosine'"),
        (BASE + "exposure = 3", "train.exposure .*train.updates"),
        (BASE + "seeds = [1]", "line 7: 'train.seeds'.*--seeds"),
        ("seed = [1]\n" + BASE, "line 1: 'seed'.*seeds = "),
        ("seeds = [1, 1]\n" + BASE, r"line 1: .*\[1, 1\]"),
        ("seeds = 5\n" + BASE, "line 1: seeds .* 5"),
        (BASE + '[sweep]\n"select.n_unique" = []', "line 8: .*select.n_unique"),
        (BASE + '[sweep]\n"select.n_unique" = [1, "x"]', "line 8: select.n_unique .*'x'"),
        (BASE + "[scale.cpu]\ntrain.update = 1", "'train.updates'"),
        (BASE.replace("scan", "cog"), "line 2: .*'cogs'"),
        (BASE.replace("tiny", "t5-smal"), "'t5-small'"),
        (BASE.replace('"scan"', '"scan"\nsplit = "lenght"'), "'length'"),
        (BASE.replace('"scan"', '"scan"\npool = "easy"'), "data.pool .* cogs"),
        (BASE.replace('name = "tiny"', ""), r"model.name .*\[model\]"),
        ('include = "smoke"', r'line 1: .*include = \["e5"\]'),
        ("description = 1\n" + BASE, 'description = "text"'),
        ("cells = [1]\n" + BASE, r"\[cells.NAME\]"),
        (BASE + "[scale]\ncpu = 1", r"\[scale.NAME\]"),
        (BASE + '[analysis]\nkind = "dose"', r"\[\[analysis\]\]"),
        (BASE + "[train", "TOML"),
        ('include = ["mine.toml"]', "mine.toml.* include"),
        ('include = ["smoke"]\n[scale.cpu]\ntrain.updates = 1', "--seeds .*--set"),
        (BASE + "warmup = 10000000000", "line 7: train.warmup .* 100000000,"),
        (BASE + f"[sweep]\nselect.n_unique = {list(range(1, 400))}\ntrain.warmup = {list(range(400))}", "100,000 runs"),
    ],
    ids=count(),
)
def test_a_bad_grid_is_explained(tmp_path, text, names):
    with pytest.raises(InputError, match=rf"mine\.toml.*{names}"):
        load(tmp_path, text)
