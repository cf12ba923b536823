import gzip
from collections import Counter

import numpy as np
import pytest

from cgjax.data import cogs, scan
from cgjax.data.dataset import Dataset, Example
from cgjax.errors import InputError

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


@pytest.mark.real_data
def test_cogs_pools_and_a_stratified_subset():
    assert [len(cogs.load(pool).pool) for pool in ("easy", "hard", "all")] == [18691, 5464, 24155]
    dataset = cogs.load("all")
    counts = Counter(dataset.splits["gen"][row].category for row in dataset.subset("gen", 2000))
    assert (len(counts), set(counts.values())) == (21, {95, 96})


def numbered(categories):
    examples = [Example(f"s{row}", "t", category) for row, category in enumerate(categories)]
    return Dataset("numbered", {"train": examples, "gen": examples}, np.arange(len(examples)))


@pytest.mark.parametrize("seed", range(5))
def test_subsets_keep_proportions_and_nest(seed):
    categories = np.random.default_rng(seed).choice(list("abcd"), 500, p=[0.6, 0.25, 0.1, 0.05])
    small, large = (numbered(categories).subset("gen", limit) for limit in (40, 200))
    assert len(set(large)) == 200
    assert set(small) < set(large)
    for category in "abcd":
        assert abs((categories[large] == category).sum() - 0.4 * (categories == category).sum()) < 2


def test_held_out_rows_leave_the_pool():
    dataset = scan.load("add_jump").holding_out(100)
    pool, dev, test = (
        [dataset.splits["train"][row] for row in dataset.pool],
        dataset.splits["dev"],
        dataset.splits["test"],
    )
    assert (len(pool), len(set(dev + test))) == (14470, 200)
    assert set(pool).isdisjoint(dev + test)
    with pytest.raises(InputError, match="at most 4"):
        numbered("a" * 10).holding_out(5)
