"""COGS (Kim and Linzen, 2020)."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, ClassVar, Literal

from cgjax.data.benchmark import Benchmark, BenchmarkSettings, Example, Splits
from cgjax.data.dataset import Dataset
from cgjax.data.downloads import Download, fetch
from cgjax.data.logical_form import parse

URL = "https://raw.githubusercontent.com/najoungkim/COGS/165a7b669eade971fa47bf568a2e51925360fed8/data"
FILES = {
    split: Download(f"cogs/{split}.tsv", f"{URL}/{split}.tsv", sha256)
    for split, sha256 in {
        "train": "220b3804b562c0156ee986eff1bdd15c27e52142549362a64f57baf86e304c78",
        "dev": "ab66388a309c7ac1ad210c781a6a0ce12281a9ef24619a12422a752cef61bc21",
        "test": "68f8e51e9f6d9cd22d64efe68dd21d7ea5ba327e9a2359481030161aea757035",
        "gen": "d013d9eee0bafc153f8decc85f42814ac97260f84964d980e1e2b84577b82361",
    }.items()
}
MAX_EASY_DEPTH = 3
PAIRS = {
    "verb_role": ("thematic roles", "(verb, role)"),
    "head_role": ("thematic roles", "(verb, role) and (noun, nmod.preposition)"),
    "binding": ("bindings", "(noun, verb.role)"),
}
"""For each value of `data.pairs`: the construct, and what a pair is."""
NOMINAL_ROLES = ("agent", "theme", "recipient")
INDEX = re.compile(r"[0-9]+")


class RoleSettings(BenchmarkSettings):
    defining_keys: ClassVar[tuple[str, ...]] = ("pairs",)

    pairs: Literal["verb_role", "head_role", "binding"] = "verb_role"
    """What coverage counts."""


class CogsSettings(RoleSettings):
    pool: Literal["all", "easy", "hard"] = "all"
    """All of the training rows, those of depth up to 3, or the deeper ones."""


class Cogs(Benchmark):
    """Sentences and their logical forms."""

    name = "cogs"
    notation = "cogs"
    Settings: ClassVar[type[RoleSettings]] = CogsSettings
    settings: RoleSettings

    def __init__(self, pairs: str = "verb_role", **keys: Any) -> None:
        super().__init__(pairs=pairs, **keys)
        self.construct, described = PAIRS[pairs]
        self.measures = {
            "atoms": "the logical form's nouns, verbs and roles",
            "pairs": described,
            "depth": "the number of distinct variables",
            "template": "the logical form without its nouns, verbs and prepositions",
        }
        if pairs == "head_role":
            self.reference_split, self.reference_depth = "test", MAX_EASY_DEPTH

    def splits(self) -> Splits:
        """Return the official `train`, `dev`, `test` and `gen`, downloading them if there is no local copy."""
        return {split: read(file) for split, file in FILES.items()}

    def pool_rows(self, train: Sequence[Example]) -> Sequence[int]:
        pool = self.settings.pool if isinstance(self.settings, CogsSettings) else "all"
        if pool == "easy":
            return [row for row, example in enumerate(train) if self.depth(example) <= MAX_EASY_DEPTH]
        if pool == "hard":
            return [row for row, example in enumerate(train) if self.depth(example) > MAX_EASY_DEPTH]
        return range(len(train))

    def in_own_notation(self, examples: Sequence[Example], key: int) -> list[Example]:
        """Rewrite examples from COGS's notation to this benchmark's. `key` seeds any random indices."""
        return list(examples)

    def atoms(self, example: Example) -> Iterable[Hashable]:
        """Return the nouns, verbs and roles of an example's logical form."""
        form = parse(example.target)
        in_roles = [word for role in form.roles() for word in role if word]
        alone = [conjunct.predicate[0] for conjunct in form.conjuncts if len(conjunct.arguments) < 2]
        return in_roles + alone

    def pairs(self, example: Example) -> Iterable[Hashable]:
        """Return the pairs of an example's logical form, such as (verb, role), of the kind that was chosen."""
        roles = parse(example.target).roles()
        if self.settings.pairs == "head_role":
            return [(head, role) for head, role, _ in roles]
        if self.settings.pairs == "verb_role":
            return [(head, role) for head, role, _ in roles if not role.startswith("nmod")]
        return [(noun, f"{verb}.{role}") for verb, role, noun in roles if noun and role in NOMINAL_ROLES]

    def depth(self, example: Example) -> int:
        """Return the number of distinct variables in an example's logical form."""
        return len(set(INDEX.findall(example.target)))

    def template(self, example: Example) -> Hashable:
        """Return an example's logical form without its nouns, verbs and prepositions, and with variables renumbered."""
        numbers: dict[int, int] = {}
        shape: list[Hashable] = []
        for predicate, arguments, definite in parse(example.target).conjuncts:
            if len(arguments) < 2:
                shape.append(definite)
            else:
                shape.append("nmod" if "nmod" in predicate else predicate[-1])
            for argument in arguments:
                shape.append(numbers.setdefault(argument, len(numbers)) if isinstance(argument, int) else "")
        return " ".join(map(str, shape))


def load(pool: str = "all", pairs: str = "verb_role") -> Dataset:
    """Return COGS without a grid, for a script."""
    return Dataset.of(Cogs(pairs, pool=pool))


def read(file: Download) -> list[Example]:
    """Read an official file of COGS or ReCOGS."""
    rows = (line.split("\t") for line in fetch(file).decode().splitlines())
    return [
        Example(source, target, category, file.name, line)
        for line, (source, target, category) in enumerate(rows, start=1)
    ]
