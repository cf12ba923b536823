"""Summarises a data set: its sizes, repeats, leaks, and what a tokenizer makes of it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cgjax.data.dataset import Dataset, Example
from cgjax.text.corpus import Corpus


def summarise(dataset: Dataset, tokenized: Mapping[str, tuple[Corpus, int]]) -> dict[str, Any]:
    """Return what `cgjax data --json` prints. `tokenized` has each model's corpus and length limit, by its name."""
    rows = {split: np.arange(len(own)) for split, own in dataset.splits.items()}
    rows["train"] = dataset.pool
    examples = {split: [dataset.splits[split][row] for row in chosen.tolist()] for split, chosen in rows.items()}
    pool = _Pool(examples["train"])
    splits = {}
    for split, members in examples.items():
        overlap = {"overlap_removed": dataset.removed} if split == "train" else pool.compare(members)
        summary = {
            "rows": len(members),
            "categories": len({example.category for example in members} - {""}),
            "source_words": _describe_lengths([example.source.count(" ") + 1 for example in members]),
            "target_words": _describe_lengths([example.target.count(" ") + 1 for example in members]),
            **_count_repeats(members),
            **overlap,
            "sha256": dataset.hashes[split],
        }
        if not dataset.is_text:
            summary = {key: value for key, value in summary.items() if not key.endswith("_words")}
        splits[split] = summary
    tokenizers = {
        model: {
            "limit": limit,
            "first_tokens": first_tokens(corpus, dataset),
            "splits": {split: _describe_tokens(corpus, dataset.offsets[split] + rows[split], limit) for split in rows},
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
    """The training examples, to compare an evaluation set with."""

    def __init__(self, examples: Sequence[Example]) -> None:
        self._pairs = {(example.source, example.target) for example in examples}
        self._sources = {source for source, _ in self._pairs}
        self._source_words = {word for source in self._sources for word in source.split()}
        self._target_words = {word for _, target in self._pairs for word in target.split()}

    def compare(self, examples: Sequence[Example]) -> dict[str, Any]:
        def is_known(example: Example) -> bool:
            knows_source = self._source_words.issuperset(example.source.split())
            return knows_source and self._target_words.issuperset(example.target.split())

        return {
            "sources_in_pool": _count_examples(example for example in examples if example.source in self._sources),
            "examples_in_pool": _count_examples(each for each in examples if (each.source, each.target) in self._pairs),
            "unseen_words": _count_examples(example for example in examples if not is_known(example)),
        }


def _count_repeats(examples: Sequence[Example]) -> dict[str, Any]:
    targets: dict[str, set[str]] = {}
    duplicates, conflicts = [], []
    for example in examples:
        earlier = targets.setdefault(example.source, set())
        if example.target in earlier:
            duplicates.append(example)
        elif earlier:
            conflicts.append(example)
        earlier.add(example.target)
    return {"duplicates": _count_examples(duplicates), "conflicts": _count_examples(conflicts)}


def _describe_tokens(corpus: Corpus, members: np.ndarray, limit: int) -> dict[str, Any]:
    sizes = corpus.sizes[members]
    return {
        "source_tokens": _describe_lengths(sizes[:, 0]),
        "target_tokens": _describe_lengths(sizes[:, 1]),
        "unwritable": _count_examples(corpus.examples[index] for index in members[~corpus.writable[members]]),
        "too_long": _count_examples(corpus.examples[index] for index in members[sizes.max(-1) > limit]),
    }


def _describe_lengths(lengths: Sequence[int] | np.ndarray) -> dict[str, float]:
    return {"min": int(np.min(lengths)), "mean": float(np.mean(lengths)), "max": int(np.max(lengths))}


def _count_examples(examples: Iterable[Example]) -> dict[str, Any]:
    found = list(examples)
    return {"count": len(found), "first": f"{found[0].file}, line {found[0].line}" if found else None}
