"""A saved model: a folder with a run's final weights, and all else that is needed to use them."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cganalysis.store import layout
from cgjax.errors import InputError
from cgjax.models.protocol import PolicyFamily, TextArchitecture, TextFamily
from cgjax.models.registry import FAMILIES
from cgjax.models.weights.hub import read_tensors, write_tensors
from cgjax.tasks.registry import TASKS
from cgjax.tasks.text_workload import TextWorkload
from cgjax.tasks.workload import Workload
from cgjax.text.tokenizer import END, Tokenizer, fit_word_tokenizer, make_pattern_tokenizer
from cgjax.user_code import run_file

FORMAT_VERSION = 1
RECORD, WEIGHTS, TOKENIZER, CODE = "model.json", "weights.safetensors", "tokenizer.json", "model.py"
CODE_FOLDER, MAIN = "code", "__main__.py"
"""For a model file that imports or reads others: a copy of it, with those beside it."""
ENCODER = "encoder.safetensors"
HOW_TO_SAVE = "Repeat the launch with --keep-weights: it trains the stored runs again, and saves their models."
DEFAULT_TASK, DEFAULT_FAMILY = "seq2seq", "transformer"
"""For a record that names none. That family rebuilds both the word models and T5."""
REQUIRED_KEYS = "custom_code", "longest_target", "escapes", "words", "tokens"
OPTIONAL_KEYS = "pattern", "respells", "prefix", "target_length", "base"


class WritesNoText(InputError):
    """A saved model is a masked model or a policy, and so has no outputs to predict or to score."""


def write(folder: Path, workload: Workload, params: Mapping[str, Any]) -> None:
    """Save one run's parameters in an empty folder, with all else that is needed to rebuild its model."""
    family = workload.family
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "family": next(name for name, each in FAMILIES.items() if each is type(family)),
        "task": family.task,
    }
    if isinstance(workload, TextWorkload):
        record |= _write_text_model(folder, workload)
    elif isinstance(family, PolicyFamily):
        record |= _write_policy(folder, family)
    (folder / RECORD).write_text(json.dumps(record, indent=1))
    write_tensors(folder / WEIGHTS, _flatten(params))


