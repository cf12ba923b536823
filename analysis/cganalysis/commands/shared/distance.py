"""Parses `--distance KIND[:COLUMNS[:WEIGHT]]`, and applies it to files of contexts."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cganalysis.geometry.contexts import BadContext, Contexts, cosine, euclidean, hamming, hybrid, jaccard, ordered
from cganalysis.io.context_file import ContextFile
from cganalysis.io.errors import InputError, suggest
from cganalysis.io.text import name_key

KINDS: Mapping[str, Callable[[Any, float], Contexts]] = {
    kind.__name__: kind for kind in (euclidean, cosine, hamming, ordered, jaccard)
}
MAX_DISTANCES = 10**11
logger = logging.getLogger(__name__)


class Term(NamedTuple):
    kind: str
    columns: list[str]
    weight: float = 1

    def __str__(self) -> str:
        text = f"{self.kind}({_abbreviate(self.columns)})"
        return text if self.weight == 1 else f"{self.weight:g} x {text}"


@dataclass(frozen=True)
class Distance:
    terms: list[Term]
    first: ContextFile
    """The file whose columns the terms name."""

    @classmethod
    def parse(cls, texts: Sequence[str], first: ContextFile, scores: Sequence[str] = ()) -> "Distance":
        """A term without columns takes all that no other names. With no term, numbers are Euclidean and text Hamming.

        `scores` are columns that are no part of a context.
        """
        terms = [_parse_term(text, first) for text in texts]
        taken = {*scores, *chain.from_iterable(term.columns for term in terms)}
        rest = [name for name in first.context_names if name not in taken]
        if not rest and not (terms and all(term.columns for term in terms)):
            raise InputError(f"{first.path} has no column left to measure. Name some, as in --distance euclidean:x,y.")
        if not terms:
            numeric = [name for name in rest if first.is_numeric(name)]
            both = Term("euclidean", numeric), Term("hamming", [name for name in rest if name not in numeric])
            terms = [term for term in both if term.columns]
        return cls([term._replace(columns=term.columns or rest) for term in terms], first)

    def __str__(self) -> str:
        used = {name for term in self.terms for name in term.columns}
        unused = [name for name in self.first.names if name not in used]
        text = " + ".join(map(str, self.terms))
        return f"{text}; not used: {_abbreviate(unused)}" if unused else text

    @property
    def is_metric(self) -> bool:
        return all(term.kind != "cosine" for term in self.terms)

    def contexts(self, *others: ContextFile, scores: Sequence[str] = ()) -> list[Contexts]:
        """Return the contexts of the first file, and then those of each other file."""
        context_files = [self.first, *others]
        parts: list[list[Contexts]] = [[] for _ in context_files]
        for term in self.terms:
            columns = [term.columns, *(self._match_columns(term.columns, other, scores) for other in others)]
            for file, own, values in zip(
                context_files, parts, _read_values(term.kind, context_files, columns), strict=True
            ):
                try:
                    own.append(KINDS[term.kind](values, term.weight))
                except BadContext as error:
                    raise InputError(f"{file.place(error.row)}: this context {error.problem}.") from None
                except InputError as error:
                    raise InputError(f"{file.path}, under {term}: {error}") from None
        return [hybrid(*own) for own in parts]

    def _match_columns(self, names: list[str], other: ContextFile, scores: Sequence[str]) -> list[str]:
        """Return another file's columns for these: by name if both files have names, and otherwise by position."""
        if self.first.named and other.named:
            return [other.column(name, by_place=False) for name in names]
        own, theirs = ([name for name in each.context_names if name not in scores] for each in (self.first, other))
        if len(own) != len(theirs) or not set(names) <= set(own):
            raise InputError(
                f"{self.first.path} has {len(own)} columns of context and {other.path} has {len(theirs)}. Give both "
                "the same columns, or a header that names them."
            )
        their_name = dict(zip(own, theirs, strict=True))
        return [their_name[name] for name in names]


def check_size(first: int, second: int, remedy: str) -> None:
    if first * second > MAX_DISTANCES:
        raise InputError(f"{first:,} x {second:,} distances are more than the limit of {MAX_DISTANCES:.0e}. {remedy}")


def _parse_term(text: str, file: ContextFile) -> Term:
    kind, _, columns = (part.strip() for part in text.partition(":"))
    if kind.lower() not in KINDS:
        raise InputError(f"--distance {text}: '{kind}' is not a kind of distance. {suggest(kind, KINDS)}")
    weight = 1.0
    if ":" in columns and not file.find(columns):
        columns, _, written = columns.rpartition(":")
        try:
            weight = float(written)
        except ValueError:
            raise InputError(f"--distance {text}: '{written}' is no weight. Write KIND:COLUMNS:0.5.") from None
    names: list[str] = []
    for item in filter(None, map(str.strip, columns.split(","))):
        ends = [item] if file.find(item) else item.split("..", 1)
        places = [file.names.index(file.column(end)) for end in ends]
        names += file.names[min(places) : max(places) + 1]
    return Term(kind.lower(), list(dict.fromkeys(names)), weight)


def _read_values(kind: str, context_files: Sequence[ContextFile], columns: Sequence[list[str]]) -> list[Any]:
    """Each file's values. The files are read alike, so that a level or a member means the same in all."""
    files = list(zip(context_files, columns, strict=True))
    if kind in ("hamming", "jaccard"):
        numeric = np.all([[file.is_all_numbers(name) for name in names] for file, names in files], axis=0)
        if kind == "jaccard" and (len(numeric) == 1 or not numeric.all()):
            return _build_incidence([file.sets(names) for file, names in files])
        if not numeric.all():
            levels = [_read_mixed_levels(file, names, numeric) for file, names in files]
            for place in np.flatnonzero(~numeric):
                _note_look_alikes(columns[0][place], np.concatenate([each[:, place] for each in levels]))
            return levels
    return [file.numbers(names) for file, names in files]


def _read_mixed_levels(file: ContextFile, names: list[str], numeric: np.ndarray) -> np.ndarray:
    columns = [
        (file.numbers([name]) + 0.0).astype(str) if is_number else file.levels([name])
        for name, is_number in zip(names, numeric, strict=True)
    ]
    return np.hstack(columns)


def _note_look_alikes(column: str, levels: np.ndarray) -> None:
    first: dict[str, str] = {}
    for level in np.unique(levels).tolist():
        twin = first.setdefault(name_key(level).rstrip("."), level)
        if twin != level:
            logger.warning(f"in the column '{column}', '{twin}' and '{level}' count as different levels.")
            return


def _build_incidence(files: Sequence[Sequence[set[Any]]]) -> list[sparse.csr_array]:
    ids = {member: place for place, member in enumerate({member for sets in files for row in sets for member in row})}
    matrices = []
    for sets in files:
        members = np.array([ids[member] for row in sets for member in row], np.intp)
        starts = np.cumsum([0, *map(len, sets)])
        matrices.append(sparse.csr_array((np.ones(len(members)), members, starts), shape=(len(sets), len(ids) or 1)))
    return matrices


def _abbreviate(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 8 else f"{len(names):,} columns, {names[0]} to {names[-1]}"
