"""The rows of the table."""

from collections.abc import Callable
from typing import NamedTuple

from bench.interfaces import commands
from bench.interfaces.generation import Predicting, Scoring
from bench.interfaces.race import Race
from bench.interfaces.saved_models import small_parser, t5_translator
from bench.interfaces.training import Training
from bench.interfaces.workbench import Workbench


class Row(NamedTuple):
    work: str
    """What one timing is of."""
    race: Callable[[Workbench], Race]
    needs_bf16: bool = False


COGS = {"data.name": "cogs", "data.pool": "easy", "select.n_unique": 1000, "train.batch_size": 16}
SCAN = {"data.name": "scan", "data.split": "simple", "select.n_unique": 2000}
T5 = COGS | {"model.name": "t5-small"}
LAKE_AND_BARONI = {
    "model.name": "lstm",
    "train.batch_size": 1,
    "train.optimizer": "adam",
    "train.learning_rate": 1e-3,
    "train.warmup": 0,
    "train.clip": 5.0,
    "train.dropout": 0.5,
    "train.teacher_forcing": 0.5,
}
RECOGS = {"data.name": "recogs", "select.n_unique": 2000}
TABLETOP = {"data.name": "tabletop", "select.n_unique": 32}
GROKKING = {
    "data.name": "modular",
    "data.modulus": 113,
    "data.train_fraction": 0.3,
    "model.name": "decoder",
    "model.layers": 1,
    "model.norm": "none",
    "model.biases": "feed_forward",
    "model.tied": False,
    "model.init": "width",
    "model.max_length": 3,
    "train.batch_size": "all",
    "train.learning_rate": 1e-3,
    "train.weight_decay": 1.0,
    "train.dropout": 0.0,
    "train.clip": 0.0,
}
ADDITION = {"data.name": "addition", "model.name": "decoder", "train.batch_size": 64, "train.dropout": 0.0}

MAIN_ROWS = {
    "t5-fp32": Row("An update of T5-small on COGS, batches of 16", Training(T5, (6, 20), 4)),
    "t5-bf16": Row(
        "An update of T5-small on COGS, batches of 16, in bf16",
        Training(T5 | {"train.precision": "bf16"}, (6, 24), 6),
        needs_bf16=True,
    ),
    "transformer": Row(
        "An update of `transformer` on SCAN, batches of 32",
        Training(SCAN | {"model.name": "transformer"}, (50, 400), 60, small=True),
    ),
    "grokking": Row(
        "An update of the grokking recipe, with ten seeds",
        Training(GROKKING, (25, 100), 60, small=True, seeds=10, microbatches=(1, 4, 8, 16)),
    ),
    "addition": Row(
        "An update of `decoder` on addition, batches of 64, with ten seeds",
        Training(ADDITION, (25, 100), 60, small=True, seeds=10),
    ),
    "predict": Row("`predict`, T5-small, 1,000 sentences into German", Predicting(t5_translator, 1000)),
    "score-t5": Row("Scoring T5-small on 1,000 translations, half of them right", Scoring(t5_translator)),
    "score-tiny": Row("Scoring `tiny` on 2,000 COGS examples, half of them right", Scoring(small_parser)),
    "start-t5": Row("A launch of two T5-small seeds for two updates, nothing compiled", commands.t5_start),
    "new-file-t5": Row("A short launch of T5-small on a second training file", commands.AnotherFile("t5-small")),
    "e5": Row("The shortened `e5` cell, nothing compiled", commands.e5_cell),
}
FURTHER_ROWS = {
    "t5-long": Row(
        "An update of T5-small on COGS's hard pool, batches of 16", Training(T5 | {"data.pool": "hard"}, (2, 6), 3)
    ),
    "transformer-12m": Row(
        "An update of `transformer-12m` on ReCOGS, batches of 32",
        Training(RECOGS | {"model.name": "transformer-12m"}, (5, 25), 6, small=True),
    ),
    "tiny": Row(
        "An update of `tiny` on SCAN, batches of 32",
        Training(SCAN | {"model.name": "tiny"}, (50, 850), 120, small=True),
    ),
    "gpt2": Row(
        "An update of distilgpt2 on COGS, batches of 16", Training(COGS | {"model.name": "distilgpt2"}, (2, 8), 3)
    ),
    "lora": Row(
        "An update of distilgpt2's adapters of rank 8 on COGS, batches of 16",
        Training(COGS | {"model.name": "distilgpt2", "model.lora_rank": 8}, (2, 10), 4),
    ),
    "lstm": Row(
        "An update of Lake and Baroni's LSTM on SCAN, batches of 1",
        Training(SCAN | LAKE_AND_BARONI, (100, 1600), 300, small=True),
    ),
    "masked": Row(
        "An update of `bert-tiny` on COGS's sentences, batches of 32",
        Training(COGS | {"model.name": "bert-tiny", "train.batch_size": 32}, (50, 1050), 150, small=True),
    ),
    "policy": Row(
        "An update of `policy-pixels` on the tabletop, batches of 32",
        Training(TABLETOP | {"model.name": "policy-pixels"}, (50, 1050), 0),
    ),
    "predict-few": Row("`predict`, T5-small, 4 sentences", Predicting(t5_translator, 4)),
    "predict-first": Row(
        "`load_model` and a first `predict`, T5-small, 100 sentences", Predicting(t5_translator, 100, first_call=True)
    ),
    "predict-tiny": Row("`predict`, `tiny`, 2,000 COGS sentences", Predicting(small_parser, 2000)),
    "predict-beams": Row("`predict` with 4 beams, T5-small, 200 sentences", Predicting(t5_translator, 200, beams=4)),
    "predict-command": Row("`cgjax predict`, T5-small, one sentence", commands.predict_command),
    "load-model": Row("Python's start and `load_model`, T5-small", commands.load_model),
    "evaluate": Row("`cgjax evaluate`, two T5-small runs, 100 examples", commands.evaluate_command),
    "new-file-tiny": Row("A short launch of `tiny` on a second training file", commands.AnotherFile("tiny")),
    "quickstart": Row("A launch of `quickstart`, nothing compiled", commands.quickstart),
    "launch": Row("A launch of ten `tiny` seeds for 500 updates, nothing compiled", commands.small_launch),
    "run": Row("`cgjax.run` of ten `tiny` seeds for 500 updates, nothing compiled", commands.small_run),
    "dry-run": Row("The dry run of `e5`", commands.dry_run("e5")),
    "dry-run-large": Row("The dry run of `tier2a`", commands.dry_run("tier2a")),
}
ROWS = MAIN_ROWS | FURTHER_ROWS
