"""A sweep whose trials each have a seed of their own is never pooled in silence, and ordinary runs are not refused."""

import json

import pandas as pd
import pytest

from cganalysis import InputError, load_results
from cganalysis.results import grids
from tests.support.results_files import read_cells

SEEDS, SCORES = [7, 11, 42], [0.213, 0.247, 0.291]
ORDERS = [("x", "seed", "em"), ("seed", "x", "em"), ("seed", "em", "x")]


def make_runs(name, values, order=ORDERS[-1]):
    return pd.DataFrame({"x": values, "seed": SEEDS, "em": SCORES})[list(order)].rename(columns={"x": name})


def list_notes(*paths, **said):
    return grids.identify_cells(load_results(*paths, **said)).notes


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("activation", ["relu", "gelu", "tanh"]),
        ("flavour", ["A", "B", "C"]),
        ("precision", ["fp32", "bf16", "fp16"]),
        ("use_ema", [True, False, True]),
        ("hidden", ["[64]", "[64, 64]", "[128]"]),
        ("alpha", [0.1, 0.25, 3e-4]),
        ("width", [96, 128, 512]),
        ("Name", ["lr0.1", "lr0.01", "lr1e-3"]),
        ("Name", ["mlp-relu-1", "mlp-gelu-2", "mlp-tanh-3"]),
        ("run_name", ["depth_4_seed7", "depth_8_seed11", "depth_16_seed42"]),
        ("run_id", ["l2h128d1", "l4h256d1", "l8h512d1"]),
        ("output_dir", ["out/2024-05-01/wd=0", "out/2024-05-02/wd=0.1", "out/2024-05-03/wd=0.5"]),
        ("_target_", ["optim.Adam", "optim.SGD", "optim.Lion"]),
        ("sweep", ["relu", "gelu", "tanh"]),
        ("noise", ["10%", "20%", "50%"]),
        ("tags.mlflow.runName", ["adam 7", "lion 11", "sgd 42"]),
    ],
)
def test_what_looks_set_is_refused_until_the_user_says_otherwise(name, values, order):
    frame = make_runs(name, values, order)
    with pytest.raises(InputError, match=rf"(?i){name} \(.*--replicates"):
        read_cells(frame)
    assert read_cells(frame, replicates=True) == [SCORES]
    assert name.lower() in list_notes(frame, replicates=True)[0]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("alpha", [0.0123, 0.457, 0.0871]),
        ("structural", [0.031, 0.12, 0.077]),
        ("peak_lr", [0.1, 0.01, 0.001]),
        ("peak_lr", [0.0123, 0.00457, 0.000871]),
        ("coverage", [0.25, 0.5, 0.75]),
        ("train/dropout", [0.1, 0.2, 0.3]),
        ("train/optimizer", ["adam", "lion", "sgd"]),
        ("prompt_id", [13, 11, 17]),
        ("epochs_trained", [4, 6, 5]),
        ("steps", [1000, 1500, 3000]),
        ("name", ["cogs_1", "cogs_2", "cogs_3"]),
        ("name", ["lr=0.0123", "lr=0.457", "lr=0.0871"]),
        ("notes", ["first try", "again", "after the crash"]),
        ("warmup", [None, 100, None]),
    ],
)
def test_any_other_unknown_column_is_named_in_a_note(name, values):
    frame = make_runs(name, values)
    assert read_cells(frame) == [SCORES]
    (note,) = list_notes(frame)
    assert f"{name} (" in note


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Name", ["fluent-river-12", "deep-wave-13", "icy-sun-16"]),
        ("Name", ["fluent-sweep-1", "deep-sweep-2", "icy-sweep-3"]),
        ("Name", ["fluent-river-12", "my best one", "icy-sun-16"]),
        ("name", ["ours_7", "ours_11", "ours_42"]),
        ("name", ["ours-run1", "ours-run2", "ours-run3"]),
        ("ID", ["3k2j9xqa", "qwhzkbtm", "u1v8e0c5"]),
        ("Run ID", ["9f2c4b1ae07d43d1", "0b5d77c3aa1e4f08", "c41e9d20b6f34a5c"]),
        ("trial_id", ["5e3a1_00000", "5e3a1_00001", "5e3a1_00002"]),
        ("job", [81200, 81300, 81400]),
        (
            "log_dir",
            ["20240501-120000/version_0", "20240501-130500/version_1", "20240502-091500/version_2"],
        ),
        ("checkpoint", ["seed7/checkpoint-500", "seed11/checkpoint-1500", "seed42/checkpoint-1000"]),
        ("finished_at", ["May 3", "May 4", "June 1"]),
        ("hostname", ["ada", "bob", "cyd"]),
        ("train_seconds", [312.4, 298.7, 305.1]),
        ("val_loss", [1.372, 1.291, 1.318]),
        ("train/grad_norm", [0.513, 1.07, 2.21]),
        ("Sweep", ["3k2j9xqa", "qwhzkbtm", "u1v8e0c5"]),
        ("ta", [0.5, 0.6, 0.7]),
    ],
)
def test_scores_and_bookkeeping_need_no_word(name, values, order):
    frame = make_runs(name, values, order)
    assert (read_cells(frame), list_notes(frame)) == ([SCORES], ())


