"""`cgjax doctor` passes on a sound machine, and each of its checks fails when the code that it checks is broken."""

import getpass
import json
import subprocess
import sys
from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from cgjax.doctor import examination, made_up, record, scores, speed, training
from cgjax.doctor.record import Finding
from cgjax.doctor.trial import Trial
from cgjax.engine.recipe import Recipe
from cgjax.engine.update import accumulate_gradients
from cgjax.execution import backend
from cgjax.models.kernels import matmul
from cgjax.planning.device_kinds import named
from cgjax.planning.hardware import Hardware
from cgjax.store.checkpoints import Checkpoints
from cgjax.tasks.seq2seq.scoring import Scoring
from cgjax.tasks.seq2seq.task import Seq2Seq
from cgjax.text.tokenizer import END, fit_word_tokenizer

CHECKS = ["startup", "devices", "precision", "independence", "scores", "resume", "speed"]


def cpus(count=1):
    return Hardware(tuple(jax.devices()[:count]), 4 * 10**9)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Shared, so that its programs are compiled once. A fault in compiled code needs a trial of its own."""
    return Trial(made_up.checked_study(tmp_path_factory.mktemp("doctor")), cpus())


def coarsen_matmuls(monkeypatch, dtype, mantissa_bits):
    """Make the matmuls of this dtype lose precision, as a faulty kernel or TF32 would."""
    exact = matmul.matmul

    def coarse(spec, a, b, *arguments, **options):
        if a.dtype == dtype:
            a, b = (jax.lax.reduce_precision(each, 8, mantissa_bits) for each in (a, b))
        return exact(spec, a, b, *arguments, **options)

    monkeypatch.setattr(matmul, "matmul", coarse)
    # A layer's trace would otherwise be reused from before the fault, or after it.
    monkeypatch.setattr("cgjax.models.layers.apply_layer", lambda layers, index, *inputs: layers[index](*inputs))


@pytest.fixture
def lanes_together(monkeypatch):
    """A group's runs share each call, as they do on an accelerator."""
    monkeypatch.setattr("cgjax.engine.group.count_lanes_per_call", lambda *given: given[-1])


def give_every_lane_the_first_batch(monkeypatch):
    collate = Seq2Seq.collate
    monkeypatch.setattr(Seq2Seq, "collate", lambda task, rows: collate(task, np.broadcast_to(rows[:1], rows.shape)))


def lose_the_optimizer_state(monkeypatch, trial):
    """Loading keeps the weights, and gives zeros for the rest."""
    load, group = Checkpoints.load, trial.group([42])
    count = len(jax.tree.leaves(group.params()))

    def forgetful(store, checkpoint):
        found = load(store, checkpoint)
        return replace(found, leaves=[*found.leaves[:count], *map(np.zeros_like, found.leaves[count:])])

    monkeypatch.setattr(Checkpoints, "load", forgetful)


@pytest.mark.slow
def test_the_devices_check_fails_on_tf32(trial, monkeypatch):
    assert training.check_devices(trial).passed
    coarsen_matmuls(monkeypatch, jnp.float32, 10)
    verdict = training.check_devices(trial)
    assert (verdict.passed, "on device 0" in verdict.summary) == (False, True)


@pytest.mark.slow
def test_the_devices_check_names_a_device_that_trains_differently(trial, monkeypatch):
    two, group = Trial(trial.cell, cpus(2)), Trial.group
    assert training.check_devices(two).passed
    monkeypatch.setattr(
        Trial, "group", lambda self, seeds, mesh: group(self, seeds, mesh=mesh, clip=1e-7 ** mesh.devices.item().id)
    )
    verdict = training.check_devices(two)
    assert (verdict.passed, verdict.summary.endswith("on device 1.")) == (False, True)


@pytest.mark.slow
def test_the_precision_check_fails_on_matmuls_coarser_than_bf16(trial, monkeypatch):
    sound = training.check_precision(trial)
    assert (sound.passed, sound.measured["gradient_error"] > 0) == (True, True)
    coarsen_matmuls(monkeypatch, jnp.bfloat16, 2)
    assert not training.check_precision(Trial(trial.cell, cpus())).passed


def test_a_gpu_without_bf16_is_not_asked_for_it(trial, monkeypatch):
    monkeypatch.setattr(Trial, "group", lambda *_, precision, **__: pytest.fail(f"it trained in {precision}"))
    assert training.check_precision(Trial(trial.cell, Hardware.planned(named("v100"), 1))).passed


