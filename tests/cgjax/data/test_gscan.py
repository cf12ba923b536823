import gzip
import json
import re
from itertools import zip_longest

import numpy as np
import pytest

from cgjax.data import gscan
from cgjax.data.downloads import UNOFFICIAL
from cgjax.data.gscan import Gscan
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError
from tests.support.benchmark_files import OBJECTS, gscan_entry, gscan_text


def loaded(tmp_path, content, **keys):
    (tmp_path / "dataset.txt").write_bytes(content.encode() if isinstance(content, str) else content)
    return load(Data(name="gscan", path=str(tmp_path), **keys))


def test_an_example_and_its_measures(tmp_path):
    dataset = loaded(tmp_path, gscan_text())
    example, benchmark = dataset.splits["train"][0], dataset.benchmark
    assert example[:2] == (
        "push a red small circle while_spinning agent east row4 col0 "
        "size4 red circle row0 col5 size2 blue square row2 col1 size1 red circle row2 col3",
        "turn_left walk push",
    )
    assert benchmark.atoms(example) == ["push", "red", "small", "circle", "while_spinning", "row2,col3"]
    assert (len(set(benchmark.pairs(example))), benchmark.depth(example)) == (15, 4)
    assert benchmark.template(example) == ("push", "COLOUR", "SIZE", "SHAPE", "while_spinning")
    assert benchmark.record()["note"] == UNOFFICIAL


def test_the_source_does_not_tell_which_object_is_the_target(tmp_path):
    train = [gscan_entry(objects=OBJECTS[first:] + OBJECTS[:first]) for first in range(3)]
    examples = loaded(tmp_path, gscan_text(train=train)).splits["train"]
    assert (len({each.source for each in examples}), len({each.annotation for each in examples})) == (1, 3)


def test_a_split_is_chosen_from_one_parse_which_a_changed_file_ends(tmp_path, monkeypatch):
    every = loaded(tmp_path, gscan_text()).splits
    assert {name: [each.category for each in rows] for name, rows in every.items()} == {
        "train": ["", ""],
        "test": [""],
        "gen": ["adverb_1", "adverb_1", "visual"],
    }
    with monkeypatch.context() as patch:
        patch.delattr(gscan, "_read")
        assert Gscan(split="visual", path=str(tmp_path)).splits() == every | {"gen": every["gen"][2:]}
    assert len(loaded(tmp_path, gscan_text(visual=[])).splits["gen"]) == 2


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(json.dumps(json.loads(text), separators=(",", ":")).encode()),
    ],
    ids=["windows", "utf-16", "gzip"],
)
def test_the_way_that_a_file_is_saved_does_not_matter(tmp_path, saved):
    assert loaded(tmp_path, gscan_text()).hashes == loaded(tmp_path, saved(gscan_text())).hashes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1:"),
        ("\n".join(gscan_text().split("\n")[:200]), "line 200:"),
        (gscan_text() * 2, "JSON"),
        (gscan_text(test={}), "examples.test "),
        (gscan_text().replace("red", "r\xe9d").encode("cp1252"), "UTF-8"),
        (gscan_text().encode("utf-16-le"), "JSON"),
        ("[]", " train .*data.path"),
        (gzip.compress(gscan_text().encode())[:-9], "damaged"),
        (b"PK\x03\x04 torn", "damaged"),
        (gscan_text(test=[gscan_entry(), {"command": "a"}]), r"\(test\): example 2 .*'situation'"),
        (gscan_text(test=[[]]), r"\(test\): example 1 "),
        (gscan_text(test=[gscan_entry("")]), r"\(test\): example 1 .*command"),
        (gscan_text(train=[]), " train .*data.path"),
        (gscan_text(visual=[], adverb_1=[]), "held-out .*data.split"),
    ],
    ids=lambda value: value[-20:].strip() if isinstance(value, str) else "bytes",
)
def test_a_faulty_file_is_refused(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, content)


@pytest.mark.parametrize(("name", "message"), [("", "dataset.txt.*data.path"), ("absent", "absent")])
def test_a_wrong_path_is_refused(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        load(Data(name="gscan", path=str(tmp_path / name)))


def route(start, end, zigzag):
    """The steps, as complex numbers with east 1 and south 1j."""
    gap = end - start
    across, down = ([way * int(np.sign(n))] * abs(int(n)) for way, n in ((1, gap.real), (1j, gap.imag)))
    return [step for pair in zip_longest(across, down) for step in pair if step] if zigzag else across + down


def gold_actions(source):
    """Follow gSCAN's rules, knowing only the words that a model reads."""
    command, row, column, world = re.fullmatch(r"(.*) agent east row(.) col(.) (.*)", source).groups()
    words, found = command.split(), re.findall(r"size(.) (\w+) (\w+) row(.) col(.)", world)
    assert [each[3:] for each in found] == sorted(each[3:] for each in found)  # So the order names no target.
    objects = {complex(int(x), int(y)): (int(size), colour, shape) for size, colour, shape, y, x in found}
    colours = {"red", "green", "blue", "yellow"} & set(words)
    sizes = {at: size for at, (size, colour, shape) in objects.items() if shape in words and colours <= {colour}}
    wanted = {pick(sizes.values()) for word, pick in (("small", min), ("big", max)) if word in words}
    (goal,) = (at for at, size in sizes.items() if wanted <= {size})

    def act(turn, action):
        spin = ["turn_left"] * 4 * ("while_spinning" in words)
        look = ["turn_left", "turn_right", "turn_right", "turn_left"] * ("cautiously" in words)
        return [*spin, *turn, *look, action, *["stay"] * ("hesitantly" in words)]

    actions, heading = [], 1
    for step in route(complex(int(column), int(row)), goal, "while_zigzagging" in words):
        actions += act({1: [], 1j: ["turn_right"], -1j: ["turn_left"], -1: ["turn_left"] * 2}[step / heading], "walk")
        heading = step
    if way := {"push": heading, "pull": -heading}.get(words[0]):
        at = goal + way
        while 0 <= at.real < 6 and 0 <= at.imag < 6 and at not in objects:
            actions += act([], words[0]) * (1 + (sizes[goal] > 2))
            at += way
    return " ".join(actions)


@pytest.mark.real_data
def test_the_source_alone_determines_every_gold_action():
    dataset = load(Data(name="gscan", official=False))
    assert {name: len(rows) for name, rows in dataset.splits.items()} == {
        "train": 20116,
        "dev": 203,
        "test": 2000,
        "gen": 5000,
    }
    for example in (example for rows in dataset.splits.values() for example in rows):
        assert gold_actions(example.source) == example.target
