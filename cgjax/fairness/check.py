"""Whether a manifest holds the evidence that an example needs. No model is trained.

Words that share a context (a position in some sentence, or the shape of a lexical entry) form a class. A word
may be expected wherever a word of one of its classes has stood.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from cgjax.data.benchmark import Example
from cgjax.data.dataset import Dataset
from cgjax.fairness.sentence import is_primitive
from cgjax.fairness.uses import SUBJECT_PP, Context, Use, find_uses, is_readable

SUPPORTED, NO_CUE, NO_ENVIRONMENT = "supported", "missing_cue", "missing_environment"
VERDICTS = (SUPPORTED, NO_CUE, NO_ENVIRONMENT)
"""From best to worst. An example gets the worst of its words' verdicts."""
MAX_REASONS = 3
"""For each verdict of a category."""


class Finding(NamedTuple):
    """The answers to the check's three questions, for one use of one word."""

    attested: bool
    """The word occurs in the manifest."""
    linked: bool
    """A word of one of its classes is used in the category that is needed."""
    placed: bool
    """A word of one of its classes stands in the position that is needed; if it is not linked, any word does."""

    @property
    def verdict(self) -> str:
        if not self.placed:
            return NO_ENVIRONMENT
        return SUPPORTED if self.linked else NO_CUE


class Evidence:
    """The contexts in which a manifest uses each word, and what can be inferred from them."""

    def __init__(self, manifest: Iterable[Example]) -> None:
        # Copies of a sentence differ only in their indices, but a word may have several lexical entries.
        distinct = {(each.source, each.target if is_primitive(each) else ""): each for each in manifest}
        self._examples = list(distinct.values())
        self._contexts_of: dict[str, set[Context]] = defaultdict(set)
        self._words_in: dict[Context, set[str]] = defaultdict(set)
        for word, context in {use for example in self._examples for use in find_uses(example)}:
            self._contexts_of[word].add(context)
            self._words_in[context].add(word)
        self._reached_from = {
            context: {other for word in words for other in self._contexts_of[word]}
            for context, words in self._words_in.items()
        }
        """For each context, all the contexts of the words that stand in it."""
        self.examine = cache(self._examine)
        self.explain = cache(self._explain)

    def judge(self, example: Example) -> str:
        """Return the worst verdict of the example's words."""
        return max((self.examine(use).verdict for use in find_uses(example)), key=VERDICTS.index)

    def shows(self, use: Use) -> bool:
        """Whether the manifest has this very word in this very context, so that nothing needs inferring."""
        return use.context in self._contexts_of.get(use.word, ())

    def _examine(self, use: Use) -> Finding:
        own, needed = self._contexts_of.get(use.word, set()), use.context
        reached: set[Context] = set().union(*(self._reached_from[context] for context in own))
        linked = any(context.category == needed.category for context in reached)
        placed = not needed.position or needed in (reached if linked else self._words_in)
        return Finding(attested=bool(own), linked=linked, placed=placed)

    def _explain(self, use: Use) -> str:
        """Say why a use that the manifest does not show can be inferred, or why not."""
        word, needed = use
        finding = self.examine(use)
        if needed.position and needed not in self._words_in:
            return f"The manifest has no {needed}."
        if not finding.attested:
            return f"'{word}' does not occur in the manifest."
        commonest_first = sorted(self._contexts_of[word], key=lambda context: (-len(self._words_in[context]), context))
        for context in commonest_first:
            peers = self._words_in[context] & self._words_in.get(needed, set())
            if peers:
                peer = Use(min(peers), needed)
                witness = next(example for example in self._examples if peer in find_uses(example))
                return (
                    f"'{word}' occurs as a {context}. So does '{peer.word}', which is also a {needed} "
                    f"('{witness.source}')."
                )
        known = " and a ".join(map(str, commonest_first))
        lacking = needed if finding.linked else needed.category
        return f"'{word}' occurs only as a {known}. No word that does so is a {lacking}."


def summarise(evidence: Evidence, examples: Iterable[Example]) -> list[dict[str, Any]]:
    """Return each category's verdict, which is that of most of its items, with the commonest reasons and every item."""
    categories = defaultdict(list)
    for example in examples:
        categories[example.category].append(_summarise_item(evidence, example))
    return [_summarise_category(name, categories[name]) for name in sorted(categories)]


def _summarise_item(evidence: Evidence, example: Example) -> dict[str, Any]:
    verdict = evidence.judge(example)
    findings = {use: evidence.examine(use) for use in find_uses(example)}
    answers = {question: all(getattr(each, question) for each in findings.values()) for question in Finding._fields}
    deciding = [use for use, finding in findings.items() if finding.verdict == verdict and not evidence.shows(use)]
    reasons = list(dict.fromkeys(evidence.explain(use) for use in deciding))
    if not reasons:
        reasons = ["The manifest has every word in the position that is needed."]
    return {"source": example.source, "verdict": verdict, **answers, "reasons": reasons}


def _summarise_category(name: str, items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    counts = {verdict: sum(item["verdict"] == verdict for item in items) for verdict in VERDICTS}
    # A tie goes to the worse verdict.
    commonest_first = sorted(VERDICTS, key=lambda verdict: (counts[verdict], VERDICTS.index(verdict)), reverse=True)
    reasons = []
    for verdict in commonest_first:
        given = Counter(reason for item in items if item["verdict"] == verdict for reason in item["reasons"])
        for reason, count in given.most_common(MAX_REASONS):
            reasons.append({"verdict": verdict, "items": count, "reason": reason})
    answers = {question: sum(item[question] for item in items) for question in Finding._fields}
    return {"category": name, "verdict": commonest_first[0], **counts, **answers, "reasons": reasons, "items": items}


def label_gen(dataset: Dataset, rows: Int[np.ndarray, " manifest"]) -> dict[str, np.ndarray]:
    """Return, by grouping, the label of each row of gen for a run with this manifest. Only COGS and ReCOGS have any."""
    if not is_readable(dataset):
        return {}
    train, index = dataset.splits["train"], _index_gen(dataset)
    evidence = Evidence(train[row] for row in np.unique(rows).tolist())
    ranks = np.array([VERDICTS.index(evidence.examine(use).verdict) for use in index.uses])
    worst = np.maximum.reduceat(ranks[index.use_of_word], index.starts)
    return {"fairness": np.array(VERDICTS)[worst], "subject_pp": index.subject_pps}


class _GenIndex(NamedTuple):
    """Gen's words, end to end. It has few distinct uses, so a run need examine only those."""

    uses: list[Use]
    use_of_word: Int[np.ndarray, " word"]
    starts: Int[np.ndarray, " example"]
    subject_pps: np.ndarray


@lru_cache(maxsize=4)
def _index_gen(dataset: Dataset) -> _GenIndex:
    by_example = [find_uses(example) for example in dataset.splits["gen"]]
    numbers: dict[Use, int] = {}
    use_of_word = [numbers.setdefault(use, len(numbers)) for uses in by_example for use in uses]
    starts = np.cumsum([0, *map(len, by_example[:-1])])
    subject_pps = np.array([_label_subject_pp(uses) for uses in by_example])
    return _GenIndex(list(numbers), np.array(use_of_word), starts, subject_pps)


def _label_subject_pp(uses: Sequence[Use]) -> str:
    """Tell the sentences with a subject PP apart by `beside`, the preposition that an intervention adds to train."""
    if all(use.context != SUBJECT_PP for use in uses):
        return "none"
    return "beside" if any(use.word == "beside" for use in uses) else "other"
