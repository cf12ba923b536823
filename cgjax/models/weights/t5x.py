"""Reads a T5X checkpoint by its format, since T5X itself needs TensorFlow.

A parameter is either inline in the Flax msgpack file `checkpoint`, or a zarr array beside it that is named by its
path. The msgpack file also holds a tensorstore spec of each such array. Those are not followed: they name the
bucket or the file system that the checkpoint was written on. Saves by Orbax have the same parts in `state/`.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from cgjax.errors import InputError
from cgjax.models.architecture import Architecture
from cgjax.models.weights.hub import file_hash
from cgjax.models.weights.t5 import HUB_IDS, TransformersCheckpoint, feed_forward

TARGET = "target."
T5_VOCABULARY = 32_128
SUBLAYERS = {
    "encoder": [("attention", "attention", "SelfAttention"), ("mlp", "mlp", "DenseReluDense")],
    "decoder": [
        ("self_attention", "self_attention", "SelfAttention"),
        ("encoder_decoder_attention", "cross_attention", "EncDecAttention"),
        ("mlp", "mlp", "DenseReluDense"),
    ],
}
"""For each sublayer: its name in T5X, the name that its norm has there, and its name in transformers."""
PROJECTIONS = {"query": "q", "key": "k", "value": "v", "out": "o"}
DRIVERS = {".zarray": "zarr", "zarr.json": "zarr3"}
"""Tensorstore's driver for an array, by the name of the array's metadata file."""


def find(folder: Path) -> Path | None:
    """Return the folder with the arrays of this T5X checkpoint, or of a model folder's last one, or else None."""
    if not folder.is_absolute() or any(folder.glob("model*.safetensors")):
        return None
    steps = [path for path in folder.glob("checkpoint_*") if path.name.removeprefix("checkpoint_").isdecimal()]
    last = max(steps, key=lambda path: int(path.name.removeprefix("checkpoint_")), default=folder)
    for candidate in (last / "state", last):
        if (candidate / "checkpoint").is_file() or (candidate / "_METADATA").is_file():
            return candidate
    return None


class T5XCheckpoint:
    def __init__(self, folder: Path) -> None:
        self.name, self._folder = str(folder), folder

    @cached_property
    def architecture(self) -> Architecture:
        """Inferred from the arrays' shapes. What those cannot show is the same in all of T5X's own configurations."""
        vocab_size, width = self._matrix("token_embedder.embedding").shape
        heads, buckets = self._matrix("encoder.relpos_bias.rel_embedding").shape
        gated = "encoder.layers_0.mlp.wi_1.kernel" in self._target
        tied = "decoder.logits_dense.kernel" not in self._target
        self._check_activations(["gelu", "linear"] if gated else ["relu"])
        layers = {name for name in self._target if name.endswith(".mlp.wo.kernel")}
        self._matrix("decoder.layers_0.mlp.wo.kernel")  # This refuses a checkpoint with no decoder.
        return Architecture(
            vocab_size=vocab_size,
            width=width,
            heads=heads,
            head_width=self._matrix("encoder.layers_0.attention.query.kernel").shape[1] // heads,
            hidden=self._matrix("encoder.layers_0.mlp.wo.kernel").shape[0],
            encoder_layers=sum(name.startswith("encoder.") for name in layers),
            decoder_layers=sum(name.startswith("decoder.") for name in layers),
            tied=tied,
            scale_output=tied,
            buckets=buckets,
            **feed_forward("gated-gelu" if gated else "relu"),
        )

    @cached_property
    def tokenizer_file(self) -> Path:
        """A tokenizer.json beside the checkpoint, which has no vocabulary itself, or else T5-small's."""
        path = self._find_nearby("tokenizer.json")
        if path:
            return path
        size = self.architecture.vocab_size
        if size != T5_VOCABULARY:
            raise InputError(
                f"{self.name} has {size:,} embeddings, so its vocabulary is not T5's. Put its tokenizer.json, as "
                "transformers saves it, in that folder."
            )
        return TransformersCheckpoint(HUB_IDS["t5-small"]).tokenizer_file

    def tensors(self) -> dict[str, np.ndarray]:
        names = _transformers_names(self.architecture)
        unmatched = sorted(names.keys() ^ self._target.keys())
        if unmatched:
            verb = "lacks" if unmatched[0] in names else "has"
            raise self._not_t5(f"{verb} the parameter {unmatched[0]}")
        # All but the embedding table are the other way round in transformers.
        return {
            f"{theirs}.weight": self._target[name] if theirs == "shared" else self._target[name].T
            for name, theirs in names.items()
        }

    def hashes(self, *, weights: bool) -> dict[str, str]:
        """Hash the parameters and not the files, so that neither the layout nor the optimizer's state counts."""
        digest = hashlib.sha256()
        for name, array in sorted(self._target.items()):
            digest.update(f"{name}{array.shape}".encode())
            if weights:
                digest.update(np.ascontiguousarray(array).data)
        return {"target": digest.hexdigest(), "tokenizer.json": file_hash(self.tokenizer_file)}

    @cached_property
    def _target(self) -> dict[str, np.ndarray]:
        """The parameters, which T5X calls the optimizer's target."""
        try:
            leaves = _list_parameters(self._folder) | _read_arrays(self._folder)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            cause = str(error).partition(" [")[0][:300]
            raise InputError(f"{self.name} is not a whole T5X checkpoint ({cause}). Copy it again.") from None
        arrays = {name: leaf for name, leaf in leaves.items() if isinstance(leaf, np.ndarray)}
        absent = sorted(leaves.keys() - arrays.keys())
        if absent:
            raise self._not_t5(f"lacks the parameter {absent[0].removeprefix(TARGET)}")
        if any(array.dtype == np.uint16 for array in arrays.values()):
            raise InputError(f"{self.name} is in T5X's format of before June 2021. Save it again with a newer T5X.")
        return {name.removeprefix(TARGET): array.astype(np.float32, copy=False) for name, array in arrays.items()}

    def _matrix(self, name: str) -> np.ndarray:
        array = self._target.get(name)
        if array is None or array.ndim != 2:
            raise self._not_t5(f"lacks the matrix {name}")
        return array

    def _check_activations(self, assumed: list[str]) -> None:
        config = self._find_nearby("config.gin")
        stated = config and re.search(r"mlp_activations\s*=[\s\\]*[(\[](.*?)[)\]]", config.read_text(errors="replace"))
        if stated and re.findall(r"\w+", stated[1]) != assumed:
            raise self._not_t5(f"has the activations ({stated[1]}), by {config}")

    def _find_nearby(self, name: str) -> Path | None:
        """Find a file in the checkpoint's folder, or in the model folder above it."""
        step = self._folder.parent if self._folder.name == "state" else self._folder
        return next((path for path in (self._folder / name, step / name, step.parent / name) if path.is_file()), None)

    def _not_t5(self, fault: str) -> InputError:
        return InputError(
            f"The T5X checkpoint {self.name} {fault}. Use a whole copy of a T5 1.0 or 1.1 checkpoint, with layers "
            "that are not scanned."
        )


