"""A kept run: a folder with its final weights, and all else that is needed to use them."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors.numpy import save_file

from cganalysis.store import layout
from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.hub import read_tensors
from cgjax.tasks.seq2seq.workload import Seq2SeqWorkload
from cgjax.tasks.workload import Workload
from cgjax.text.tokenizer import END, Tokenizer, subwords, whole_words
from cgjax.user_code import run_file

if TYPE_CHECKING:
    from cgjax.models.transformer import Transformer

FORMAT_VERSION = 1
RECORD, WEIGHTS, TOKENIZER, CODE = "model.json", "weights.safetensors", "tokenizer.json", "model.py"


def write(folder: Path, workload: Workload, params: Mapping[str, Any]) -> None:
    """Fill an empty folder with one run's parameters."""
    from flax.traverse_util import flatten_dict

    from cgjax.models.transformer import Transformer

    assert isinstance(workload, Seq2SeqWorkload)
    source, corpus = workload.source, workload.corpus
    custom = bool(source.code and source.code.subclass(Transformer))
    record = {
        "format_version": FORMAT_VERSION,
        "architecture": asdict(replace(workload.arch, tied="output_embedding" not in params)),
        "custom_code": custom,
        "longest_target": int(corpus.target.lengths.max()),
        "escapes": dict(workload.dataset.benchmark.escapes) if source.checkpoint else {},
        "words": None if source.checkpoint else [piece.strip() for piece in corpus.tokenizer.pieces[END + 1 :]],
        "tokens": corpus.tokenizer.kept,
    }
    (folder / RECORD).write_text(json.dumps(record, indent=1))
    save_file(
        {name: np.array(leaf, order="C") for name, leaf in flatten_dict(params, sep="/").items()}, folder / WEIGHTS
    )
    if source.checkpoint:
        shutil.copyfile(source.checkpoint.tokenizer_file, folder / TOKENIZER)
    if source.code and custom:
        (folder / CODE).write_bytes(source.code.text.encode())


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    arch: Architecture
    custom_code: bool
    longest_target: int
    """In tokens, over every split of its data set."""
    escapes: Mapping[str, str]
    words: list[str] | None
    """The vocabulary, unless it is of subwords."""
    tokens: list[int] | None
    """The ids of the subwords, if the vocabulary was cut to the task's."""

    @classmethod
    def read(cls, folder: Path) -> "SavedModel":
        try:
            record = json.loads((folder / RECORD).read_bytes())
            if (version := record["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{folder} has format version {version}, and this cgjax reads up to {FORMAT_VERSION}. Upgrade it."
                )
            rest = (record[key] for key in ("custom_code", "longest_target", "escapes", "words", "tokens"))
            return cls(folder, Architecture(**record["architecture"]), *rest)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{folder / RECORD} is damaged ({type(error).__name__}). Restore it, or train the run again."
            ) from None

    def tokenizer(self) -> Tokenizer:
        if self.words is not None:
            return whole_words(self.words)
        whole = subwords(self.folder / TOKENIZER, None if self.tokens else self.arch.vocab_size).escaping(self.escapes)
        return whole.keeping(self.tokens) if self.tokens else whole

    def tensors(self) -> dict[str, np.ndarray]:
        """The parameters, by their paths."""
        return read_tensors(self.folder / WEIGHTS)

    def module(self) -> "Transformer":
        """This runs the kept Python file, if the model has one."""
        from cgjax.models.transformer import Transformer

        custom = run_file(self.folder / CODE).subclass(Transformer) if self.custom_code else None
        return (custom or Transformer)(self.arch)


@contextmanager
def opened(place: str, run: str | None) -> Iterator[SavedModel]:
    """`place` is a kept run's folder, or a store. There `run` is the start of a run's name, if it has several."""
    folder = layout.locate(place)
    if not (folder / RECORD).is_file():
        layout.check_version(folder)
        folder = _choose(folder, run)
    with layout.local_copy(folder) as local:
        yield SavedModel.read(local)


def _choose(store: Path, run: str | None) -> Path:
    if not (kept := layout.whole_folders(store / layout.WEIGHTS)):
        raise InputError(
            f"{store} holds no weights. Launch the grid with --keep-weights, into a new --out folder. That keeps "
            "encoder-decoders alone."
        )
    chosen = [path for path in kept if path.name == run] or [path for path in kept if path.name.startswith(run or "")]
    if len(chosen) == 1:
        return chosen[0]
    names = [path.name for path in chosen or kept]
    state = f"{len(chosen)} kept runs" if chosen else "no kept run"
    raise InputError(
        f"{store} has {state}{f' whose name starts with {run}' if run else ''}. Choose one with --run, from the run "
        f"column of its {layout.RESULTS}: {', '.join(names[:10])}{', ...' * (len(names) > 10)}."
    )
