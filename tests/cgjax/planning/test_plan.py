"""How runs are cut into jobs and dealt out to hosts and devices. Nothing is trained."""

import json
import random
import re
from collections import Counter
from dataclasses import replace
from itertools import combinations, product

import pytest

from cgjax.commands.terminal import launch_summary
from cgjax.config import grid
from cgjax.engine.compiling import compiled_bytes
from cgjax.engine.mesh import MeshShape
from cgjax.execution.training import TaskCache
from cgjax.planning.device_kinds import named
from cgjax.planning.options import Options
from cgjax.planning.plan import Plan
from cgjax.planning.prepare import prepare
from cgjax.planning.schedule import schedule
from cgjax.planning.timetable import book, makespan
from cgjax.store.writer import StoreWriter
from tests.support.builders import trained


def plan_of(study, *settings, seeds=5, **options):
    loaded = grid.load(str(study.grid), overrides=settings, num_seeds=seeds)
    return Plan.of(loaded, prepare(loaded), StoreWriter(study.folder / "nothing"), Options(**options))


def widths(plan):
    return sorted((len(job.lanes) for job in plan.jobs), reverse=True)


@pytest.mark.parametrize(("fit", "expected"), [(9, [5]), (2.9, [2, 2, 1]), (0.5, [1] * 5)])
def test_seeds_run_in_the_widest_jobs_that_fit(study, fit, expected):
    plan = plan_of(study, "select.n_unique=10", "train.updates=9")
    shared, with_one = plan.cells[0].prepared.workload.resident_bytes, plan.cells[0].job_bytes(1)
    hardware = replace(plan.hardware, memory=int(shared + fit * (with_one - shared)))
    limited = replace(plan, hardware=hardware, cells=[replace(plan.cells[0], hardware=hardware)])
    assert widths(limited) == expected
    new_warnings = set(launch_summary.warnings(limited)) - set(launch_summary.warnings(plan))
    assert any("memory" in warning for warning in new_warnings) == (fit < 1)


def test_one_long_example_makes_a_cpu_pay_for_long_rows(tmp_path):
    def update_seconds(longest, kind):
        rows = [f"a{number} b c\tA B C" for number in range(2000)] + [f"a\t{'A ' * longest}"]
        (tmp_path / "train.tsv").write_text("\n".join(rows))
        (tmp_path / "eval.tsv").write_text("b c\tB C")
        data = {"train": str(tmp_path / "train.tsv"), "eval": str(tmp_path / "eval.tsv")}
        loaded = grid.load("mine", table={"data": data, "model": {"name": "tiny"}, "train": {"updates": 1}})
        (cell,) = Plan.of(loaded, prepare(loaded), StoreWriter(tmp_path / "store"), Options(device_kind=kind)).cells
        return cell.update_seconds(lanes=1000)

    assert update_seconds(400, None) > 2 * update_seconds(3, None)
    assert update_seconds(400, named("h200")) < 1.2 * update_seconds(3, named("h200"))


def test_a_cell_that_sets_nothing_is_labelled_by_its_name(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        'data.name = "scan"\nmodel.name = "tiny"\ntrain.updates = 1\nselect.n_unique = 9\n'
        "[cells.plain]\n[cells.repeated]\nselect.budget = 20"
    )
    assert [cell.label for cell in prepare(grid.load(str(path)))] == ["plain", "budget=20"]


def test_a_label_has_no_key_that_its_strategy_ignores(tmp_path):
    (path := tmp_path / "mine.toml").write_text(
        'data.name = "scan"\nmodel.name = "tiny"\ntrain.updates = 1\nselect.n_unique = 9\n'
        '[cells.a]\n[cells.b]\nselect = { strategy = "greedy", cover = "pool" }'
    )
    assert [cell.label for cell in prepare(grid.load(str(path)))] == ["strategy=random", "strategy=greedy cover=pool"]


@pytest.mark.slow
def test_the_memory_estimate_covers_the_compiled_program(tmp_path, monkeypatch):
    loaded = grid.load("quickstart", overrides=["select.n_unique=100"], num_seeds=1)
    (cell,) = Plan.of(loaded, prepare(loaded), StoreWriter(tmp_path)).cells
    task = TaskCache(cell.hardware).get(cell)
    found = []
    monkeypatch.setattr("cgjax.engine.block.compiled_bytes", lambda *call: found.append(compiled_bytes(*call)) or 0)
    trained(task, [1], batch_size=16, chunk=cell.chunk(1), updates=1)
    assert 1 <= cell.job_bytes(1) / found[0] < 2.5