def _flatten(tree: Any) -> dict[str, np.ndarray]:
    import jax

    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def as_one_lane(tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return `SavedModel.tensors` as a tree of parameters, with a lane axis of one."""
    from flax.traverse_util import unflatten_dict

    return unflatten_dict({path: array[None] for path, array in tensors.items()}, sep="/")


def _write_policy(folder: Path, family: PolicyFamily) -> dict[str, Any]:
    """Write the frozen encoder, if there is one, and return the policy's part of the record."""
    _, encoder = family.build(np.float32, 0.0)
    if encoder is not None:
        write_tensors(folder / ENCODER, _flatten(encoder))
    return {"name": family.settings.name, "architecture": asdict(family.arch)}


def _write_text_model(folder: Path, workload: TextWorkload) -> dict[str, Any]:
    """Write the tokenizer and the user's code, if there are any, and return the model's part of the record."""
    family, tokenizer = workload.family, workload.corpus.tokenizer
    network, _ = family.build(workload.arch, np.float32, tokenizer)
    code = family.code if family.has_own_network else None
    words = None
    if not tokenizer.file:
        words = [tokenizer.decode(np.array([token])) for token in range(END + 1, len(tokenizer.pieces))]
    record = {
        "architecture": asdict(network.arch),
        "custom_code": bool(code),
        "longest_target": int(workload.corpus.target.lengths.max()),
        "escapes": dict(tokenizer.escapes),
        "words": words,
        "tokens": tokenizer.original_ids,
        "pattern": tokenizer.pattern,
        "respells": tokenizer.respells,
        "prefix": tokenizer.prefix,
        "target_length": tokenizer.target_length,
        "base": _describe_base(family) if network.arch.adapter_parameters else None,
    }
    if tokenizer.file:
        shutil.copyfile(tokenizer.file, folder / TOKENIZER)
    if code and family.hashes:  # Hashing it finds the files that its methods read.
        (folder / CODE).write_bytes(code.text.encode())
        for name, content in code.bundle_files(MAIN).items():
            layout.write_file(folder / CODE_FOLDER / name, content)
    return record


def _describe_base(family: Any) -> dict[str, Any]:
    """Say which pretrained model a run's adapters belong to. Every run would otherwise hold a copy of it."""
    return {"name": family.location, "revision": getattr(family.checkpoint, "commit", None), "hashes": family.hashes}


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    family: type[TextFamily]
    arch: TextArchitecture
    custom_code: bool
    longest_target: int
    """In tokens, over every split of its data set."""
    escapes: Mapping[str, str]
    words: list[str] | None
    """The vocabulary, unless it is of subwords."""
    tokens: list[int] | None
    """The ids of the subwords, if the vocabulary was cut to the task's."""
    pattern: str | None = None
    respells: bool = False
    prefix: str = ""
    target_length: int | None = None
    """These four are as in `Tokenizer`."""
    base: Mapping[str, Any] | None = None
    """If the weights are adapters: the pretrained model's `name`, `revision` and `hashes`."""

    @classmethod
    def read(cls, folder: Path) -> "SavedModel":
        try:
            return cls._from_record(folder, json.loads((folder / RECORD).read_bytes()))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{folder / RECORD} is damaged ({type(error).__name__}). Restore it, or train the run again."
            ) from None

    @classmethod
    def _from_record(cls, folder: Path, record: Mapping[str, Any]) -> "SavedModel":
        version = record["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(
                f"{folder} has format version {version}, and this cgjax reads up to {FORMAT_VERSION}. Upgrade it."
            )
        task, family_name = record.get("task", DEFAULT_TASK), record.get("family", DEFAULT_FAMILY)
        if not (task in TASKS and TASKS[task].writes_text):
            raise WritesNoText(
                f"The run {folder.name} is of the {task} task, so its model writes no text. Read its {WEIGHTS} "
                f"and {RECORD} yourself."
            )
        family = FAMILIES.get(family_name)
        if not (family and issubclass(family, TextFamily)):
            raise InputError(
                f"{folder} holds a model of the family '{family_name}', which this cgjax lacks. Upgrade it."
            )
        fields = {key: record[key] for key in REQUIRED_KEYS}
        fields |= {key: record[key] for key in OPTIONAL_KEYS if key in record}
        return cls(folder, family, family.architecture_class(**record["architecture"]), **fields)

    def tokenizer(self) -> Tokenizer:
        return self._tokenizer

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        """Reading its file takes longer than predicting a few sentences."""
        if self.words is not None:
            own = make_pattern_tokenizer(self.words, self.pattern) if self.pattern else fit_word_tokenizer(self.words)
            return replace(own, target_length=self.target_length)
        tokenizer = self.family.read_tokenizer(self.folder / TOKENIZER, self.arch, cut=bool(self.tokens))
        tokenizer = replace(tokenizer, prefix=self.prefix).with_escapes(self.escapes)
        if self.respells:
            tokenizer = tokenizer.with_respelling()
        return tokenizer.restrict_to(self.tokens) if self.tokens else tokenizer

    def tensors(self) -> dict[str, np.ndarray]:
        """Return the parameters, by their paths."""
        return read_tensors(self.folder / WEIGHTS)

    def open_base(self) -> TextFamily | None:
        """Return the pretrained model of the adapters, if there are any. It may be fetched, and must be unchanged."""
        if not self.base:
            return None
        family = self.family(self.family.Settings.model_validate({key: self.base[key] for key in ("name", "revision")}))
        if family.hashes != self.base["hashes"]:
            raise InputError(
                f"The adapters in {self.folder} were trained on other files than '{self.base['name']}' has now. "
                f'Restore those, or name a copy of them under "base" in {RECORD}.'
            )
        return family

    def frozen(self) -> dict[str, Any] | None:
        """Return the pretrained parameters that the adapters belong to, if there are adapters."""
        base = self.open_base()
        return base.build(self.arch, np.float32, self.tokenizer())[1] if base else None

    @property
    def fingerprint(self) -> str:
        """A hash of all but the weights. Models that share it can share their compiled programs."""
        files = sorted(path for path in self.folder.rglob("*") if path.is_file() and path.name != WEIGHTS)
        return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()

    def require_trust(self, trusted: bool, option: str = "--trust-code") -> None:
        if self.custom_code and not trusted:
            raise InputError(f"This run's model is the Python file {self.folder / CODE}. To run it, add {option}.")

    def network(self, dtype: Any = np.float32) -> Any:
        """Return the Flax module. This runs the saved Python file, if there is one."""
        with_its_files = self.folder / CODE_FOLDER / MAIN
        path = with_its_files if with_its_files.exists() else self.folder / CODE
        return self.family.network(self.arch, dtype, run_file(path.absolute()) if self.custom_code else None)


@contextmanager
def opened(location: str, run: str | None) -> Iterator[SavedModel]:
    """Open a saved model's folder, or a model in a store. If a store has several, `run` is the start of one's name."""
    folder = layout.locate(location)
    if not (folder / RECORD).is_file():
        layout.check_version(folder)
        folder = _choose(folder, run)
    with layout.local_copy(folder) as local:
        yield SavedModel.read(local)


def _choose(store: Path, run: str | None) -> Path:
    saved = layout.whole_folders(store / layout.WEIGHTS)
    if not saved:
        raise InputError(f"{store} holds no weights. {HOW_TO_SAVE}")
    exact = [path for path in saved if path.name == run]
    matches = exact or [path for path in saved if path.name.startswith(run or "")]
    if len(matches) == 1:
        return matches[0]
    found = f"{len(matches)} saved models" if matches else "no saved model"
    if run:
        found += f" whose name starts with {run}"
    names = [path.name for path in matches or saved]
    listed = ", ".join(names[:10]) + (", ..." if len(names) > 10 else "")
    raise InputError(
        f"{store} has {found}. Choose one with --run, from the run column of its {layout.RESULTS}: {listed}."
    )
