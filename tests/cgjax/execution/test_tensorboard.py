"""The curves that `--tensorboard` writes."""

import struct

import pytest

import cganalysis
from cgjax.store.writer import StoreWriter


def test_tensorboard_has_each_seeds_curves_until_its_run_is_removed(study, tmp_path):
    from tensorboardX.proto.event_pb2 import Event

    study.launch(tmp_path, "--tensorboard")
    assert len(list(tmp_path.glob("tensorboard/*/seed=*"))) == 4
    (file,) = tmp_path.glob("tensorboard/n_unique=20*/seed=2/events*")
    content, scalars = file.read_bytes(), {}
    while content:  # A record is a length, a checksum, an event and a checksum.
        (length,) = struct.unpack("<Q", content[:8])
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        for value in event.summary.value:
            scalars.setdefault(value.tag, {})[event.step] = value.simple_value
    store = cganalysis.open_store(tmp_path)
    name = store.results()["run"].iloc[-1]
    assert scalars["train/loss"] == dict(enumerate(store.train_loss(name).tolist(), 1))
    assert {"gen/em", "dev/em"} <= scalars.keys()
    assert scalars["gen/loss"][110] == pytest.approx(store.curves(name)["gen_loss"].iloc[-1])
    StoreWriter(tmp_path).remove_run(name)
    assert not file.exists()
    assert len(list(tmp_path.glob("tensorboard/*/seed=*"))) == 3
