"""The memory that a job may use, in made-up trees of cgroups."""

import pytest

from cgjax.planning import host

TREES = {
    "version 2": ("0::/slurm/job_7/step_0/task_0", "slurm/job_7/memory.max", {"slurm/job_7/step_0/memory.max": "max"}),
    "version 1": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0",
        "memory/slurm/job_7/memory.limit_in_bytes",
        {"memory/memory.limit_in_bytes": str(2**63)},
    ),
    "a container": ("4:memory:/docker/not-mounted", "memory/memory.limit_in_bytes", {}),
}


@pytest.mark.parametrize(("own", "limited", "others"), TREES.values(), ids=TREES)
def test_the_limit_is_the_jobs_and_its_tasks_share_it(tmp_path, monkeypatch, own, limited, others):
    for name, text in {"own": own, limited: "800000000", **others}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(host, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(host, "CGROUPS", tmp_path)
    assert host.memory() == 8e8
    monkeypatch.setenv("SLURM_STEP_TASKS_PER_NODE", "4(x2)")
    assert host.memory() == 2e8
