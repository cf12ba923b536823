"""The scripts for clusters in launch/."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from cgjax.cache import cache_folder
from cgjax.errors import InputError
from tests.support.paths import ROOT

TEMPLATES = ROOT / "launch"


def test_the_shell_templates_pass_shellcheck():
    shellcheck = shutil.which("shellcheck") or Path(sys.executable).with_name("shellcheck")
    scripts = [*TEMPLATES.glob("*.sh"), *TEMPLATES.glob("*.sbatch")]
    done = subprocess.run([shellcheck, *scripts], capture_output=True, text=True)
    assert (len(scripts), done.stdout, done.returncode) == (3, "", 0)


@pytest.mark.parametrize("name", ["kubernetes-job.yaml", "kubernetes-joined.yaml"])
def test_a_pod_has_lasting_caches_a_memory_limit_and_shared_memory(name):
    *_, job = yaml.safe_load_all((TEMPLATES / name).read_text())
    pod = job["spec"]["template"]["spec"]
    (container,) = pod["containers"]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    environment = {variable["name"]: variable.get("value") for variable in container["env"]}
    for cache in ("CGJAX_CACHE", "HF_HOME"):
        assert "persistentVolumeClaim" in mounted[str(Path(environment[cache]).parent)]
    assert mounted["/dev/shm"]["emptyDir"]["medium"] == "Memory"
    assert container["resources"]["limits"]["memory"] == container["resources"]["requests"]["memory"]


def test_a_cache_in_a_bucket_is_refused(monkeypatch):
    monkeypatch.setenv("CGJAX_CACHE", "gs://bucket/cache")
    with pytest.raises(InputError, match="CGJAX_CACHE"):
        cache_folder("programs")


STAND_INS = {
    "build": 'touch "${@: -2:1}/cgjax-1-py3-none-any.whl"',
    # It runs a command as a host of the usual image would, whose only Python is `python3`, at 3.10.
    "gcloud": 'for word; do case $word in --command=*) cd "$HOME" && PATH="$HOME" /bin/bash -c "${word#*=}\nwait" '
    "|| exit;; esac; done",
    "home/python3": """case "$*" in
        "-m pip install "*" uv") : > has-uv;;
        "-m uv venv "*"--python 3.1"[1-9]*) test -e has-uv && : > has-env;;
        "-m uv pip install "*"[tpu,gcs]") test -e has-env && : > has-cgjax;;
        *) exit 1;;
    esac""",
    "home/nohup": 'test -e has-cgjax && printf "%s\\n" "$@"',
}


def test_the_tpu_script_needs_no_python_that_the_image_lacks(tmp_path):
    (tmp_path / "home").mkdir()
    for name, script in STAND_INS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    names = {"TPU": "slice", "ZONE": "zone", "PYTHON": "build", "HOME": tmp_path / "home"}
    command = ["bash", TEMPLATES / "tpu-pod.sh", "--out", "gs://a b;c"]
    subprocess.run(command, env=names | {"PATH": f"{tmp_path}:/usr/bin:/bin"}, check=True)
    assert (tmp_path / "home" / "cgjax.log").read_text().splitlines()[-3:] == ["--out", "gs://a b;c", "--distributed"]


@pytest.mark.slow
def test_the_kubernetes_job_fits_the_schema_and_its_arguments_the_command(study, tmp_path):
    import kubernetes_validate

    for each in yaml.safe_load_all((TEMPLATES / "kubernetes-joined.yaml").read_text()):
        kubernetes_validate.validate(each, "1.33", strict=True)
    job = yaml.safe_load((TEMPLATES / "kubernetes-job.yaml").read_text())
    kubernetes_validate.validate(job, "1.33", strict=True)
    *_, flag, shard = job["spec"]["template"]["spec"]["containers"][0]["args"]
    printed = study.launch(tmp_path, "--dry-run", flag, shard.replace("$(SHARD)", "1")).stdout
    assert f"shard 1/{job['spec']['completions']}" in printed
