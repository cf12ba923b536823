import gzip
import hashlib
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from cgjax.data import cogs, scan
from cgjax.data.dataset import Dataset, Example
from cgjax.data.downloads import Download, fetch
from cgjax.errors import InputError
from cgjax.selection.random import select

OFFICIAL = {
    "length": "length_split/tasks_{}_length.txt",
    "add_jump": "add_prim_split/tasks_{}_addprim_jump.txt",
    "add_turn_left": "add_prim_split/tasks_{}_addprim_turn_left.txt",
    "around_right": "template_split/tasks_{}_template_around_right.txt",
}


def lines(examples):
    return sorted(f"IN: {example.source} OUT: {example.target}" for example in examples)


def official(folder, name):
    path = folder / "scan" / name
    content = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".txt.gz").read_bytes())
    return sorted(content.decode().splitlines())


@pytest.mark.real_data
def test_generated_scan_equals_the_official_tasks(real_data):
    assert lines(scan.commands()) == official(real_data, "tasks.txt")


@pytest.mark.real_data
@pytest.mark.parametrize("split", OFFICIAL)
def test_generated_splits_equal_the_official_ones(real_data, split):
    splits = scan.load(split).splits
    assert lines(splits["train"]) == official(real_data, OFFICIAL[split].format("train"))
    assert lines(splits["gen"]) == official(real_data, OFFICIAL[split].format("test"))


@pytest.mark.parametrize(
    ("split", "train", "gen"),
    [
        ("simple", 16728, 4182),
        ("length", 16990, 3920),
        ("add_jump", 14670, 7706),
        ("add_turn_left", 21890, 1208),
        ("around_right", 15225, 4476),
    ],
)
def test_scan_splits_have_the_published_sizes_and_are_disjoint(split, train, gen):
    splits = scan.load(split).splits
    assert (len(splits["train"]), len(splits["gen"])) == (train, gen)
    assert set(splits["train"]).isdisjoint(splits["gen"])


@pytest.mark.real_data
def test_cogs_pools_and_a_stratified_subset():
    assert [len(cogs.load(pool).pool) for pool in ("easy", "hard", "all")] == [18691, 5464, 24155]
    dataset = cogs.load("all")
    counts = Counter(dataset.splits["gen"][row].category for row in dataset.subset("gen", 2000))
    assert (len(counts), set(counts.values())) == (21, {95, 96})


def numbered(categories):
    examples = [Example(f"s{row}", "t", category) for row, category in enumerate(categories)]
    return Dataset("numbered", {"train": examples, "gen": examples}, np.arange(len(examples)))


@pytest.mark.parametrize("seed", range(5))
def test_subsets_keep_proportions_and_nest(seed):
    categories = np.random.default_rng(seed).choice(list("abcd"), 500, p=[0.6, 0.25, 0.1, 0.05])
    small, large = (numbered(categories).subset("gen", limit) for limit in (40, 200))
    assert len(set(large)) == 200
    assert set(small) < set(large)
    for category in "abcd":
        assert abs((categories[large] == category).sum() - 0.4 * (categories == category).sum()) < 2


def test_held_out_rows_leave_the_pool():
    dataset = scan.load("add_jump").holding_out(100)
    pool, dev, test = (
        [dataset.splits["train"][row] for row in dataset.pool],
        dataset.splits["dev"],
        dataset.splits["test"],
    )
    assert (len(pool), len(set(dev + test))) == (14470, 200)
    assert set(pool).isdisjoint(dev + test)
    with pytest.raises(InputError, match="at most 4"):
        numbered("a" * 10).holding_out(5)


def test_manifests_hold_n_distinct_examples_and_keep_a_primitives_share():
    dataset = scan.load("add_jump")
    small, large = (select(dataset, size, 42) for size in (100, 2000))
    examples = Counter(dataset.splits["train"][row].source for row in large)
    assert len(examples) == 2000
    assert examples["jump"] / len(large) == pytest.approx(0.1, abs=0.02)
    assert set(small) < set(large)
    assert np.array_equal(select(dataset, dataset.n_unique, 1), dataset.pool)


def test_selection_is_uniform_and_fixed_by_the_seed():
    dataset = numbered("a" * 20)
    counts = np.bincount(np.concatenate([select(dataset, 5, seed) for seed in range(2000)]))
    assert np.abs(counts - 500).max() < 4 * np.sqrt(500 * 0.75)
    assert select(dataset, 5, 42).tolist() == [3, 4, 9, 10, 13]


CONTENT = b"a\tb\tc\n" * 1000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write({"/cut": CONTENT[:100], "/wrong": CONTENT.upper()}.get(self.path, CONTENT))

    def log_message(self, *_):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.delenv("CGJAX_DATA", raising=False)
    monkeypatch.setenv("CGJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield lambda path: Download(
            "set/a.tsv", f"http://127.0.0.1:{server.server_port}/{path}", hashlib.sha256(CONTENT).hexdigest()
        )
        server.shutdown()


def test_a_download_is_kept(served):
    assert fetch(served("good")) == CONTENT
    assert fetch(served("missing")) == CONTENT


@pytest.mark.parametrize(("path", "cause"), [("missing", "HTTP 404"), ("wrong", "wrong hash"), ("cut", "Error")])
def test_a_failed_download_leaves_nothing_and_says_what_to_do(served, tmp_path, path, cause):
    with pytest.raises(InputError, match=f"{cause}.*set CGJAX_DATA"):
        fetch(served(path))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("a.tsv", CONTENT, None),
        ("a.tsv", CONTENT.replace(b"\n", b"\r\n"), None),
        ("a.tsv.gz", gzip.compress(CONTENT), None),
        ("a.tsv", CONTENT[:-1], "is not the official"),
        ("a.tsv.gz", gzip.compress(CONTENT)[:-9], "damaged gzip"),
    ],
    ids=["plain", "crlf", "gzip", "short", "torn"],
)
def test_a_local_copy_is_checked(served, tmp_path, monkeypatch, name, content, error):
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / name).write_bytes(content)
    monkeypatch.setenv("CGJAX_DATA", str(tmp_path))
    if error is None:
        assert fetch(served("missing")) == CONTENT
    else:
        with pytest.raises(InputError, match=error):
            fetch(served("missing"))
