"""Plans for hardware that is not here: its precision, its chunks, its memory and its time."""

import json
import re
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from cgjax.config import grid
from cgjax.planning import time_model
from cgjax.planning.cell_plan import CellPlan
from cgjax.planning.device_kinds import KINDS, named
from cgjax.planning.hardware import Hardware
from cgjax.planning.options import Options
from cgjax.planning.plan import Plan
from cgjax.planning.prepare import prepare
from cgjax.store.writer import StoreWriter
from tests.support.paths import ROOT
from tests.support.studies import before_chunks


def device(platform, kind="a new device", **attributes):
    return SimpleNamespace(platform=platform, device_kind=kind, **attributes)


def planned(study, out, *arguments):
    return json.loads(study.launch(out, "--dry-run", "--json", *arguments).stdout)


@pytest.mark.parametrize(
    ("capabilities", "expected"),
    [
        (["8.0", "8.9", "9.0", "10.0", "12.0", "gfx908", "gfx90a:sramecc+:xnack-", "gfx942", "gfx1100"], "bf16"),
        (["6.1", "7.0", "7.5", "gfx900", "gfx906", "gfx1030", "", None], "fp32"),
    ],
)
def test_auto_is_bf16_only_on_a_gpu_that_has_it(capabilities, expected):
    for capability in capabilities:
        hardware = Hardware((device("gpu", compute_capability=capability),), 0)
        assert [hardware.precision(setting) for setting in ("auto", "bf16", "fp32")] == [expected, "bf16", "fp32"]


def test_auto_without_a_compute_capability_and_on_mixed_gpus():
    devices = [device("tpu"), device("gpu", "NVIDIA L4"), device("gpu", "Tesla T4"), device("gpu"), device("cpu")]
    assert [Hardware((each,), 0).precision("auto") for each in devices] == ["bf16"] * 2 + ["fp32"] * 3
    assert Hardware((named("a100"), named("v100")), 0).precision("auto") == "fp32"


def test_every_kind_is_found_by_its_names_and_has_the_precision_of_its_data_sheet():
    for kind in KINDS:
        assert named(kind.name) == named(kind.name.upper()) == named(kind.device_kind) == kind
        assert Hardware.planned(kind, None).precision("auto") == ("bf16" if kind.bf16_rate else "fp32")
    spellings = {"A100": "a100-80gb", "a100_40": "a100-40gb", "v5e": "tpu-v5e", "RTX 4090": "rtx4090"}
    spellings |= {"tpu7x": "tpu-v7x", "v7x": "tpu-v7x"}
    assert {spelling: named(spelling).name for spelling in spellings} == spellings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--dry-run", "--device-kind", "h1000"], "b200, h200, h100"),
        (["--device-kind", "h100"], "--dry-run"),
    ],
)
def test_a_bad_device_kind_is_refused_before_jax_loads(arguments, message):
    command = [sys.executable, "-X", "importtime", "-m", "cgjax.launch", "--grid", "smoke", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert message in done.stderr.splitlines()[-1]
    assert not re.search(r"\| +jax$", done.stderr, re.MULTILINE)


def test_a_plan_for_a_device_kind_looks_at_no_device_here(study, tmp_path, monkeypatch):
    monkeypatch.delattr(Hardware, "detect")
    monkeypatch.delattr(Hardware, "matmul_rate")
    long = "--set", "train.exposure=40000"
    one, four = (planned(study, tmp_path, *long, "--device-kind", "H100", *more) for more in ([], ["--devices", 4]))
    assert (one["devices"], four["devices"]) == ("1 x NVIDIA H100 80GB HBM3", "4 x NVIDIA H100 80GB HBM3")
    assert (one["precision"], one["estimate_basis"]) == (["bf16"], "data sheet")
    assert one["usable_memory_bytes"] == pytest.approx(0.95 * 0.75 * 81_559 * 2**20)
    assert 0 < four["estimated_seconds"] < one["estimated_seconds"]
    shown = study.launch(tmp_path, "--dry-run", "--device-kind", "h100").stdout
    assert one["estimate_basis"] in shown
    assert "3 microseconds" in shown


def test_runs_are_done_only_for_a_device_that_would_give_them_the_same_ids(study):
    done = {kind: planned(study, study.whole, "--device-kind", kind)["runs_done"] for kind in ("t4", "l4")}
    assert done == {"t4": 8, "l4": 0}


def test_devices_without_a_kind_on_a_cpu_points_to_device_kind(study, tmp_path):
    done = study.launch(tmp_path, "--dry-run", "--json", "--devices", 8)
    assert "--device-kind" in done.stderr
    assert json.loads(done.stdout)["estimate_basis"] == "local timing"


def test_a_launch_gives_each_program_the_chunk_for_its_lanes(study, tmp_path, monkeypatch):
    monkeypatch.setattr(CellPlan, "chunk", lambda _, lanes, mesh: 25 if lanes == 2 else 1)
    seen = set()
    with before_chunks(lambda group: seen.add((len(group.lanes), group.chunk))):
        study.launch(tmp_path, "--set", "train.exposure=22")
    assert seen == {(2, 25)}


def test_a_chunk_grows_with_the_devices_and_shrinks_with_the_lanes():
    prepared = SimpleNamespace(workload=SimpleNamespace(update=time_model.MEASURED.work))
    one, eight = (CellPlan(prepared, Hardware.planned(named("h100"), count)) for count in (1, 8))
    assert [one.chunk(5), one.chunk(1), eight.chunk(5), eight.chunk(1)] == [1, 5, 5, 25]


def test_the_capacity_is_the_most_lanes_that_fit(study):
    cell = CellPlan(prepare(grid.load(str(study.grid)))[0], Hardware.planned(named("t4"), 1))
    cell = replace(cell, hardware=replace(cell.hardware, memory=cell.job_bytes(37) + 1))
    assert cell.capacity() == 37


@pytest.mark.real_data
def test_the_estimate_for_an_h200_is_the_measurement(tmp_path):
    loaded = grid.load("e5", overrides=["data.pool=easy", "select.n_unique=500"])
    cells = prepare(loaded)
    h200, h100 = (
        Plan.of(loaded, cells, StoreWriter(tmp_path), Options(device_kind=named(n))) for n in ("h200", "h100")
    )
    update = cells[0].workload.update
    assert h200.cells[0].seconds(update) == pytest.approx(3.0e-3, rel=0.01)
    assert h100.cells[0].seconds(update) == pytest.approx(1.1e-3 + 1.9e-3 * 4800 / 3350, rel=0.01)
    assert (h200.estimate_basis, h100.estimate_basis) == ("measurement", "data sheet")


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["e4", "e5", "tier3"])
def test_the_manuals_costs_are_those_of_a_dry_run_for_an_h200(name, tmp_path):
    manual = (ROOT / "docs" / "clusters.md").read_text()
    basis, hours = re.search(rf"^\| ([a-z ]+) \|.*`{name}` ([\d.]+)", manual, re.MULTILINE).groups()
    loaded = grid.load(name)
    totals = Plan.of(loaded, prepare(loaded), StoreWriter(tmp_path), Options(device_kind=named("h200"))).totals
    assert (totals["device_hours"], totals["estimate_basis"]) == (pytest.approx(float(hours), rel=0.05), basis)
