"""Summarises a data set: its sizes, repeats, leaks, and what a tokenizer makes of it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cgjax.data.dataset import Dataset, Example
from cgjax.text.corpus import Corpus


def summarise(dataset: Dataset, tokenized: Mapping[str, tuple[Corpus, int]]) -> dict[str, Any]:
    """Return what `cgjax data --json` prints. `tokenized` has each model's corpus and length limit, by its name."""
    rows = {split: dataset.pool if split == "train" else np.arange(len(own)) for split, own in dataset.splits.items()}
    examples = {split: [dataset.splits[split][row] for row in chosen.tolist()] for split, chosen in rows.items()}
    overlap = _Pool(examples["train"])
    splits = {
        split: {
            "rows": len(members),
            "categories": len({example.category for example in members} - {""}),
            "source_words": _lengths([example.source.count(" ") + 1 for example in members]),
            "target_words": _lengths([example.target.count(" ") + 1 for example in members]),
            **_repeats(members),
            **({"overlap_removed": dataset.removed} if split == "train" else overlap.compare(members)),
            "sha256": dataset.hashes[split],
        }
        for split, members in examples.items()
    }
    if not dataset.is_text:
        splits = {split: {key: own[key] for key in own if not key.endswith("_words")} for split, own in splits.items()}
    tokenizers = {
        model: {
            "limit": limit,
            "first_tokens": first_tokens(corpus, dataset),
            "splits": {split: _tokens(corpus, dataset.offsets[split] + rows[split], limit) for split in rows},
        }
        for model, (corpus, limit) in tokenized.items()
    }
    return {
        "name": dataset.name,
        "benchmark": dataset.benchmark.record(),
        "first_example": dataset.splits["train"][0]._asdict(),
        "splits": splits,
        "tokenizers": tokenizers,
    }


def first_tokens(corpus: Corpus, dataset: Dataset) -> dict[str, list[str]]:
    """Return the tokens of the first training example, by side. A masked model's corpus lacks the data's targets."""
    tokenizer, sides = corpus.tokenizer, {"source": corpus.source}
    if corpus.examples[0].target == dataset.splits["train"][0].target:
        sides["target"] = corpus.target
    tokens = {}
    for name, side in sides.items():
        pieces = [tokenizer.pieces[token] for token in side.row(0).tolist() if token != tokenizer.end]
        tokens[name] = pieces if tokenizer.file or tokenizer.pattern else [piece.strip() for piece in pieces]
    return tokens


class _Pool:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._examples = {example[:2] for example in examples}
        self._sources = {source for source, _ in self._examples}
        self._words = [{word for example in self._examples for word in example[side].split()} for side in (0, 1)]

    def compare(self, examples: Sequence[Example]) -> dict[str, Any]:
        def is_known(example: Example) -> bool:
            return all(words.issuperset(text.split()) for words, text in zip(self._words, example[:2], strict=True))

        return {
            "sources_in_pool": _found(example for example in examples if example.source in self._sources),
            "examples_in_pool": _found(example for example in examples if example[:2] in self._examples),
            "unseen_words": _found(example for example in examples if not is_known(example)),
        }


def _repeats(examples: Sequence[Example]) -> dict[str, Any]:
    targets: dict[str, set[str]] = {}
    duplicates, conflicts = [], []
    for example in examples:
        earlier = targets.setdefault(example.source, set())
        if example.target in earlier:
            duplicates.append(example)
        elif earlier:
            conflicts.append(example)
        earlier.add(example.target)
    return {"duplicates": _found(duplicates), "conflicts": _found(conflicts)}


def _tokens(corpus: Corpus, members: np.ndarray, limit: int) -> dict[str, Any]:
    sizes = corpus.sizes[members]
    return {
        "source_tokens": _lengths(sizes[:, 0]),
        "target_tokens": _lengths(sizes[:, 1]),
        "unwritable": _found(corpus.examples[index] for index in members[~corpus.writable[members]]),
        "too_long": _found(corpus.examples[index] for index in members[sizes.max(-1) > limit]),
    }


def _lengths(lengths: Sequence[int] | np.ndarray) -> dict[str, float]:
    return {"min": int(np.min(lengths)), "mean": float(np.mean(lengths)), "max": int(np.max(lengths))}


def _found(examples: Iterable[Example]) -> dict[str, Any]:
    found = list(examples)
    return {"count": len(found), "first": f"{found[0].file}, line {found[0].line}" if found else None}