def test_a_parameter_that_only_ends_in_its_seed_is_still_seen():
    frame = pd.DataFrame({"seed": [1, 2, 3], "em": SCORES, "alpha": [0.1, 0.2, 0.3]})
    with pytest.raises(InputError, match="alpha"):
        read_cells(frame)


@pytest.mark.parametrize("name", ["config.activation", "config.layer_id"])
def test_the_remedy_for_text_makes_a_cell_of_each_trial(name):
    frame = make_runs(name, ["relu", "gelu", "tanh"])
    assert read_cells(frame) == read_cells(frame, replicates=True) == [[score] for score in SCORES]


def test_names_that_hold_the_only_seeds_are_judged_too():
    frame = pd.DataFrame({"Name": ["relu-seed7", "gelu-seed11", "tanh-seed42"], "em": SCORES})
    with pytest.raises(InputError, match="gelu"):
        read_cells(frame)


@pytest.mark.parametrize("path", ["alpha{alpha}/eval.json", "alpha{alpha}_seed{seed}.json", "{alpha}.json"])
def test_a_setting_that_only_the_paths_name_is_refused(tmp_path, path):
    for alpha, seed, score in zip([0.1, 0.2, 0.5], SEEDS, SCORES, strict=True):
        file = tmp_path / path.format(alpha=alpha, seed=seed)
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps({"seed": seed, "em": score}))
    with pytest.raises(InputError, match=r"0\.1.*--replicates"):
        read_cells(*tmp_path.rglob("*.json"))


@pytest.mark.parametrize(
    "command",
    [
        "tost --between n_unique",
        "anova --factors n_unique",
        "power --between n_unique",
        "aggregate --methods n_unique",
        "scaling",
        "audit --metric em",
    ],
)
def test_commands_refuse_the_sweep_and_take_the_flag(run, save, command):
    trials = make_runs("activation", ["relu", "gelu", "tanh"])
    path = save(
        pd.concat([trials.assign(n_unique=100), trials.assign(n_unique=400, seed=[1, 2, 3], em=[0.5, 0.6, 0.8])])
    )
    assert "activation" in run(*command.split(), path, status=2).notes
    assert "activation" in run(*command.split(), path, "--replicates").notes


def test_the_variance_of_a_sweep_is_not_put_down_to_its_seeds(run, save):
    frame = pd.MultiIndex.from_product([[1, 2, 3]] * 2, names=["init", "order"]).to_frame(index=False)
    frame["em"] = [0.21, 0.24, 0.29, 0.32, 0.36, 0.31, 0.45, 0.41, 0.47]
    flags = "--sources", "init,order"
    assert not run("variance", save(frame), *flags).notes
    swept = save(frame.assign(alpha=[0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]))
    assert "alpha" in run("variance", swept, *flags, status=2).notes


def test_a_sweep_beside_a_store_is_refused(arc):
    with pytest.raises(InputError, match="activation"):
        load_results(arc, make_runs("activation", ["relu", "gelu", "tanh"]))
