import pytest

from cgjax.commands.grids import grids
from cgjax.config import grid
from cgjax.errors import InputError
from tests.support.commands import invoke


def test_grids_lists_every_grid_and_prints_one_that_loads_as_a_file(tmp_path):
    assert [line.split()[0] for line in invoke(grids).stdout.splitlines()] == list(grid.list_shipped())
    (copy := tmp_path / "copy.toml").write_text(invoke(grids, "e3").stdout)
    assert grid.load(str(copy)).cells == grid.load("e3").cells
    with pytest.raises(InputError, match="'tails'"):
        invoke(grids, "tail")
