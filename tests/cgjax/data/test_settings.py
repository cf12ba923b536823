import pytest

from cgjax.config import grid
from cgjax.errors import InputError


def data_of(tmp_path, table, *overrides):
    (tmp_path / "grid.toml").write_text(f'model.name = "tiny"\ntrain.updates = 1\n[data]\n{table}')
    return grid.load(str(tmp_path / "grid.toml"), overrides=overrides).cells[0].settings.data


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('name = "gscan"\nsplit = "adverb1"', "line 5: .*gscan.*'adverb_1'"),
        ('name = "cfq"\npairs = "binding"', "line 5: .*surface, canonical"),
        ('name = "cogs"\nsplit = "length"', "data.split .* cogs.* scan, gscan, cfq, entropy"),
        ('name = "ReCOGS"', "line 4: .*'recogs'"),
        ('name = "cfq"\npath = "a"\nofficial = true', "data.path .*data.official"),
        ('train = "a"\neval = "b"\nvariant = "v2"', "data.variant .* recogs"),
        ('name = "cogs"\nencoding = "cp1252"', "data.encoding .*data.train"),
        ('tfds = "scan"\nencoding = "cp1252"', "data.encoding .*data.train"),
        ('train = "a"\neval = "b"\nencoding = "latin-1"', "line 6: .*'latin-1'.*'latin1'"),
    ],
)
def test_keys_belong_to_their_benchmarks(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        data_of(tmp_path, table)


@pytest.mark.parametrize(
    ("table", "overrides", "same"),
    [
        ('name = "recogs"', [], 'name = "recogs"\nvariant = "positional"\npairs = "verb_role"'),
        ('name = "cogs"\npairs = "binding"\nholdout = 2', ["data.name=cfq"], 'name = "cfq"\nholdout = 2'),
        ('name = "cogs"\npool = "easy"', ["data.name=/mine.py"], 'name = "/mine.py"'),
        ('name = "scan"\nsplit = "length"', ["data.tfds=scan/length"], 'tfds = "scan/length"'),
        ('train = "a"\neval = "b"\ncolumns = "1, 2"\nencoding = "gbk"', ["data.tfds=cfq"], 'tfds = "cfq"'),
        ('name = "entropy"\nsize = "low"', ["data.split=high_10"], 'name = "entropy"\nentropy = 1'),
        ('name = "entropy"\nsplit = "low_10"', ["data.size=high", "data.entropy=3"], 'name = "entropy"'),
        ('name = "gscan"\nofficial = true', ["data.path=/a"], 'name = "gscan"\npath = "/a"'),
    ],
)
def test_defaults_are_filled_in_and_other_data_displaces_keys(tmp_path, table, overrides, same):
    assert data_of(tmp_path, table, *overrides) == data_of(tmp_path, same)
