"""Processes that claim runs in one store."""

import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from cgjax.store import claims
from cgjax.store.writer import StoreWriter


def test_of_rivals_for_a_run_at_most_one_gets_it_and_one_copy_is_stored(tmp_path):
    stores = [StoreWriter(tmp_path) for _ in range(4)]

    def write(folder, content):
        folder.mkdir()
        (folder / "file").write_text(content)

    with ThreadPoolExecutor(4) as pool:
        for run in map(str, range(8)):
            assert sum(pool.map(lambda store, run=run: store.worker.claim([run]), stores)) <= 1
    ready = threading.Barrier(2, timeout=60)
    with ThreadPoolExecutor(2) as pool:
        for done in [
            pool.submit(store.publish, "runs", "a", lambda folder, text=text: (write(folder, text), ready.wait()))
            for store, text in zip(stores, "xy", strict=False)
        ]:
            done.result()
    first = (tmp_path / "runs" / "a" / "file").read_text()
    stores[2].publish("runs", "a", lambda folder: write(folder, "z"))
    assert (tmp_path / "runs" / "a" / "file").read_text() == first


def test_a_claim_ends_with_its_process_or_on_another_host_with_its_lease(tmp_path):
    script = "import sys; from cgjax.store.writer import StoreWriter; "
    script += "StoreWriter(sys.argv[1]).worker.claim(['a']); print(); input()"
    worker = StoreWriter(tmp_path).worker
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        assert not worker.claim(["a"])
        process.kill()
    assert worker.held() == set()
    with mock.patch.object(socket, "gethostname", return_value="elsewhere"):
        assert worker.held() == {"a"}
        with mock.patch.object(time, "time", return_value=time.time() + claims.LEASE_SECONDS):
            assert worker.claim(["a"])
