"""The stem and first stage of a ResNet-18, frozen: its weights from a timm checkpoint, and its forward pass."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from cgjax.errors import InputError
from cgjax.models.policies.architecture import ENCODER_BLOCKS, ENCODER_FILTERS

MEAN, SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
"""The statistics of ImageNet's pixels."""
EPSILON = 1e-5
STEM = ("conv1", "bn1", (ENCODER_FILTERS, 3, 7, 7))
FIRST_STAGE = [
    (f"layer1.{block}.conv{half}", f"layer1.{block}.bn{half}", (ENCODER_FILTERS, ENCODER_FILTERS, 3, 3))
    for block in range(ENCODER_BLOCKS)
    for half in (1, 2)
]
LAYERS = [STEM, *FIRST_STAGE]
"""For each layer, timm's names of its convolution and its batch norm, and the shape of its kernel."""


class Convolution(NamedTuple):
    """A convolution with the batch norm that follows it folded in."""

    kernel: Float[Any, "height width input output"]
    bias: Float[Any, " output"]


def convert(tensors: Mapping[str, np.ndarray], name: str) -> list[Convolution]:
    """Return the layers in the tensors of the checkpoint called `name`."""
    layers = []
    for convolution, norm, shape in LAYERS:
        wanted: dict[str, tuple[int, ...]] = {f"{convolution}.weight": shape}
        wanted |= {f"{norm}.{part}": shape[:1] for part in ("weight", "bias", "running_mean", "running_var")}
        faulty = [key for key, size in wanted.items() if key not in tensors or tensors[key].shape != size]
        if faulty:
            raise InputError(
                f"The encoder '{name}' has no {faulty[0]} of shape {wanted[faulty[0]]}. Set model.image_encoder "
                "to a ResNet-18 or ResNet-34 with timm's or torchvision's tensor names."
            )
        kernel, gain, bias, mean, variance = (tensors[key] for key in wanted)
        scale = gain / np.sqrt(variance + EPSILON)
        layers.append(Convolution(kernel.transpose(2, 3, 1, 0) * scale, bias - mean * scale))
    return layers


def untrained() -> list[Convolution]:
    """Return He-initialised layers, the same for every run. They are the control for what pretraining adds."""
    layers = []
    for index, (_, _, (outputs, inputs, *window)) in enumerate(LAYERS):
        draws = jax.random.normal(jax.random.key(index, impl="threefry2x32"), (*window, inputs, outputs))
        kernel = np.asarray(draws) * np.float32(2 * outputs / draws.size) ** 0.5
        layers.append(Convolution(kernel, np.zeros(outputs, np.float32)))
    return layers


def encode(
    layers: list[Convolution], frames: Float[Array, "frame height width 3"], dtype: DTypeLike
) -> Float[Array, "frame height/4 width/4 filter"]:
    def convolve(layer: Convolution, x: Array, stride: int = 1) -> Array:
        margin = len(layer.kernel) // 2
        y = jax.lax.conv_general_dilated(
            x.astype(dtype),
            layer.kernel.astype(dtype),
            (stride, stride),
            [(margin, margin)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            precision="highest" if dtype == jnp.float32 else "default",
        )
        return y + layer.bias

    stem, *stage = layers
    x = jax.nn.relu(convolve(stem, (frames - jnp.array(MEAN)) / jnp.array(SD), 2))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0)))
    for first, second in zip(stage[::2], stage[1::2], strict=True):
        x = jax.nn.relu(x + convolve(second, jax.nn.relu(convolve(first, x))))
    return x
