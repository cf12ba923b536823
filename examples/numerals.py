"""Writes the tutorials' data into the current folder: numbers in words, and their digits. `cgjax example` runs it."""

import pandas as pd

ONES = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


def in_words(number: int) -> str:
    thousands, hundreds, tens, ones = map(int, str(number))
    rest = [TEENS[ones]] if tens == 1 else [TENS[tens], ONES[ones]]
    middle = [ONES[hundreds], "hundred"] if hundreds else []
    return " ".join(word for word in [ONES[thousands], "thousand", *middle, *rest] if word)


def examples(numbers: set[int]) -> pd.DataFrame:
    return pd.DataFrame([(in_words(n), " ".join(str(n))) for n in sorted(numbers)], columns=["words", "digits"])


numbers = set(range(1000, 10_000))
same_ends = {n for n in numbers if n // 1000 == n % 10}
same_middle = {n for n in numbers if n // 100 % 10 == n // 10 % 10} - same_ends
train = examples(numbers - same_ends - same_middle)
train.to_csv("train.csv", index=False)
train.to_parquet("train.parquet")
examples(same_ends).to_csv("heldout.csv", index=False)
examples(same_middle).to_csv("doubles.csv", index=False)
