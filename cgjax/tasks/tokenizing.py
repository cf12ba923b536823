"""Tokenizes a data set for a model, and refuses text that does not survive that."""

from collections import Counter
from dataclasses import replace
from itertools import compress

from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.models.protocol import TextArchitecture, TextFamily
from cgjax.text.corpus import Corpus
from cgjax.text.tokenizer import Tokenizer

NEARLY_ALL = 0.9
MIN_UNKNOWN_SOURCES = 5
SMALLER_TOKENS = "Set model.tokens = 'characters', or to a pattern for one token, such as '<[^>]+>'."
REMEDY = (
    "Use a model whose tokenizer has this script, or one that is trained from scratch, such as model.name = 'tiny'."
)


def tokenize(dataset: Dataset, family: TextFamily, prefix: str = "") -> tuple[Corpus, TextArchitecture]:
    """Use the model's own tokenizer, unless a target would be lost or two sources merged. Then alter it to fit."""
    examples = [example for split in dataset.splits.values() for example in split]
    texts = [text for example in examples for text in (prefix + example.source, example.target)]
    for fit in (family.fit, family.fit_exactly):
        tokenizer, arch = fit(texts, dataset.benchmark.escapes)
        tokenizer = replace(tokenizer, prefix=prefix, target_length=_fixed_target_length(dataset, tokenizer))
        corpus = Corpus.of(dataset, tokenizer)
        if not tokenizer.file or (corpus.writable.all() and not corpus.merged_sources):
            break
    return corpus, arch


def _fixed_target_length(dataset: Dataset, tokenizer: Tokenizer) -> int | None:
    """Return the one length of all targets, if the benchmark declares one and the model is trained from scratch."""
    if tokenizer.file or not dataset.benchmark.fixed_length_targets:
        return None
    lengths = {len(tokenizer.split(example.target)) for split in dataset.splits.values() for example in split}
    return lengths.pop() if len(lengths) == 1 else None


def check_text_survives(corpus: Corpus, model: str) -> None:
    """Refuse a corpus on which no model could score what the data allows."""
    if corpus.tokenizer.pattern:
        return
    if not corpus.tokenizer.file:
        _check_words_recur(corpus)
        _check_sources_are_known(corpus.dataset)
        return
    lost = list(compress(corpus.examples, ~corpus.writable))
    if lost:
        word = next(word for word in lost[0].target.split() if not corpus.tokenizer.reads_back(word))
        raise InputError(
            f"{lost[0].file}, line {lost[0].line}: the tokenizer of {model} cannot write '{word[:40]}', so no output "
            f"could match this target ({len(lost):,} in all). {REMEDY}"
        )
    if corpus.merged_sources:
        first, second = corpus.merged_sources
        raise InputError(
            f"{second.file}, line {second.line}: the tokenizer of {model} reads '{second.source[:40]}' as it reads "
            f"'{first.source[:40]}' ({first.file}, line {first.line}), so it cannot tell them apart. {REMEDY}"
        )


def _check_words_recur(corpus: Corpus) -> None:
    """Refuse text without spaces, such as `12+34`, in which a model of whole words would see no word twice."""
    if (corpus.sizes <= 2).all(-1).mean() < NEARLY_ALL:  # One word, and any end token.
        return
    sources = Counter(example.source for example in corpus.examples)
    targets = Counter(example.target for example in corpus.examples)
    once = [example for example in corpus.examples if sources[example.source] == targets[example.target] == 1]
    if len(once) >= NEARLY_ALL * len(corpus.examples):
        raise InputError(
            f"In {corpus.dataset.name}, nearly every source and target is a single word that occurs once, such as "
            f"'{once[0].source[:40]}' ({once[0].file}, line {once[0].line}), so a model of whole words can learn "
            f"nothing. {SMALLER_TOKENS}"
        )


def _check_sources_are_known(dataset: Dataset) -> None:
    """Refuse an evaluation set of which a model of whole words could read nothing."""
    if dataset.is_published:
        return
    known = {word for row in dataset.pool.tolist() for word in dataset.splits["train"][row].source.split()}
    examples = [dataset.splits["gen"][row] for row in dataset.example_rows("gen").tolist()]
    unknown = [example for example in examples if known.isdisjoint(example.source.split())]
    if len(unknown) >= max(NEARLY_ALL * len(examples), MIN_UNKNOWN_SOURCES):
        raise InputError(
            f"{unknown[0].file}, line {unknown[0].line}: no training source has a word of '{unknown[0].source[:40]}'. "
            f"That is so for {len(unknown):,} of {len(examples):,} evaluation sources, and a model of whole words can "
            f"only guess at them. {SMALLER_TOKENS}"
        )
