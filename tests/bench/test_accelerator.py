"""`bench.accelerator` yields an update's time with no data, no weights, no network and only the common packages."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from bench import stand_ins
from bench.accelerator.packages import CHECKOUT, NOT_FOR_TRAINING
from cgjax import load_grid
from cgjax.planning.prepare import prepare

WITHOUT_PACKAGES = """
import sys
from importlib.machinery import PathFinder
find_spec = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in {hidden} else find_spec(name, *rest)
from bench.accelerator.update import main
main()
"""


@pytest.mark.slow
def test_the_first_stage_needs_none_of_the_packages_that_read_files_and_settings(tmp_path):
    code = WITHOUT_PACKAGES.format(hidden=(*NOT_FOR_TRAINING, "plotly", "pooch", "torch", "transformers"))
    environment = os.environ | {"CGJAX_DATA": str(tmp_path), "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", code, tmp_path / "update.json", "--shape=narrow"]
    subprocess.run(command, cwd=CHECKOUT, env=environment, check=True)
    rounds = json.loads((tmp_path / "update.json").read_text())["update_seconds"]
    assert len(rounds) == 3
    assert min(rounds) > 0


@pytest.mark.reference
@pytest.mark.real_data
def test_the_stand_ins_have_the_shape_of_t5_small_and_the_lengths_of_cogs():
    from bench.accelerator.study import make_workload

    grid = {"data": {"name": "cogs", "pool": "easy"}, "model": {"name": "t5-small"}, "train": {"updates": 1}}
    real, generated = prepare(load_grid(grid))[0].workload, make_workload("t5-small")
    assert generated.arch == real.arch == stand_ins.T5_SMALL
    sizes = [workload.corpus.sizes[workload.dataset.pool] for workload in (generated, real)]
    np.testing.assert_allclose(sizes[0].mean(0), sizes[1].mean(0), rtol=0.02)
    np.testing.assert_allclose(sizes[0][:, 1].std(), sizes[1][:, 1].std(), rtol=0.05)
