"""What the runs of a `halves` cell show: links to examples and to categories, and the candidates' ranking."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cganalysis import stats
from cganalysis.results.attribution import Outcomes
from cganalysis.stats import attribution
from cganalysis.stats.estimates import ALPHA, require

MAX_CATEGORIES = 1_000
STATISTICS = ["effect", "low", "high", "with_it", "without", "p", "q"]


@dataclass(frozen=True, eq=False)
class Study:
    """In its tables, `candidate` and `example` are rows of the outcomes' `candidates` and `examples`."""

    outcomes: Outcomes
    fdr: float = ALPHA

    @cached_property
    def _found(self) -> attribution.Links:
        return attribution.find_links(self.outcomes.included, self.outcomes.correct, self.fdr)

    @property
    def tested(self) -> int:
        """The number of pairs of a candidate and an example on both of which the runs differ."""
        return self._found.tested

    @cached_property
    def links(self) -> pd.DataFrame:
        """A row for each link to an evaluation example, the surest first."""
        links = self._found.frame.rename(columns={"outcome": "example"})
        links = links.sort_values(["p", "candidate", "example"], ignore_index=True)
        examples = self.outcomes.examples.iloc[links["example"]].reset_index(drop=True)
        texts = self._describe_candidates(links).assign(eval_source=examples["source"], category=examples["category"])
        return pd.concat([texts, links[[*STATISTICS, "candidate", "example"]]], axis=1)

    @cached_property
    def category_scores(self) -> pd.DataFrame:
        """Each run's score on each of the largest categories. Examples without a category make up none."""
        places = self.outcomes.examples.groupby("category").indices
        largest = sorted((name for name in places if name), key=lambda name: -len(places[name]))[:MAX_CATEGORIES]
        scores = {name: self.outcomes.correct[:, places[name]].mean(axis=1) for name in sorted(largest, key=str)}
        return pd.DataFrame(scores, index=range(len(self.outcomes.runs)))

    @cached_property
    def category_links(self) -> pd.DataFrame:
        """A row for each link to a category, the surest first. These have a stricter rate of their own."""
        scores = self.category_scores
        links = attribution.find_score_links(self.outcomes.included, scores.to_numpy(float), self.fdr).frame
        categories = scores.columns[links["outcome"]]
        intervals = [self._find_interval(*link) for link in zip(links["candidate"], categories, strict=True)]
        links[["low", "high"]] = np.reshape(intervals, (-1, 2))
        texts = self._describe_candidates(links).assign(category=categories.astype(str))
        return pd.concat([texts, links[[*STATISTICS, "candidate"]]], axis=1)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """A row for each candidate, indexed by its number, from the most helpful to the most harmful.

        `gain` is the sum of its links' effects over the number of examples. `effect` is on the whole score, and so has
        the noise of every example that it has no link to. That only breaks ties.
        """
        candidates, correct = self.outcomes.candidates, self.outcomes.correct
        owners, effects = self.links["candidate"].to_numpy(int), self.links["effect"].to_numpy(float)
        overall = attribution.estimate_effects(self.outcomes.included, correct.mean(axis=1, keepdims=True))
        table = pd.DataFrame(
            {
                "train_source": candidates["source"],
                "train_target": candidates["target"],
                "train_category": candidates["category"],
                "rows": candidates["rows"],
                "helps": np.bincount(owners[effects > 0], minlength=len(candidates)),
                "harms": np.bincount(owners[effects < 0], minlength=len(candidates)),
                "gain": np.bincount(owners, effects, minlength=len(candidates)) / correct.shape[1],
            }
        ).join(overall.set_index("candidate")[["effect", "low", "high"]])
        table = table.sort_values(["gain", "effect"], ascending=False, kind="stable")
        table.insert(0, "rank", np.arange(1, len(table) + 1))
        return table

    @cached_property
    def leading(self) -> list[int]:
        """The candidates that have links, by the size of their links' total effect."""
        sizes = self.links["effect"].abs().groupby(self.links["candidate"]).sum()
        return sizes.sort_values(ascending=False, kind="stable").index.tolist()

    @cached_property
    def explained(self) -> float | None:
        return attribution.explain_held_out(self.outcomes.included, self.outcomes.correct, self.fdr)

    @cached_property
    def detectable_effect(self) -> float | None:
        return attribution.find_detectable_effect(len(self.outcomes.runs), self._planned_pairs, self.fdr)

    @cached_property
    def runs_for_strong_effect(self) -> int:
        return attribution.count_runs_needed(self._planned_pairs, attribution.STRONG_EFFECT, self.fdr)

    def find_main_links(self, candidate: int) -> pd.DataFrame:
        """Return those of a candidate's links that go the way of their sum."""
        own = self.links[self.links["candidate"] == candidate]
        return own[own["effect"] > 0] if own["effect"].sum() >= 0 else own[own["effect"] < 0]

    def to_json(self) -> dict[str, Any]:
        return {
            "runs": len(self.outcomes.runs),
            "evaluation_examples": len(self.outcomes.examples),
            "pairs_tested": self.tested,
            "fdr": self.fdr,
            "detectable_effect": self.detectable_effect,
            "explained_held_out": self.explained,
            "links": _to_records(self.links),
            "category_links": _to_records(self.category_links),
            "candidates": _to_records(self.ranking.assign(candidate=self.ranking.index)),
        }

    @property
    def _planned_pairs(self) -> int:
        """With very few runs they agree on most examples, so the pairs that were tested would understate the need."""
        pairs = len(self.outcomes.candidates) * len(self.outcomes.examples)
        return self.tested if len(self.outcomes.runs) >= 30 and self.tested else pairs

    @cached_property
    def _category_sizes(self) -> pd.Series:
        return self.outcomes.examples["category"].value_counts()

    def _find_interval(self, candidate: int, category: str) -> tuple[float, float]:
        """Return the interval that any two cells would get. Unlike plain Welch's, it has a width if the runs agree."""
        scores, has_it = self.category_scores[category].to_numpy(), self.outcomes.included[:, candidate]
        effect = stats.contrast(scores[has_it], scores[~has_it], share=True, examples=self._category_sizes[category])
        return require(require(effect).interval)

    def _describe_candidates(self, links: pd.DataFrame) -> pd.DataFrame:
        own = self.outcomes.candidates.iloc[links["candidate"]].reset_index(drop=True)
        return pd.DataFrame({"train_source": own["source"], "train_category": own["category"]})


def _to_records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """JSON has null where a frame has NaN."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
