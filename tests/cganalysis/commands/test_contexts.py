"""`cganalysis radius` and `cganalysis farthest`, on files."""

import csv
import gzip
import io
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from typer.testing import CliRunner

from cganalysis.commands.farthest import farthest
from cganalysis.commands.radius import radius
from cganalysis.commands.shared.app import new_app
from cganalysis.io.errors import InputError

TRAIN = "x,y,object,clutter,tags\n0.5,0,cup,1,red small\n3.5,4,café,2,\n0.5,0,cup,1,small red\n"
TEST = "x,y,object,clutter,tags,success\n0.5,1,cup,1,red,1\n6.5,8,box,5,red|big,0.25\n"
HYBRID = ["euclidean:x,y", "hamming:object:2", "ordered:clutter:0.5", "jaccard:tags"]
# (6.5, 8) is nearest to (3.5, 4): 5 away, another object, three more distractors and no tag in common.
RADIUS = 5 + 2 + 1.5 + 1


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.csv").write_text(TRAIN, encoding="utf-8")
    Path("test.csv").write_text(TEST, encoding="utf-8")


def run(command, line, terms=()):
    app = new_app()
    app.command()(command)
    arguments = line.split() + [word for term in terms for word in ("--distance", term)]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def measured(line, terms=()):
    return json.loads(run(radius, f"{line} --json", terms).stdout)


def chosen(line, terms=()):
    return list(csv.DictReader(io.StringIO(run(farthest, line, terms).stdout)))


def test_a_weighted_hybrid():
    found = measured("train.csv test.csv --dimension 2 --success success", HYBRID)
    assert (found["episodes"], found["contexts"]) == (3, 2)
    assert (found["cover"]["radius"], found["cover"]["mean"]) == pytest.approx((RADIUS, (RADIUS + 1.5) / 2))
    assert found["d_eff"] == pytest.approx(RADIUS**-2)
    assert found["transfer"]["error"] == 0.375
    text = run(radius, "test.csv test.csv --success success").stdout
    assert "distance: euclidean(x, y, clutter) + hamming(object, tags)" in text
    assert "covering: not estimable" in text


@pytest.mark.parametrize(
    "content",
    [
        TRAIN.replace(",", ";").replace(".", ",").replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(f"Our contexts\n\n{TRAIN}\n".replace(",", "\t").encode("utf-8-sig")),
        "Tags,Clutter,Object,Y,X\nred small,1.0,cup,0,.5\n,2.0,cafe\u0301,4,3.5\n".encode(),
        ",x,y,object,clutter,tags\n0,0.5,0,cup,1,\"['red', 'small']\"\n1,3.5,4,café,2,[]\n".encode(),
    ],
)
def test_a_file_as_people_save_it_is_the_same_contexts(content):
    Path("saved.csv").write_bytes(content)
    assert measured("saved.csv test.csv", HYBRID)["cover"]["radius"] == pytest.approx(RADIUS)
    same = measured("saved.csv train.csv", ["hamming:x,y,object,clutter", "jaccard:tags"])
    assert same["cover"]["radius"] == 0
    assert "the radius is zero" in same["d_eff"]["not_estimable"]
    assert "are not unseen" in same["warnings"][0]


@pytest.mark.parametrize("kind", ["euclidean", "cosine"])
def test_arrays_and_files_without_a_header(kind):
    points = np.random.default_rng(0).normal(size=(150, 3))
    np.save("train.npy", np.asfortranarray(points[:50]))
    np.savetxt("train.txt", points[:50])
    np.savetxt("bare.csv", points[50:], delimiter=",")
    np.savetxt("named.csv", np.c_[np.arange(100), points[50:]], delimiter=",", header="id,a,b,c", comments="")
    np.savetxt("pandas.csv", points[50:], delimiter=",", header="0,1,2", comments="")
    expected = cdist(points[50:], points[:50], kind).min(axis=1).max()
    for line in ("train.npy bare.csv", "train.npy named.csv", "train.txt named.csv", "train.txt pandas.csv"):
        assert measured(line, [kind])["cover"]["radius"] == pytest.approx(expected)
    within = cdist(points[50:, 1:], points[50:, 1:], kind) + np.diag(np.full(100, np.inf))
    assert measured("named.csv", [f"{kind}:b..c"])["cover"]["radius"] == pytest.approx(within.min(axis=1).max())


def test_levels_that_look_alike_get_a_note(caplog):
    Path("other.csv").write_text("object\nCup\n")
    run(radius, "other.csv train.csv")
    assert "'Cup' and 'cup' count as different levels" in caplog.text