def test_cells_that_turn_out_equal_unite_their_seeds(tmp_path):
    (tmp_path / "a.toml").write_text('data.name = "scan"\nmodel.name = "tiny"\ntrain.updates = 1\nseeds = [1, 2]')
    same = (tmp_path / "a.toml").read_text().replace("[1, 2]", "[2, 3]")
    (tmp_path / "b.toml").write_text(f'include = ["a.toml"]\nselect.n_unique = 16728\n{same}')
    loaded = grid.load(str(tmp_path / "b.toml"))
    plan = Plan.of(loaded, prepare(loaded), StoreWriter(tmp_path / "nothing"))
    assert (len(loaded.cells), sorted(run.seed for run in plan.runs)) == (2, [1, 2, 3])


def test_cells_of_one_length_join_and_cells_of_other_programs_do_not(study):
    settings = "train.updates=50", "train.learning_rate=[1e-3, 2e-3]"
    assert widths(plan_of(study, *settings, seeds=2)) == [8]
    assert widths(plan_of(study, *settings, "train.dropout=[0.0, 0.1]", seeds=1)) == [4, 4]
    assert widths(plan_of(study, *settings, seeds=2, runs_per_program=3)) == [3, 3, 2]


@pytest.mark.parametrize(
    ("setting", "trained"), [("train.clip=1.0", 55 + 110), ("train.schedule=linear", 203), ("train.patience=1", 203)]
)
def test_a_run_shares_a_longer_one_only_if_it_is_an_exact_prefix(study, setting, trained):
    totals = plan_of(study, setting, seeds=1).totals
    assert (totals["updates"], totals["updates_left"]) == (13 + 25 + 55 + 110, trained)


