"""Data sets that are prepared here, by tensorflow-datasets itself."""

import shutil
import struct

import pytest

from cgjax.data import cfq, cfq_files, scan
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError

COMMANDS = [{"commands": row.source, "actions": row.target} for row in scan.commands()[::2000]]
QUESTION = "Did M1's editor marry M2"
QUERY = "SELECT count(*) WHERE {\n?x0 ns:film.editor.film M1 .\n?x0 ns:people.person.spouse_s M2\n}"
PAIRS = [{"pair": {"en": "Zoë  NA", "fr": "007"}, "words": ["a", "b"], "kind": "odd"}]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    tfds = pytest.importorskip("tensorflow_datasets")
    folder, text = tmp_path_factory.mktemp("tfds"), tfds.features.Text()

    def prepare(name, features, splits, keys=None, config="mcd1", version="1.2.0"):
        class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
            VERSION = tfds.core.Version(version)
            BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=config)] if config else []

            def _info(self):
                return tfds.core.DatasetInfo(
                    builder=self, features=tfds.features.FeaturesDict(features), supervised_keys=keys
                )

            def _split_generators(self, _):
                return {split: self._generate_examples(rows) for split, rows in splits.items()}

            def _generate_examples(self, rows):
                yield from enumerate(rows)

        Builder.name = name
        builder = Builder(data_dir=folder, file_format="array_record")
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))

    features = {"commands": text, "actions": text}
    prepare("scan", features, {"train": COMMANDS[:1], "test": COMMANDS[:1]}, tuple(features))
    prepare("scan", features, {"train": COMMANDS[:8], "test": COMMANDS[8:]}, tuple(features), version="1.10.0")
    splits = dict.fromkeys(("train", "validation", "test"), [{"question": QUESTION, "query": QUERY}])  # noqa: RUF024
    prepare("cfq", {"question": text, "query": text}, splits, ("question", "query"))
    features = {
        "pair": {"en": text, "fr": text},
        "words": tfds.features.Sequence(text),
        "kind": tfds.features.ClassLabel(names=["even", "odd"]),
    }
    prepare("pairs", features, {"train": PAIRS, "validation": PAIRS, "test": [PAIRS[0] | {"kind": -1}]}, config=None)
    return folder


@pytest.fixture(autouse=True)
def data_dir(root, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(root))


def texts(dataset, split):
    return sorted(example[:3] for example in dataset.splits[split])


def test_scan_is_the_benchmark_at_its_latest_version():
    dataset = load(Data(tfds="scan/mcd1"))
    assert isinstance(dataset.benchmark, scan.Scan)
    assert texts(dataset, "train") == sorted(row[:3] for row in scan.commands()[::2000][:8])
    assert len(dataset.splits["gen"]) == 3
    assert len(load(Data(tfds="scan/mcd1:1.2.0")).pool) == 1


def test_cfq_is_the_benchmark_without_its_validation_split():
    dataset = load(Data(tfds="cfq/mcd1"))
    assert isinstance(dataset.benchmark, cfq.Cfq)
    assert set(dataset.splits) == {"train", "gen"}
    assert texts(dataset, "gen") == [cfq_files.example(QUESTION, QUERY, "", 0)[:3]]


def test_features_and_splits_by_name(root):
    dataset = load(Data(tfds=str(root / "pairs/1.2.0"), columns="pair.en, pair.fr, kind", overlap="keep"))
    assert (set(dataset.splits), texts(dataset, "dev")) == ({"train", "gen", "dev"}, [("Zoë NA", "007", "odd")])
    dataset = load(Data(tfds="pairs", columns="words, kind", tfds_splits="train, validation", overlap="keep"))
    assert texts(dataset, "gen") == [("a b", "odd", "")]


def test_tfrecord_files_read_alike(root, tmp_path):
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    folder = shutil.copytree(root / "scan/mcd1/1.10.0", tmp_path / "copy")
    info = folder / "dataset_info.json"
    info.write_text(info.read_text().replace("array_record", "tfrecord"))
    for path in list(folder.glob("*.array_record-*")):
        source = ArrayRecordDataSource(str(path))
        records = [source[index] for index in range(len(source))]
        copy = folder / path.name.replace("array_record", "tfrecord")
        copy.write_bytes(b"".join(struct.pack("<QI", len(each), 0) + each + bytes(4) for each in records))
        path.unlink()
    assert load(Data(tfds=str(folder))).hashes == load(Data(tfds="scan/mcd1")).hashes
    for size, message in ((copy.stat().st_size - 9, r"copy \("), (0, r"copy \(\w+\) .* 0 ")):
        copy.write_bytes(copy.read_bytes()[:size])
        with pytest.raises(InputError, match=message):
            load(Data(tfds=str(folder)))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"tfds": "scan"}, "'scan/mcd1'"),
        ({"tfds": "pairs"}, "source.*words"),
        ({"tfds": "pairs", "columns": "words, kind"}, r"\(test\), record 1: .*target"),
        ({"tfds": "scan/mcd1", "tfds_splits": "train, dev"}, "'dev'.*data.tfds_splits"),
    ],
)
def test_what_cannot_be_read_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        load(Data(**keys))
