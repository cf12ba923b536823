"""How numbers read."""

import pytest

from cganalysis.analyses.values import Value, quote_published


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Value(0.341, 0.32, 0.362, percent=True), "34.1% [32.0, 36.2]"),
        (Value(0.1066, 0.1059, 0.1073, percent=True), "10.66% [10.59, 10.73]"),
        (Value(-0.0433, -0.05, 0.00001, percent=True, signed=True), "-4.3 points [-5.0, 0.0]"),
        (Value(-0.000015, percent=True), "-0.0015%"),
        (Value(885.2, 700.1, 1119.4), "885 [700, 1,119]"),
        (quote_published(0.2395, percent=True), "23.95%"),
        (quote_published(400, percent=False), "400"),
    ],
)
def test_numbers_read_well(value, text):
    assert str(value) == text.replace("-", "\N{MINUS SIGN}")
