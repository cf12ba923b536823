"""Writes the tutorials' data into the current folder: numbers in words, and their digits. `cgjax example` runs it."""

import pandas as pd

ONES = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


def in_words(number: int) -> str:
    thousands, hundreds, tens, ones = map(int, f"{number:04}")
    rest = [TEENS[ones]] if tens == 1 else [TENS[tens], ONES[ones]]
    first = [ONES[thousands], "thousand" * bool(thousands), ONES[hundreds], "hundred" * bool(hundreds)]
    return " ".join(filter(None, first + rest))


def examples(numbers: list[int]) -> pd.DataFrame:
    return pd.DataFrame({"words": map(in_words, numbers), "digits": (" ".join(f"{n:04}") for n in numbers)})


# A held-out number starts and ends with the same digit, which no training number does.
train = examples([n for n in range(1000, 10_000) if n // 1000 != n % 10])
train.to_csv("train.csv", index=False)
train.to_parquet("train.parquet")
examples([n for n in range(1000, 10_000) if n // 1000 == n % 10]).to_csv("heldout.csv", index=False)
examples([*range(100, 1000)]).to_csv("small.csv", index=False)
