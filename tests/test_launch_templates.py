"""The scripts for clusters in launch/."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.paths import ROOT

TEMPLATES = ROOT / "launch"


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
