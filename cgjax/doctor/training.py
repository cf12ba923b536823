"""The checks of training. Each trains the same runs in two ways, and compares what they learn."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from cgjax.doctor.record import Finding
from cgjax.doctor.trial import CHUNK, SEEDS, Trial, relative_error
from cgjax.engine.group import Group
from cgjax.engine.mesh import make_mesh
from cgjax.models.kernels import matmul
from cgjax.store.checkpoints import Checkpoints

ROUNDING = {"fp32": 0.01, "bf16": 0.35}
"""How far rounding alone may move the change that a few updates make to the weights, relative to that change.

On a CPU, bf16 moves it by 0.11 from fp32, and other dropout masks move it by 0.98.
"""
LOSS_ERROR = {"fp32": 1e-4, "bf16": 5e-3}
FP32_MATMUL_ERROR = 2e-5
"""True float32 errs by about 3e-7 here, and TF32 by about 3e-4."""
BF16_LOSS_ERROR = 0.01
BF16_GRADIENT_ERROR = 0.2
"""For the worst of the parameter arrays."""
# AdamW divides a gradient by its own size plus 1e-8. Once the gradient is clipped far below that, the divisor is
# constant, and the first update is a multiple of the gradient. So the very program that trains can show its gradient.
GRADIENT_STEP: dict[str, Any] = {"clip": 1e-10, "learning_rate": 1e3, "weight_decay": 0.0}


def check_devices(trial: Trial) -> Finding:
    """Check that each device multiplies matrices in true float32, and trains a run as the first device does.

    So must all of them together, when they share the run.
    """

    def train(device: int) -> np.ndarray:
        return train_and_diff(trial.group(SEEDS[-1:], mesh=make_mesh([trial.hardware.devices[device]])), CHUNK)

    count = len(trial.hardware.devices)
    a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
    multiply, exact = jax.jit(partial(matmul.matmul, "ij,jk->ik")), a.astype(np.float64) @ b
    matmul_errors = [relative_error(multiply(*jax.device_put((a, b), each)), exact) for each in trial.hardware.devices]
    first = train(0)  # It goes alone, so that the other devices may find its program in the cache.
    with ThreadPoolExecutor(count) as pool:
        training_errors = [relative_error(changes, first) for changes in [first, *pool.map(train, range(1, count))]]
    limit = ROUNDING[trial.precision]
    failed = [at for at in range(count) if not (matmul_errors[at] < FP32_MATMUL_ERROR and training_errors[at] < limit)]
    summary = f"An fp32 matmul is within {np.max(matmul_errors):.0e} of NumPy's (limit {FP32_MATMUL_ERROR:.0e})."
    if count > 1:
        summary += f" {count} devices train a run alike to within {np.max(training_errors):.0e} (limit {limit:g})."
    values: dict[str, Any] = {"product_errors": matmul_errors, "training_errors": training_errors}
    if count > 1 and not failed:
        together = trial.group(SEEDS[-1:], mesh=make_mesh(trial.hardware.devices, count))
        error = relative_error(train_and_diff(together, CHUNK), first)
        values["sharing_error"] = error
        return Finding(error < limit, f"{summary} Sharing the run among them changes it by {error:.0e}.", values)
    if failed:
        summary += f" Wrong or not finite on device {', '.join(map(str, failed))}."
    return Finding(not failed, summary, values)


def check_precision(trial: Trial) -> Finding:
    """Check that bf16 gives the loss and the gradient of fp32, up to its rounding."""
    if trial.hardware.accelerator and trial.hardware.precision("auto") == "fp32":
        return Finding(True, f"{trial.hardware.kind} is not known to have bf16, so runs on it are in fp32.")
    loss, gradient = _loss_and_gradient(trial, "fp32")
    bf16_loss, bf16_gradient = _loss_and_gradient(trial, "bf16")
    loss_error = relative_error(bf16_loss, loss)
    gradient_error = float(np.max(list(map(relative_error, bf16_gradient, gradient))))
    return Finding(
        loss_error < BF16_LOSS_ERROR and gradient_error < BF16_GRADIENT_ERROR,
        f"bf16 differs from fp32 by {loss_error:.0e} in the loss (limit {BF16_LOSS_ERROR:g}), and by "
        f"{gradient_error:.0e} in the gradient (limit {BF16_GRADIENT_ERROR:g}).",
        {"loss_error": loss_error, "gradient_error": gradient_error},
    )


def _loss_and_gradient(trial: Trial, precision: str) -> tuple[float, list[np.ndarray]]:
    """Return the first batch's loss, and the direction of its gradient as an array for each parameter array."""
    group = trial.group(SEEDS[-1:], precision=precision, **GRADIENT_STEP)
    before = [np.array(leaf) for leaf in jax.tree.leaves(group.params())]
    list(group.train(1))
    after = jax.tree.leaves(group.params())
    return group.histories[0].losses[0], [old - new for old, new in zip(before, after, strict=True)]


