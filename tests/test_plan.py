"""How runs are grouped to fit in memory, and what the launch does when they do not."""

from dataclasses import replace

import jax
import pytest

from cgjax.engine.update import Advance, Step
from cgjax.errors import InputError
from cgjax.store.writer import Store, run_id
from cgjax.study import display, grid, runner
from cgjax.study.hardware import Hardware
from cgjax.study.plan import Plan
from cgjax.study.prepare import prepare
from cgjax.study.progress import Progress
from tests.builders import make_group


@pytest.fixture
def plan(tmp_path):
    loaded = grid.load("quickstart", overrides=["select.n_unique=100"])
    return Plan.of(loaded, prepare(loaded), Store(tmp_path))


def on(plan, runs_that_fit, devices=1):
    hardware = Hardware(tuple(jax.devices("cpu")[:devices]), int(runs_that_fit * plan.cells[0].run_bytes))
    return replace(plan, hardware=hardware, cells=[replace(cell, hardware=hardware) for cell in plan.cells])


@pytest.mark.parametrize(
    ("fit", "devices", "sizes"), [(9, 1, [5]), (2.9, 1, [2, 2, 1]), (2, 2, [4, 1]), (0.5, 1, [1] * 5)]
)
def test_seeds_run_in_the_largest_groups_that_fit(plan, fit, devices, sizes):
    limited = on(plan, fit, devices)
    assert limited.cells[0].group_sizes == sizes
    assert any("Even one run" in warning for warning in display.warnings(limited)) == (fit < 1)


def test_the_memory_estimate_covers_the_compiled_program(plan):
    cell = plan.cells[0]
    task = runner.Tasks(plan.hardware).of(cell)
    group = make_group(task, [1], batch_size=16)
    examples = group._orders[0].batches(0, cell.chunk)[None]
    counts = examples[..., 0]
    steps = Step(task.collate(examples), counts, counts / 1.0, counts > 0)
    program = group.placement.compile(Advance(task), donate=True)
    memory = program.lower(task.data, group.state, group._constants, steps).compile().memory_analysis()
    assert 1 <= cell.run_bytes / (memory.temp_size_in_bytes + memory.alias_size_in_bytes) < 2.5


def test_running_out_of_memory_retries_with_fewer_runs(plan, monkeypatch):
    groups = []

    def run_group(plan, cell, task, seeds, *_):
        if len(seeds) > 3:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        groups.append(seeds)
        for seed in seeds:
            (plan.store.folder / "runs" / run_id(cell.identity, seed)).mkdir(parents=True)

    monkeypatch.setattr(runner, "_run_group", run_group)
    runner.run(plan, Progress(plan, display.make_console()), 600)
    assert groups == [[42, 123, 456], [789, 1024]]


def test_a_store_is_never_shared_or_laid_over_other_files(tmp_path):
    with (
        Store(tmp_path / "a").writing(),
        pytest.raises(InputError, match="Another launch"),
        Store(tmp_path / "a").writing(),
    ):
        pass
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match=r"would write over its results\.csv"):
        Store(tmp_path)
    (tmp_path / "a" / "store.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="Upgrade cgjax"):
        Store(tmp_path / "a")
