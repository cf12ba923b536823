"""The files of a study small enough to launch many times, and a fingerprint of each run that it stores."""

import hashlib
import json
from pathlib import Path

from cganalysis.store import layout
from cgjax.data import scan

GRID = """
seeds = [1, 2]
[data]
train = "train.tsv"
eval = "eval.tsv"
holdout = 4
[model]
name = "micro.py"
[train]
batch_size = 4
warmup = 5
learning_rate = 3e-3
curve_points = 3
[sweep]
"select.n_unique" = [10, 20]
"train.exposure" = [5, 22]
[scale.cpu]
"""
TRANSFORMER = """
from cgjax.models.architecture import from_scratch

ARCHITECTURE = from_scratch(layers=1, width=16, heads=2, hidden=16)
"""
# A transformer takes five times as long to start, and the launcher cannot tell the difference.
BIGRAMS = """
import flax.linen as nn
from cgjax.models.architecture import from_scratch
from cgjax.models.dropout import Dropout
from cgjax.models.transformer import Transformer

ARCHITECTURE = from_scratch(layers=1, width=16, heads=2, hidden=16)


class Bigrams(Transformer):
    def setup(self):
        self.table = self.param("embedding", nn.initializers.uniform(0.3), (self.arch.vocab_size, self.arch.width))

    def encode(self, source, dropout=None):
        return ()

    def decode(self, target, memory, dropout=Dropout(), cache=None, start=0):
        return dropout.features(self.table[target.tokens], "bigram"), cache

    def logits(self, x):
        return x[..., ::-1] @ self.table.T
"""


def write_study(folder: Path, model: str = BIGRAMS) -> Path:
    """Write a grid on 40 short SCAN commands, with its data and model, and return the grid file's path."""
    short = [example for example in scan.commands() if len(example.target) < 40]
    rows = [f"{example.source}\t{example.target}\tc{index % 2}\n" for index, example in enumerate(short)]
    files = {"train.tsv": "".join(rows[:40]), "eval.tsv": "".join(rows[40:52]), "micro.py": model, "mine.toml": GRID}
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder / "mine.toml"


def fingerprints(store: Path) -> dict[str, str]:
    """For each run, a hash of its scores, of every array, and of its weights if they were kept."""
    found = {}
    for run in layout.run_folders(store):
        record, arrays = layout.read_record(run), layout.read_arrays(run)
        parts = [json.dumps([record[key] for key in ("status", "updates", "scores")], sort_keys=True).encode()]
        parts += [name.encode() + arrays[name].tobytes() for name in sorted(arrays)]
        parts += [path.read_bytes() for path in (store / layout.WEIGHTS / run.name).glob("*.safetensors")]
        found[run.name] = hashlib.sha256(b"".join(parts)).hexdigest()
    return found
