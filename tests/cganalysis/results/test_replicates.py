"""Rows are pooled only when they are known to be separate runs, and wide tables give the runs that long ones do."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy

import cganalysis
from cganalysis import InputError, load_results
from cganalysis.results import checks
from tests.support.results_files import read_cells

OLD, NEW = [0.21, 0.24, 0.29], [0.62, 0.65, 0.71]
METHODS = {"old": OLD, "new": NEW}
LONG = pd.DataFrame(
    [(method, number, em) for method, scores in METHODS.items() for number, em in enumerate(scores, 1)],
    columns=["method", "number", "em"],
)


def write_files(folder, name):
    for method, number, em in LONG.itertuples(index=False):
        path = folder / name.format(method=method, number=number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"scores": {"acc": em}}))
    return sorted(folder.rglob("*.json"))


@pytest.mark.parametrize(
    "name",
    [
        "{method}/{number}500.json",
        "{method}/checkpoint-{number}00/eval.json",
        "{method}/{number}/eval.json",
        "{method}/trial_{number}.json",
        "{method}_{number}.json",
    ],
)
def test_numbered_files_are_runs_only_on_the_users_word(run, tmp_path, name):
    command = "tost", *write_files(tmp_path, name), "--between", "group=new,old"
    assert "--replicates" in run(*command, status=2).notes
    assert "41.3 points" in run(*command, "--replicates").text


@pytest.mark.parametrize("name", ["{method}/seed{number}/eval.json", "run-{number}/{method}.json"])
def test_files_named_for_their_seeds_need_no_flag(tmp_path, name):
    assert read_cells(*write_files(tmp_path, name), metric="acc") == [OLD, NEW]


def test_a_file_for_each_seed_may_hold_several_methods(save):
    paths = [save(rows.drop(columns="number"), f"seed_{seed}.csv") for seed, rows in LONG.groupby("number")]
    assert read_cells(*paths) == [OLD, NEW]


@pytest.mark.parametrize("header", ["seed", "Seeds", "init_seed", "random_state", "replicate", "Run", "rep"])
def test_a_column_that_numbers_replicates_is_the_seed(save, header):
    path = save(LONG.rename(columns={"number": header}))
    assert read_cells(path) == [OLD, NEW]
    assert load_results(path).levels("seed") == [1, 2, 3]


def test_the_names_of_runs_may_hold_their_seeds(save):
    names = LONG["method"] + "-seed" + LONG["number"].astype(str)
    assert read_cells(save(LONG[["em"]].assign(Name=names))) == [OLD, NEW]


@pytest.mark.parametrize("header", ["epoch", "trial", "fold", "temperature"])
def test_other_numbers_are_no_seeds(save, header):
    path = save(LONG.rename(columns={"number": header}))
    with pytest.raises(InputError, match=f"{header}.*--replicates"):
        read_cells(path)
    assert read_cells(path, replicates=True) == [OLD, NEW]


@pytest.mark.parametrize(
    "command",
    [
        "report",
        "tost --between n_unique",
        "anova --factors n_unique",
        "power --between n_unique",
        "aggregate --methods n_unique",
        "scaling",
    ],
)
def test_every_command_refuses_rows_without_seeds_and_takes_the_flag(run, save, drafts, command):
    path = save(pd.DataFrame({"n_unique": [100] * 3 + [400] * 3, "em": OLD + NEW}))
    assert "--replicates" in run(*command.split(), path, status=2).notes
    run(*command.split(), path, "--replicates")


def test_python_refuses_them_too_and_takes_the_argument(tmp_path, drafts):
    frame = pd.DataFrame({"n_unique": [100] * 3 + [400] * 3, "em": OLD + NEW})
    for analyse in (
        lambda **said: cganalysis.show(frame, **said),
        lambda **said: cganalysis.write_report(frame, tmp_path, **said),
        lambda **said: load_results(frame, **said).audit("em", resamples=100),
    ):
        with pytest.raises(InputError, match="replicates=True"):
            analyse()
        analyse(replicates=True)


@pytest.mark.parametrize("header", ["lr", "config.temperature"])
@pytest.mark.parametrize("more", [{}, {"seed": 7}, {"seed": [1, 2, 3]}], ids=["no seed", "one", "several"])
def test_the_trials_of_a_sweep_are_cells_whatever_the_user_says(save, header, more):
    path = save(pd.DataFrame({header: [0.1, 0.2, 0.3], "em": OLD} | more))
    assert read_cells(path) == read_cells(path, replicates=True) == [[em] for em in OLD]


@pytest.mark.parametrize("names", [("alpha", "seed"), ("checkpoint", "seed"), ("noise", "seeds")])
def test_a_sweep_whose_trials_have_seeds_of_their_own_is_pooled_only_on_the_users_word(save, names):
    path = save(pd.DataFrame({names[0]: [100, 200, 300], names[1]: [5, 4, 3], "em": OLD}))
    with pytest.raises(InputError, match=f"{names[0]}.*--replicates"):
        read_cells(path)
    assert read_cells(path, replicates=True) == [OLD]


@pytest.mark.parametrize("header", ["params_alpha", "args.alpha", "hparams.alpha"])
def test_a_parameter_is_a_setting_wherever_it_stands(save, header):
    assert read_cells(save(pd.DataFrame({"seed": [5, 4, 3], "em": OLD, header: [1, 2, 3]}))) == [[em] for em in OLD]


@pytest.mark.parametrize("header", ["", "job_id", "run", "best_epoch", "train_seconds", "updates"])
def test_numbers_that_are_no_settings_may_stand_before_the_seed(save, header):
    assert read_cells(save(pd.DataFrame({header: [100, 200, 300], "seed": [5, 4, 3], "em": OLD}))) == [OLD]


def test_a_header_of_bare_seeds_is_refused_with_a_remedy_that_works(save):
    with pytest.raises(InputError, match="seed42"):
        read_cells(save("method,42,123\na,.1,.2\nb,.3,.4\n"))
    assert read_cells(save("method,seed42,seed123\na,.1,.2\nb,.3,.4\n")) == [[0.1, 0.2], [0.3, 0.4]]


@pytest.mark.parametrize("text", ["noise,em,std\n0,.9,.01\n1,.5,.2\n2,.1,.05\n", "model,em\na,41 ± 2\nb,52 ± 1\n"])
def test_a_table_of_means_is_refused(run, save, text):
    assert "line 2" in run("report", save(text), status=2).notes


def test_runs_without_seeds_join_those_with_them_unpaired(save):
    path = save(LONG.assign(seed=[1, 2, 3, None, None, None]).drop(columns="number"))
    with pytest.raises(InputError, match=r"line 5.*--replicates"):
        read_cells(path)
    assert read_cells(path, replicates=True) == [OLD, NEW]
    assert load_results(path, replicates=True).frame["seed"].is_unique


def test_rows_that_are_read_beside_a_store_follow_the_same_rule(arc, save):
    seeded, bare = save(LONG.rename(columns={"number": "seed"})), save(LONG.drop(columns="number"), "bare.csv")
    with pytest.raises(InputError, match=r"bare\.csv, line 2.*--replicates"):
        read_cells(arc, bare)
    for found in (read_cells(arc, seeded), read_cells(arc, bare, replicates=True)):
        assert (OLD in found, NEW in found) == (True, True)


WIDE = pd.DataFrame(METHODS)
ACROSS = WIDE.T.rename_axis("method")
FORMS = {
    "a column a method": (WIDE.assign(seed=[1, 2, 3]).to_csv(index=False), "wide"),
    "with an index alone": (WIDE.to_csv(), "wide"),
    "in percent": ("Run;Old (%);New (%)\n1;21;62,0\n2;24;65,0\n3;29;71,0\nMean;24,7;66\n", "wide"),
    "a list a method": (json.dumps(METHODS), "wide"),
    "beside other keys": (json.dumps({"note": "x", "seeds": [1, 2, 3], "results": METHODS}), "wide"),
    "a column a seed": (ACROSS.add_prefix("seed_").assign(mean=0.5, std=0.1).to_csv(), ""),
    "named scores": (ACROSS.add_prefix("em_run").to_csv(), ""),
    "lists of seeds": (json.dumps({name: {"seeds": [1, 2, 3], "em": own} for name, own in METHODS.items()}), ""),
    "lists of scores": (json.dumps([{"method": name, "em": own} for name, own in METHODS.items()]), "replicates"),
    "lists in cells": (pd.DataFrame({"method": [*METHODS], "em": [OLD, NEW]}).to_csv(index=False), "replicates"),
    "lists of runs": (json.dumps({name: [{"em": em} for em in own] for name, own in METHODS.items()}), "replicates"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_wide_table_gives_a_cell_for_each_method(save, form):
    text, flag = FORMS[form]
    path = save(text, "runs.json" if text[0] in "[{" else "runs.csv")
    if flag:
        with pytest.raises(InputError, match=f"--{flag}"):
            read_cells(path)
    assert read_cells(path, **({flag: True} if flag else {})) == [OLD, NEW]


@pytest.mark.parametrize("seed", range(3))
def test_lists_of_any_lengths_give_welchs_test(run, save, seed):
    random = np.random.default_rng(seed)
    old, new = (random.normal(0.5, 0.02, random.integers(4, 9)).round(4).tolist() for _ in range(2))
    command = "tost", save(json.dumps({"old": old, "new": new}), "runs.json"), "--between", "method=new,old"
    assert "--wide" in run(*command, status=2).notes
    assert f"{scipy.stats.ttest_ind(new, old, equal_var=False).pvalue:.3f}" in run(*command, "--wide").text


def test_a_wide_table_keeps_its_settings(save):
    path = save("seed,depth,a,b\n1,2,.1,.2\n2,2,.11,.21\n1,4,.3,.4\n2,4,.31,.41\n")
    assert read_cells(path, wide=True) == [[0.1, 0.11], [0.2, 0.21], [0.3, 0.31], [0.4, 0.41]]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("seed,a,b\n1,.1,.2\n2,.3,.4\n,.2,.3\n", "line 4"),
        ("method,seed1,seed2\na,.1,.2\nb,.3,.4\nTotal,.4,.6\n", "line 4"),
        ('[{"method": "a", "seeds": [1, 2], "em": [0.1]}]', "seeds, em"),
    ],
)
def test_what_may_be_no_run_is_refused_in_a_wide_table(save, text, named):
    with pytest.raises(InputError, match=named):
        read_cells(save(text), wide=True)


def test_a_table_without_scores_is_refused(save):
    with pytest.raises(InputError, match="method, em"):
        load_results(save("Details,Values\nmethod,em\nold,low\nnew,high\n"))


def test_a_curve_for_each_method_is_no_wide_table_of_runs(save):
    with pytest.raises(InputError, match=r"epoch.*--replicates"):
        read_cells(save(WIDE.assign(epoch=[1, 2, 3])), wide=True)


def test_columns_are_metrics_if_their_names_or_the_user_say_so(save):
    frame = WIDE.assign(seed=[1, 2, 3])
    assert read_cells(save(frame), metric="new", wide=False) == [NEW]
    assert read_cells(save(frame.rename(columns={"old": "bleu"})), metric="new") == [NEW]


def test_one_limit_on_cells_holds():
    frame = pd.DataFrame({"lr": range(checks.MAX_CELLS + 1), "seed": 0, "em": 0.5})
    checks.check_cells(load_results(frame[1:]), ["lr"])
    with pytest.raises(InputError, match=r"5,001.*5,000"):
        cganalysis.show(frame)
