"""A model file's identity follows all that it imports or reads."""

import shutil
import sys
from pathlib import Path

import pytest

from cgjax.commands.predict import predict
from cgjax.errors import InputError
from cgjax.models.registry import open_model
from cgjax.models.settings import Model
from cgjax.planning.prepare import prepare
from cgjax.user_code import run_file
from tests.support import grids
from tests.support.saved_models import MICRO, keep, run

SUBCLASS = "from cgjax.models.transformer import Transformer\nclass Mine(Transformer):\n    def logits(self, x):\n"
HERE = "import pathlib, numpy\nHERE = pathlib.Path(__file__).parent\n"
WAYS = {
    "a package": ("from parts.sizes import N\n", {"parts/sizes.py": "from .deep import N", "parts/deep.py": "N = {}"}),
    "a table": (HERE + "N = numpy.loadtxt(HERE / 'n.txt')\n", {"n.txt": "{}"}),
    "an import in a method": (
        SUBCLASS + "        import n\n        return super().logits(x) * n.N",
        {"n.py": "N = {}"},
    ),
    "an import by name": ("import importlib.util\nN = importlib.import_module('n').N\n", {"n.py": "N = {}"}),
    "an import by name from the path": (
        HERE + "import sys\nfrom importlib import import_module\n"
        "sys.path.append(str(HERE))\nN = import_module('sizes_by_name').N\nsys.path.pop()\n",
        {"sizes_by_name.py": "N = {}"},
    ),
    "a read in a method": (
        HERE + SUBCLASS + "        return super().logits(x) * int((HERE / 'n').read_text())",
        {"n": "{}"},
    ),
    "an imported subclass": ("from net import Mine\n", {"net.py": SUBCLASS + "        return super().logits(x) * {}"}),
}
RELEASED_HASHES = ("e54cac39", "0c081738", "14b06e63", "14b06e63", "14b06e63", "0c081738", "50ebbb08")


def written(folder, way, number):
    code, others = WAYS[way]
    for name, text in {
        "model.py": MICRO + code,
        **{name: text.format(number) for name, text in others.items()},
    }.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "model.py"


def hashes(path):
    return open_model(Model(name=str(path))).hashes


@pytest.mark.parametrize("way", WAYS)
def test_content_counts_and_place_does_not(tmp_path, way):
    first, moved, other = (hashes(written(tmp_path / name, way, n)) for name, n in zip("abc", (2, 2, 3), strict=True))
    assert first == moved != other
    assert hashes(written(tmp_path / "a", way, 3)) == other


@pytest.mark.parametrize(("way", "files"), list(zip(WAYS, RELEASED_HASHES, strict=True)))
def test_the_hash_of_what_a_file_uses_is_the_releases(tmp_path, way, files):
    assert hashes(written(tmp_path, way, 2))["files"][:8] == files


def test_late_imports_of_two_files_keep_to_their_own_modules(tmp_path):
    main = "import importlib\nsizes = 'mine'\ndef late():\n"
    main += "    import sizes\n    return sizes.N, importlib.import_module('sizes').N"
    codes = []
    for number in (1, 2):
        (tmp_path / f"{number}").mkdir()
        (tmp_path / f"{number}" / "sizes.py").write_text(f"N = {number}")
        (tmp_path / f"{number}" / "main.py").write_text(main)
        codes.append(run_file(tmp_path / f"{number}" / "main.py"))
    assert [code.module.late() for code in codes] == [(1, 1), (2, 2)]
    assert codes[0].module.sizes == "mine"
    assert "sizes" not in sys.modules


def test_every_form_of_import_works_and_runs_a_module_once(tmp_path):
    files = {
        "main.py": "import parts.a\nimport parts.b as b\nfrom parts import *\nfrom bare.inner import c",
        "parts/__init__.py": "__all__ = ['d']\nRUNS = []",
        "parts/a.py": "from . import RUNS, b\nRUNS.append('a')",
        "parts/b.py": "import parts.a\nparts.RUNS.append('b')",
        "parts/d.py": "from parts import a",
        "bare/inner/c.py": "from parts.d import a",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    code = run_file(tmp_path / "main.py")
    assert code.module.parts.RUNS == ["b", "a"]
    assert code.module.c.a is code.module.d.a is code.module.parts.a
    assert set(code.bundle_files("main.py")) == set(map(Path, files))
    (tmp_path / "main.py").write_text("\nimport parts.absent")
    with pytest.raises(InputError, match=r"main.py, line 2: .*'parts.absent'"):
        run_file(tmp_path / "main.py")


def test_installed_packages_do_not_count_but_the_environment_does(tmp_path, monkeypatch):
    (path := tmp_path / "model.py").write_text(MICRO + "import numpy, optax, wave\n" + SUBCLASS + "        return x")
    assert set(hashes(path)) == {"code"}
    path.write_text("import os" + MICRO.replace("hidden=8", "hidden=int(os.environ['HIDDEN'])"))
    found = [monkeypatch.setenv("HIDDEN", size) or hashes(path) for size in ("8", "9")]
    assert found[0] != found[1]


def test_a_fault_in_a_helper_is_named_there(tmp_path):
    with pytest.raises(InputError, match=r"deep\.py, line 1: ZeroDivisionError"):
        hashes(written(tmp_path, "a package", "1 / 0"))


@pytest.mark.parametrize("way", ["a read in a method", "an imported subclass"])
def test_a_saved_model_keeps_what_its_code_needs(tmp_path, way):
    kept = keep(tmp_path / "store", written(tmp_path / "code", way, 2))
    assert type(kept.model).__name__ == "Mine"
    shutil.rmtree(tmp_path / "code")
    assert run(predict, kept.store, "a b", "--trust-code", "--max-tokens", 1).exit_code == 0


def test_a_measure_that_fails_on_one_row_does_so_before_training(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from cgjax.data import Benchmark\nclass Mine(Benchmark):\n"
        "    def splits(self): return {'train': [('a a', 'A'), ('b b', 'B')], 'gen': [('a b', 'A B')]}\n"
        "    def template(self, example): return {'A': 0, 'B': 0}[example.target]\n"
    )
    with pytest.raises(InputError, match=r"template\(\) .*'a b'"):
        prepare(grids.load(tmp_path, grids.BASE.replace('"scan"', '"mine.py"')))


def test_an_exit_in_the_users_file_is_an_error_with_its_line(tmp_path):
    (tmp_path / "model.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(InputError, match=r"model\.py, line 2: SystemExit"):
        run_file(tmp_path / "model.py")
