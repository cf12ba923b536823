"""Several processes on one grid: rivals, shards, joined hosts, merged stores and buckets. All on this machine."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import fsspec
import jax
import pytest
import yaml
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

import cgjax
from cganalysis.store import layout
from cgjax.execution import cluster, runner
from cgjax.execution.status import show, survey
from cgjax.planning.options import Options
from cgjax.store import claims
from cgjax.store.writer import StoreWriter
from tests.cgjax.execution.test_faults import OFTEN, crash_at, resumed
from tests.support.paths import ROOT
from tests.support.studies import assert_close, assert_identical, before_chunks, records

TEMPLATES = ROOT / "launch"
LONGER = "--set", "train.exposure=[5, 200]"


def status(study, out):
    return json.loads(study.command("status", out, "--json").stdout)


def test_two_launches_on_one_folder_share_the_jobs_and_train_each_once(study, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "SECONDS_BETWEEN_LOOKS", 0)
    study.whole  # noqa: B018
    both = threading.Barrier(2, timeout=60)
    with before_chunks(lambda group: group.update or both.wait()) as chunks, ThreadPoolExecutor(2) as pool:
        tables = list(pool.map(cgjax.run, [study.grid] * 2, [tmp_path] * 2))
    assert (len(chunks), [len(table) for table in tables]) == (5 + 4, [8, 8])
    assert_identical(tmp_path, study.whole)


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


def test_status_sees_a_launch_before_its_first_heartbeat_is_due(study, tmp_path):
    store = StoreWriter(tmp_path)
    with store.writing():
        assert "A launch is starting" in study.command("status", tmp_path).stdout
        store.worker.beat({"grid": "mine", "jobs": [], "seconds_left": 600})
        assert "About 10 min left" in study.command("status", tmp_path).stdout


def test_status_during_a_launch(study, tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "HEARTBEAT_SECONDS", 0)

    def look(group):
        while (group.updates, group.update) == (110, 50) and not seen:
            found = survey(tmp_path)
            seen.extend([found] * ([job["update"] for job in found["workers"][0]["jobs"]] == [50]))

    seen = []
    with before_chunks(look):
        study.launch(tmp_path)
    assert [seen[0][state] for state in ("runs", "done", "failed", "running", "waiting")] == [8, 2, 0, 2, 4]
    assert seen[0]["seconds_left"] >= 0
    with mock.patch("sys.stdout.write") as write:
        show(seen[0])
    assert "device 0: n_unique=20 exposure=22, 2 runs, training, update 50/110" in str(write.call_args_list)
    assert "Every run has ended" in study.command("status", tmp_path).stdout
    assert study.command("status", tmp_path / "runs").returncode == 2


def test_shards_with_stores_of_their_own_merge_into_the_whole(study, tmp_path):
    folders = [tmp_path / str(shard) for shard in range(3)]
    for shard, folder in enumerate(folders):
        assert "The other shards have" in study.launch(folder, "--shard", f"{shard}/3").stdout
    assert sorted(len(records(folder)) for folder in folders) == [2, 2, 4]
    done = study.command("merge", *folders, folders[0], "--out", tmp_path / "all")
    assert (done.returncode, "0 runs added, 2 there already" in done.stdout) == (0, True)
    assert_close(tmp_path / "all", study.whole)
    assert resumed(study, tmp_path / "all")[1] == []


def test_a_merge_unites_seeds_and_carries_unfinished_work(study, tmp_path):
    crash_at(study, tmp_path / "other", 75, *OFTEN, "--seeds", "3,4", "--keep-weights")
    out = shutil.copytree(study.whole, tmp_path / "out")
    assert study.command("merge", tmp_path / "other", "--out", out).returncode == 0
    grid = status(study, out)["grids"]["mine"]
    assert [grid[state] for state in ("runs", "done", "interrupted", "waiting")] == [16, 10, 2, 4]
    assert len(list(out.glob("weights/*/weights.safetensors"))) == 2
    assert resumed(study, out, "--seeds", "1,2,3,4")[1] == [(2, update) for update in (0, 13, 25, 50, 75, 100)]
    assert "is not a cgjax store" in study.command("merge", tmp_path, "--out", out).stderr


class Bucket(MemoryFileSystem):
    """Objects in memory, with no rename and no folder that holds nothing."""

    protocol, root_marker, store, pseudo_dirs = "gcs", "", {}, [""]

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("gs://").strip("/")

    def mv(self, *_, **__):
        raise AssertionError("a bucket cannot rename")


@pytest.fixture
def bucket(monkeypatch):
    """Every `gs://` path goes to `Bucket`, and no client for the real service is made."""
    objects = Bucket(skip_instance_cache=True)
    objects.store.clear()
    monkeypatch.setattr(fsspec, "get_filesystem_class", lambda _: Bucket)
    monkeypatch.setattr(backend._FileSystemSpecBackend, "_get_filesystem", lambda *_: objects)
    monkeypatch.setattr("etils.epath.gpath._is_tf_installed", lambda: False)
    return objects


def test_a_store_in_a_bucket_resumes_past_cut_uploads_and_merges_to_a_disk(study, bucket, tmp_path):
    out = "gs://bucket/out"
    crash_at(study, out, 75, *OFTEN)
    run = min(records(out))
    for cut in (*bucket.glob(f"{out}/checkpoints/*-75"), f"{out}/runs/{run}"):
        bucket.rm(f"{cut}/{layout.COMMIT}")
    assert [status(study, out)[state] for state in ("done", "interrupted")] == [1, 2]
    assert (2, 50) in resumed(study, out)[1]
    assert_close(out, study.whole)
    assert not bucket.find(f"{out}/checkpoints") + bucket.find(f"{out}/workers")
    assert study.command("merge", out, "--out", tmp_path).returncode == 0
    assert_identical(out, tmp_path)


def test_only_distributed_lets_jax_look_for_a_cluster(study, tmp_path):
    distributed = mock.Mock()
    with (
        mock.patch.multiple(jax.distributed, initialize=distributed.initialize, shutdown=distributed.shutdown),
        mock.patch.object(cluster, "JAX_SETTINGS", {}),
    ):
        study.launch(tmp_path, "--shard", "0/9")
        assert not distributed.initialize.called
        with cluster.joined(Options(hosts=2, host=1), "127.0.0.1:4321", StoreWriter(tmp_path).worker):
            given = distributed.initialize.call_args.kwargs
        assert (given["cluster_detection_method"], given["coordinator_bind_address"]) == (
            "deactivate",
            "127.0.0.1:4321",
        )
        distributed.initialize.side_effect = ValueError("coordinator_address should be defined.")
        assert "found no Slurm step" in study.launch(tmp_path, "--distributed", status=2).stderr
        assert distributed.initialize.call_args == mock.call(None)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def finish(*processes):
    try:
        printed = [process.communicate(timeout=600)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), "\n".join(printed)


def kill_in_training(process, out):
    """Once a run that it has claimed has a checkpoint."""
    while process.poll() is None:
        claimed = {run for worker in claims.live_workers(out) if worker["pid"] == process.pid for run in worker["runs"]}
        if claimed and any(claimed.intersection(each.runs) for each in StoreWriter(out).checkpoints.usable()):
            process.kill()
        time.sleep(0.05)
    assert (process.communicate()[0], process.returncode)[1] == -9


@pytest.mark.slow
def test_two_joined_hosts_of_two_devices_give_one_processs_results(study, tmp_path):
    address = free_address()
    finish(*(study.start(tmp_path, "--coordinator", address, "--shard", f"{i}/2", devices=2) for i in range(2)))
    assert_close(tmp_path, study.whole)
    places = {(record["layout"]["host"], record["layout"]["device"]) for record in records(tmp_path).values()}
    assert places == {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_a_joined_host_takes_over_from_one_that_dies(study, tmp_path):
    address, out = free_address(), tmp_path / "out"
    first, second = (study.start(out, *LONGER, *OFTEN, "--coordinator", address, f"--shard={i}/2") for i in range(2))
    try:
        kill_in_training(second, out)
    finally:
        finish(first)
    study.launch(tmp_path / "alone", *LONGER)
    assert_close(out, tmp_path / "alone")


@pytest.mark.slow
def test_three_workers_complete_the_grid_after_one_is_killed_and_launched_again(study, tmp_path):
    out = tmp_path / "out"
    first, *others = (study.start(out, *LONGER, *OFTEN, "--shard", f"{shard}/3") for shard in range(3))
    try:
        kill_in_training(first, out)
    finally:
        finish(*others)
    assert status(study, out)["interrupted"] > 0
    assert resumed(study, out, *LONGER, "--shard", "0/3")[1][0][1] > 0
    study.launch(tmp_path / "alone", *LONGER)
    assert_close(out, tmp_path / "alone")


@pytest.mark.slow
def test_a_launch_on_8_devices_follows_its_plan(study, tmp_path):
    arguments = "--set=select.n_unique=[5, 10, 20, 32]", "--set=train.exposure=40", "--num-seeds=5"
    plan = json.loads(study.launch(tmp_path, *arguments, "--dry-run", "--json", "--devices", 8).stdout)
    finish(study.start(tmp_path, *arguments, devices=8))
    trained = {}
    for record in records(tmp_path).values():
        lane = f"n_unique={record['n_unique']}", record["seed"]
        trained.setdefault((record["layout"]["job"], record["layout"]["device"]), set()).add(lane)
    planned = [({(lane["label"], lane["seed"]) for lane in job["lanes"]}, job["device"]) for job in plan["jobs"]]
    assert sorted(map(sorted, trained.values())) == sorted(sorted(lanes) for lanes, _ in planned)
    for device in range(8):
        first = next(lanes for lanes, place in planned if place == device)
        assert first in [lanes for (_, place), lanes in trained.items() if place == device]


def test_the_shell_templates_pass_shellcheck():
    shellcheck = shutil.which("shellcheck") or Path(sys.executable).with_name("shellcheck")
    scripts = [*TEMPLATES.glob("*.sh"), *TEMPLATES.glob("*.sbatch")]
    done = subprocess.run([shellcheck, *scripts], capture_output=True, text=True)
    assert (len(scripts), done.stdout, done.returncode) == (3, "", 0)


@pytest.mark.slow
def test_the_kubernetes_job_fits_the_schema_and_its_arguments_the_command(study, tmp_path):
    import kubernetes_validate

    job = yaml.safe_load((TEMPLATES / "kubernetes-job.yaml").read_text())
    kubernetes_validate.validate(job, "1.33", strict=True)
    *_, flag, shard = job["spec"]["template"]["spec"]["containers"][0]["args"]
    printed = study.launch(tmp_path, "--dry-run", flag, shard.replace("$(SHARD)", "1")).stdout
    assert f"in shard 1/{job['spec']['completions']}" in printed
