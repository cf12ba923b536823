import os
from pathlib import Path

import jax
import pytest

pytest_plugins = ["tests.support.bucket", "tests.support.reports", "tests.support.studies", "tests.support.projects"]

jax.config.update("jax_num_cpu_devices", 8)

# XLA's idle threads spin, so parallel workers slow each other severalfold unless each has its own cores.
if "PYTEST_XDIST_WORKER" in os.environ and hasattr(os, "sched_setaffinity"):
    worker = int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw"))
    workers = int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[worker::workers] or cores)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail any test that would be skipped")
    parser.addoption("--optimized", action="store_true", help="compile as a launch does, which takes far longer")


def pytest_configure(config):
    """Most tests run their programs for an instant, so compile them quickly, here and in the commands they start."""
    if not config.getoption("--optimized"):
        # XLA aborts on a flag that it does not know.
        old_emitters = " --xla_cpu_use_fusion_emitters=false" if jax.__version__.startswith("0.10.") else ""
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + old_emitters)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("CGJAX_DATA"):
        pytest.skip("set CGJAX_DATA to a folder with cogs/ and scan/")
    if item.get_closest_marker("reference"):
        pytest.importorskip("transformers")
        pytest.importorskip("torch")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """The tests, and the commands that they start, leave the user's cache alone."""
    os.environ["CGJAX_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    return Path(os.environ["CGJAX_DATA"])