def _list_parameters(folder: Path) -> dict[str, Any]:
    """Return every parameter that the checkpoint should have, with its value if that is inline."""
    from flax.serialization import msgpack_restore
    from flax.traverse_util import flatten_dict

    if not (folder / "checkpoint").is_file():
        entries = json.loads((folder / "_METADATA").read_bytes())["tree_metadata"].values()
        names = (".".join(str(key["key"]) for key in entry["key_metadata"]) for entry in entries)
        return dict.fromkeys(name for name in names if name.startswith(TARGET))
    content = msgpack_restore((folder / "checkpoint").read_bytes())
    target = content.get("optimizer", content).get("target", {})
    leaves = flatten_dict(target, sep=".", is_leaf=lambda _, node: "kvstore" in node)
    return {TARGET + name: leaf for name, leaf in leaves.items()}


def _read_arrays(folder: Path) -> dict[str, np.ndarray]:
    import tensorstore as ts

    base: Mapping[str, Any] = {"driver": "file", "path": f"{folder}/"}
    if (folder / "manifest.ocdbt").is_file():
        base = {"driver": "ocdbt", "base": base}
    store = ts.KvStore.open(base).result()
    opening = {}
    for key in store.list().result():
        name, _, file = key.decode().partition("/")
        if name.startswith(TARGET) and file in DRIVERS:
            # Otherwise a chunk that was not copied would read as zeros.
            spec = {"driver": DRIVERS[file], "fill_missing_data_reads": False}
            opening[name] = ts.open(spec, kvstore=store / f"{name}/", read=True)
    reading = {name: future.result().read() for name, future in opening.items()}
    return {name: future.result() for name, future in reading.items()}


def _transformers_names(arch: Architecture) -> dict[str, str]:
    names = {"token_embedder.embedding": "shared"} | ({} if arch.tied else {"decoder.logits_dense.kernel": "lm_head"})
    feed_forward = {part: part for part in (("wi_0", "wi_1", "wo") if arch.gated else ("wi", "wo"))}
    for side, depth in (("encoder", arch.encoder_layers), ("decoder", arch.decoder_layers)):
        names[f"{side}.{side}_norm.scale"] = f"{side}.final_layer_norm"
        names[f"{side}.relpos_bias.rel_embedding"] = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias"
        for index in range(depth):
            for place, (sublayer, norm, module) in enumerate(SUBLAYERS[side]):
                layer, block = f"{side}.layers_{index}", f"{side}.block.{index}.layer.{place}"
                names[f"{layer}.pre_{norm}_layer_norm.scale"] = f"{block}.layer_norm"
                for part, theirs in (feed_forward if sublayer == "mlp" else PROJECTIONS).items():
                    names[f"{layer}.{sublayer}.{part}.kernel"] = f"{block}.{module}.{theirs}"
    return names
