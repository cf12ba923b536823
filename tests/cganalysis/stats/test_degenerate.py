"""Data that has too little in it gives a right answer or a reason: never an error, a warning or a NaN."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest

from cganalysis import stats
from cganalysis.stats.estimates import ONE_SEED

pytestmark = pytest.mark.filterwarnings("error")

GOOD = pd.DataFrame(product(range(4), [100, 400, 1600, 6400], [4, 16]), columns=["seed", "n_unique", "exposure"])
GOOD["em"] = 0.4 / (1 + 600 / GOOD["n_unique"]) + np.random.default_rng(0).normal(0, 0.005, len(GOOD))
GOOD["signatures"] = GOOD["n_unique"] ** 0.5 + GOOD["seed"]
CASES = {
    "one seed": GOOD.query("seed == 0"),
    "two seeds": GOOD.query("seed < 2"),
    "no variance": GOOD.assign(em=0.4 / (1 + 600 / GOOD["n_unique"])),
    "a shift by seed alone": GOOD.assign(em=0.1 + GOOD["seed"] / 10),
    "all zero": GOOD.assign(em=0.0),
    "all one": GOOD.assign(em=1.0),
    "one success": GOOD.assign(em=0.3 * (GOOD.index == 7)),
    "a step": GOOD.assign(em=0.3 * (GOOD["n_unique"] > 500)),
    "an empty cell": GOOD.query("n_unique + exposure > 104"),
    "one level": GOOD.query("n_unique == 100"),
    "some NaN": GOOD.assign(em=GOOD["em"].mask(GOOD.index % 5 == 0)),
    "infinity": GOOD.assign(em=GOOD["em"].mask(GOOD.index % 7 == 0, np.inf)),
    "all NaN": GOOD.assign(em=np.nan),
    "no rows": GOOD[:0],
    "duplicate rows": pd.concat([GOOD, GOOD]),
    "no signatures gained": GOOD.assign(signatures=7),
    "no exposure": GOOD.replace({"exposure": {4: 0}}),
    "no training at all": GOOD.query("exposure == 4").assign(exposure=0),
    "no examples": GOOD.replace({"n_unique": {100: 0}}),
    "an unset level": GOOD.replace({"exposure": {4: np.nan}}),
    "text for a dose": GOOD.astype({"n_unique": object}).replace({"n_unique": {6400: "all"}}),
    "no seeds": GOOD.drop(columns="seed"),
}


def everything(frame):
    def cell(n, exposure=16):
        rows = frame[(frame["n_unique"] == n) & (frame["exposure"] == exposure)]
        return rows.set_index("seed")["em"] if "seed" in rows else rows["em"]

    a, b, row, factors = cell(1600), cell(100), frame[frame["exposure"] == 16], ["n_unique", "exposure"]
    six = [cell(n, exposure) for n in (100, 400, 1600) for exposure in (4, 16)]
    results = {
        "mean": stats.mean(a),
        "d": stats.cohens_d(a, b),
        "bootstrap": stats.bootstrap_interval(a, resamples=100),
        "permutation": stats.permutation_test(a, b),
        "spearman": stats.spearman(a, b),
        "simple": stats.simple_effects(frame, "em", *factors),
        "dose": stats.dose_response(row, "em"),
        "needed": stats.dose_needed(row, "em", 0.05),
        "bimodality": stats.bimodality_audit(frame, "em", factors),
        "escape": stats.escape(frame, "em"),
        "audit": stats.audit({"this": frame, "good": GOOD}, "em", resamples=100),
    }
    results |= {design: stats.anova(frame, "em", factors, design) for design in ("independent", "block", "repeated")}
    for paired in (False, True):
        results["contrast", paired] = stats.contrast(a, b, paired=paired)
        results["tost", paired] = stats.tost(a, b, 0.03, paired=paired)
        results["decompose", paired] = stats.decompose(*six, paired=paired)
        results["power", paired] = stats.seeds_from_pilot(stats.Question("contrast", 0.5, paired=paired), a, b)
    return results


@pytest.mark.parametrize("case", CASES)
def test_every_statistic_answers(case):
    text = json.dumps(stats.plain(everything(CASES[case])), allow_nan=False)
    assert not {"nan", "inf", "null", "None"} & set(text.replace('"held": null', "").replace(",", " ").split())


def test_the_answers_that_exist_are_kept():
    alone = everything(CASES["one seed"])
    assert alone["mean"].value == GOOD["em"][5]
    assert alone["mean"].interval == ONE_SEED
    assert alone["tost", False] == alone["independent"] == alone["d"] == alone["mean"].interval
    assert alone["audit"].trends["this"].verdict == "inconclusive"

    zero = everything(CASES["all zero"])
    assert (zero["mean"].value, zero["mean"].sd, zero["permutation"].p) == (0, 0, 1)
    assert zero["tost", False].verdict == "both at the floor"
    assert zero["audit"].trends["this"].verdict == "flat floor"

    assert everything(CASES["a shift by seed alone"])["contrast", True].p == 1
    assert "occurs 2 times" in everything(CASES["duplicate rows"])["independent"].reason
    assert everything(CASES["no examples"])["dose"].spearman.rho == 1
