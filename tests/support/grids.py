"""A minimal grid file, and a way to load variants of it."""

from cgjax.config import grid

BASE = '[data]\nname = "scan"\n[model]\nname = "tiny"\n[train]\nupdates = 5\n'


def load(tmp_path, text, **options):
    (tmp_path / "mine.toml").write_text(text)
    return grid.load(str(tmp_path / "mine.toml"), **options)
