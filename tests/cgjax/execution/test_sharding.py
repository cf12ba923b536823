"""Whole launches on several simulated devices."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.support.builders import compilations
from tests.support.studies import OFTEN, assert_close, crash_at, records, resumed


def meshes(out):
    return {(record["layout"]["devices"], record["layout"]["devices_per_run"]) for record in records(out).values()}


def test_a_cells_seeds_are_one_program_on_all_devices_and_so_compile_once(study, tmp_path):
    """On a TPU, as on these devices, a program that is compiled for one device does not serve another."""
    study.devices = 3
    with compilations() as compiled:
        study.launch(tmp_path, "--num-seeds", 5, "--set", "select.n_unique=10", "--set", "train.exposure=5")
    assert (len(records(tmp_path)), meshes(tmp_path), compiled.count("jit(TrainSteps)")) == (5, {(3, 1)}, 1)


@pytest.mark.slow
def test_a_launch_that_dies_on_one_mesh_resumes_on_another_with_the_same_runs_and_weights(study, tmp_path):
    study.launch(plain := tmp_path / "plain", "--keep-weights")
    study.devices, out = 2, tmp_path / "out"
    crash_at(study, out, 75, *OFTEN, "--devices-per-run", 2, "--keep-weights")
    study.devices = 8
    _, chunks = resumed(study, out, "--devices-per-run", 4, "--keep-weights")
    assert min(update for _, update in chunks if update > 50) == 75
    assert {per_run for _, per_run in meshes(out)} == {2, 4}
    assert_close(out, plain)
    files = list(plain.glob("weights/*/*.safetensors"))
    assert len(files) == 8
    for file in files:
        found = load_file(out / file.relative_to(plain))
        for name, expected in load_file(file).items():
            np.testing.assert_allclose(found[name], expected, atol=1e-4)


def test_the_dry_run_shows_the_meshes_and_too_many_devices_are_refused(study, tmp_path):
    planning = "--dry-run", "--device-kind", "h100", "--devices", 4, "--devices-per-run"
    jobs = json.loads(study.launch(tmp_path, *planning, 2, "--json").stdout)["jobs"]
    assert {job["devices_per_run"] for job in jobs} == {2}
    assert {device for job in jobs for device in job["devices"]} == {0, 1, 2, 3}
    assert "devices a run" in study.launch(tmp_path, *planning, 2).stdout
    assert "4 x" in study.launch(tmp_path, *planning, 5, status=2).stderr
    assert "1 x cpu" in study.launch(tmp_path / "out", "--devices-per-run", 2, status=2).stderr
    assert not list(tmp_path.iterdir())
