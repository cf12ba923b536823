"""`data.encoding` says how to read a file, and is no part of a run's identity."""

import pytest

from cgjax.config import grid
from cgjax.data import measures
from cgjax.data.files import read_sources
from cgjax.errors import InputError
from cgjax.planning.prepare import prepare

ROWS = "жили были\tA B\nбыли жили\tB A\n"  # noqa: RUF001


def cell(folder, saved_as, *overrides):
    (folder / "rows.tsv").write_bytes(ROWS.encode(saved_as))
    table = 'model.name = "tiny"\ntrain.updates = 1\n[data]\ntrain = "rows.tsv"\neval = "rows.tsv"\noverlap = "keep"\n'
    (folder / "grid.toml").write_text(table)
    return prepare(grid.load(str(folder / "grid.toml"), overrides=overrides))[0]


def test_the_same_text_in_any_encoding_gives_the_same_identity(tmp_path):
    named = [cell(tmp_path, name, f"data.encoding={name}") for name in ("utf-8", "cp1251", "koi8-r", "utf-16le")]
    assert {each.identity("fp32") for each in named} == {cell(tmp_path, "utf-8").identity("fp32")}


def test_the_same_bytes_in_another_encoding_are_other_data_even_to_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(measures, "MIN_CACHED", 0)
    right, wrong = (cell(tmp_path, "cp1251", f"data.encoding={name}") for name in ("cp1251", "cp1252"))
    assert [each.dataset.measures("train").atom_names for each in (right, wrong)] == [
        ["были", "жили"],
        ["áûëè", "æèëè"],
    ]
    assert right.identity("fp32") != wrong.identity("fp32")


def test_each_reader_names_its_own_remedy(tmp_path):
    with pytest.raises(InputError, match=r"rows\.tsv, line 1: .*data\.encoding"):
        cell(tmp_path, "cp1251")
    with pytest.raises(InputError, match=r"rows\.tsv, line 1: .*--encoding"):
        read_sources(tmp_path / "rows.tsv")
    assert read_sources(tmp_path / "rows.tsv", encoding="cp1251")[0].source == "жили были"
