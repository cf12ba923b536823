"""A benchmark in the user's own Python file. The example is the one in the manual."""

import re

import pytest

from cgjax.config import grid
from cgjax.data import Benchmark
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError
from cgjax.planning.prepare import prepare
from tests.support.paths import ROOT

(EXAMPLE,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "data.md").read_text(), re.DOTALL)
HEAD = "from cgjax.data import Benchmark\nclass Mine(Benchmark):\n"
PLAIN = HEAD + '    def splits(self): return {"train": [("a b", "c")], "gen": [("b a", "d")]}\n'


def loaded(folder, text, **keys):
    (folder / "mine.py").write_text(text)
    return load(Data(name=str(folder / "mine.py"), **keys))


def test_the_manuals_example(tmp_path):
    dataset = loaded(tmp_path, EXAMPLE)
    found, record = dataset.measures("gen"), dataset.benchmark.record()
    assert (dataset.name, len(dataset.pool), len(found.depth)) == ("mine", 900, 100)
    assert len(dataset.reference) == 100
    assert len(loaded(tmp_path, EXAMPLE, first_unseen=50).pool) == 500
    assert record["measures"]["pairs"] == "The two digits of the last column"
    assert record["measures"]["atoms"] == Benchmark.measures["atoms"]


def test_an_override_never_keeps_the_inherited_description(tmp_path):
    dataset = loaded(tmp_path, "from cgjax.data import scan\nclass Mine(scan.Scan):\n    pairs = lambda self, e: [1]")
    record = dataset.benchmark.record()
    assert record["name"] == "mine"
    assert "mine.py" in record["construct"]
    assert "mine.py" in record["measures"]["pairs"]
    assert dataset.measures("train").pair_names == ["1"]


def test_a_subclass_of_cogs_can_name_its_construct(tmp_path):
    text = PLAIN.replace("import Benchmark", "import cogs").replace("Benchmark", "cogs.Cogs") + "    construct = 'x'"
    assert loaded(tmp_path, text).benchmark.record()["construct"] == "x"


def test_measures_can_be_added_to_files(tmp_path):
    (tmp_path / "a.tsv").write_text("a b c\td\n")
    files = dict.fromkeys(("train", "eval"), str(tmp_path / "a.tsv")) | {"overlap": "keep"}
    dataset = loaded(tmp_path, HEAD + "    def depth(self, example): return len(example.source)", **files)
    assert dataset.measures("train").depth.tolist() == [5]
    with pytest.raises(InputError, match=r"mine\.py .*splits\(\)"):
        loaded(tmp_path, PLAIN, **files)


def test_identity_follows_the_files_content_and_not_its_place(tmp_path):
    def identity(folder, text):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "mine.py").write_text(text)
        (tmp_path / folder / "grid.toml").write_text('data.name = "mine.py"\nmodel.name = "tiny"\ntrain.updates = 1')
        return prepare(grid.load(str(tmp_path / folder / "grid.toml")))[0].identity("fp32")

    assert identity("a", PLAIN) == identity("b", PLAIN) != identity("c", PLAIN + "    depth = lambda self, e: 2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "cgjax.data.Benchmark"),
        (HEAD + "    pass", "splits.. .*data.train"),
        (HEAD + "    def splits(self): return 1 / 0", "line 3: splits.. .*ZeroDivisionError"),
        (PLAIN.replace('"gen"', '"gne"'), "'gne'.*'gen'"),
        (PLAIN.replace('("b a", "d")', ""), "splits.. .*'gen'"),
        (PLAIN.replace('"d"', "4"), r"\(gen\): row 1 "),
        (PLAIN.replace('"d"', '" "'), "row 1 .*target"),
        (PLAIN + "    def pairs(self, e): yield e.nothing", "line 4: pairs.. .*'b a'.*AttributeError"),
        (PLAIN + "    def pairs(self, e): return [[1, 2]]", "pairs.. .*TypeError"),
        (PLAIN + "    def depth(self, e): return 1.5", "depth.. .*'b a'.*TypeError"),
        (PLAIN + "    def matches(self, p, e): return {'x': p[0] == 'd'}", "line 4: matches.. .*''.*IndexError"),
        (PLAIN + "    def matches(self, p, e): return {'x': True} if p else {}", "matches.. .*False"),
        (PLAIN + "    def matches(self, p, e): return {'coverage': True}", "'coverage'.*same_"),
        (PLAIN + "    escapes = {'{': 'lb'}", "escapes"),
        (PLAIN + "    reference_depth = '3'", "reference_depth = '3'"),
        (PLAIN + "    note = None", "note"),
        (PLAIN + "    reference_split = 'test'", "reference_split = 'test'"),
    ],
    ids=lambda value: value[-30:].strip(),
)
def test_a_fault_is_blamed_on_the_file(tmp_path, text, message):
    def measured():
        found = loaded(tmp_path, text).measures("train")
        return found.pairs, found.depth

    with pytest.raises(InputError, match=f"mine.py.*{message}"):
        measured()


def test_methods_that_call_each_other_keep_their_order(tmp_path):
    benchmark = loaded(tmp_path, PLAIN + "    def atoms(self, example): return list('abcab')").benchmark
    assert benchmark.atoms(None) == list("abcab")
