"""Runs paint.toml from Python, as a notebook would: python examples/study.py [OUT]"""

import sys
from pathlib import Path

import cgjax

grid = cgjax.load_grid(Path(__file__).with_name("paint.toml"), settings={"select.n_unique": [5, 200]})
results = cgjax.run(grid, sys.argv[1] if sys.argv[1:] else None)
print(results.groupby("n_unique")[["coverage", "em", "same_words"]].mean())
