"""A scaling analysis in sentences, for the command and the report."""

from collections.abc import Callable, Iterator

from cganalysis.geometry.collapse import MARGIN, Collapse
from cganalysis.geometry.scaling import HIGH_SEEN_ERROR, Scaling
from cganalysis.stats import Estimate, Maybe, NotEstimable
from cganalysis.stats.wording import Unit

COLLAPSE = f"A collapse needs a miss of under {MARGIN} times that noise, and a smaller one than a constant's."

Say = Callable[[Estimate, Unit], str]
"""Writes an estimate with its interval."""


def best_predictor(collapse: Maybe[Collapse], say: Say) -> Iterator[str]:
    if isinstance(collapse, NotEstimable):
        yield f"The best predictor is {collapse}."
        return
    if collapse.ranked:
        (best, first), *others = collapse.ranked.items()
        text = f"Of {', '.join(collapse.predictors)}, the best predictor of a held-out {collapse.held_out} is {best}, "
        text += f"with an RMSE in points of {_points(say, first.rmse)}."
        tied = [name for name, other in others if isinstance(other.behind, Estimate) and other.behind.sign < 1]
        if not first.gain.interval:
            text += " Without an interval, this order may be chance."
        elif first.gain.sign < 1:
            text += f" That is not clearly better than predicting a constant, at {_points(say, collapse.constant)}."
        elif tied:
            text += f" It cannot be told apart from {' or '.join(tied)}."
        elif others:
            text += " It is clearly ahead of every other."
        yield text
    for name, why in collapse.predictors.items():
        if isinstance(why, NotEstimable):
            yield f"The prediction from {name} is {why}."


def collapses(collapse: Maybe[Collapse], axis: str, say: Say) -> str:
    found = collapse if isinstance(collapse, NotEstimable) else collapse.predictors[axis]
    verdict = found if isinstance(found, NotEstimable) else found.verdict
    if isinstance(found, NotEstimable) or isinstance(verdict, NotEstimable):
        return f"Whether the curves collapse against {axis} is {verdict}."
    assert isinstance(found.over_noise, Estimate)
    opening = {
        "collapse": f"The curves collapse against {axis}",
        "no collapse": f"The curves do not collapse against {axis}",
        "inconclusive": f"Whether the curves collapse against {axis} is inconclusive",
    }[verdict]
    return f"{opening}: a held-out curve is missed by {say(found.over_noise, '')} times the noise between seeds."


def ablation(scaling: Scaling, say: Say) -> Iterator[str]:
    for change, slope in (
        ("the distinct contexts, at the same number of episodes,", scaling.more_contexts),
        ("the episodes, on the same number of contexts,", scaling.more_repeats),
    ):
        if isinstance(slope, NotEstimable):
            yield f"The effect of doubling {change} is {slope}."
        else:
            yield f"Doubling {change} changes error by {say(slope, 'pp')}."


def saturation(scaling: Scaling) -> str:
    if isinstance(scaling.saturation, NotEstimable):
        return f"Whether seen error has saturated is {scaling.saturation}."
    if not scaling.saturation:
        return f"Seen error shows no sign of limiting the runs: it is at most {HIGH_SEEN_ERROR:.0%} in every cell."
    signs = ", and ".join(scaling.saturation)
    return f"Warning: seen error has not saturated: {signs}. Until it does, expect no clean collapse."


def saturated_radius(count: int, runs: int) -> str:
    return (
        f"The radius is saturated in {count} of {runs} runs: many contexts tie at it, so it and D_eff stay put while "
        "coverage improves. Read the mean distance instead."
    )


def _points(say: Say, share: Estimate) -> str:
    return say(share, "%").replace("%", "", 1)