def test_five_seeds_of_several_cells_fill_four_and_eight_devices(study):
    for devices in (4, 8):
        totals = plan_of(study, "select.n_unique=[5, 10, 20, 32]", "train.exposure=4000", devices=devices).totals
        loads = Counter()
        for job in totals["jobs"]:
            loads.update(dict.fromkeys(job["devices"], job["updates"] * -(-len(job["lanes"]) // len(job["devices"]))))
        assert totals["utilisation"] == pytest.approx(loads.total() / devices / max(loads.values()), abs=0.005)
        assert (totals["utilisation"] > 0.9, totals["longest_runs"]) == (True, [])


def test_the_plan_names_the_runs_that_keep_devices_idle(study, tmp_path):
    arguments = "--dry-run", "--hosts", 2, "--devices", 4, "--set", "select.n_unique=[1, 30]"
    totals = json.loads(study.launch(tmp_path, *arguments, "--json").stdout)
    assert totals["longest_runs"] == [{"label": "n_unique=30 exposure=22", "runs": 2, "updates": 165}]
    assert totals["device_hours"] == pytest.approx(8 * totals["estimated_seconds"] / 3600, abs=0.002)
    shown = study.launch(tmp_path, *arguments).stdout
    assert f"{totals['utilisation']:.1%}" in shown
    assert re.search(r"n_unique=30 exposure=22\D+2\D+165\b", shown)
    assert not list(tmp_path.iterdir())


def test_a_cell_of_100_seeds_is_one_program_unless_its_runs_may_stop_early(study):
    settings = "select.n_unique=10", "train.updates=9"
    (job,) = plan_of(study, *settings, seeds=100, devices=8).jobs
    assert (len(job.lanes), job.mesh, job.lanes_per_device) == (100, (8, 1), 13)
    assert widths(plan_of(study, *settings, "train.patience=2", seeds=100, devices=8)) == [13] * 4 + [12] * 4


def on_hardware(plan, **changes):
    hardware = replace(plan.hardware, **changes)
    return replace(plan, hardware=hardware, cells=[replace(cell, hardware=hardware) for cell in plan.cells])


def test_a_run_gets_as_many_devices_as_it_needs_to_fit(study):
    plan = plan_of(study, "select.n_unique=10", "train.updates=9", seeds=2, devices=8, device_kind=named("h100"))
    assert {job.mesh.per_run for job in plan.jobs} == {1}
    limited = on_hardware(plan, memory=plan.cells[0].job_bytes(1, MeshShape(1, 4)))
    assert [job.mesh for job in limited.jobs] == [(2, 4)]
    assert limited.totals["memory_bytes"] <= limited.hardware.memory


def test_every_devices_checkpoint_fits_in_the_hosts_memory_at_once(study):
    plan = plan_of(study, "select.n_unique=10", "train.updates=9", seeds=64, devices=4, device_kind=named("h100"))
    one_run = 2 * 3 * 4 * plan.cells[0].prepared.workload.arch.parameters
    assert plan.totals["host_memory_bytes"] == 64 * one_run
    assert on_hardware(plan, host_memory=9 * one_run).totals["host_memory_bytes"] == 8 * one_run
    assert any("host's memory" in note for note in launch_summary.warnings(on_hardware(plan, host_memory=one_run / 2)))


@pytest.mark.parametrize("seed", range(8))
def test_hosts_shares_cover_the_grid_once_whatever_their_devices_and_stores(study, seed):
    chance = random.Random(seed)
    sweeps = f"select.n_unique={chance.sample(range(1, 33), 3)}", f"train.exposure={chance.sample(range(900), 3)}"
    schedule_name = chance.choice(["constant", "linear"])
    runs = plan_of(study, *sweeps, f"train.schedule={schedule_name}", seeds=chance.randint(1, 9)).runs
    hosts, pending = chance.randint(1, 7), set(chance.sample(runs, len(runs) // 2))
    full = [[run for job in jobs for run in job.runs] for jobs in schedule(runs, set(runs), [], hosts, 1)]
    assert Counter(run for share in full for run in share) == Counter(runs)
    devices = chance.randint(2, 8)
    for share, jobs in zip(full, schedule(runs, pending, [], hosts, devices, chance.choice([None, 2])), strict=True):
        for first, second in combinations(book(jobs, devices), 2):
            assert len(second.devices) == second.job.mesh.size
            assert first.end <= second.start or set(first.devices).isdisjoint(second.devices)
        assert Counter(run for job in jobs for run in job.runs) == Counter(pending.intersection(share))
        assert all(len({tuple(run.updates for run in lane) for lane in job.lanes}) == 1 for job in jobs)


def test_a_schedule_is_near_the_best_that_a_search_finds(study):
    plan = plan_of(study, "select.n_unique=[7, 12, 20, 31]", "train.exposure=400", seeds=2, devices=3)
    costs = [job.seconds / job.lanes_per_device for job in plan.jobs for _ in job.lanes]
    best = min(
        max(sum(cost for cost, at in zip(costs, places, strict=True) if at == device) for device in range(3))
        for places in product(range(3), repeat=len(costs))
    )
    assert makespan(plan.timetable[0]) < best / 0.95


@pytest.mark.real_data
def test_e5_fills_4_and_8_devices_and_names_what_bounds_32(tmp_path):
    loaded = grid.load("e5")
    cells = prepare(loaded)
    totals = {n: Plan.of(loaded, cells, StoreWriter(tmp_path), Options(devices=n)).totals for n in (1, 4, 8)}
    assert [totals[1][key] for key in ("cells", "runs", "updates_left")] == [36, 180, 15_300_000]
    assert totals[1]["example_passes"] == pytest.approx(646.5e6, rel=1e-6)
    assert min(totals[4]["utilisation"], totals[8]["utilisation"]) >= 0.9
    unshared = Options(devices=32, devices_per_run=1, device_kind=named("h100"))
    longest = Plan.of(loaded, cells, StoreWriter(tmp_path), unshared).totals["longest_runs"]
    assert [(cell["runs"], cell["updates"]) for cell in longest] == [(5, 800_000)] * 2
    assert any("--scale cpu" in note for note in launch_summary.warnings(Plan.of(loaded, cells, StoreWriter(tmp_path))))


@pytest.mark.real_data
def test_e5_shares_runs_only_where_that_ends_sooner(tmp_path):
    cells = prepare(loaded := grid.load("e5"))

    def planned(hosts, devices, **options):
        machines = Options(hosts=hosts, devices=devices, device_kind=named("h100"), **options)
        return Plan.of(loaded, cells, StoreWriter(tmp_path), machines).totals

    gains = {}
    for layout in [(1, 1), (1, 4), (1, 8), (2, 8), (3, 3), (4, 8), (8, 8)]:
        chosen, unshared = planned(*layout), planned(*layout, devices_per_run=1)
        gains[layout] = unshared["estimated_seconds"] / chosen["estimated_seconds"]
    assert (min(gains.values()), gains[1, 8]) == (1, 1)
    assert gains[4, 8] >= 1.4
