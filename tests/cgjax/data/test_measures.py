import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import hypergeom

from cgjax.data import Benchmark, Example, cogs, measures, scan
from cgjax.data.dataset import Dataset
from cgjax.data.loading import load
from cgjax.data.settings import Data
from tests.support.benchmark_files import COGS, RECOGS, SENTENCE


def rows_of(matrix, names):
    return [[names[column] for column in np.flatnonzero(row)] for row in matrix.toarray()]


def random_dataset(seed):
    draws = random.Random(seed)

    def text():
        return " ".join(draws.choices("abcde()", k=draws.randint(1, 6)))

    splits = {name: [Example(text(), text()) for _ in range(30)] for name in ("train", "gen", "dev")}
    return Dataset("random", splits, np.arange(30))


@pytest.mark.parametrize("fewest_cached", [0, 1000])
def test_arrays_hold_each_examples_measures(monkeypatch, fewest_cached):
    monkeypatch.setattr(measures, "MIN_CACHED", fewest_cached)
    for dataset in map(random_dataset, (0, 1, 0)):
        templates = set()
        for split, examples in dataset.splits.items():
            found, benchmark = dataset.measures(split), dataset.benchmark
            pairs = [sorted({" + ".join(pair) for pair in benchmark.pairs(each)}) for each in examples]
            assert rows_of(found.pairs, found.pair_names) == pairs
            assert rows_of(found.atoms, found.atom_names) == [sorted(set(each.source.split())) for each in examples]
            assert (found.pairs.has_canonical_format, found.pairs.max()) == (True, 1)
            assert found.depth.tolist() == list(map(benchmark.depth, examples))
            assert found.length.tolist() == [len(each.target.split()) for each in examples]
            templates |= set(zip(found.template, map(benchmark.template, examples), strict=True))
        assert len(templates) == len(dict(templates)) == len({template for _, template in templates})
        assert np.array_equal(dataset.reference, np.flatnonzero(dataset.measures("gen").pairs.sum(0)))


def test_data_without_pairs_has_an_empty_reference():
    dataset = replace(random_dataset(0), splits={"train": [Example("a", "b")], "gen": [Example("c", "d")]})
    assert (dataset.measures("train").pairs.shape, dataset.reference.tolist()) == ((1, 0), [])


def test_generic_measures():
    example, benchmark = Example("a b a", "f ( g ( a ) , a )"), Benchmark()
    assert list(benchmark.pairs(example)) == [("a", "b"), ("b", "a")]
    assert (benchmark.depth(example), benchmark.template(example)) == (3, (0, "(", 1, "(", 2, ")", ",", 2, ")"))


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ("verb_role", [("eat", "agent"), ("eat", "theme")]),
        ("head_role", [("eat", "agent"), ("eat", "theme"), ("ring", "nmod.beside")]),
        ("binding", [("Emma", "eat.agent"), ("ring", "eat.theme")]),
    ],
)
@pytest.mark.parametrize(("form", "depth"), [(COGS, 3), (RECOGS, 4)], ids=["cogs", "recogs"])
def test_measures_of_a_logical_form(pairs, expected, form, depth):
    benchmark, example = cogs.Cogs(pairs), Example(SENTENCE, form)
    assert (benchmark.pairs(example), benchmark.depth(example)) == (expected, depth)
    assert set(benchmark.atoms(example)) == {"Emma", "eat", "ring", "bed", "agent", "theme", "nmod.beside"}
    reworded, changed = form.replace("eat", "see").replace("beside", "on").replace("3", "4"), form.replace("* ", "")
    assert benchmark.template(Example("", reworded)) == benchmark.template(example)
    assert benchmark.template(Example("", changed)) != benchmark.template(example)


def test_measures_of_scan():
    benchmark, example = scan.Scan(), scan.example("walk opposite left twice after turn right", "")
    once = "I_TURN_LEFT I_TURN_LEFT I_WALK"
    assert set(benchmark.pairs(example)) == {
        *[("walk", "I_WALK"), ("opposite left", once), ("twice", f"{once} {once}"), ("turn right", "I_TURN_RIGHT")],
        *[("after", "twice"), ("after", "turn right")],
    }
    assert (benchmark.depth(example), example.category) == (4, "after")
    assert benchmark.template(example) == "VERB opposite DIRECTION twice after turn DIRECTION"


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("pairs", "pool", "types", "percent"),
    [
        ("verb_role", "easy", 282, [56.1, 88.1, 92.9, 95.0, 97.9]),
        ("verb_role", "all", 282, [58.4, 89.9, 94.0, 95.3, 98.9]),
        ("head_role", "easy", 356, [46.9, 76.6, 82.9, 87.4, 95.8]),
        ("binding", "all", 11412, [2.2, 8.0, 12.8, 19.3, 41.8]),
    ],
)
def test_expected_coverage_of_random_manifests_and_of_the_pool(pairs, pool, types, percent):
    dataset = cogs.load(pool, pairs)
    rows, weights = np.unique(
        dataset.measures("train").pairs[dataset.pool].sum(0)[dataset.reference], return_counts=True
    )
    sizes = [200, 1000, 2000, 4000, len(dataset.pool)]
    found = [100 * np.average(1 - hypergeom.pmf(0, sizes[-1], rows, size), weights=weights) for size in sizes]
    assert (len(dataset.reference), np.round(found, 1).tolist()) == (types, percent)


@pytest.mark.real_data
def test_recogs_has_the_bindings_of_cogs():
    ours, theirs = (load(Data(name=name, pairs="binding")).measures("gen") for name in ("recogs", "cogs"))
    assert ours.pair_names == theirs.pair_names
    assert (ours.pairs != theirs.pairs).nnz == 0
