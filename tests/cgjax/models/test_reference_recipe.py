"""Whole updates of a shipped study, from its grid file, against PyTorch's on the same batches."""

import math

import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from cgjax.config import grid
from cgjax.doctor.trial import Trial
from cgjax.engine.recipe import BatchOrder
from cgjax.planning.hardware import Hardware
from cgjax.planning.prepare import prepare
from tests.support.builders import lane_params, relative_error

pytestmark = [pytest.mark.reference, pytest.mark.real_data]

SEED, UPDATES, WARMUP = 42, 5, 2
SHORTENED = ["data.entropy=2.0", "model.layers=1", "train.dropout=0", "train.curve_points=0"]


def wolds_rate(update):
    """A linear rise to 3e-4, and a cosine down to a tenth of that."""
    if update < WARMUP:
        return 3e-4 * (update + 1) / WARMUP
    return 3e-4 * (0.1 + 0.45 * (1 + math.cos(math.pi * (update - WARMUP) / (UPDATES - WARMUP))))


def train_in_pytorch(twin, corpus, batches):
    import torch

    weights, losses = list(twin.weights.values()), []
    optimizer = torch.optim.AdamW(weights, betas=(0.9, 0.98), weight_decay=0.01)
    for update, batch in enumerate(batches):
        pairs = [(corpus.source.row(row).tolist(), corpus.target.row(row).tolist()) for row in batch]
        labels = torch.tensor([token for _, target in pairs for token in target])
        loss = torch.nn.functional.cross_entropy(torch.cat([twin.logits(*pair) for pair in pairs]), labels)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 5.0)
        optimizer.param_groups[0]["lr"] = wolds_rate(update)
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_the_entropy_studys_updates_are_pytorchs(real_data):
    from tests.support.torch_transformer import TorchTransformer

    overrides = [*SHORTENED, f"train.updates={UPDATES}", f"train.warmup={WARMUP}"]
    cell, _ = prepare(grid.load("entropy", "cpu", overrides))
    group = Trial(cell, Hardware.detect()).group([SEED], precision="fp32")
    start = lane_params(group)
    twin = TorchTransformer(cell.cell.settings.model.model_dump(exclude_none=True), start, cell.workload.arch.epsilon)

    batches = BatchOrder(cell.manifest(SEED).rows, SEED, 32).batches(0, UPDATES)
    losses = train_in_pytorch(twin, cell.workload.corpus, batches)
    list(group.train())

    np.testing.assert_allclose(group.histories[0].losses, losses, rtol=1e-4)
    start, end = flatten_dict(start, sep="/"), flatten_dict(lane_params(group), sep="/")
    expected = {path: twin.weights[path].detach().numpy() - start[path] for path in start}
    assert relative_error({path: end[path] - start[path] for path in start}, expected) < 1e-3