def test_another_encoding_must_be_named():
    Path("western.csv").write_bytes(TRAIN.encode("cp1252"))
    with pytest.raises(InputError, match=r"western\.csv, line 3: .*--encoding"):
        run(radius, "western.csv")
    assert measured("western.csv --encoding cp1252", HYBRID) == measured("train.csv", HYBRID)
    assert chosen("western.csv --count 2 --encoding cp1252", HYBRID) == chosen("train.csv --count 2", HYBRID)


def test_a_selection_is_a_file_of_contexts_and_of_episodes():
    Path("pool.csv").write_text(";x;label;loss\n0;0;=A1;0,1\n1;10;b;0,1\n2;-100,5;b;0,3\n3;0;=A1;0,1\n")
    result = run(farthest, "pool.csv --count 4 --episodes 10", ["euclidean:x", "hamming:label"])
    assert result.stdout.splitlines() == [
        "pool_row,pool_radius,episodes,column 1,x,label,loss",
        "0,101.5,4,0,0.0,'=A1,0.1",
        "2,11.0,3,2,-100.5,b,0.3",
        "1,0.0,3,1,10.0,b,0.1",
    ]
    assert "duplicate" in result.stderr
    Path("chosen.csv").write_text(result.stdout)
    assert measured("chosen.csv pool.csv")["cover"]["radius"] == 0
    again = chosen("chosen.csv --count 3 --episodes 34 --loss loss")
    assert [row["episodes"] for row in again] == ["9", "19", "6"]


def test_adding_to_contexts_and_streaming():
    np.save("pool.npy", np.arange(1000, dtype=np.int16))
    np.save("have.npy", [0.0, 999.0])
    assert [row["pool_row"] for row in chosen("pool.npy --count 1 --after have.npy")] == ["499"]
    assert [row["column 1"] for row in chosen("pool.npy --count 3 --stream")] == ["0", "999", "499"]


@pytest.mark.parametrize(
    ("content", "terms", "message"),
    [
        ("x,y\n1,2\n\n3,NaN\n", [], "bad.csv, line 4: the column 'y' needs a finite number"),
        ("x,y\n1,2\n3,4\n5,six\n", [], "bad.csv, line 4: 'six' in the column 'y' is not a number"),
        ("x,y\n1,a\n3,\n", [], "line 3: the column 'y' needs a level"),
        ("x,y\n1,2\n0,0\n", ["cosine"], "line 3: this context is a zero vector"),
        ("x,y\n1,2\n1,2\n", [], "All the contexts are the same"),
        ("x,y\n", [], "no rows of data"),
        ("id\n1\n2\n", [], "no column left"),
        ("x,y\n1,2\n", ["euclidian"], "Did you mean 'euclidean'"),
        ("x,y\n1,2\n", ["euclidean:x,yy"], "no column 'yy'. Did you mean 'y'"),
        ("x,y\n1,2\n", ["euclidean:x:-1"], "positive number"),
        ("x,y\n1,2\n", ["euclidean:x:heavy"], "no weight"),
    ],
)
def test_a_bad_file_or_distance_is_named(content, terms, message):
    Path("bad.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        run(radius, "bad.csv", terms)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[1, 2], [np.nan, 4]]), r"bad.npy, row 1 \(counting from 0\).*NaN"),
        (np.array([{}, {}]), "Python objects"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        (np.zeros((0, 2)), "bad.npy"),
        (np.eye(7), "has 7 columns of context and train.csv has 5"),
    ],
)
def test_a_bad_array_is_named(array, message):
    np.save("bad.npy", array)
    with pytest.raises(InputError, match=message):
        run(radius, "bad.npy" + " train.csv" * (len(array) == 7))


@pytest.mark.parametrize(
    ("command", "line", "message"),
    [
        (radius, "absent.npy --encoding latin-1", "Did you mean 'latin1'"),
        (radius, "absent.npy", "Cannot read absent.npy"),
        (radius, "train.csv test.csv --success clutter", "line 3: 'clutter' is 5. Give a number from 0 to 1"),
        (radius, "train.csv --dimension nan", "positive number"),
        (farthest, "train.csv --count 4", "more than the 3 rows"),
        (farthest, "train.csv --count 2 --episodes 1", "between 2 and"),
        (farthest, "test.csv --count 1 --after test.csv", "already holds every context"),
    ],
)
def test_a_bad_request_is_refused(command, line, message):
    with pytest.raises(InputError, match=message):
        run(command, line, ["euclidean:x,y"] * ("absent" not in line))