@pytest.mark.slow
def test_a_step_under_a_tiny_clip_is_the_direction_of_the_gradient(tmp_path):
    cell = made_up.checked_study(tmp_path)
    trial = Trial(cell, cpus())
    task = Seq2Seq.of(cell.workload, 0.0, jnp.float32, False, 10**9)
    trial.task = lambda _: task
    (params,) = trial.group([456]).params()
    batch = jax.tree.map(lambda leaf: leaf[0, 0], task.collate(cell.manifest(456).rows[None, None]))
    _, gradient = jax.jit(accumulate_gradients, static_argnums=0)(task, params, task.data, batch, jax.random.key(0))
    found, expected = (
        np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
        for tree in (training._loss_and_gradient(trial, "fp32")[1], gradient)
    )
    assert np.linalg.norm(found / np.linalg.norm(found) - expected / np.linalg.norm(expected)) < 0.01


@pytest.mark.slow
def test_the_independence_check_fails_when_lanes_share_a_batch_order(trial, lanes_together, monkeypatch):
    """The batch holds the same examples, so only the dropout masks, which follow their places, go wrong."""
    assert training.check_independence(trial).passed
    give_every_lane_the_first_batch(monkeypatch)
    assert not training.check_independence(trial).passed


def test_the_resume_check_fails_when_the_optimizer_state_is_lost(trial, monkeypatch):
    assert training.check_resume(trial).measured == {"restored": True, "weight_error": 0}
    lose_the_optimizer_state(monkeypatch, trial)
    verdict = training.check_resume(trial)
    assert (verdict.passed, verdict.measured["restored"]) == (False, True)


@pytest.mark.slow
def test_the_scores_check_fails_when_an_output_ends_before_its_first_wrong_token(trial, monkeypatch):
    sound = scores.check(trial)
    assert (sound.passed, 0.3 < sound.measured["right"] / sound.measured["outputs"] < 0.7) == (True, True)
    shown = Scoring._infer_outputs

    def ending_early(task, verified, lane):
        return shown(task, verified._replace(first_wrong_token=np.full_like(verified.first_wrong_token, END)), lane)

    monkeypatch.setattr(Scoring, "_infer_outputs", ending_early)
    monkeypatch.setattr(Scoring, "_decode_other_outputs", lambda task, model, shown: shown)
    verdict = scores.check(trial)
    assert (verdict.passed, verdict.measured["different"] > 10) == (False, True)


@pytest.mark.slow
def test_in_bf16_the_limits_let_rounding_pass_and_still_catch_faults(trial, lanes_together, monkeypatch):
    half = Trial(trial.cell, cpus())
    half.precision = "bf16"
    for check in (training.check_independence, training.check_resume, scores.check):
        assert (verdict := check(half)).passed, verdict.summary
    give_every_lane_the_first_batch(monkeypatch)
    assert not training.check_independence(half).passed


@pytest.mark.slow
def test_the_speed_check_fails_when_training_diverges(tmp_path, monkeypatch):
    monkeypatch.setattr(speed, "MAX_SEEDS", 1)
    monkeypatch.setattr(speed, "ROUNDS", 1)
    runs = speed.warm_up(tmp_path, cpus())
    measured = speed.check(*runs).measured
    assert measured["update_flops"] / measured["update_seconds"] < measured["matmul_flops_per_second"]
    monkeypatch.setattr(Recipe, "learning_rates", lambda _, updates: np.full(len(updates), np.inf, np.float32))
    assert not speed.check(*runs).passed


def test_the_timed_model_on_an_accelerator_has_t5_smalls_size_and_work(tmp_path):
    workload = made_up.timed_study(tmp_path, made_up.T5_SMALL).workload
    assert workload.arch.parameters == pytest.approx(60.5e6, rel=0.001)
    assert workload.update.flops == pytest.approx(4.6e11, rel=0.05)