def check_independence(trial: Trial) -> Finding:
    """Check that a seed trains the same alone as among other seeds, with dropout on."""
    # The last seed is compared, because a fault that mixes the runs tends to give them all the first one's numbers.
    alone, together = trial.group(SEEDS[-1:]), trial.group(SEEDS)
    expected, changes = train_and_diff(alone, CHUNK)[0], train_and_diff(together, CHUNK)
    weight_error = relative_error(changes[-1], expected)
    loss_error = relative_error(together.histories[-1].losses, alone.histories[0].losses)
    loss_limit, weight_limit = LOSS_ERROR[trial.precision], ROUNDING[trial.precision]
    seeds_differ = all(relative_error(other, expected) > weight_limit for other in changes[:-1])
    summary = (
        f"A seed alone and among {len(SEEDS) - 1} others differs by {loss_error:.0e} in its losses (limit "
        f"{loss_limit:g}), and by {weight_error:.0e} in what it learns (limit {weight_limit:g})."
    )
    if not seeds_differ:
        summary += " Different seeds do not give different runs."
    passed = loss_error < loss_limit and weight_error < weight_limit and seeds_differ
    return Finding(passed, summary, {"loss_error": loss_error, "weight_error": weight_error})


def check_resume(trial: Trial) -> Finding:
    """Check that runs which are saved to a checkpoint and loaded again go on as if they had never stopped."""
    original = trial.group(SEEDS)
    list(original.train(2 * CHUNK))
    with tempfile.TemporaryDirectory(prefix="cgjax-doctor-") as folder:
        store = partial(Checkpoints, Path(folder, "checkpoints"), Path(folder, "scratch"), stored=lambda _: False)
        store().save([[f"seed-{seed}"] for seed in SEEDS], original.snapshot())
        reopened = store()
        (checkpoint,) = reopened.usable()
        resumed = trial.group(SEEDS, snapshot=reopened.load(checkpoint))
    restored = np.array_equal(copy_weights(resumed), copy_weights(original)) and resumed.histories == original.histories
    # The next updates show whether the optimizer's state, the batch order and the dropout masks carry on too.
    error = relative_error(train_and_diff(resumed, 3 * CHUNK), train_and_diff(original, 3 * CHUNK))
    # A GPU may add numbers up in another order each time.
    limit = ROUNDING[trial.precision] if trial.hardware.devices[0].platform == "gpu" else 0
    loading = "load with the same bits" if restored else "do not load as they were saved"
    training = "with the same bits" if error == 0 else f"with a difference of {error:.0e} (limit {limit:g})"
    summary = f"Saved runs {loading}, and train on {training}."
    return Finding(restored and error <= limit, summary, {"restored": restored, "weight_error": error})


def copy_weights(group: Group) -> Float[np.ndarray, "lane parameter"]:
    """Return a copy of each run's parameters, as one vector a run."""
    runs = [np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)]) for params in group.params()]
    return np.array(runs, np.float64)


def train_and_diff(group: Group, until: int) -> Float[np.ndarray, "lane parameter"]:
    """Train to this update, and return how each run's parameters changed."""
    before = copy_weights(group)
    list(group.train(until))
    return copy_weights(group) - before
