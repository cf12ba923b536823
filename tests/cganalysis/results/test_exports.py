"""The exports of trackers, JSON, a file a run, and rows that are not runs."""

import json

import numpy as np
import pandas as pd
import pytest

from cganalysis import InputError, load_results
from cganalysis.results.runs import find_column
from tests.support.results_files import read_cells

RUNS = [{"seed": seed, "size": size, "em": round(size / 10 + seed / 100, 2)} for size in (1, 2) for seed in (1, 2, 3)]
EXPECTED = [[0.11, 0.12, 0.13], [0.21, 0.22, 0.23]]


@pytest.mark.parametrize(
    ("names", "state", "words"),
    [
        (("config/seed", "config/size", "exact_match"), "done", (True, False)),
        (("config/train_loop_config/random_seed", "config/size", "em"), "status", ("TERMINATED", "ERROR")),
        (("params.seed", "params.size", "metrics.em"), "status", ("FINISHED", "SCHEDULED")),
        (("params.seed", "params.size", "metrics.eval_exact_match"), "status", ("FINISHED", "KILLED")),
        (("config.seed", "config.size", "summary.eval/exact_match"), "State", ("finished", "preempted")),
    ],
)
def test_a_trackers_seed_state_and_short_names_are_found(run, save, names, state, words):
    frame = pd.DataFrame([*RUNS, {"seed": 4, "size": 2, "em": 0.0}]).set_axis(names, axis=1)
    path = save(frame.assign(**{state: [words[0]] * 6 + [words[1]]}))
    assert read_cells(path) == EXPECTED
    done = run("tost", path, "--between", "size=2,1", "--margin", "3%")
    assert ("+10.0" in done.text, "1 of 7" in done.notes) == (True, True)
    assert find_column(load_results(path), names[0]) == "seed"


def test_the_objects_that_wandbs_api_gives_are_unpacked(run, save):
    logged = {"_step": 9, "_wandb": {"runtime": 3}, "train/loss": float("nan"), "train/accuracy": np.float64(0.9)}
    frame = pd.DataFrame(
        {
            "summary": logged | {"eval/exact_match": each["em"]},
            "config": {"seed": each["seed"], "size": each["size"], "betas": [0.9, 0.99], "out": f"s{each['seed']}"},
            "name": f"mean-sweep-{number}",
        }
        for number, each in enumerate(RUNS)
    )
    path = save(frame.to_csv())
    assert read_cells(path) == read_cells(frame) == read_cells(save(frame.to_json(), "runs.json")) == EXPECTED
    assert "+10.0" in run("tost", path, "--between", "size=2,1").text


def test_a_runs_own_lists_are_not_runs(save):
    runs = [each | {"losses": [2.0, 1.0], "history": [{"step": 1}, {"step": 2}]} for each in RUNS]
    assert read_cells(*(save(json.dumps(each), f"{number}.json") for number, each in enumerate(runs))) == EXPECTED


def test_a_column_that_only_shares_a_trackers_name_is_a_setting(save):
    frame = pd.DataFrame(RUNS).assign(done=False, state=["Ohio"] * 3 + ["Utah"] * 3)
    assert read_cells(save(frame.drop(columns="size"))) == EXPECTED


def test_repeats_of_a_seed_are_not_told_apart_by_what_a_tracker_records(save):
    frame = pd.DataFrame({"params.seed": [1, 2] * 2, "metrics.em": [0.1, 0.2, 0.3, 0.4], "user": [*"aabb"]})
    with pytest.raises(InputError, match=r"line 2 .*line 4 .*seed 1"):
        read_cells(save(frame))


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RUNS, indent=1),
        "\n".join(json.dumps({"em": run["em"], "config": {"seed": run["seed"], "size": run["size"]}}) for run in RUNS),
        json.dumps({"name": "study", "runs": RUNS}),
        pd.DataFrame(RUNS).to_json(),
        json.dumps(pd.DataFrame(RUNS).to_dict("list")),
        json.dumps({f"size{run['size']}_seed{run['seed']}": {"em": run["em"]} for run in RUNS}),
    ],
    ids=range(6),
)
def test_json_in_any_shape_gives_the_runs(save, text):
    assert read_cells(save(text, "runs.json")) == EXPECTED


