"""Checks that every local device multiplies matrices in true float32, and trains a run as the first device does."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np

from cgjax.doctor.findings import Verdict
from cgjax.doctor.trial import CHUNK, ROUNDING, SEEDS, Trial, relative_error, weight_changes
from cgjax.models.kernels import products

REMEDY = (
    "Unset NVIDIA_TF32_OVERRIDE and XLA_FLAGS if they are set, and try again. If only some devices fail, hide them "
    "with CUDA_VISIBLE_DEVICES, and have them examined."
)
FP32_PRODUCT_ERROR = 2e-5
"""True float32 errs by about 3e-7 here, and TF32 by about 3e-4."""


def check(trial: Trial) -> Verdict:
    def train(device: int) -> np.ndarray:
        return weight_changes(trial.group(SEEDS[-1:], device=device), CHUNK)

    count = len(trial.hardware.devices)
    product_errors = [_product_error(device) for device in trial.hardware.devices]
    first = train(0)  # It goes alone, so that the other devices may find its program in the cache.
    with ThreadPoolExecutor(count) as pool:
        training_errors = [relative_error(changes, first) for changes in [first, *pool.map(train, range(1, count))]]
    limit = ROUNDING[trial.precision]
    failed = [
        at for at in range(count) if not (product_errors[at] < FP32_PRODUCT_ERROR and training_errors[at] < limit)
    ]
    summary = f"An fp32 product is within {np.max(product_errors):.0e} of NumPy's (limit {FP32_PRODUCT_ERROR:.0e})."
    if count > 1:
        summary += f" {count} devices train a run alike to within {np.max(training_errors):.0e} (limit {limit:g})."
    if failed:
        summary += f" Wrong or not finite on device {', '.join(map(str, failed))}."
    return Verdict(not failed, summary, {"product_errors": product_errors, "training_errors": training_errors})


def _product_error(device: jax.Device) -> float:
    a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    found = jax.jit(partial(products.product, "ij,jk->ik"))(*jax.device_put((a, b), device))
    return relative_error(np.asarray(found), a.astype(np.float64) @ b)
