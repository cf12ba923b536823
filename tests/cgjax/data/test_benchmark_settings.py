"""A benchmark declares its own settings, whether it is the user's file or a new module of cgjax."""

import json
import subprocess
import sys

import pytest

from cgjax.errors import InputError
from cgjax.planning.prepare import prepare
from tests.support import grids

COUNTING = '''
from typing import Literal

from pydantic import Field

from cgjax.data import Benchmark, BenchmarkSettings


class Counting(Benchmark):
    name = "counting"

    class Settings(BenchmarkSettings):
        longest: int = Field(4, ge=2)
        """The longest run of letters in the pool."""
        letter: Literal["a", "b"] = "a"

    def splits(self):
        rows = [(f"{self.settings.letter} " * n, "x " * n) for n in range(1, self.settings.longest + 3)]
        return {"train": rows[:-2], "gen": rows[-2:]}
'''
GRID = 'model.name = "tiny"\ntrain.updates = 1\n[data]\nname = "counting.py"\n'
SWEEP = '[sweep]\n"data.longest" = [4, 6]\n[[analysis]]\nkind = "anova"\nfactors = ["data.longest"]\n'


def prepared(folder, more="", code=COUNTING, overrides=()):
    (folder / "counting.py").write_text(code)
    return prepare(grids.load(folder, GRID + more, overrides=overrides))


def test_a_users_setting_is_swept_labelled_and_recorded(tmp_path):
    cells = prepared(tmp_path, SWEEP, overrides=["data.letter=b"])
    assert [(len(cell.dataset.pool), cell.dataset.splits["train"][0].source) for cell in cells] == [(4, "b"), (6, "b")]
    assert [cell.resolve_settings("fp32")["data.longest"] for cell in cells] == [4, 6]
    assert [cell.label for cell in cells] == ["longest=4", "longest=6"]


def test_a_users_setting_counts_in_identity_only_away_from_its_default(tmp_path):
    plain, spelled, other = (prepared(tmp_path, more)[0] for more in ("", "longest = 4", "letter = 'b'"))
    assert plain.identity("fp32") == spelled.identity("fp32") != other.identity("fp32")
    assert plain.resolve_settings("fp32")["data.letter"] == "a"
    assert other.identifying_settings("fp32")["data.letter"] == "b"


def test_a_users_setting_counts_even_if_a_built_in_one_of_its_name_does_not(tmp_path):
    code = COUNTING.replace("        letter:", "        official: bool = False\n        letter:")
    cells = prepared(tmp_path, '[sweep]\n"data.official" = [false, true]', code)
    assert len({cell.identity("fp32") for cell in cells}) == 2


def test_a_subclass_of_a_benchmark_takes_that_benchmarks_keys(tmp_path):
    code = "from cgjax.data.modular import Modular\nclass Mine(Modular):\n    def depth(self, example): return 2"
    (cell,) = prepared(tmp_path, "modulus = 10", code)
    assert (len(cell.dataset.pool), cell.resolve_settings("fp32")["data.train_fraction"]) == (30, 0.3)


@pytest.mark.parametrize(
    ("more", "change", "names"),
    [
        ("longest = 1", None, "line 5: data.longest .* 2"),
        ("longest = '5'", None, "line 5: data.longest .*integer"),
        ("letter = 'c'", None, "line 5: data.letter .*a, b"),
        ("longets = 5", None, "line 5: 'data.longets'.*'data.longest'"),
        ("modulus = 5", None, "line 5: data.modulus .*counting.py.*modular"),
        ("longest = 5\n[cells.a]\n[cells.b]\ndata.name = 'other.py'", None, "line 5: data.longest .*other.py"),
        ("longest = 2020-01-01", ("int = Field(4, ge=2)", "object = 4"), "line 5: data.longest"),
        ("longest = 5", ("ge=2)", "ge=2)\n        model_post_init = lambda *_: 1 / 0"), "counting.py, line 14: .*Zero"),
        ("", ("letter", "holdout"), "counting.py: data.holdout"),
        ("", ("Field(4, ", "Field("), "counting.py: .*longest"),
        ("", ("Settings(BenchmarkSettings)", "Settings"), "counting.py: .*BenchmarkSettings"),
    ],
)
def test_a_bad_setting_is_refused(tmp_path, more, change, names):
    (tmp_path / "other.py").write_text(COUNTING.replace("longest", "widest"))
    with pytest.raises(InputError, match=names):
        prepared(tmp_path, more, COUNTING.replace(*change) if change else COUNTING)


NEW_BUILT_IN = """
import json
from pkgutil import resolve_name
from cgjax.data.registry import BENCHMARKS

BENCHMARKS["counting"] = resolve_name("counting:Counting")

from cgjax.commands.settings import settings
from cgjax.config import grid
from cgjax.planning.prepare import prepare

settings()
print(json.dumps([[len(cell.dataset.pool), cell.resolve_settings("fp32")] for cell in prepare(grid.load("grid.toml"))]))
"""


def test_a_new_benchmark_is_one_module_and_one_line(tmp_path):
    module = COUNTING.replace("import Benchmark,", "import Example, Benchmark,").replace("[(f", "[Example(f")
    (tmp_path / "counting.py").write_text(module)
    (tmp_path / "grid.toml").write_text(GRID.replace(".py", "") + SWEEP)
    *page, last = subprocess.check_output([sys.executable, "-c", NEW_BUILT_IN], cwd=tmp_path, text=True).splitlines()
    assert [(pool, run["data.longest"], run["data.letter"]) for pool, run in json.loads(last)] == [
        (4, 4, "a"),
        (6, 6, "a"),
    ]
    assert any(row.startswith("| `data.longest` | `4` |") and row.endswith("| counting |") for row in page)
