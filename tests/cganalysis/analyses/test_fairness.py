"""The sections on forcing and on the fairness check's verdicts, on simulated runs."""

import json
import math

import pytest
from scipy import stats

from cganalysis.analyses.blocks import Figure, Table
from cganalysis.analyses.standard import fairness
from cganalysis.store import layout
from cgjax.config import grid
from tests.support.reports import axes_of, report_of
from tests.support.simulated import EXAMPLES, simulate


def em(settings, random):
    slope = 0.02 if settings["intervene.force"] == "exposure" else 0.05
    return 0.2 + slope * math.log(settings["select.n_unique"]) + random.normal(0, 0.01)


def sections(folder, *overrides):
    """Of 200 items, a run supports one for every 40 examples, and none at the smallest size."""
    simulate(grid.load("fair-e4", overrides=overrides), folder, em)
    for path in (folder / layout.RUNS).glob(f"*/{layout.RECORD}"):
        stored = json.loads(path.read_text())
        record = stored["custom_metadata"]
        supported = record["n_unique"] // 40 * (record["n_unique"] > 50)
        groups = {"supported": (0.9, supported), "missing_cue": (0.1, 170 - supported), "missing_environment": (0, 30)}
        record["scores"]["gen"]["groups"]["fairness"] = {
            label: {"em": score, "ta": score, "loss": 1.0, "examples": count}
            for label, (score, count) in groups.items()
            if count
        }
        path.write_text(json.dumps(stored))
    report = report_of(folder)
    return report.runs.frame, [*report.of_kinds(["forcing"]), *fairness.sections(report.chapters)]


def table(section):
    return next(block.frame for block in section.blocks if isinstance(block, Table))


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return sections(tmp_path_factory.mktemp("store"))


def test_forcing_is_a_difference_of_gains(found):
    results, (forcing, _) = found
    scores = results.pivot(index="seed", columns=["intervene.force", "n_unique"], values="em")
    forced, unforced = (scores[arm, 4000] - scores[arm, 500] for arm in ("exposure", "none"))
    row = table(forcing).set_index("N_unique").loc["500 to 4,000"]
    change = row["forced - unforced"]
    assert (row["gain, forced"].value, row["gain, unforced"].value) == pytest.approx((forced.mean(), unforced.mean()))
    errors = scores.loc[:, (slice(None), [500, 4000])].var().clip(lower=(0.5 / EXAMPLES) ** 2) / len(scores)
    df = errors.sum() ** 2 / (errors**2).sum() * (len(scores) - 1)
    expected = stats.t.interval(0.95, df, forced.mean() - unforced.mean(), errors.sum() ** 0.5)
    assert (change.low, change.high) == pytest.approx(expected)
    assert "from N_unique 50 to 4,000 is lower in the forced runs" in forcing.findings[0]


def test_scores_are_split_by_verdict(found):
    _, (_, verdicts) = found
    rows = table(verdicts)
    assert len(rows) == 14
    assert sorted({round(200 * share.value) for share in rows["items: supported"]}) == [0, 2, 5, 12, 25, 50, 100]
    assert rows["score: supported"].isna().sum() == 2
    assert all(part in verdicts.findings[0] for part in ("is 90.0% [", "the 50.0% of items that the manifest supports"))
    figures = [block for block in verdicts.blocks if isinstance(block, Figure)]
    assert len(figures) == 4
    for figure in figures[:2]:
        assert len(axes_of(figure).get_legend().texts) == 3


def test_one_size_gives_a_reason_and_no_gain(tmp_path):
    _, (forcing, _) = sections(tmp_path, "select.n_unique=500")
    assert "fewer than two levels" in forcing.findings[0]
