"""Several processes on one grid: rivals, shards and joined hosts. All are on this machine."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import jax
import pytest

import cgjax
from cgjax.execution import cluster, runner
from cgjax.planning.options import Options
from cgjax.store import claims
from cgjax.store.writer import StoreWriter
from tests.support.studies import (
    OFTEN,
    assert_close,
    assert_identical,
    before_chunks,
    free_address,
    records,
    resumed,
    status,
)

LONGER = "--set", "train.exposure=[5, 200]"


def test_two_launches_on_one_folder_share_the_jobs_and_train_each_once(study, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "POLL_SECONDS", 0)
    study.whole  # noqa: B018
    both = threading.Barrier(2, timeout=60)
    with before_chunks(lambda group: group.update or both.wait()) as chunks, ThreadPoolExecutor(2) as pool:
        tables = list(pool.map(cgjax.run, [study.grid] * 2, [tmp_path] * 2))
    assert (len(chunks), [len(table) for table in tables]) == (5 + 4, [8, 8])
    assert_identical(tmp_path, study.whole)


def test_only_distributed_lets_jax_look_for_a_cluster(study, tmp_path):
    distributed = mock.Mock()
    with (
        mock.patch.multiple(jax.distributed, initialize=distributed.initialize, shutdown=distributed.shutdown),
        mock.patch.object(cluster, "_configure"),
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
        assert "--coordinator" in study.launch(tmp_path, "--distributed", status=2).stderr
        assert distributed.initialize.call_args == mock.call(None, local_device_ids=None)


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
    layouts = [record["layout"] for record in records(tmp_path).values()]
    places = {(each["host"], each["device"] + more) for each in layouts for more in range(each["devices"])}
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
    busy = set()
    for (lanes, device), job in zip(planned, plan["jobs"], strict=True):
        if not busy.isdisjoint(job["devices"]):
            break  # A job that has to wait takes whichever devices come free first.
        busy.update(job["devices"])
        assert lanes in [found for (_, place), found in trained.items() if place == device]
