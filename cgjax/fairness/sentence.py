"""A COGS or ReCOGS sentence, with its logical form attached to its words."""

from collections.abc import Sequence
from typing import NamedTuple

from cgjax.data.benchmark import Example
from cgjax.data.logical_form import Argument, Conjunct, LogicalForm, parse
from cgjax.fairness.settings import PREPOSITIONS

NAME, NOUN, VERB, PP, CLAUSE, FUNCTION_WORD = "name", "noun", "verb", "PP", "clause", "function word"
MODIFIER = "nmod"
FILLER = "um"
DETERMINERS = frozenset({"a", "A", "the", "The"})
CLOSED_CLASSES = {
    **dict.fromkeys([*DETERMINERS, "was", "by", "to", "."], FUNCTION_WORD),
    **dict.fromkeys(PREPOSITIONS, PP),
    "that": CLAUSE,
}
"""A preposition stands for its phrase, and `that` for its clause."""


class Relation(NamedTuple):
    """A verb's role, or `nmod` from a noun to the noun of its PP, between two places in the sentence."""

    role: str
    head: int
    argument: int


class Sentence(NamedTuple):
    words: Sequence[str]
    """Without ReCOGS's fillers."""
    categories: Sequence[str]
    lemmas: dict[int, str]
    """By the verb's place."""
    relations: Sequence[Relation]

    @classmethod
    def of(cls, example: Example) -> "Sentence":
        words, form = without_fillers(example.source), parse(example.target)
        categories = categorize(words)
        if form.cogs:
            # An argument is a word's place, or a name itself.
            places: dict[Argument, int] = {word: place for place, word in enumerate(words)}
            places |= {place: place for place in range(len(words))}
            lemmas = {
                places[arguments[0]]: predicate[0]
                for predicate, arguments, _ in form.body
                if len(predicate) > 1 and predicate[1] != MODIFIER
            }
        else:
            # An index may be random, but nouns are listed in the sentence's order, and so are verbs.
            verbs = [conjunct for conjunct in form.body if len(conjunct.arguments) == 1]
            order = [place for place, category in enumerate(categories) if category in (NAME, NOUN)]
            order += [place for place, category in enumerate(categories) if category == VERB]
            places = {each.arguments[0]: place for each, place in zip([*form.nouns, *verbs], order, strict=True)}
            lemmas = {places[verb.arguments[0]]: verb.predicate[0] for verb in verbs}
        relations = [
            Relation(MODIFIER if MODIFIER in predicate else predicate[-1], places[arguments[0]], places[arguments[1]])
            for predicate, arguments, _ in form.body
            if len(arguments) == 2
        ]
        return cls(words, categories, lemmas, relations)

    def find_subjects(self) -> dict[int, int]:
        """Return, for each verb, the nearest of its arguments before it. Any other of those has been fronted."""
        subjects: dict[int, int] = {}
        for role, verb, argument in self.relations:
            if role != MODIFIER and subjects.get(verb, -1) < argument < verb:
                subjects[verb] = argument
        return subjects

    def with_pp(self, noun: int, phrase: Sequence[str]) -> "Sentence":
        """Return the sentence with a PP (a preposition, a determiner and a noun) after the noun at this position."""
        moved = [place + len(phrase) if place > noun else place for place in range(len(self.words))]
        words = [*self.words[: noun + 1], *phrase, *self.words[noun + 1 :]]
        lemmas = {moved[place]: lemma for place, lemma in self.lemmas.items()}
        relations = [Relation(role, moved[head], moved[argument]) for role, head, argument in self.relations]
        return Sentence(words, categorize(words), lemmas, [*relations, Relation(MODIFIER, noun, noun + len(phrase))])

    def to_example(self, category: str) -> Example:
        """Write the sentence and its logical form in the notation of COGS, which has the noun `TV` as `tv`."""
        words = self.words
        conjuncts = [
            Conjunct((word.lower(),), (place,), definite=words[place - 1].lower() == "the")
            for place, word in enumerate(words)
            if self.categories[place] == NOUN
        ]
        for role, head, argument in self.relations:
            predicate = (words[head].lower(), role, words[head + 1]) if role == MODIFIER else (self.lemmas[head], role)
            named = self.categories[argument] == NAME
            conjuncts.append(Conjunct(predicate, (head, words[argument] if named else argument)))
        form = LogicalForm((), (), tuple(conjuncts), cogs=True).in_cogs_order(words)
        return Example(" ".join(words), str(form), category)


def is_primitive(example: Example) -> bool:
    """Whether it is a lexical entry: one word, and that word's logical form."""
    return " " not in example.source


def without_fillers(source: str) -> list[str]:
    """Return a sentence's words, without ReCOGS's fillers."""
    return [word for word in source.split() if word != FILLER]


def categorize(words: Sequence[str]) -> list[str]:
    """Return each word's category. In COGS every common noun follows a determiner, and names are capitalized."""
    categories = []
    for previous, word in zip(["", *words], words, strict=False):
        if word in CLOSED_CLASSES:
            categories.append(CLOSED_CLASSES[word])
        elif previous in DETERMINERS:
            categories.append(NOUN)
        else:
            categories.append(NAME if word[0].isupper() else VERB)
    return categories
