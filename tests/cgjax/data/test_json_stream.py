import io
import json
import random

import pytest

from cgjax.data import json_stream
from cgjax.data.json_stream import open_json, read_named_arrays


@pytest.mark.parametrize("chunk", [1, 7, 1000])
def test_streaming_equals_json_loads_wherever_chunks_end(monkeypatch, chunk):
    monkeypatch.setattr(json_stream, "CHUNK", chunk)
    draws = random.Random(chunk)
    values = [-1.25e-10, 10**18, 'é"\\ ]}😀', None, True, [], {}, {"a": [1, {"b": "c"}]}]
    for _ in range(30):
        whole = {f"k.{n}": draws.choices(values, k=draws.randrange(5)) for n in range(draws.randrange(4))}
        text = json.dumps({"all": whole}, indent=draws.choice([None, 2]), ensure_ascii=draws.random() < 0.5)
        with open_json(io.BytesIO(text.encode(draws.choice(["utf-8", "utf-8-sig", "utf-16"]))), "file") as reader:
            assert {key: list(items) for key, items in read_named_arrays(reader, "all", "file")} == whole


def test_an_item_is_given_before_the_rest_of_the_file_is_read():
    file = io.BytesIO(json.dumps({"all": {"train": ["word"] * 100_000}}).encode())
    with open_json(file, "file") as reader:
        _, items = next(read_named_arrays(reader, "all", "file"))
        assert next(items) == "word"
    assert file.tell() <= 2 * json_stream.CHUNK < len(file.getvalue())
