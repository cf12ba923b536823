"""The logical forms of COGS and ReCOGS. Printing a parsed form gives back its text."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

Argument = int | str
"""An index, a proper name (COGS alone), a primitive's letter, or the `?` of SLOG's questions."""
CONJUNCT = re.compile(r"(\* )?([^\s.()]+(?: \. [^\s.()]+)*)(?: \( ((?:x _ )?[\w?]+(?: , (?:x _ )?[\w?]+)?) \))?")


class Conjunct(NamedTuple):
    predicate: tuple[str, ...]
    """`give . theme` is `("give", "theme")`."""
    arguments: tuple[Argument, ...]
    definite: bool = False


class LogicalForm(NamedTuple):
    lambdas: tuple[str, ...]
    """A primitive's letters."""
    nouns: tuple[Conjunct, ...]
    """The conjuncts that end in `;`: the definite nouns in COGS, and every noun in ReCOGS."""
    body: tuple[Conjunct, ...]
    cogs: bool
    """Whether an index is written `x _ 1`, and not `1`."""

    def __str__(self) -> str:
        mark = "x _ " if self.cogs else ""
        opening = [f"LAMBDA {letter} . " for letter in self.lambdas]
        opening += [f"{_write_conjunct(noun, mark)} ; " for noun in self.nouns]
        return "".join(opening) + " AND ".join([_write_conjunct(conjunct, mark) for conjunct in self.body])

    @property
    def conjuncts(self) -> tuple[Conjunct, ...]:
        return self.nouns + self.body

    def indices(self) -> list[int]:
        """Return the distinct indices, in order of first occurrence."""
        arguments = [argument for conjunct in self.conjuncts for argument in conjunct.arguments]
        return [argument for argument in dict.fromkeys(arguments) if isinstance(argument, int)]

    def renumbered(self, new: Mapping[int, Argument] | Sequence[int]) -> "LogicalForm":
        """Return the form with each index `i` replaced by `new[i]`."""

        def renumber(conjunct: Conjunct) -> Conjunct:
            arguments = [new[each] if type(each) is int else each for each in conjunct.arguments]
            return Conjunct(conjunct.predicate, tuple(arguments), conjunct.definite)

        return LogicalForm(self.lambdas, tuple(map(renumber, self.nouns)), tuple(map(renumber, self.body)), self.cogs)

    def roles(self) -> list[tuple[str, str, str | None]]:
        """Return each (head, role, argument), such as `("give", "theme", "cake")` or `("cake", "nmod.on", "bed")`.

        They are the same in either notation. The argument is None for a primitive's letter.
        """
        words: dict[Argument, str] = {}  # The word that each index stands for.
        relations: list[tuple[str, Argument, Argument]] = []
        for predicate, arguments, _ in self.conjuncts:
            if len(arguments) == 1:
                words[arguments[0]] = predicate[0]
            elif arguments:
                if len(predicate) > 1 and predicate[0] != "nmod":  # COGS puts the verb first: `give . theme`.
                    words[arguments[0]] = predicate[0]
                    predicate = predicate[1:]
                head, argument = arguments
                relations.append((".".join(predicate), head, argument))
        roles = []
        for role, head, argument in relations:
            name = str(argument) if _is_name(argument) else None
            roles.append((words[head], role, words.get(argument, name)))
        return roles

    def in_cogs_order(self, words: Sequence[str]) -> "LogicalForm":
        """Sort a COGS sentence's conjuncts by the places of their arguments in its `words`."""

        def find_places(conjunct: Conjunct) -> list[int]:
            return [words.index(each) if isinstance(each, str) else each for each in conjunct.arguments]

        ordered = sorted(self.conjuncts, key=find_places)
        return self._replace(
            nouns=tuple(each for each in ordered if each.definite),
            body=tuple(each for each in ordered if not each.definite),
        )

    def to_recogs(self, words: Sequence[str]) -> "LogicalForm":
        """Return a COGS form in the notation of ReCOGS, with the places in `words` as indices."""
        if not self.body[0].arguments:  # A proper name alone, as a primitive.
            return LogicalForm(("a",), (), (Conjunct(self.body[0].predicate, ("a",)),), cogs=False)
        nouns: dict[Conjunct, None] = {}  # Both are ordered sets.
        body: dict[Conjunct, None] = {}
        for conjunct in self.conjuncts:
            if len(conjunct.arguments) == 1:
                destination = body if self.lambdas else nouns
                destination[conjunct] = None
                continue
            word, *role = conjunct.predicate
            head, other = conjunct.arguments
            if _is_name(other):
                name, other = str(other), words.index(other)
                nouns[Conjunct((name,), (other,))] = None
            if role[0] != "nmod":
                body[Conjunct((word,), (head,))] = None
            body[Conjunct(tuple(role), (head, other))] = None
        nouns_in_order = tuple(sorted(nouns, key=lambda noun: noun.arguments))
        return LogicalForm(self.lambdas, nouns_in_order, tuple(body), cogs=False)


def parse(text: str) -> LogicalForm:
    """Parse a logical form with single spaces between its tokens. Raise `ValueError` on anything else."""
    lambdas = []
    while text.startswith("LAMBDA "):
        letter, text = text.removeprefix("LAMBDA ").split(" . ", 1)
        lambdas.append(letter)
    *nouns, body = text.split(" ; ")
    return LogicalForm(
        tuple(lambdas),
        tuple(map(_parse_conjunct, nouns)),
        tuple(map(_parse_conjunct, body.split(" AND "))),
        cogs="x _ " in text,
    )


def _is_name(argument: Argument) -> bool:
    return type(argument) is str and argument[0].isupper()


@lru_cache(maxsize=1 << 17)
def _parse_conjunct(text: str) -> Conjunct:
    found = CONJUNCT.fullmatch(text)
    if not found:
        raise ValueError(f"'{text}' is not a conjunct.")
    star, predicate, listed = found.groups()
    words = [each.removeprefix("x _ ") for each in listed.split(" , ")] if listed else []
    arguments = tuple(int(word) if word.isdecimal() else word for word in words)
    return Conjunct(tuple(predicate.split(" . ")), arguments, definite=bool(star))


@lru_cache(maxsize=1 << 17)
def _write_conjunct(conjunct: Conjunct, mark: str) -> str:
    listed = " , ".join(each if isinstance(each, str) else f"{mark}{each}" for each in conjunct.arguments)
    star = "* " if conjunct.definite else ""
    brackets = f" ( {listed} )" if listed else ""
    return star + " . ".join(conjunct.predicate) + brackets
