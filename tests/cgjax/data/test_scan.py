import gzip

import pytest

from cgjax.data import scan

OFFICIAL = {
    "length": "length_split/tasks_{}_length.txt",
    "add_jump": "add_prim_split/tasks_{}_addprim_jump.txt",
    "add_turn_left": "add_prim_split/tasks_{}_addprim_turn_left.txt",
    "around_right": "template_split/tasks_{}_template_around_right.txt",
}


def lines(examples):
    return sorted(f"IN: {example.source} OUT: {example.target}" for example in examples)


def official(folder, name):
    path = folder / "scan" / name
    content = path.read_bytes() if path.exists() else gzip.decompress(path.with_suffix(".txt.gz").read_bytes())
    return sorted(content.decode().splitlines())


@pytest.mark.real_data
def test_generated_scan_equals_the_official_tasks(real_data):
    assert lines(scan.commands()) == official(real_data, "tasks.txt")


@pytest.mark.real_data
@pytest.mark.parametrize("split", OFFICIAL)
def test_generated_splits_equal_the_official_ones(real_data, split):
    splits = scan.load(split).splits
    assert lines(splits["train"]) == official(real_data, OFFICIAL[split].format("train"))
    assert lines(splits["gen"]) == official(real_data, OFFICIAL[split].format("test"))


@pytest.mark.real_data
@pytest.mark.parametrize("split", ["mcd1", "mcd2", "mcd3", "simple"])
def test_listed_splits_hold_their_files_rows(real_data, split):
    splits = scan.Scan(split, official=split == "simple").splits()
    for ours, theirs in (("train", "train"), ("gen", "test")):
        assert lines(splits[ours]) == official(real_data, f"{split.rstrip('123')}_split/tasks_{theirs}_{split}.txt")


@pytest.mark.parametrize(
    ("split", "train", "gen"),
    [
        ("simple", 16728, 4182),
        ("length", 16990, 3920),
        ("add_jump", 14670, 7706),
        ("add_turn_left", 21890, 1208),
        ("around_right", 15225, 4476),
    ],
)
def test_scan_splits_have_the_published_sizes_and_are_disjoint(split, train, gen):
    splits = scan.load(split).splits
    assert (len(splits["train"]), len(splits["gen"])) == (train, gen)
    assert set(splits["train"]).isdisjoint(splits["gen"])
