"""Draws the README's figure: three studies on your own axes, beside the values that their papers publish.

python examples/reproductions.py docs/reproductions.png
"""

import sys
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

import cganalysis

ROOT = Path(__file__).parent.parent
STYLE = {"font.size": 8, "axes.titlesize": 8, "axes.spines.top": False, "axes.spines.right": False}
PUBLISHED = {"color": "black", "marker": "x", "markersize": 5, "linestyle": "", "zorder": 5}
PUBLISHED_FALL = (9_400, 14_000)
"""The updates over which the test loss of Nanda et al.'s main run falls."""


def read_published(grid: str) -> list[dict]:
    return tomllib.loads((ROOT / "configs" / f"{grid}.toml").read_text())["analysis"][0]["published"]


def draw_scan(axes: Axes) -> None:
    runs = cganalysis.load_results(ROOT / "results/lake-baroni").frame
    sizes = runs["n_unique"].map("{:.0f}".format)
    runs = runs[["seed", "em"]].assign(split=sizes.where(runs["cell_name"] == "share", runs["cell_name"]))
    published = {}
    for entry in read_published("lake-baroni"):
        split = entry["cells"] if isinstance(entry["cells"], str) else str(entry["cells"]["n_unique"])
        published[split] = 100 * entry["value"]
    order = ["209", "418", "836", "simple", "add_jump", "add_turn_left", "length"]
    names = {"simple": "all", "add_jump": "jump", "add_turn_left": "left"}
    cganalysis.plot(runs, "split", "em", ax=axes, order=order, labels=names, xlabel="SCAN's training set")
    axes.plot([published[split] for split in order], **PUBLISHED)
    axes.set_title("Lake and Baroni (2018): an LSTM")


def draw_entropy(axes: Axes) -> None:
    positions = ["sinusoidal", "rotary"]
    runs = cganalysis.load_results(ROOT / "results/entropy")
    cganalysis.plot(runs, "data.entropy", "em", "positions", ax=axes, hue_order=positions, xlabel="Entropy, in bits")
    for entry in read_published("entropy"):
        cells = entry["cells"]
        measured = runs.frame.query("cell_name == @cells['cell']")["data.entropy"].tolist()
        if cells["data.size"] == "high" and cells["data.entropy"] in measured:
            axes.plot(cells["data.entropy"], 100 * entry["value"], **PUBLISHED)
    axes.legend(frameon=False, loc="upper left", handlelength=1, borderaxespad=0)
    axes.set_title("Wold et al. (2025): a transformer")


def draw_grokking(axes: Axes) -> None:
    where = {"weight_decay": 1.0}
    cganalysis.plot(ROOT / "results/grokking", "update", "em", ax=axes, where=where, xlabel="Update")
    axes.axvspan(*PUBLISHED_FALL, color="black", alpha=0.1, linewidth=0)
    axes.set_title("Nanda et al. (2023): grokking")


def main(out: str) -> None:
    with plt.style.context(["default", STYLE]):
        figure, panels = plt.subplots(1, 3, figsize=(8, 2.4), layout="constrained")
        for draw, axes in zip((draw_scan, draw_entropy, draw_grokking), panels, strict=True):
            draw(axes)
            axes.set(ylim=(-4, 104), ylabel="")
        panels[0].set_ylabel("Held-out exact match (%)")
        figure.savefig(out, dpi=200)


if __name__ == "__main__":
    main(sys.argv[1])
