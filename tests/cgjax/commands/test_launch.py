"""The commands and the Python interface, used as a user uses them."""

import json
import os
import shutil
import struct
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import cganalysis
import cgjax
from cgjax.commands.terminal.progress import Progress
from cgjax.config.grid import shipped
from cgjax.tasks.seq2seq.metrics import token_accuracy
from tests.support.paths import ROOT
from tests.support.studies import assert_close, assert_identical, before_chunks, records

LAUNCH = [sys.executable, "-m", "cgjax.launch"]


def run(*arguments, cwd=None, command=LAUNCH, **environment):
    command = [*command, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=900)


def results(folder):
    return pd.read_csv(folder / "results.csv")


@pytest.fixture
def copied(study, tmp_path):
    return shutil.copytree(study.whole, tmp_path / "out")


def test_a_launch_writes_a_row_a_run_and_a_report_that_needs_no_jax(study, tmp_path):
    done = run("--grid", study.grid, "--scale", "cpu", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    out = tmp_path / "runs" / "mine-cpu"
    table = results(out)
    cells = [(10, 5, 13), (10, 22, 55), (20, 5, 25), (20, 22, 110)]
    expected = [["train", *cell, seed, "done"] for cell in cells for seed in (1, 2)]
    assert table[["dataset", "n_unique", "exposure", "updates", "seed", "status"]].to_numpy().tolist() == expected
    assert set(table["scale"]) == {"cpu"}
    assert "mine (cpu scale)" in done.stdout
    assert str(out / "report.html") in done.stdout
    assert "\x1b" not in done.stdout
    assert not [path for name in ("checkpoints", "weights", "workers", "schedules") for path in out.glob(f"{name}/*")]
    assert_identical(out, study.whole)

    script = (
        "import sys, cganalysis; cganalysis.write_report(cganalysis.open_store(sys.argv[1]), sys.argv[2]);"
        "assert not {'jax', 'orbax', 'cgjax'} & sys.modules.keys()"
    )
    done = run(script, out, tmp_path / "again", command=[sys.executable, "-c"])
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "again" / "results.csv").read_bytes() == (out / "results.csv").read_bytes()


