from collections import Counter

import numpy as np
import pytest

from cgjax.data import cogs, scan
from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.errors import InputError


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
    dataset = scan.load("add_jump").hold_out(100)
    pool, dev, test = (
        [dataset.splits["train"][row] for row in dataset.pool],
        dataset.splits["dev"],
        dataset.splits["test"],
    )
    assert (len(pool), len(set(dev + test))) == (14470, 200)
    assert set(pool).isdisjoint(dev + test)
    with pytest.raises(InputError, match=r"data\.holdout .* 4\."):
        numbered("a" * 10).hold_out(5)
