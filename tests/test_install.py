"""The package, built and installed as a user would."""

import sys

import pytest

from cgjax.config.grid import list_shipped
from tests.support.paths import ROOT
from tests.support.studies import results, run


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_outside_the_checkout(tmp_path, source):
    root, site, python = (ROOT, tmp_path / "site", [sys.executable, "-m"])
    package = f"git+{root.as_uri()}"
    if source == "wheel":
        assert run("build", root, "--outdir", tmp_path, command=python).returncode == 0
        (package,) = tmp_path.glob("*.whl")
    assert run("pip", "install", "--no-deps", "--target", site, package, command=python).returncode == 0
    assert {path.stem for path in site.glob("cgjax/configs/*.toml")} == list_shipped().keys()
    where = "import cgjax, cganalysis; print(cgjax.__file__, cganalysis.__file__)"
    assert run(where, command=[sys.executable, "-c"], cwd=tmp_path, PYTHONPATH=str(site)).stdout.count(str(site)) == 2
    done = run("launch", "--grid", "smoke", command=[site / "bin" / "cgjax"], cwd=tmp_path, PYTHONPATH=str(site))
    assert done.returncode == 0, done.stderr
    assert results(tmp_path / "runs" / "smoke")["status"].tolist() == ["done"] * 4
