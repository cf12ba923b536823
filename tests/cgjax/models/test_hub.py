"""Models on the hub. The cache is real and temporary, and a stand-in takes the place of every download."""

import json
from unittest import mock

import numpy as np
import pytest
from huggingface_hub import constants, errors
from safetensors.numpy import save_file

from cgjax.errors import InputError
from cgjax.models.weights import hub

COMMIT = "a" * 40
SHARDS = {"first": "model-1.safetensors", "second": "model-2.safetensors"}


@pytest.fixture
def download(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with mock.patch("huggingface_hub.hf_hub_download", side_effect=errors.LocalEntryNotFoundError("")) as download:
        yield download


@pytest.fixture
def snapshot(tmp_path):
    """A sharded model as `hf download` leaves it, with no record that the repository lacks model.safetensors."""
    repository = tmp_path / "models--someone--model"
    (snapshot := repository / "snapshots" / COMMIT).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(COMMIT)
    (snapshot / hub.INDEX).write_text(json.dumps({"weight_map": SHARDS}))
    for name, file in SHARDS.items():
        save_file({name: np.ones(2, "f")}, snapshot / file)
    return snapshot


def test_a_cached_sharded_model_needs_no_network(download, snapshot):
    model = hub.ModelFiles("someone/model")
    assert (model.is_at_hand, list(model.tensors()), download.called) == (True, list(SHARDS), False)


def test_a_missing_shard_is_named(download, snapshot):
    (snapshot / SHARDS["second"]).unlink()
    model = hub.ModelFiles("someone/model")
    assert not model.is_at_hand
    with pytest.raises(InputError, match=SHARDS["second"]):
        model.tensors()


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        (errors.GatedRepoError("", response=mock.Mock()), "gated.*HF_TOKEN"),
        (errors.RepositoryNotFoundError("", response=mock.Mock()), "HF_TOKEN.*private"),
        (errors.RevisionNotFoundError("", response=mock.Mock()), "model.revision"),
        (errors.LocalEntryNotFoundError(""), "network"),
        (OSError(28, "No space left on device"), "No space.*HF_HOME"),
    ],
)
def test_a_failed_download_gets_the_advice_for_its_cause(download, error, advice):
    download.side_effect = error
    with pytest.raises(InputError, match=advice):
        hub.find("someone/model", "config.json")
