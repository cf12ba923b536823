"""Text to token ids and back: whole words for models trained from scratch, or T5's subwords."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import tokenizers
from jaxtyping import Bool, Int

from cgjax.errors import InputError

START, END = 0, 1
"""T5's ids, which whole-word vocabularies share. The start token is also the padding."""
UNKNOWN = 2
"""Only T5's vocabulary has this token."""


@dataclass(frozen=True, eq=False)
class Tokenizer:
    pieces: Sequence[str]
    """Each token's text: with a leading space if it begins a word, and empty if it is a special token."""
    encode_word: Callable[[str], list[int]]
    kept: Sequence[int] | None = None
    """If the vocabulary was cut, each token's id in the whole one."""
    file: Path | None = None
    """The tokenizer.json of a subword tokenizer."""
    escapes: Mapping[str, str] = field(default_factory=dict)
    """Characters that it lacks, each with the character whose tokens stand for it."""

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Return each text's ids, with the end token. No token spans two words, so each word is encoded once."""
        known: dict[str, list[int]] = {}
        encoded = []
        for text in texts:
            ids: list[int] = []
            for word in text.split():
                if word not in known:
                    known[word] = self.encode_word(word)
                ids += known[word]
            encoded.append([*ids, END])
        return encoded

    def decode(self, ids: Int[np.ndarray, " token"]) -> str:
        """Return the text of `ids`, without special tokens, with single spaces between words."""
        return " ".join("".join([self.pieces[token] for token in ids.tolist()]).split())

    def escaping(self, escapes: Mapping[str, str]) -> "Tokenizer":
        """Return a tokenizer that encodes each key of `escapes` as its value, and decodes the value as the key."""
        there, back = str.maketrans(dict(escapes)), str.maketrans({value: key for key, value in escapes.items()})
        pieces, encode = [piece.translate(back) for piece in self.pieces], self.encode_word
        return replace(self, pieces=pieces, encode_word=lambda word: encode(word.translate(there)), escapes=escapes)

    def keeping(self, tokens: Iterable[int]) -> "Tokenizer":
        """Return a tokenizer with only these tokens and the special ones, in order. Any other becomes unknown."""
        kept = sorted({START, END, UNKNOWN, *tokens})
        ids = {token: index for index, token in enumerate(kept)}

        def encode_word(word: str) -> list[int]:
            return [ids.get(token, UNKNOWN) for token in self.encode_word(word)]

        return replace(self, pieces=[self.pieces[token] for token in kept], encode_word=encode_word, kept=kept)

    @cached_property
    def spacing(self) -> Bool[np.ndarray, "vocab 3"]:
        """For each token: whether it has text, whether it starts with a space, whether it ends with one."""
        return np.array([(bool(p.strip()), p.startswith(" "), p.endswith(" ")) for p in self.pieces])


def whole_words(texts: Iterable[str]) -> Tokenizer:
    """Return a tokenizer with one token for each word in these texts."""
    words = sorted({word for text in texts for word in text.split()})
    ids = {word: [index] for index, word in enumerate(words, start=END + 1)}
    return Tokenizer(["", "", *(f" {word}" for word in words)], ids.__getitem__)


def subwords(path: Path, vocab_size: int | None) -> Tokenizer:
    """Read T5's tokenizer from a tokenizer.json. The model's `vocab_size` may include ids with no text."""
    try:
        loaded = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing more specific.
        raise InputError(f"{path} is not a readable tokenizer ({error}). Fetch the model again.") from None
    decoder = json.loads(loaded.to_str())["decoder"] or {}
    if decoder.get("type") != "Metaspace" or loaded.token_to_id("</s>") != END:
        raise InputError(f"{path} is not a T5 tokenizer. Save the model's own tokenizer beside it.")
    vocabulary = loaded.get_vocab()
    vocab_size = vocab_size or max(vocabulary.values()) + 1
    if max(vocabulary.values()) >= vocab_size:
        raise InputError(
            f"{path} has {len(vocabulary):,} tokens, but the model has embeddings for {vocab_size:,}. "
            "Resize the model's embeddings, or use its own tokenizer."
        )
    loaded.no_truncation()
    loaded.no_padding()
    special = {index for index, token in loaded.get_added_tokens_decoder().items() if token.special}
    pieces = [""] * vocab_size
    for piece, index in vocabulary.items():
        if index not in special:
            pieces[index] = piece.replace("▁", " ")
    space = [vocabulary["▁"]] if "▁" in vocabulary else []

    def encode_word(word: str) -> list[int]:
        ids = loaded.encode(word, add_special_tokens=False).ids
        # A token that was added to the vocabulary carries no space, and would be joined to the word before.
        return space + ids if ids and pieces[ids[0]][:1].strip() else ids

    return Tokenizer(pieces, encode_word, file=path)
