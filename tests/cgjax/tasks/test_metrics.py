from itertools import product

import numpy as np
import pytest

from cgjax.tasks.seq2seq.metrics import constant_token_accuracy, exact_match, token_accuracy


@pytest.mark.parametrize(
    ("output", "gold", "em", "ta"),
    [
        ("a  b", "a b", True, 1),
        ("a b c", "a b", False, 1),
        ("", "a b", False, 0),
        ("x a b", "a b", False, 0),
        ("cat ; x _ 2 )", "* cat ( x _ 1 )", False, 0),
        ("* cat ; x . 2 )", "* cat ( x _ 1 )", False, 2 / 3),
        ("( ]", "( )", False, 0.5),
    ],
)
def test_metrics(output, gold, em, ta):
    assert (exact_match(output, gold), token_accuracy(output, gold)) == (em, pytest.approx(ta))


@pytest.mark.parametrize("seed", range(5))
def test_the_constant_baseline_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    golds = [" ".join(rng.choice(list("ab("), rng.integers(1, 5))) for _ in range(8)]
    best = max(np.mean([token_accuracy(" ".join(words), gold) for gold in golds]) for words in product("ab(", repeat=4))
    assert constant_token_accuracy([[gold] for gold in golds]) == pytest.approx(best)
