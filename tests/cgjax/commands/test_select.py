import json

import pytest

from cgjax.commands.select import select
from cgjax.config import grid
from cgjax.errors import InputError
from cgjax.planning import prepare
from tests.support.commands import invoke
from tests.support.data_files import read_examples

ROWS = [(f"word{row % 9} {row} café{row % 4}", f'=say "{row}", NA') for row in range(40)]
GRID = """
[data]
train = "my train.tsv"
eval = "eval.tsv"

[model]
name = "tiny"

[select]
n_unique = 6
budget = 14

[sweep]
"train.updates" = [1, 2]

[cells.plain]

[cells.rare]
select = { strategy = "screened", cover = "reference", quantile = 1, window = 0.2, draws = 50 }
"""


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("my train.tsv", ROWS), ("eval.tsv", [("word7 25 café1", "x"), ("word3 30 café2", "y")])):
        (tmp_path / name).write_text("".join(f"{source}\t{target}\n" for source, target in rows), encoding="utf-8")
    (tmp_path / "mine.toml").write_text(GRID)


def test_the_written_manifest_is_the_one_that_the_run_trains_on(tmp_path):
    cell = prepare.prepare(grid.load("mine.toml"))[-1]
    rows = cell.manifest(7).rows.tolist()
    for name in ("new/chosen.jsonl", "new/chosen.TSV"):
        done = invoke(select, "mine.toml", "--cell", "rare", "--seed", 7, "--out", name)
        assert "Wrote 14 rows, 6 of them distinct" in done.stderr
        assert [example[:2] for example in read_examples(tmp_path / name)] == [ROWS[row] for row in rows]
    printed = invoke(select, "mine.toml", "--cell", "rare", "--seed", 7).stdout
    assert [json.loads(line)["row"] for line in printed.splitlines()] == rows


def test_greedy_aims_at_the_evaluation_file_and_says_so_only_if_there_is_one():
    arguments = [select, "my train.tsv", "--strategy", "greedy", "--n-unique", 2]
    aimed, alone = invoke(*arguments, "--eval", "eval.tsv"), invoke(*arguments)
    assert [json.loads(line)["row"] for line in aimed.stdout.splitlines()] == [25, 30]
    assert "reads the evaluation set" in aimed.stderr
    assert (len(alone.stdout.splitlines()), "evaluation" in alone.stderr) == (2, False)


@pytest.mark.parametrize("strategy", [["select.strategy=greedy"], ["select.strategy=screened", "select.quantile=1"]])
def test_no_selection_reads_the_evaluation_set_unasked(tmp_path, strategy):
    (tmp_path / "one.toml").write_text(GRID.partition("[cells.plain]")[0])
    with pytest.raises(InputError, match=r"needs select\.cover"):
        prepare.prepare(grid.load("one.toml", overrides=strategy))
    with pytest.raises(InputError, match=r"needs select\.cover"):
        invoke(select, "one.toml", *(f"--set={each}" for each in strategy))
    for cover in ("pool", "reference"):
        cell, _ = prepare.prepare(grid.load("one.toml", overrides=[*strategy, f"select.cover={cover}"]))
        assert cell.request.settings.reads_evaluation == (cover == "reference")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cgs"], "'cogs'"),
        (["eval.csv"], "'eval.tsv'"),
        (["mine.toml"], r"differ in select.strategy.*--cell \(plain, rare\)"),
        (["mine.toml", "--cell", "rear"], "'rare'"),
        (["scan", "--cell", "rare"], "--cell"),
        (["scan", "--scale", "cpu"], "scan.*grid"),
        (["scan", "--eval", "eval.tsv"], "--eval"),
        (["scan", "--out", "a.xlsx"], ".jsonl or .tsv"),
        (["scan", "--strategy", "gredy"], "'greedy'"),
        (["scan", "--strategy", "screened"], "screened.*select.quantile"),
        (["scan", "--set", "select.copies=2"], "select.copies.*tails"),
        (["eval.tsv", "--out", "eval.tsv"], "--out eval.tsv"),
        (["eval.tsv", "--out", "mine.toml/a.tsv"], "mine.toml/a.tsv.*--out"),
        (["eval.tsv", "--n-unique", 3], "at most 2"),
    ],
)
def test_bad_input_names_its_remedy(arguments, message):
    with pytest.raises(InputError, match=message):
        invoke(select, *arguments)


def test_a_manifest_replaces_only_a_manifest(tmp_path):
    (rows := tmp_path / "rows.tsv").write_text("a\tA\nb\tB\n")
    for count in (1, 2):
        select(str(rows), out=tmp_path / "m.tsv", n_unique=count)
    (tmp_path / "m.tsv").write_text("my\tnotes\n")
    with pytest.raises(InputError, match=r"m\.tsv exists"):
        select(str(rows), out=tmp_path / "m.tsv")
    assert (tmp_path / "m.tsv").read_text() == "my\tnotes\n"
