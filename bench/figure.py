"""The speed benchmark's figure."""

import numpy as np
from matplotlib.figure import Figure

COLOURS = "#0072B2", "#E69F00", "#D55E00", "#CC79A7", "#009E73"


def draw(training: dict[str, dict[str, list[float]]], by_seeds: dict[int, list[float]], path: str) -> None:
    """Both hold seconds for one update of one seed, a value a round."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    bars, line = figure.subplots(1, 2, width_ratios=(2, 1))
    contenders = list(dict.fromkeys(who for times in training.values() for who in times))
    width = 0.8 / max(len(contenders), 1)
    for index, (who, colour) in enumerate(zip(contenders, COLOURS, strict=False)):
        ratios = [np.divide(times.get(who, [np.nan]), np.median(times["cgjax"])) for times in training.values()]
        places = np.arange(len(training)) - 0.4 + width * (index + 0.5)
        middle, reach = _summary(ratios)
        bars.bar(places, middle, width, yerr=reach, color=colour, label=who, error_kw={"linewidth": 0.8})
    bars.set_xticks(range(len(training)), list(training))
    bars.set(ylabel="training time, over cgjax's", title="Five seeds: median and range of the rounds")
    bars.margins(y=0.2)
    bars.legend(frameon=False, ncols=len(contenders), loc="upper left", fontsize="small")
    if by_seeds:
        line.errorbar(list(by_seeds), *_summary([1e3 * np.array(each) for each in by_seeds.values()]), marker="o")
        line.set(
            xscale="log", ylim=0, xlabel="seeds in the program", ylabel="ms an update of one seed", title="tiny-scan"
        )
        line.set_xticks(list(by_seeds), list(map(str, by_seeds)))
    for axes in (bars, line):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def _summary(samples: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    low, middle, high = np.array([np.quantile(sample, [0, 0.5, 1]) for sample in samples]).T
    return middle, np.stack([middle - low, high - middle])
