"""The benchmarks that cgjax generates, and the entropy splits, against plain definitions of what they should hold."""

from collections import Counter

import pytest
from scipy.stats import entropy

from cgjax.config import grid
from cgjax.data.loading import load
from cgjax.data.settings import Data
from cgjax.errors import InputError


def generate(name, **keys):
    dataset = load(Data(name=name, **keys))
    return dataset.splits["train"], dataset.splits["gen"]


def numbers(text):
    return [int(word) for word in text.split()]


def sources(examples):
    return {example.source for example in examples}


def lengths(examples):
    return Counter(int(example.category) for example in examples)


@pytest.mark.parametrize(
    ("operation", "pairs", "is_right"),
    [
        ("addition", 121, lambda a, b, c: (c - b - a) % 11 == 0),
        ("subtraction", 121, lambda a, b, c: (c + b - a) % 11 == 0),
        ("multiplication", 121, lambda a, b, c: (c - sum([a] * b)) % 11 == 0),
        ("division", 110, lambda a, b, c: b != 0 and c * b % 11 == a),
    ],
)
def test_modular_arithmetic_divides_all_pairs(operation, pairs, is_right):
    train, gen = generate("modular", modulus=11, train_fraction=0.5, operation=operation)
    assert (len(train), len(gen), len(sources(train + gen))) == (pairs // 2, pairs - pairs // 2, pairs)
    assert all(is_right(*numbers(example.source), int(example.target)) for example in train + gen)
    assert {example.target for example in train + gen} == {str(residue) for residue in range(11)}


def test_modular_pools_nest_and_follow_their_seed():
    small, large = (generate("modular", modulus=10, train_fraction=fraction)[0] for fraction in (0.29, 0.6))
    assert (len(small), len(large)) == (29, 60)  # In floating point, 0.29 * 100 is under 29.
    assert sources(small) < sources(large) != sources(generate("modular", modulus=10, train_fraction=0.6, seed=1)[0])


def add(source, order=1):
    first, second = (int(number.replace(" ", "")[::order]) for number in source.split("+"))
    return " ".join(f"{first + second:0{len(source.split()) // 2 + 1}}"[::order])


@pytest.mark.parametrize(
    ("name", "keys", "solve"),
    [
        ("addition", {}, add),
        ("addition", {"reverse_digits": True}, lambda source: add(source, -1)),
        ("copying", {}, lambda source: source),
        ("reversal", {"symbols": 30}, lambda source: " ".join(reversed(source.split()))),
        ("sorting", {"symbols": 30}, lambda source: " ".join(sorted(source.split(), key=int))),
        ("parity", {}, lambda source: "01"[source.count("1") % 2]),
    ],
)
def test_length_tasks_are_right_distinct_and_held_out(name, keys, solve):
    train, gen = generate(name, min_length=2, max_length=9, eval_max_length=25, train_size=300, **keys)
    assert all(example.target == solve(example.source) for example in train + gen)
    assert len(train) == 300
    assert len(sources(train + gen)) == len(train) + len(gen)
    assert (set(lengths(train)), set(lengths(gen))) == (set(range(2, 10)), set(range(1, 26)))
    assert all(len(example.source.split("+")[0].split()) == int(example.category) for example in train + gen)


def test_short_lengths_give_what_they_have():
    train, gen = generate("parity", max_length=5, eval_max_length=7, train_size=30)
    assert lengths(gen) == {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 64, 7: 100}
    assert lengths(train) == {1: 1, 2: 3, 3: 6, 4: 10, 5: 10}
    assert len(generate("parity", max_length=5)[0]) == 1 + 3 + 6 + 12 + 24


def test_the_evaluation_set_does_not_depend_on_the_size_of_the_pool():
    keys = {"symbols": 2, "min_length": 21, "max_length": 21, "eval_min_length": 21, "eval_max_length": 22}
    (small, gen), (large, same_gen) = (generate("copying", train_size=size, **keys) for size in (50, 8000))
    assert gen == same_gen
    assert small == large[:50]
    assert len(sources(large + gen)) == 8200  # So many draws from 2^21 inputs have repeats, which are replaced.
    assert 0.49 < sum(example.source.count("1") for example in large) / (21 * 8000) < 0.51


@pytest.mark.parametrize(
    ("name", "train", "gen"),
    [
        ("modular", "972c93c0", "f6895ebc"),
        ("addition", "51d57fa7", "e50d4b15"),
        ("copying", "6e2e0676", "b98d09b3"),
        ("reversal", "2edf6453", "23a0a2ff"),
        ("sorting", "13f60bb2", "e59c6e96"),
        ("parity", "26e9add8", "8b541dfd"),
    ],
)
def test_generated_data_never_changes(name, train, gen):
    hashes = load(Data(name=name)).hashes
    assert (hashes["train"][:8], hashes["gen"][:8]) == (train, gen)


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ('name = "parity"\ntrain_size = 47\nmax_length = 5', "line 5: data.train_size.* 46 "),
        ('name = "copying"\ntrain_size = 5', "line 5: data.train_size"),
        ('name = "copying"\nmin_length = 11', "line 5: data.min_length.*data.max_length"),
        ('name = "addition"\ntrain_size = 1000000\nmax_length = 50', "20,000,000"),
        ('name = "addition"\nsymbols = 3', "line 5: data.symbols.*copying, reversal, sorting"),
        ('name = "modular"\nmodulus = 100000', "line 5: data.modulus.*1000"),
        ('name = "modular"\nmodulus = 12\noperation = "division"', "line 5: .*prime"),
        ('name = "modular"\ntrain_fraction = 0.01\nmodulus = 5', "line 5: data.train_fraction"),
        ('name = "modular"\ntrain_fraction = 30', "line 5: data.train_fraction"),
        ('name = "modular"\nmodulos = 7', "line 5: .*'data.modulus'"),
        ('name = "modular"\noperation = "add"', "line 5: .*'addition'"),
        ('name = "entropy"\nsplit = "high_1"', "line 5: .*'high_1[05]'"),
        ('name = "entropy"\nentropy = 0.7', "line 5: data.entropy"),
        ('name = "entropy"\nsize = "low"\nsplit = "high_10"', "line 5: data.split.*data.size"),
    ],
)
def test_impossible_requests_are_refused_with_their_line(tmp_path, table, names):
    (tmp_path / "grid.toml").write_text(f'model.name = "tiny"\ntrain.updates = 1\n[data]\n{table}')
    with pytest.raises(InputError, match=names):
        grid.load(str(tmp_path / "grid.toml"))


def test_an_entropy_split_is_its_size_and_its_bits():
    by_stem = Data(name="entropy", split="low_10")
    assert by_stem == Data(name="entropy", size="low", entropy=1)
    assert by_stem.benchmark_keys == {"size": "low", "entropy": 1.0, "split": "low_10"}


@pytest.mark.real_data
@pytest.mark.parametrize("size", ["high", "low"])
@pytest.mark.parametrize("bits", [0, 0.5, 1, 1.5, 2, 2.5, 3])
def test_the_entropy_of_each_file_is_the_recorded_one(real_data, size, bits):
    train, gen = generate("entropy", size=size, entropy=bits)
    verbs = Counter(example.source.partition(" and ")[2].split()[0] for example in train if example.category == "and")
    assert entropy(list(verbs.values()), base=2) == pytest.approx(bits, abs=0.07)
    assert len(gen) == 7056
    assert sources(train).isdisjoint(sources(gen))
