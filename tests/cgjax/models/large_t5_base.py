"""T5-base against transformers. It takes minutes and several GB, so it runs only by name:

CGJAX_DATA=... pytest -s tests/cgjax/models/large_t5_base.py
"""

from dataclasses import replace

import pytest

from cgjax.engine.recipe import BatchOrder
from cgjax.selection.manifest import choose
from cgjax.selection.settings import Select
from cgjax.text.packing import BatchShapes
from tests.support.builders import RECIPE, lane_params, relative_error, trained
from tests.support.reference import TOLERANCE, as_params, logit_error, pretrained_task, reference

pytestmark = [pytest.mark.reference, pytest.mark.real_data]
NAME = "google-t5/t5-base"
ONE_UPDATE = {"updates": 1, "batch_size": 2, "learning_rate": 3e-4, "warmup": 0}


def test_it_loads_matches_and_takes_an_update():
    from tests.support.peer import Peer, padded

    task = pretrained_task(NAME)
    corpus, arch = task.corpus, task.model.arch
    assert 2.2e8 < arch.parameters < 2.3e8
    error = logit_error(task.model, task.pretrained, reference(NAME), corpus, [0, corpus.dataset.offsets["gen"]])
    print(f"T5-base logits: {error:.1e}")
    assert error < TOLERANCE

    manifest = choose(corpus.dataset, Select(n_unique=2), 42).rows
    task = replace(task, packer=BatchShapes(corpus.sizes[manifest], 2, arch))
    group = trained(task, [42], chunk=1, n_unique=2, **ONE_UPDATE)
    (loss,), found = group.histories[0].losses, lane_params(group)
    del group
    peer = Peer(NAME, replace(RECIPE, **ONE_UPDATE), dropout=0.0, precision="fp32")
    (expected_loss,) = peer.train([padded(corpus, BatchOrder(manifest, 42, 2).batches(0, 1)[0], peer.device)])
    expected = as_params(arch, peer.model.cpu().named_parameters())
    before = task.pretrained["decoder"]["layers_11"]["feed_forward"]["down"]["kernel"]
    changes = [each["decoder"]["layers_11"]["feed_forward"]["down"]["kernel"] - before for each in (found, expected)]
    print(f"loss: {abs(loss / expected_loss - 1):.1e}; change in the last layer: {relative_error(*changes):.1e}")
    assert loss == pytest.approx(expected_loss, rel=TOLERANCE)
    assert relative_error(*changes) < 0.05
