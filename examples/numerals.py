"""Writes the data of docs/first-study.md into the current folder: numbers in words, and their digits."""

import csv

ONES = ["", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
TEENS = ["ten", "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"]
TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]


def in_words(number: int) -> str:
    thousands, hundreds, tens, ones = map(int, str(number))
    rest = [TEENS[ones]] if tens == 1 else [TENS[tens], ONES[ones]]
    return " ".join(filter(None, [ONES[thousands], "thousand", ONES[hundreds], "hundred" * bool(hundreds), *rest]))


for name, held_out in (("train.csv", False), ("heldout.csv", True)):
    with open(name, "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["words", "digits"])
        # A held-out number starts and ends with the same digit, which no training number does.
        writer.writerows(
            [in_words(n), " ".join(str(n))] for n in range(1000, 10_000) if (n // 1000 == n % 10) == held_out
        )