@pytest.mark.parametrize(
    ("words", "cut", "em", "ta", "margin", "expected"),
    [
        ("a b", False, 1, 1.0, 5, "same"),
        ("a b", False, 0, 1.0, 5, "different"),
        ("a", True, 0, 0.5, 5, "different"),
        ("a", False, 0, 0.5, 5, "different"),
        ("a c", False, 0, 0.5, 5, "different"),
        ("a c", False, 0, 0.5, 0.01, "tied"),
    ],
)
def test_an_output_may_part_from_plain_decoding_only_at_a_near_tie(words, cut, em, ta, margin, expected):
    tokenizer = fit_word_tokenizer(["a b c"])
    a, b, c, _ = tokenizer.encode(["a b c"])[0]
    steps = np.full((4, len(tokenizer.pieces)), -9.0)
    steps[[0, 1, 2, 3], [a, b, END, a]], steps[1, c] = 0, -margin
    assert scores.compare(scores.Scored(words.split(), cut, em, ta), ["a", "b"], steps, tokenizer, 0.1) == expected


@pytest.fixture
def instant_checks(monkeypatch):
    """The command around checks that train nothing."""
    of_training = [f"training.check_{name}" for name in ("devices", "precision", "independence", "resume")]
    for name in (*of_training, "scores.check", "speed.check"):
        monkeypatch.setattr(f"cgjax.doctor.{name}", lambda *_: Finding(True, "Fine.", {"error": float("nan")}))
    monkeypatch.setattr(speed, "warm_up", lambda *_: ())


def test_a_crash_and_a_failed_plugin_give_status_1_and_remedies_and_stop_no_other_check(
    study, instant_checks, tmp_path, monkeypatch
):
    def crash(_):
        raise OSError(f"cannot read {tmp_path}/libcudnn.so with hf_abcdefgh for {getpass.getuser()}")

    monkeypatch.setenv("HF_TOKEN", "hf_abcdefgh")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(training, "check_precision", crash)
    monkeypatch.setattr(backend, "start_jax", cache(lambda: backend.BackendFailure("CUDA", "the driver is too old")))
    done = study.command("doctor", "--json", tmp_path / "record.json")
    assert (done.returncode, "Failed: startup, precision." in done.stdout) == (1, True)
    assert all(words in done.stdout for words in ("the driver is too old", "cgjax[cuda12]", "train.precision=fp32"))
    text = (tmp_path / "record.json").read_text()
    written = json.loads(text, parse_constant=pytest.fail)
    assert {check["name"]: check["passed"] for check in written["checks"]} == {
        name: name not in ("startup", "precision") for name in CHECKS
    }
    assert (written["passed"], written["environment"]["CUDA_VISIBLE_DEVICES"]) == (False, "0")
    assert "cannot read .../libcudnn.so with <secret> for <user>" in written["checks"][2]["traceback"]
    assert not any(private in text for private in (str(tmp_path), "hf_abcdefgh", sys.prefix))


def test_a_record_replaces_only_a_record_and_a_bad_place_is_refused_first(study, instant_checks, tmp_path, monkeypatch):
    assert [study.command("doctor", "--json", tmp_path / "record.json").returncode for _ in range(2)] == [0, 0]
    monkeypatch.delattr(examination, "find_hardware")
    files = {"notes.txt": b"\xff mine", "list.json": b"[1]", "other.json": b'{"format": "mine"}'}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    for name in [*files, ".", "nowhere/record.json", "notes.txt/record.json"]:
        done = study.command("doctor", "--json", tmp_path / name)
        assert (done.returncode, done.stdout, "Name a" in done.stderr) == (2, "", True)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files


def test_a_record_hides_a_home_with_a_space_and_addresses(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/Users/Ada Lovelace")
    finding = Finding(False, "3 GFLOP/s in /Users/Ada Lovelace/a/b.py, via gs://mine/x")
    record.write(tmp_path / "record.json", {"environment": {"XLA_FLAGS": "--xla_dump_to=/scratch/ada/hlo"}}, [finding])
    written = json.loads((tmp_path / "record.json").read_text())
    assert written["checks"][0]["summary"] == "3 GFLOP/s in .../b.py, via <address>"
    assert written["environment"] == {"XLA_FLAGS": "--xla_dump_to=.../hlo"}


@pytest.mark.slow
def test_the_doctor_passes_with_no_data_and_no_network(tmp_path, monkeypatch):
    monkeypatch.delenv("CGJAX_DATA", raising=False)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    command = [sys.executable, "-m", "cgjax", "doctor", "--json", "record.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert [check["name"] for check in json.loads((tmp_path / "record.json").read_text())["checks"]] == CHECKS
    assert [path.name for path in tmp_path.iterdir()] == ["record.json"]
