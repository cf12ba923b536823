"""Downloads from a loopback server, and the choice between an official release and its stand-in."""

import gzip
import hashlib
import io
import socket
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from cgjax.data import cfq_files, cogs, gscan, recogs, scan
from cgjax.data.downloads import UNOFFICIAL, Download, fetch
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError
from tests.support.benchmark_files import CFQ_FILES, gscan_entry, gscan_text, tar_of

CONTENT = b"a\tb\tc\n" * 1000
COGS_ROW = b"Emma ran .\trun . agent ( x _ 1 , Emma )\tin_distribution\n"


def sha256(content):
    return hashlib.sha256(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        length, content = self.server.files.get(self.path, (0, b""))
        self.send_response(200 if length else 404)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serves `sent` where `content` is expected. CGJAX_DATA is unset, and the cache is empty."""
    monkeypatch.delenv("CGJAX_DATA", raising=False)
    monkeypatch.setenv("CGJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(content=CONTENT, name="set/a.tsv", sent=None):
        server.files[f"/{name}"] = len(content) * (sent != b""), content if sent is None else sent
        return Download(name, f"http://127.0.0.1:{server.server_port}/{name}", sha256(content))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield publish
        server.shutdown()


@pytest.fixture
def supply(tmp_path, monkeypatch):
    """Puts a file in CGJAX_DATA."""

    def supply(name, content):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_bytes(content)
        monkeypatch.setenv("CGJAX_DATA", str(tmp_path / "data"))

    return supply


def left_behind(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_download_is_kept(publish):
    assert fetch(publish()) == CONTENT
    assert fetch(publish(sent=b"")) == CONTENT


def test_a_git_blob_hash_is_checked(publish):
    blob = "ce013625030ba8dba906f756967f9e9ca394464a"  # echo hello | git hash-object --stdin
    with pytest.raises(InputError, match="hash"):
        fetch(publish(b"hullo\n")._replace(digest=blob))
    assert fetch(publish(b"hello\n")._replace(digest=blob)) == b"hello\n"


@pytest.mark.parametrize(
    ("sent", "cause"),
    [(b"", "HTTP 404"), (CONTENT.upper(), "hash"), (CONTENT[:100], "Error")],
    ids=["missing", "wrong", "cut"],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(publish, tmp_path, sent, cause):
    with pytest.raises(InputError, match=f"{cause}.*DIR/set/a.tsv .*CGJAX_DATA"):
        fetch(publish(sent=sent))
    assert not left_behind(tmp_path)


def test_no_network(publish, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"ConnectionError.*CGJAX_DATA"):
            fetch(publish()._replace(url=f"http://127.0.0.1:{deaf.getsockname()[1]}/a"))
    assert not left_behind(tmp_path)


def test_ctrl_c_during_a_download_leaves_nothing(publish, tmp_path, monkeypatch):
    def interrupted(*_, **__):
        yield CONTENT[:100]
        assert left_behind(tmp_path)
        raise KeyboardInterrupt

    monkeypatch.setattr("requests.Response.iter_content", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fetch(publish())
    assert not left_behind(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("a.tsv", CONTENT, None),
        ("a.tsv", CONTENT.replace(b"\n", b"\r\n"), None),
        ("a.tsv.gz", gzip.compress(CONTENT), None),
        ("a.tsv", CONTENT[:-1], "a.tsv .*hash"),
        ("a.tsv.gz", gzip.compress(CONTENT)[:-9], "a.tsv.gz"),
    ],
    ids=["plain", "crlf", "gzip", "short", "torn"],
)
def test_a_local_copy_is_checked(publish, supply, name, content, error):
    supply(f"set/{name}", content)
    if error is None:
        assert fetch(publish(sent=b"")) == CONTENT
    else:
        with pytest.raises(InputError, match=error):
            fetch(publish(sent=b""))


def test_gscan_is_official_unless_only_a_sample_is_at_hand(publish, supply, monkeypatch):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("compositional_splits/dataset.txt", gscan_text())
    monkeypatch.setattr(gscan, "COMPOSITIONAL", publish(packed.getvalue(), gscan.COMPOSITIONAL.name))

    def found(**keys):
        dataset = load(Data(name="gscan", **keys))
        return len(dataset.pool), dataset.benchmark.note

    supply(gscan.SAMPLE, gscan_text(train=[gscan_entry()]).encode())
    sample = (1, UNOFFICIAL)
    assert [found(), found(official=True), found(), found(official=False)] == [sample, (2, ""), (2, ""), sample]
    supply(gscan.COMPOSITIONAL.name, packed.getvalue() + b"\0")
    with pytest.raises(InputError, match=r"compositional_splits\.zip .*hash"):
        found()


def test_cfq_is_downloaded_and_read_from_its_archive(publish, monkeypatch):
    monkeypatch.setattr(cfq_files, "ARCHIVE", publish(tar_of("cfq", CFQ_FILES), cfq_files.ARCHIVE.name))
    mcd1, random = load(Data(name="cfq")), load(Data(name="cfq", split="random"))
    assert [example.line for example in mcd1.splits["train"] + mcd1.splits["gen"]] == [2, 1, 3]
    assert (random.splits["train"][0].source, random.benchmark.note) == ("Did M1 edit M0", "")
    with pytest.raises(InputError, match=r"splits/mcd2\.json"):
        load(Data(name="cfq", split="mcd2"))


def test_scans_mcd_indices_count_lines_of_the_official_tasks(publish, monkeypatch):
    tasks = b"IN: run twice OUT: I_RUN I_RUN\nIN: look OUT: I_LOOK\nIN: walk OUT: I_WALK\nIN: jump OUT: I_JUMP\n"
    index = tar_of("scan-splits", {"mcd2.json": {"trainIdxs": [0, 2], "devIdxs": [1], "testIdxs": [3]}})
    monkeypatch.setattr(scan, "TASKS", publish(tasks, scan.TASKS.name))
    monkeypatch.setattr(scan, "MCD_INDEX", publish(index, scan.MCD_INDEX.name))
    splits = load(Data(name="scan", split="mcd2")).splits
    assert {name: [row.source for row in rows] for name, rows in splits.items()} == {
        "train": ["walk", "run twice"],
        "gen": ["jump"],
    }


def test_recogs_is_official_unless_only_cogs_is_at_hand(publish, supply, monkeypatch):
    official = b"Emma ran .\tEmma ( 7 ) ; run ( 3 ) AND agent ( 3 , 7 )\tofficial\n"
    files = {split: publish(COGS_ROW, f"cogs/{split}.tsv") for split in ("train", "gen")}
    monkeypatch.setattr(cogs, "FILES", files)
    monkeypatch.setattr(recogs, "URL", files["gen"].url.removesuffix("/cogs/gen.tsv"))
    monkeypatch.setitem(recogs.DIGESTS, "v2", dict.fromkeys(files, sha256(official)))

    def found(**keys):
        dataset = load(Data(name="recogs", variant="v2", **keys))
        return dataset.splits["gen"][0].category, dataset.benchmark.note

    with pytest.raises(InputError, match=r"HTTP 404.*data\.official = false"):
        found()
    for file in files.values():
        supply(file.name, COGS_ROW)
    category, note = found()
    assert (category, "COGS" in note) == ("in_distribution", True)
    for split in files:
        publish(official, f"recogs_v2/{split}.tsv")
    assert found(official=True) == found() == ("official", "")
