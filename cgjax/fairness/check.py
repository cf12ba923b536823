"""Whether a manifest holds the evidence that an example needs. No model is trained.

Words that share a context (a position in some sentence, or the shape of a lexical entry) form a class. A word
may be expected wherever a word of one of its classes has stood.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import chain
from typing import NamedTuple

from cgjax.data.benchmark import Example
from cgjax.fairness.sentence import is_primitive
from cgjax.fairness.uses import Context, Use, uses

SUPPORTED, NO_CUE, NO_ENVIRONMENT = VERDICTS = "supported", "missing_cue", "missing_environment"
"""From best to worst. An example gets the worst of its words' verdicts."""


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
        return NO_ENVIRONMENT if not self.placed else SUPPORTED if self.linked else NO_CUE


class Evidence:
    """The contexts in which a manifest uses each word, and what can be inferred from them."""

    def __init__(self, manifest: Iterable[Example]) -> None:
        # Copies of a sentence differ only in their indices.
        self._examples = list({each[: 1 + is_primitive(each)]: each for each in manifest}.values())
        self._contexts: dict[str, set[Context]] = defaultdict(set)
        self._words: dict[Context, set[str]] = defaultdict(set)
        for word, context in set(chain.from_iterable(map(uses, self._examples))):
            self._contexts[word].add(context)
            self._words[context].add(word)
        self._shared = {
            context: set().union(*map(self._contexts.__getitem__, words)) for context, words in self._words.items()
        }
        self.finding = cache(self._finding)
        self.explain = cache(self._explain)
        self._rank = cache(lambda use: VERDICTS.index(self.finding(use).verdict))

    def verdict(self, example: Example) -> str:
        return VERDICTS[max(map(self._rank, uses(example)))]

    def shows(self, use: Use) -> bool:
        """Whether the manifest has this very word in this very context, so that nothing needs inferring."""
        return use.context in self._contexts.get(use.word, ())

    def _explain(self, use: Use) -> str:
        """Why a use that the manifest does not show can be inferred, or why not."""
        word, needed = use
        attested, linked, _ = self.finding(use)
        if needed not in self._words and needed.position:
            return f"The manifest has no {needed}."
        if not attested:
            return f"'{word}' does not occur in the manifest."
        known = sorted(self._contexts[word], key=lambda context: (-len(self._words[context]), context))
        for context in known:
            if peers := self._words[context] & self._words[needed]:
                peer = min(peers)
                return (
                    f"'{word}' occurs as a {context}. So does '{peer}', which is also a {needed} "
                    f"('{self._witness(Use(peer, needed)).source}')."
                )
        lacking = needed if linked else needed.category
        return f"'{word}' occurs only as a {' and a '.join(map(str, known))}. No word that does so is a {lacking}."

    def _finding(self, use: Use) -> Finding:
        own = self._contexts.get(use.word, set())
        reached: set[Context] = set().union(*map(self._shared.__getitem__, own))
        linked = any(context.category == use.context.category for context in reached)
        placed = not use.context.position or use.context in (reached if linked else self._words)
        return Finding(bool(own), linked, placed)

    def _witness(self, use: Use) -> Example:
        return next(example for example in self._examples if use in uses(example))
