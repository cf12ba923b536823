"""A launch on the user's files shows an example as it was read and tokenized."""

from cgjax.commands.terminal.first_example import first_examples
from cgjax.config import grid
from cgjax.planning.prepare import prepare
from tests.support import grids


def shown(folder, *overrides):
    (folder / "rows.tsv").write_text("\ngo up\twent\tpast\n")
    (folder / "held.tsv").write_text("go\tgoes\tpresent\n")
    files = [f"data.train={folder / 'rows.tsv'}", f"data.eval={folder / 'held.tsv'}"]
    return [
        line.split() for line in first_examples(prepare(grids.load(folder, grids.BASE, overrides=[*files, *overrides])))
    ]


def test_each_column_is_shown_in_its_role_with_its_tokens(tmp_path):
    where, source, source_tokens, target, target_tokens, category = shown(tmp_path, "model.tokens=characters")
    assert where[:3] == ["rows.tsv,", "line", "2,"]
    assert (source, target, category[:2]) == (["source", "'go", "up'"], ["target", "'went'"], ["category", "'past',"])
    assert (source_tokens[1:3], target_tokens[1:]) == (["'g'", "'o'"], ["'w'", "'e'", "'n'", "'t'"])


def test_cells_that_read_alike_share_their_lines(tmp_path):
    lines = shown(tmp_path, "data.columns=1+3,2", "train.clip=[1,2]")
    assert [line[1:] for line in lines if line[0] == "tokens"] == [["'go'", "'up'", "'past'"], ["'went'"]]
    assert len(lines) == 5


def test_a_built_in_benchmark_shows_none():
    assert first_examples(prepare(grid.load("smoke"))) == []
