"""Links a network's parameters to the tensors that transformers and peft keep for the same model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Link(NamedTuple):
    """One of our parameters, and the modules of theirs whose tensors are stacked to make it."""

    ours: str
    theirs: list[str]
    shape: tuple[int, ...]
    """The shape of each of their tensors."""
    transposed: bool = True
    kind: str = "weight"

    @property
    def tensors(self) -> list[str]:
        return [f"{module}.{self.kind}" for module in self.theirs]


class TransformersFormat(NamedTuple):
    """A model as transformers holds it."""

    config: dict[str, Any]
    """The content of config.json."""
    links: Sequence[Link]
    params: Mapping[str, np.ndarray]
    """Those that the links name."""
    end: int


def check(wanted: Mapping[str, tuple[int, ...]], shapes: Mapping[str, tuple[int, ...]], spare: Collection[str]) -> None:
    """Raise `ValueError` unless the tensors have the wanted shapes, and all but the spare ones are wanted."""
    for name, shape in wanted.items():
        if name not in shapes:
            raise ValueError(f"{name} is missing")
        if shapes[name] != shape:
            raise ValueError(f"{name} is of shape {shapes[name]}, not {shape}")
    unused = sorted(shapes.keys() - {*wanted, *spare})
    if unused:
        more = f" and {len(unused) - 3} more" if len(unused) > 3 else ""
        raise ValueError(f"it has no place for {', '.join(unused[:3])}{more}")


def shapes_of(links: Iterable[Link]) -> dict[str, tuple[int, ...]]:
    return {name: link.shape for link in links for name in link.tensors}


def to_params(links: Iterable[Link], tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    from flax.traverse_util import unflatten_dict

    flat = {}
    for link in links:
        stacked = np.concatenate([tensors[name] for name in link.tensors])
        flat[link.ours] = np.ascontiguousarray(stacked.T if link.transposed else stacked)
    return unflatten_dict(flat, sep="/")


def to_tensors(links: Iterable[Link], params: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Undo `to_params`, given the parameters by their paths."""
    tensors: dict[str, np.ndarray] = {}
    for link in links:
        parts = np.split(params[link.ours].T if link.transposed else params[link.ours], len(link.theirs))
        tensors |= zip(link.tensors, map(np.ascontiguousarray, parts), strict=True)
    return tensors


def adapted(links: Iterable[Link], params: Mapping[str, np.ndarray]) -> dict[str, Link]:
    """Return the links of the dense layers that have adapters, by the layer's path."""
    layers = {link.ours.removesuffix("/kernel"): link for link in links}
    return {layer: link for layer, link in layers.items() if f"{layer}/lora_a" in params}


def to_adapters(links: Iterable[Link], params: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the tensors of peft's adapter file, given the adapters by their paths."""
    tensors = {}
    for layer, link in adapted(links, params).items():
        downs = np.split(params[f"{layer}/lora_a"], len(link.theirs), axis=1)
        for module, down, up in zip(link.theirs, downs, params[f"{layer}/lora_b"], strict=True):
            tensors[f"base_model.model.{module}.lora_A.weight"] = np.ascontiguousarray(down.T)
            tensors[f"base_model.model.{module}.lora_B.weight"] = np.ascontiguousarray(up.T)
    return tensors
