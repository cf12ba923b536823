"""How a cell's settings and data decide its updates and its identity."""

import math

import pytest

from cgjax.config import grid
from cgjax.planning.prepare import prepare
from tests.support.grids import BASE, load


@pytest.mark.parametrize(("n", "exposure", "batch"), [(100, 100, 32), (100, 0.07, 7), (64, 2, 32), (5, 0, 8)])
def test_exposure_gives_the_updates(n, exposure, batch):
    overrides = [f"select.n_unique={n}", f"train.exposure={exposure}", f"train.batch_size={batch}"]
    (cell,) = prepare(grid.load("smoke", overrides=overrides))
    assert cell.recipe.updates == math.ceil(round(n * exposure) / batch)


def test_identity_follows_content_and_settings_but_not_place(tmp_path):
    def identity(name, text, *overrides, precision="fp32"):
        (tmp_path / name).write_bytes(text)
        files = [f"data.{key}={tmp_path / name}" for key in ("train", "eval")] + ["data.overlap=keep"]
        return prepare(load(tmp_path, BASE, overrides=[*files, *overrides]))[0].identity(precision)

    text = b"a\tb\nc\td\n"
    base = identity("a.tsv", text)
    assert identity("b.tsv", text.replace(b"\n", b"\r\n"), "select.n_unique=2", "train.clip=1") == base
    others = (
        identity("a.tsv", text + b"e\tf\n"),
        identity("a.tsv", text, "train.clip=2"),
        identity("a.tsv", text, precision="bf16"),
    )
    assert len({base, *others}) == 4
