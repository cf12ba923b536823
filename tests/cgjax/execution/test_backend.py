"""A launch stops when an accelerator's software is installed and fails. Small stand-ins play that software."""

import json
import logging
import os
import subprocess
import sys
import textwrap
from unittest import mock

import pytest

from cgjax.execution import backend
from tests.support.small_study import write_study

OLD_DRIVER = "CUDA driver version is insufficient for CUDA runtime version"
FAILING_CHECK = {"jax_plugins/xla_cuda13.py": f"def initialize():\n    raise RuntimeError({OLD_DRIVER!r})"}
REGISTERED = """
    from jax._src import hardware_utils, xla_bridge

    def refuse():
        raise RuntimeError("all CUDA-capable devices are busy")

    def initialize():
        hardware_utils.has_visible_nvidia_gpu = lambda: {visible}
        xla_bridge.register_backend_factory("cuda", refuse, priority=500, fail_quietly=False)
"""
FAILING_BACKEND = {"jax_plugins/xla_cuda13.py": REGISTERED.format(visible=True)}
NO_GPU = {"jax_plugins/xla_cuda13.py": REGISTERED.format(visible=False)}
BROKEN_IMPORT = {"jax_plugins/xla_cuda12.py": "import a_library_that_is_missing"}
NO_TPU = {"libtpu.py": "def get_library_path():\n    return '/nowhere/libtpu.so'"}


def python_with(files, folder, *arguments, platforms=None):
    """Run Python in a process of its own, with these files on its path."""
    for name, text in files.items():
        (path := folder / "software" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    environment["PYTHONPATH"] = os.pathsep.join([str(folder / "software"), *sys.path])
    environment |= {"JAX_PLATFORMS": platforms} if platforms else {}
    return subprocess.run([sys.executable, *map(str, arguments)], env=environment, capture_output=True, text=True)


def launch_with(files, folder, *arguments):
    grid = write_study(folder)
    return python_with(files, folder, "-m", "cgjax.launch", "--grid", grid, "--out", folder / "out", *arguments)


@pytest.mark.slow
def test_a_launch_stops_with_the_cause_and_the_remedy_and_leaves_nothing(tmp_path):
    done = launch_with(FAILING_CHECK, tmp_path)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert all(words in done.stderr for words in (OLD_DRIVER, "cgjax[cuda12]", "JAX_PLATFORMS=cpu"))
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("files", [FAILING_CHECK, FAILING_BACKEND])
def test_a_dry_run_on_a_login_node_plans_for_the_cpu_and_says_so(files, tmp_path):
    done = launch_with(files, tmp_path, "--dry-run", "--json")
    assert (done.returncode, json.loads(done.stdout)["devices"]) == (0, "1 x cpu")
    assert all(name in done.stderr for name in ("CUDA", "JAX_PLATFORMS=cpu", "--device-kind"))
    planned = launch_with(files, tmp_path, "--dry-run", "--device-kind", "h100")
    assert (planned.returncode, planned.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "platforms", "cause"),
    [
        (FAILING_CHECK, "cuda", OLD_DRIVER),
        (FAILING_CHECK, "cpu", None),
        (FAILING_BACKEND, None, "devices are busy"),
        (NO_GPU, None, "CUDA"),
        (NO_GPU, "cuda", "CUDA"),
        (NO_GPU, "cuda,cpu", "CUDA"),
        (BROKEN_IMPORT, None, "jax_plugins.xla_cuda12"),
        (NO_TPU, None, "/nowhere/libtpu.so"),
    ],
)
def test_each_kind_of_failure_is_found_and_leaves_the_cpu_working(files, platforms, cause, tmp_path):
    script = "import jax; from cgjax.execution import backend; failure = backend.start_jax()"
    script += "; print(jax.numpy.ones(1)); print(failure and failure.summary)"
    done = python_with(files, tmp_path, "-c", script, platforms=platforms)
    ones, summary = done.stdout.splitlines()
    assert ones == "[1.]"
    assert cause in summary if cause else summary == "None"


@pytest.mark.slow
def test_the_python_interface_stops_even_if_jax_has_already_fallen_back(tmp_path):
    script = "import sys, jax, cgjax; jax.devices(); cgjax.run(*sys.argv[1:])"
    done = python_with(FAILING_CHECK, tmp_path, "-c", script, write_study(tmp_path), tmp_path / "out")
    assert all(name in done.stderr.splitlines()[-1] for name in ("LaunchError", "CUDA"))
    assert not (tmp_path / "out").exists()


def test_a_failure_is_an_error_of_the_machine_and_comes_before_the_store_is_made(study, tmp_path, monkeypatch):
    monkeypatch.setattr(backend, "start_jax", lambda: backend.BackendFailure("CUDA", OLD_DRIVER))
    assert OLD_DRIVER in study.launch(tmp_path / "out", status=1).stderr
    assert OLD_DRIVER in study.launch(tmp_path / "out", "--dry-run").stderr
    assert not (tmp_path / "out").exists()


def test_other_warnings_from_jax_still_reach_the_log(monkeypatch, caplog):
    def start():
        logging.getLogger(backend.PLUGIN_LOG).warning("An NVIDIA GPU may be present")
        return "gpu"

    monkeypatch.setattr("jax.default_backend", start)
    assert backend.start_jax.__wrapped__() is None
    assert caplog.messages == ["An NVIDIA GPU may be present"]


@pytest.mark.parametrize(
    ("libtpu", "joined", "own", "bounds"),
    [
        (True, False, {}, "1,1,1"),
        (True, True, {}, "2,2,1"),
        (True, False, {"TPU_PROCESS_BOUNDS": "1,2,1"}, "2,2,1"),
        (False, False, {}, "2,2,1"),
    ],
)
def test_a_tpu_host_that_has_not_joined_others_starts_without_them(monkeypatch, libtpu, joined, own, bounds):
    seen = []
    monkeypatch.setattr(backend, "find_spec", lambda name: libtpu and name == "libtpu")
    monkeypatch.setattr("jax.distributed.is_initialized", lambda: joined)
    monkeypatch.setattr("jax.default_backend", lambda: seen.append(os.environ["TPU_HOST_BOUNDS"]) or "tpu")
    with mock.patch.dict(os.environ, {"TPU_HOST_BOUNDS": "2,2,1", **own}):
        assert backend.start_jax.__wrapped__() is None
    assert seen == [bounds]
