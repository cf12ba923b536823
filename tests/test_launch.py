"""The commands, run as a user runs them."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cganalysis
from cgjax.data import scan
from cgjax.study.grid import shipped
from cgjax.tasks.seq2seq.metrics import token_accuracy

GRID = """
seeds = [1, 2]
[data]
train = "train.tsv"
eval = "eval.tsv"
holdout = 4
[model]
name = "tiny"
[train]
exposure = 5
batch_size = 2
warmup = 5
learning_rate = 3e-3
[sweep]
"select.n_unique" = [10, 20]
[scale.cpu]
"""
CATEGORIES = ["<script>alert(1)</script>", "=1+1"]
LAUNCH = [sys.executable, "-m", "cgjax.launch"]


def run(*arguments, cwd=None, command=LAUNCH, **environment):
    command = [*command, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=900)


def results(folder):
    return pd.read_csv(folder / "results.csv")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    rows = [
        f"{e.source}\t{e.target}\t{CATEGORIES[i % 2]}\n" for i, e in enumerate(scan.commands()) if len(e.target) < 40
    ]
    (folder / "train.tsv").write_text("".join(rows[:40]))
    (folder / "eval.tsv").write_text("".join(rows[40:52]))
    (folder / "mine.toml").write_text(GRID)
    return folder


@pytest.fixture(scope="module")
def launched(study):
    done = run("--grid", "mine.toml", "--scale", "cpu", cwd=study)
    assert done.returncode == 0, done.stderr
    return study / "runs" / "mine-cpu", done


@pytest.fixture
def copied(launched, tmp_path):
    return shutil.copytree(launched[0], tmp_path / "out")


def test_a_launch_writes_a_row_a_run_and_names_its_scale(launched):
    out, done = launched
    table = results(out)
    expected = [["train", n, 5, n * 5 // 2, seed, "done"] for n in (10, 20) for seed in (1, 2)]
    assert table[["dataset", "n_unique", "exposure", "updates", "seed", "status"]].to_numpy().tolist() == expected
    assert set(table["scale"]) == {"cpu"}
    assert "mine (cpu scale)" in done.stdout
    assert "mine (cpu scale)" in (out / "report.html").read_text()
    assert str(out / "report.html") in done.stdout
    assert "\x1b" not in done.stdout
    assert not list(out.glob("checkpoints/*"))


def test_the_scores_follow_from_the_stored_examples(launched):
    store = cganalysis.open_store(launched[0])
    row, categories = results(launched[0]).iloc[-1], store.categories()
    examples = store.examples(row["run"])
    assert row["em"] == pytest.approx((examples["prediction"] == examples["target"]).mean())
    assert row["ta"] == pytest.approx(np.mean(list(map(token_accuracy, examples["prediction"], examples["target"]))))
    assert examples["tokens"].tolist() == [len(target.split()) + 1 for target in examples["target"]]
    assert row["loss"] == pytest.approx(np.average(examples["loss"], weights=examples["tokens"]))
    assert row["test_ta"] == pytest.approx(store.examples(row["run"], "test")["ta"].mean())
    found = categories[(categories["run"] == row["run"]) & (categories["set"] == "gen")]
    assert found["ta"].tolist() == pytest.approx(examples.groupby("category")["ta"].mean().tolist())
    assert store.curves(row["run"])["update"].tolist() == [25, 50]
    assert len(set(store.manifest(row["run"]))) == 20
    losses = store.train_loss(row["run"])
    assert len(losses) == 50
    assert losses[-10:].mean() < 0.7 * losses[:3].mean()


def test_orbax_reads_what_the_analysis_reads(launched):
    from orbax.checkpoint import v1 as ocp

    store = cganalysis.open_store(launched[0])
    name, record = next(iter(store.records.items()))
    arrays = ocp.load_checkpointables(launched[0] / "runs" / name)["arrays"]
    assert np.array_equal(arrays["train_loss"], store.train_loss(name))
    assert (record["format_version"], record["settings"]["train.precision"]) == (1, "fp32")
    assert {"jax", "cgjax"} <= record["versions"].keys()
    assert record["hashes"]["data"].keys() == {"train", "gen", "dev", "test"}


def test_users_text_stays_text(launched):
    page = (launched[0] / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert set(pd.read_csv(launched[0] / "categories.csv")["category"]) == {CATEGORIES[0], "'=1+1"}


def test_the_analysis_reads_a_store_without_jax(launched, tmp_path):
    script = (
        "import sys, cganalysis; cganalysis.write_report(cganalysis.open_store(sys.argv[1]), sys.argv[2]);"
        "assert not {'jax', 'orbax', 'cgjax'} & sys.modules.keys()"
    )
    done = run(script, launched[0], tmp_path, command=[sys.executable, "-c"])
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "results.csv").read_bytes() == (launched[0] / "results.csv").read_bytes()


def test_more_seeds_train_only_those_seeds_and_compile_nothing_new(study, copied):
    arguments = "--grid", study / "mine.toml", "--out", copied, "--seeds", "1,2,3,4"
    plan = json.loads(run(*arguments, "--dry-run", "--json").stdout)
    assert [plan[key] for key in ("cells", "runs", "runs_done", "example_passes")] == [2, 8, 4, 600]
    before, programs = (results(copied), set(Path(os.environ["CGJAX_CACHE"]).glob("programs/*Advance*")))
    assert run(*arguments).returncode == 0
    after = results(copied)
    assert len(after) == 8
    pd.testing.assert_frame_equal(after[after["seed"] < 3].reset_index(drop=True), before)
    assert set(Path(os.environ["CGJAX_CACHE"]).glob("programs/*Advance*")) == programs != set()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_launch_resumes_to_the_same_result(study, launched, tmp_path, how):
    arguments = ["--grid", study / "mine.toml", "--set", "select.n_unique=20", "--set", "train.updates=400", "--out"]
    whole, broken = study / "whole", tmp_path / "broken"
    with subprocess.Popen(
        [*LAUNCH, *arguments, broken, "--checkpoint-minutes", "0"], stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not any(
            p.name.isdecimal() and int(p.name) >= 50 for p in broken.glob("checkpoints/*/*")
        ):
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.02)
        process.send_signal(how)
    assert process.returncode == (130 if how == signal.SIGINT else -9)
    assert "resuming 2 runs" in run(*arguments, broken).stdout
    if not whole.exists():
        run(*arguments, whole)
    found, expected = cganalysis.open_store(broken), cganalysis.open_store(whole)
    assert len(found.records) == 2
    for name, record in expected.records.items():
        assert found.records[name]["scores"] == record["scores"]
        assert np.array_equal(found.train_loss(name), expected.train_loss(name))
        pd.testing.assert_frame_equal(found.curves(name), expected.curves(name))


def test_failed_runs_give_status_1_and_are_kept_apart(study, copied):
    done = run("--grid", study / "mine.toml", "--out", copied, "--set", "train.learning_rate=1e30")
    assert done.returncode == 1, done.stderr
    table = results(copied)
    failed = table[table["status"] == "failed"]
    assert (len(table), len(failed), failed["em"].count()) == (8, 4, 0)
    page = (copied / "report.html").read_text()
    assert "the loss was not finite at update" in page
    assert page.count("<h2>") == 2


def test_no_updates_scores_the_untouched_model(study, launched, tmp_path):
    assert run("--grid", study / "mine.toml", "--out", tmp_path, "--set", "train.updates=0").returncode == 0
    table = results(tmp_path)
    assert table.groupby("seed")["loss"].nunique().tolist() == [1, 1]
    assert table["updates"].tolist() == [0] * 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--grid", "quikstart"], "Did you mean 'quickstart'?"),
        (["--grid", "smoke", "--set", "train.update=3"], "Did you mean 'train.updates'?"),
        (["--grid", "smoke", "--set", "train.updates=many"], "must be of type integer"),
        (["--grid", "smoke", "--scale", "cpus"], "Did you mean 'cpu'?"),
        (["--grid", "smoke", "--seeds", "1,x"], "whole numbers"),
        (["--grid", "smoke", "--set", "select.n_unique=20000"], "at most 16696"),
        (["--grid", "mine.toml", "--set", "data.eval=evl.tsv"], "Did you mean 'eval.tsv'?"),
        (["--grid", "mine.toml", "--set", "data.eval=long.tsv"], "long.tsv, line 2: the target has 601 tokens"),
        (
            ["--grid", "mine.toml", "--set", "data.holdout=0", "--set", "train.patience=1"],
            "needs an in-distribution dev",
        ),
        (["--grid", "mine.toml", "--out", "train.tsv"], "is a file"),
        (["--grid", "e5"], "cogs/train.tsv is not the official"),
    ],
    ids=range(11),
)
def test_bad_input_is_one_paragraph_before_jax_is_imported(study, arguments, message):
    (study / "long.tsv").write_text("a\tb\nc\t" + "d " * 600)
    (study / "cogs").mkdir(exist_ok=True)
    (study / "cogs" / "train.tsv").write_text("a\tb\tc\n")
    done = run(*arguments, cwd=study, CGJAX_DATA=str(study), PYTHONPROFILEIMPORTTIME="1")
    imports = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    (paragraph,) = set(done.stderr.splitlines()) - set(imports)
    assert done.returncode == 2
    assert message in paragraph
    assert not {line.split()[-1] for line in imports} & {"jax", "pandas"}


@pytest.mark.real_data
def test_e5_plans_180_runs_and_warns_a_cpu(tmp_path):
    done = run("--grid", "e5", "--dry-run", "--json", cwd=tmp_path)
    plan = json.loads(done.stdout)
    assert (plan["cells"], plan["runs"], plan["runs_done"]) == (36, 180, 0)
    assert plan["example_passes"] == pytest.approx(646.5e6, rel=1e-6)
    assert "--scale cpu" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.real_data
def test_pretrained_t5_trains_on_cogs(tmp_path):
    settings = (
        "data.pool=easy",
        "select.n_unique=4",
        "train.updates=4",
        "train.batch_size=4",
        "train.warmup=0",
        "data.eval_limit=2",
    )
    arguments = [part for setting in settings for part in ("--set", setting)]
    done = run("--grid", "e5", "--num-seeds", 2, "--out", tmp_path, *arguments)
    assert done.returncode == 0, done.stderr
    store = cganalysis.open_store(tmp_path)
    assert [store.train_loss(name)[-1] < 0.8 * store.train_loss(name)[0] for name in store.records] == [True, True]


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_runs_outside_the_checkout(tmp_path, source):
    root, site, python = (Path(__file__).parents[1], tmp_path / "site", [sys.executable, "-m"])
    package = f"git+{root.as_uri()}"
    if source == "wheel":
        assert run("build", root, "--outdir", tmp_path, command=python).returncode == 0
        (package,) = tmp_path.glob("*.whl")
    assert run("pip", "install", "--no-deps", "--target", site, package, command=python).returncode == 0
    assert {path.stem for path in site.glob("cgjax/configs/*.toml")} == shipped().keys()
    where = "import cgjax, cganalysis; print(cgjax.__file__, cganalysis.__file__)"
    assert run(where, command=[sys.executable, "-c"], cwd=tmp_path, PYTHONPATH=str(site)).stdout.count(str(site)) == 2
    done = run("launch", "--grid", "smoke", command=[site / "bin" / "cgjax"], cwd=tmp_path, PYTHONPATH=str(site))
    assert done.returncode == 0, done.stderr
    assert results(tmp_path / "runs" / "smoke")["status"].tolist() == ["done"] * 4
