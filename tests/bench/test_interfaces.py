"""`bench.interfaces` compares with the fastest peer, which does the same work, and its table has the right numbers."""

import json
import subprocess
import sys

import numpy as np
import pytest

from bench import stand_ins
from bench.interfaces import table
from bench.interfaces.checkout import HERE, Checkout
from bench.interfaces.race import Race, Timing, Variant, outputs_agree
from bench.interfaces.saved_models import spoil_every_other
from bench.workers import Workers


def timer(*seconds, outputs=None):
    rounds = iter(seconds)
    return lambda: Timing(next(rounds), 2 * 10**9, outputs)


def broken():
    raise RuntimeError("no compiler")


def test_the_fastest_variant_alone_runs_the_rounds_and_ratios_are_taken_round_by_round():
    variants = [
        Variant("slow", lambda: 2.0, broken),
        Variant("uncompilable", broken, broken),
        Variant("fast", lambda: 1.0, timer(3, 4, 20)),
    ]
    record = Race({"cgjax": timer(1, 2, 4)}, variants).run(3)
    assert (record["peer"], list(record["failures"])) == ("fast", ["uncompilable"])
    record |= {"work": "w", "machine": "m", "libraries": "l", "commits": {}, "compile_left_out": False}
    record |= {"flops": 1e11, "precision": "fp32", "matmul_rates": {"slower": 1e11, "faster": 2e11}}
    cells = table.render({"row": record}).splitlines()[2].split(" | ")
    assert cells[2:9] == ["2 s (1 to 4)", "fast", "4 s (3 to 20)", "3x (2 to 5)", "", "", "25%"]


@pytest.mark.parametrize(("different", "agree"), [(0, True), (1, True), (2, False)])
def test_outputs_must_be_the_peers_but_for_a_rare_near_tie(different, agree):
    theirs = ["other"] * different + ["same"] * (100 - different)
    peer = Variant("peer", lambda: 1.0, timer(1, outputs=theirs))
    record = Race({"cgjax": timer(1, outputs=["same"] * 100)}, [peer]).run(1)
    assert (record["same_outputs"], outputs_agree(record)) == (100 - different, agree)


def test_exactly_every_other_gold_differs_from_its_output():
    outputs = [source for source, _ in stand_ins.generate_text(200)] + ["a b", "a b", "a b c", "a b c"]
    same = [gold == output for gold, output in zip(spoil_every_other(outputs), outputs, strict=True)]
    assert same == [True, False] * 102


def test_commands_and_workers_run_the_checkout_that_they_are_given(tmp_path):
    (tmp_path / "cgjax").mkdir()
    (tmp_path / "cgjax" / "__init__.py").write_text("class Older:\n    def name(self):\n        return 'older'\n")
    older = Checkout(tmp_path, tmp_path / "cache")
    with Workers("cgjax:Older", count=2, environment=older.environment) as workers:
        assert workers.call("name").results == ["older", "older"]
    timing = older.python("-c", "from cgjax import Older; held = b'x' * 200_000_000")
    assert 200e6 < timing.memory < 260e6
    with pytest.raises(RuntimeError, match="Older"):
        Checkout(HERE, tmp_path).python("-c", "from cgjax import Older")


@pytest.mark.reference
@pytest.mark.parametrize("microbatches", [2, 4])
def test_sorted_microbatches_give_the_whole_batchs_loss_and_gradient_with_less_padding(microbatches):
    import torch
    from transformers import T5Config, T5ForConditionalGeneration

    from bench.accelerator.study import RECIPE, make_workload
    from cgjax.models.weights.t5 import transformers_config
    from tests.support.peer import Peer, padded, sort_and_split

    workload, examples = make_workload("narrow"), np.random.default_rng(0).permutation(32)[:14]
    config = T5Config(**transformers_config(workload.arch), dropout_rate=0.0)

    def update(count):
        torch.manual_seed(0)
        peer = Peer(T5ForConditionalGeneration(config), RECIPE, "fp32")
        parts = sort_and_split(padded, workload.corpus, examples, count)
        (loss,) = peer.train_in_microbatches([parts])
        gradient = torch.cat([parameter.grad.ravel() for parameter in peer.model.parameters()])
        return loss, gradient, sum(part.inputs["labels"].numel() for part in parts)

    (loss, gradient, slots), (whole_loss, whole_gradient, whole_slots) = update(microbatches), update(1)
    assert loss == pytest.approx(whole_loss, rel=1e-5)
    assert (gradient - whole_gradient).norm() < 1e-4 * whole_gradient.norm()
    assert slots < 0.9 * whole_slots


@pytest.mark.reference
def test_a_training_row_runs_from_the_command_line_and_is_saved(tmp_path):
    flags = "--rehearse", "--no-compile", "--rounds=1", f"--work={tmp_path}"
    subprocess.run([sys.executable, "-m", "bench.interfaces", "tiny", *flags], cwd=HERE, check=True)
    record = json.loads((tmp_path / "rehearsal" / "results" / "tiny.json").read_text())
    assert (len(record["trials"]), record["failures"]) == (3, {})
    assert record["trials"][record["peer"]] == min(record["trials"].values())
    assert {who: len(rounds) for who, rounds in record["seconds"].items()} == {"cgjax": 1, "peer": 1}
