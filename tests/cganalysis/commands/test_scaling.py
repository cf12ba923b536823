"""`cganalysis scaling`."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from cganalysis.commands.scaling import scaling as scaling_command
from cganalysis.commands.shared.app import new_app
from cganalysis.io.errors import InputError
from tests.support.scaling_runs import simulated


def command(*arguments):
    app = new_app()
    app.command()(scaling_command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_command_analyses_another_trainers_table(tmp_path):
    path = tmp_path / "runs.csv"
    runs = simulated(repeats=(1, 4)).rename(columns={"curve": "Method", "contexts": "K"})
    table = runs.assign(**{"Success (%)": 100 - 100 * runs["error"], "seen": 0.8, "examples": 200})
    table.drop(columns=["error", "repeats"]).to_csv(path, sep=";", decimal=",", index=False)
    arguments = path, "--metric", "success", "--curves", "method"
    (found,) = json.loads(command(*arguments, "--json"))
    assert list(found["scaling"]["laws"]) == ["episodes", "k", "radius", "d_eff"]
    assert found["scaling"]["laws"]["radius"]["exponent"]["value"] == pytest.approx(1, abs=0.03)
    text = " ".join(command(*arguments, "--axes", "k,d_eff", "--seen", "seen").split())
    assert "is d_eff" in text
    assert "not saturated" in text
    assert len(json.loads(command(path, "--metric", "success", "--by", "method", "--json"))) == 2
    table.assign(test_success=0.5, seen_success=0.8).drop(columns=["error", "repeats"]).to_csv(
        other := tmp_path / "other.csv"
    )
    assert "Warning: seen error" in command(other, *arguments[1:])
    (found,) = json.loads(command(other, "--metric", "test_success", "--curves", "method", "--json"))
    assert "evaluation contexts is not known" in str(found["scaling"]["cells"][0]["binomial"])
    with pytest.raises(InputError, match="method"):
        command(path, "--metric", "success")
    with pytest.raises(InputError, match=r"line 2: k is 16"):
        command(*arguments, "--seen", "k")


def test_curves_of_equal_episodes_give_both_ablations(tmp_path):
    runs = simulated(repeats=(1, 4, 16)).query("curve == curve.iloc[0]")
    runs["success"] = 0.1 + 0.05 * np.log2(runs["contexts"]) + 0.01 * np.log2(runs["episodes"]) + 0.02 * runs["seed"]
    runs[["contexts", "episodes", "seed", "success"]].to_csv(path := tmp_path / "runs.csv", index=False)
    (found,) = json.loads(command(path, "--metric", "success", "--curves", "episodes", "--json"))
    slopes = [found["scaling"][name]["value"] for name in ("more_contexts", "more_repeats")]
    assert slopes == pytest.approx([-0.05, -0.01])