def test_the_splits_of_one_run_are_not_seeds(save):
    frame = load_results(save('{"mcd1": {"em": 0.1}, "mcd2": {"em": 0.2}}', "run.json")).frame
    assert (len(frame), frame["mcd2.em"][0]) == (1, 0.2)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("n{size}/seed-{seed}/eval_results.json", ["em"]),
        ("n{size}_seed={seed}.json", ["em"]),
        ("{size}00/run-{seed}.csv", ["em"]),
        ("n{size}/a{seed}{size}f.json", ["seed", "em"]),
        ("{seed}{size}.json", ["seed", "size", "em"]),
    ],
)
def test_a_file_a_run_gives_the_cells_that_the_paths_name(tmp_path, name, keys):
    for run in RUNS:
        path = tmp_path / name.format(**run)
        path.parent.mkdir(parents=True, exist_ok=True)
        row = {key: run[key] for key in keys}
        path.write_text(json.dumps(row) if path.suffix == ".json" else pd.DataFrame([row]).to_csv(index=False))
    assert read_cells(*tmp_path.rglob("*.*")) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "size,seed,em\n1,1,.11\n1,2,.12\n1,3,.13\n1,mean,.12\n2,1,.21\n2,2,.22\n2,3,.23\n2,mean,.22\n",
        "size,seed,em\n1,1,.11\n1,2,.12\n1,3,.13\n2,1,.21\n2,2,.22\n2,3,.23\nAverage,2,.17\nStd. dev.,,.06\n",
        "name,size,em\na,1,.11\nb,1,.12\nc,1,.13\nd,2,.21\ne,2,.22\nf,2,.23\nMean,1.5,.17\nSD,.5,.06\n",
    ],
    ids=range(3),
)
def test_summary_rows_are_left_out_and_counted(save, text):
    path = save(text)
    assert read_cells(path, replicates=True) == EXPECTED
    assert ": 2, from" in load_results(path).notes[0]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("name,em\na,.1\nb,.2\nMean,.15\nc,.3\n", 4),
        ("pooling,em\ncls,.1\ncls,.2\ncls,.3\nmean,.4\nmean,.5\n", 5),
        ("pooling,seed,em\nmean,1,.1\ncls,2,.2\nlast,3,.3\n", 2),
        ("name,em\nsmall,.1\nsmall (avg),.2\n", 3),
    ],
)
def test_a_row_that_may_be_a_summary_or_a_run_is_refused(save, text, line):
    with pytest.raises(InputError, match=f"line {line}: "):
        load_results(save(text), replicates=True)


def test_mean_and_max_may_name_methods(save):
    frame = pd.DataFrame(RUNS).assign(size=["mean"] * 3 + ["max"] * 3)
    assert read_cells(save(frame)) == read_cells(save(frame.drop(columns="seed")), replicates=True) == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "epoch,loss,em\n1,2.0,0.1\n2,1.5,0.2\n3,1.2,0.3\n",
        "trial_id,training_iteration,em\na,1,0.1\na,2,0.2\nb,1,0.1\nb,2,0.3\n",
        json.dumps({"best": 0.3, "log_history": [{"step": 10, "loss": 2}, {"step": 20, "em": 0.3}]}),
    ],
    ids=range(3),
)
def test_the_steps_of_a_curve_are_refused(save, text):
    with pytest.raises(InputError, match="--replicates"):
        read_cells(save(text, "curve.txt"))


def test_a_fraction_among_percentages_is_refused_and_a_failure_is_not(save):
    with pytest.raises(InputError, match=r"line 3: '0\.62'.*'em \(%\)'"):
        load_results(save("seed,em\n1,61\n2,0.62\n3,64\n"))
    assert read_cells(save("seed,em\n1,61\n2,0.1\n3,64\n")) == [[0.001, 0.61, 0.64]]


def test_two_models_with_different_seeds_are_not_pooled(run, save):
    frame = pd.DataFrame({"size": [1] * 4 + [2] * 4, "model": [*"aabb"] * 2, "seed": range(8), "em": 0.5})
    assert "--where model=a" in run("tost", save(frame), "--between", "size", status=2).notes


def test_a_setting_that_is_none_in_every_run_keeps_that_value(save):
    path = save(pd.DataFrame(RUNS).assign(**{"model.positions": "none", "config.limit": "None"}))
    runs = load_results(path)
    assert runs.levels("model.positions") == ["none"]
    assert runs.frame["config.limit"].isna().all()