def test_a_terminal_gets_a_live_display_of_each_device(study, tmp_path, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    refresh, drawn = Progress.refresh, threading.Event()

    def drawing(progress, *arguments, **keywords):
        status = refresh(progress, *arguments, **keywords)
        if [job["update"] for job in status["jobs"]] == [50, 50]:
            drawn.set()
        return status

    monkeypatch.setattr(Progress, "refresh", drawing)
    study.devices = 2
    with before_chunks(lambda group: group.update == 50 and drawn.wait(60)):
        shown = study.launch(tmp_path, "--set", "select.n_unique=20").stdout
    assert "(device 1)" in shown
    assert "training, update 50/110; loss 2: " in shown


def test_the_scores_follow_from_the_stored_examples(study):
    store = cganalysis.open_store(study.whole)
    row, groups = store.results().iloc[-1], store.groups()
    examples = store.examples(row["run"])
    assert row["em"] == pytest.approx((examples["prediction"] == examples["target"]).mean())
    assert row["ta"] == pytest.approx(np.mean(list(map(token_accuracy, examples["prediction"], examples["target"]))))
    assert examples["tokens"].tolist() == [len(target.split()) + 1 for target in examples["target"]]
    assert row["loss"] == pytest.approx(np.average(examples["loss"], weights=examples["tokens"]))
    assert row["test_ta"] == pytest.approx(store.examples(row["run"], "test")["ta"].mean())
    found = groups[(groups["run"] == row["run"]) & (groups["set"] == "gen") & (groups["grouping"] == "category")]
    assert found["ta"].tolist() == pytest.approx(examples.groupby("category")["ta"].mean().tolist())
    assert store.curves(row["run"])["update"].tolist() == [50, 100, 110]
    assert len(set(store.manifest(row["run"]))) == 20
    losses = store.train_loss(row["run"])
    assert len(losses) == 110
    assert losses[-10:].mean() < 0.8 * losses[:3].mean()


def test_orbax_reads_what_the_analysis_reads(study):
    from orbax.checkpoint import v1 as ocp

    store = cganalysis.open_store(study.whole)
    name, record = next(iter(store.records.items()))
    arrays = ocp.load_checkpointables(study.whole / "runs" / name)["arrays"]
    assert np.array_equal(arrays["train_loss"], store.train_loss(name))
    assert (record["format_version"], record["settings"]["train.precision"]) == (1, "fp32")
    assert {"jax", "cgjax"} <= record["versions"].keys()
    assert record["hashes"]["data"].keys() == {"train", "gen", "dev", "test"}


def test_a_run_scored_from_a_longer_one_equals_that_run_trained_alone(study, tmp_path):
    for exposure in (5, 22):
        study.launch(tmp_path, "--set", f"train.exposure={exposure}")
    assert_close(tmp_path, study.whole)
    alone, shared = cganalysis.open_store(tmp_path), cganalysis.open_store(study.whole)
    for name, record in shared.records.items():
        pd.testing.assert_frame_equal(alone.curves(name), shared.curves(name), rtol=1e-4)
        assert alone.records[name]["prefix_of"] is None
        if longer := shared.records.get(record["prefix_of"]):
            assert [longer[key] for key in ("seed", "n_unique", "exposure")] == [record["seed"], record["n_unique"], 22]
        assert bool(longer) == (record["exposure"] == 5)


def test_more_seeds_train_only_those_seeds_and_a_finished_grid_nothing(study, copied):
    plan = json.loads(study.launch(copied, "--seeds", "1,2,3,4", "--dry-run", "--json").stdout)
    assert [plan[key] for key in ("cells", "runs", "runs_done", "example_passes")] == [4, 16, 8, 4 * 4 * 203]
    before = records(copied)
    with before_chunks(lambda group: seeds.update(lane.seed for lane in group.lanes)):
        seeds = set()
        study.launch(copied)
        assert not seeds
        study.launch(copied, "--seeds", "1,2,3,4")
    assert seeds == {3, 4}
    assert len(after := records(copied)) == 16
    assert before.items() <= after.items()


def test_changed_settings_and_files_give_new_runs_beside_the_old(study, copied, tmp_path):
    before = records(copied)
    study.launch(copied, "--set", "train.warmup=6")
    edited = tmp_path / "train.tsv"
    edited.write_text((study.folder / "train.tsv").read_text().replace("c0", "c1", 1).replace("walk", "run", 1))
    plan = json.loads(study.launch(copied, "--set", f"data.train={edited}", "--dry-run", "--json").stdout)
    assert (plan["runs_done"], len(after := records(copied))) == (0, 16)
    assert before.items() <= after.items()


def test_no_updates_scores_the_untouched_model(study, tmp_path):
    study.launch(tmp_path, "--set", "train.updates=[0, 13]", "--set", "select.n_unique=10")
    store = cganalysis.open_store(tmp_path)
    for row in store.results().itertuples():
        assert store.curves(row.run)["update"].tolist() == [row.updates]
        assert len(store.train_loss(row.run)) == row.updates
    untouched, trained = (runs["loss"] for _, runs in store.results().groupby("updates"))
    words = {word for name in ("train", "eval") for word in (study.folder / f"{name}.tsv").read_text().split()}
    assert untouched.tolist() == pytest.approx([np.log(len(words))] * 2, abs=0.15)
    assert trained.max() < untouched.min()


def test_weights_are_kept_on_request_as_they_were_at_each_runs_end(study, copied, tmp_path):
    study.launch(tmp_path / "kept", "--keep-weights", "--deterministic")
    weights = {path.parent.name: path.read_bytes() for path in tmp_path.glob("kept/weights/*/weights.safetensors")}
    assert weights.keys() == records(copied).keys()
    assert len(set(weights.values())) == 8
    assert {record["layout"]["deterministic"] for record in records(tmp_path / "kept").values()} == {True}
    assert {record["layout"]["deterministic"] for record in records(copied).values()} == {False}
    assert "8 runs of this grid without weights" in study.launch(copied, "--keep-weights").stderr


def test_tensorboard_has_each_seeds_curves(study, tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    study.launch(tmp_path, "--tensorboard")
    assert len(list(tmp_path.glob("tensorboard/*/seed=*"))) == 4
    (file,) = tmp_path.glob("tensorboard/n_unique=20*/seed=2/events*")
    content, scalars = file.read_bytes(), {}
    while content:  # A record is a length, a checksum, an event and a checksum.
        (length,) = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        for value in event.summary.value:
            scalars.setdefault(value.tag, {})[event.step] = value.simple_value
    store = cganalysis.open_store(tmp_path)
    name = store.results()["run"].iloc[-1]
    assert scalars["train/loss"] == dict(enumerate(store.train_loss(name).tolist(), 1))
    assert scalars["gen/loss"][110] == pytest.approx(store.curves(name)["gen_loss"].iloc[-1])


def test_the_python_interface_gives_the_grids_rows(study, copied):
    settings = {"select.n_unique": np.array([10]), "train.exposure": 22, "data.eval": study.folder / "eval.tsv"}
    table = cgjax.run(cgjax.load_grid(study.grid, settings=settings, seeds=range(1, 5)), copied)
    assert table[["n_unique", "updates", "seed"]].to_numpy().tolist() == [[10, 55, seed] for seed in range(1, 5)]
    assert len(records(copied)) == 10
    with pytest.raises(cgjax.InputError, match=r"Did you mean 'train\.updates'"):
        cgjax.load_grid("smoke", settings={"train.update": 3})
    with pytest.raises(cgjax.InputError, match="a seed occurs twice"):
        cgjax.load_grid("smoke", seeds=[1, 1])


@pytest.mark.slow
def test_the_example_learns_its_own_benchmark_with_its_own_model(tmp_path):
    done = run(ROOT / "examples" / "study.py", tmp_path, command=[sys.executable])
    assert done.returncode == 0, done.stderr
    few, many = (runs for _, runs in results(tmp_path).groupby("n_unique"))
    assert few["em"].max() < 0.2 < 0.6 < many["em"].mean()
    assert (many["same_words"] >= many["em"]).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grid quikstart", "Did you mean 'quickstart'?"),
        ("--grid smoke --set train.update=3", "Did you mean 'train.updates'?"),
        ("--grid smoke --set train.updates=many", "must be of type integer"),
        ("--grid smoke --scale cpus", "Did you mean 'cpu'?"),
        ("--grid smoke --seeds 1,x", "whole numbers"),
        ("--grid smoke --set select.n_unique=20000", "at most 16696"),
        ("--grid mine.toml --set data.eval=evl.tsv", "Did you mean 'eval.tsv'?"),
        ("--grid mine.toml --set data.eval=long.tsv", "long.tsv, line 2: the target has 601 tokens"),
        ("--grid mine.toml --set data.holdout=0 --set train.patience=1", "needs an in-distribution dev"),
        ("--grid mine.toml --out train.tsv", "is a file"),
        ("--grid mine.toml --out s3://bucket/runs", "neither a local folder nor gs://"),
        ("--grid smoke --shard 3/3", "I from 0 to N - 1"),
        ("--grid smoke --shard=", "write I/N"),
        ("--grid smoke --devices 8", "needs --dry-run"),
        ("--grid smoke --coordinator 127.0.0.1:1234", "Add --shard"),
        ("--grid smoke --coordinator 127.0.0.1 --shard 0/2", "write HOST:PORT"),
        ("--grid e5", "cogs/train.tsv is not the official"),
    ],
    ids=range(17),
)
def test_bad_input_is_one_paragraph_before_jax_is_imported(study, tmp_path, arguments, message):
    folder = shutil.copytree(study.folder, tmp_path / "study", ignore=shutil.ignore_patterns("whole"))
    (folder / "mine.toml").write_text(study.grid.read_text().replace("micro.py", "tiny"))
    (folder / "long.tsv").write_text("a\tb\nc\t" + "d " * 600)
    (folder / "cogs").mkdir()
    (folder / "cogs" / "train.tsv").write_text("a\tb\tc\n")
    done = run(*arguments.split(), cwd=folder, CGJAX_DATA=str(folder), PYTHONPROFILEIMPORTTIME="1")
    imports = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    (paragraph,) = set(done.stderr.splitlines()) - set(imports)
    assert done.returncode == 2
    assert message in paragraph
    assert not {line.split()[-1] for line in imports} & {"jax", "pandas"}


def test_a_store_is_never_laid_over_other_files_or_a_newer_format(study, copied, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    assert "would write over its results.csv" in study.launch(tmp_path, status=2).stderr
    (copied / "store.json").write_text('{"format_version": 99}')
    assert "Upgrade cgjax" in study.launch(copied, status=2).stderr


@pytest.mark.real_data
@pytest.mark.reference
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
    root, site, python = (ROOT, tmp_path / "site", [sys.executable, "-m"])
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
