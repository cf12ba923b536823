"""`cgjax launch`: what it prints, and the input that it refuses."""

import re
import shutil
import sys
import threading

import pytest

import cganalysis
from cganalysis.store.metrics import Metric
from cgjax.commands.terminal.progress import ProgressDisplay
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from tests.support.studies import assert_identical, before_chunks, results, run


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
    assert re.search(r"done in .*; exact match % 1: \d+\.\d  2: \d+\.\d\n", done.stdout)
    assert re.search(r"seeds +exact match % +token accuracy % +loss +test exact match %", done.stdout)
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


def test_a_terminal_gets_a_live_display_of_a_job_and_its_devices(study, tmp_path, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    refresh, drawn = ProgressDisplay.refresh, threading.Event()

    def drawing(display, progress, *arguments, **keywords):
        updates = [activity.update for activity in progress.activities]
        refresh(display, progress, *arguments, **keywords)
        if updates == [50]:
            drawn.set()

    monkeypatch.setattr(ProgressDisplay, "refresh", drawing)
    study.devices = 2
    with before_chunks(lambda group: group.update == 50 and drawn.wait(60)):
        shown = study.launch(tmp_path, "--set", "select.n_unique=20").stdout
    assert "(devices 0, 1)" in shown
    assert "training, update 50/110; loss 1: " in shown


def test_scores_are_shown_as_the_task_declares_them(study, tmp_path, monkeypatch):
    declared = Metric("loss", "surprise", is_share=False, higher_is_better=False), Metric("ta", "words right")
    monkeypatch.setattr(Seq2SeqWorkload, "metrics", declared)
    shown = study.launch(tmp_path, "--set", "select.n_unique=10").stdout
    table = cganalysis.open_store(tmp_path).results().query("exposure == 22")
    loss, words = table["loss"], 100 * table["ta"]
    assert "; surprise 1: {:.3f}  2: {:.3f}\n".format(*loss) in shown
    assert re.search(r"seeds +surprise +words right % +test surprise", shown)
    spreads = f"{loss.mean():.3f} ± {loss.std():.3f} {words.mean():.1f} ± {words.std():.1f}"
    assert f"{spreads} ({100 * table['constant_ta'].iloc[0]:.1f})" in " ".join(shown.split())


@pytest.mark.slow
def test_a_masked_models_accuracy_is_not_called_exact_match(study, tmp_path):
    settings = "model.name=bert-tiny", "select.n_unique=10", "train.updates=2"
    shown = study.launch(tmp_path, "--seeds", 1, *(f"--set={each}" for each in settings)).stdout
    assert "; masked-word accuracy % 1: " in shown
    assert re.search("seeds +masked-word accuracy % +masked-token accuracy % +loss", shown)
    assert not re.search("EM|exact match", shown)


@pytest.mark.parametrize("arguments", [["cgjax", "--help"], ["cgjax.launch", "--help"]], ids=" ".join)
def test_help_imports_nothing_slow(arguments):
    done = run(*arguments, command=[sys.executable, "-X", "importtime", "-m"])
    assert (done.returncode, "Usage:" in done.stdout) == (0, True)
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"jax", "pandas", "numpy", "pydantic"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--grid quikstart", "'quickstart'"),
        ("--grid smoke --set train.update=3", "'train.updates'"),
        ("--grid smoke --set train.updates=many", "integer"),
        ("--grid smoke --scale cpus", "'cpu'"),
        ("--grid smoke --seeds 1,x", "whole numbers"),
        ("--grid smoke --set select.n_unique=20000", "at most 16696"),
        ("--grid mine.toml --set data.eval=evl.tsv", "'eval.tsv'"),
        ("--grid mine.toml --set data.eval=long.tsv", "long.tsv, line 2"),
        ("--grid mine.toml --set data.holdout=0 --set train.patience=1", "data.holdout"),
        ("--grid mine.toml --out train.tsv", "train.tsv"),
        ("--grid mine.toml --out s3://bucket/runs", "gs://"),
        ("--grid smoke --shard 3/3", "I from 0 to N - 1"),
        ("--grid smoke --shard=", "I/N"),
        ("--grid smoke --devices 8", "--dry-run"),
        ("--grid smoke --coordinator 127.0.0.1:1234", "--shard I/N"),
        ("--grid smoke --coordinator 127.0.0.1 --shard 0/2", "HOST:PORT"),
        ("--grid e5", "cogs/train.tsv"),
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
