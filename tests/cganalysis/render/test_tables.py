"""Tables as CSV and as terminal text."""

import csv

import pandas as pd

from cganalysis.analyses.blocks import Bullets, Section, Table
from cganalysis.analyses.values import PValue, Value
from cganalysis.render import tables
from cganalysis.render.terminal import to_text
from cganalysis.results.runs import Runs
from cganalysis.stats import NotEstimable


def test_a_csv_table_keeps_numbers_apart_from_reasons():
    frame = pd.DataFrame({"cell": ["a,\r1", "b"], "em": [Value(0.5, 0.25, 0.75, percent=True), NotEstimable("why")]})
    assert list(csv.reader(tables.to_csv(frame, tables.format_table(frame)).split("\n")[:-1])) == [
        ["cell", "em (%)", "em low (%)", "em high (%)", "notes"],
        ["a,\r1", "50", "25", "75", ""],
        ["b", "", "", "", "Not estimable, because why."],
    ]


def test_the_terminal_aligns_a_table_and_gives_its_reasons_and_small_ps():
    rows = [
        {"cell": "a", "gain": Value(-0.05, -0.07, -0.03, percent=True, signed=True), "p": PValue(2e-7)},
        {"cell": "bb", "gain": NotEstimable("why"), "p": None},
    ]
    command = "launch --out “" + "x " * 80
    blocks = [Table("shown", "Gains.", rows), Table("folded", "Details.", rows, True), Bullets("Run:", [command], True)]
    assert to_text([Section(Runs(title="easy pool"), "Title", ["Found."], blocks)]).split("\n\n") == [
        "Title: easy pool\n================",
        "Found.",
        "Gains.\n"
        "cell      gain (points)      p\n"
        "a     -5.0 [-7.0, -3.0]  2e-07\n"
        "bb    not estimable (a)      -\n"
        "(a) Not estimable, because why.",
        f"Run:\n  {command}",
    ]
