"""Text to token ids and back: whole words or a pattern's matches for models trained from scratch, or T5's subwords."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import tokenizers
from jaxtyping import Int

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
    original_ids: Sequence[int] | None = None
    """If the vocabulary was cut, each token's id in the whole one."""
    file: Path | None = None
    """The tokenizer.json of a subword tokenizer."""
    escapes: Mapping[str, str] = field(default_factory=dict)
    """Characters that it lacks, each with the character whose tokens stand for it."""
    respells: bool = False
    """Whether some words are spelled otherwise than its file says, because they would not be read back."""
    pattern: str | None = None
    """If it is set, tokens are its matches and not parts of words, and white space is kept as it is."""
    prefix: str = ""
    """What goes before every source."""
    end: int = END
    other_ends: tuple[int, ...] = ()
    """Further tokens at which a pretrained model's output stops. They are never trained."""
    target_length: int | None = None
    """If it is set, every output has this many tokens, and targets have no end token. Sources keep theirs."""

    @property
    def ends(self) -> tuple[int, ...]:
        """The tokens at which an output stops."""
        return () if self.target_length else (self.end, *self.other_ends)

    def is_cut(self, output: Int[np.ndarray, " token"]) -> bool:
        """Whether an output was stopped before it was complete."""
        if self.target_length:
            return len(output) < self.target_length
        return not len(output) or output[-1] not in self.ends

    def split(self, text: str) -> list[str]:
        """Return the units that are encoded one at a time, and that token accuracy counts: words, or matches."""
        return _matches(self.pattern, text) if self.pattern else text.split()

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        """Return each text's ids, with the end token. No token spans two words, so each word is encoded once."""
        known: dict[str, list[int]] = {}
        encoded = []
        for text in texts:
            ids: list[int] = []
            for word in self.split(text):
                if word not in known:
                    known[word] = self.encode_word(word)
                ids += known[word]
            encoded.append([*ids, self.end])
        return encoded

    def encode_sources(self, texts: Iterable[str]) -> list[list[int]]:
        """Return the ids that the model reads for each source."""
        return self.encode(self.prefix + text for text in texts)

    def encode_targets(self, texts: Iterable[str]) -> list[list[int]]:
        """Return the ids that the model learns to write for each target."""
        encoded = self.encode(texts)
        return [ids[:-1] for ids in encoded] if self.target_length else encoded

    def decode(self, ids: Int[np.ndarray, " token"]) -> str:
        """Return the text of `ids`, without special tokens. Words have single spaces between them."""
        text = "".join([self.pieces[token] for token in ids.tolist()])
        return text if self.pattern else " ".join(text.split())

    def reads_back(self, word: str) -> bool:
        """Whether a word is read back as it was written, and stays apart from the one before."""
        return bool(self.pattern) or self.decode(np.array(2 * self.encode_word(word), int)) == f"{word} {word}"

    def with_respelling(self) -> "Tokenizer":
        """Return a tokenizer that spells each word that would not be read back, taking the longest piece each time."""
        ids = {piece: index for index, piece in reversed(list(enumerate(self.pieces))) if piece}
        longest = max(map(len, ids))

        def encode_word(word: str) -> list[int]:
            if self.reads_back(word):
                return self.encode_word(word)
            rest, spelled = f" {word}", []
            while rest:
                fitting = [rest[:length] for length in range(1, longest + 1) if rest[:length] in ids]
                if not fitting:
                    return self.encode_word(word)
                piece = fitting[-1]
                spelled.append(ids[piece])
                rest = rest[len(piece) :]
            return spelled

        return replace(self, encode_word=encode_word, respells=True)

    def with_escapes(self, escapes: Mapping[str, str]) -> "Tokenizer":
        """Return a tokenizer that encodes each key of `escapes` as its value, and decodes the value as the key."""
        escape = str.maketrans(dict(escapes))
        unescape = str.maketrans({value: key for key, value in escapes.items()})

        def encode_word(word: str) -> list[int]:
            return self.encode_word(word.translate(escape))

        pieces = [piece.translate(unescape) for piece in self.pieces]
        return replace(self, pieces=pieces, encode_word=encode_word, escapes=escapes)

    def restrict_to(self, tokens: Iterable[int]) -> "Tokenizer":
        """Return a tokenizer with only these tokens and the special ones, in order. Any other becomes unknown."""
        kept = sorted({START, END, UNKNOWN, *tokens})
        ids = {token: index for index, token in enumerate(kept)}

        def encode_word(word: str) -> list[int]:
            return [ids.get(token, UNKNOWN) for token in self.encode_word(word)]

        return replace(self, pieces=[self.pieces[token] for token in kept], encode_word=encode_word, original_ids=kept)


def fit_word_tokenizer(texts: Iterable[str]) -> Tokenizer:
    """Return a tokenizer with one token for each word in these texts."""
    words = sorted({word for text in texts for word in text.split()})
    ids = {word: [index] for index, word in enumerate(words, start=END + 1)}
    return Tokenizer(["", "", *(f" {word}" for word in words)], ids.__getitem__)


def token_pattern(tokens: str) -> str | None:
    """Return the regular expression that a value of `model.tokens` stands for, or None for whole words."""
    if tokens == "words":
        return None
    if tokens == "characters":
        return "."
    if not tokens or tokens.replace("_", "").isalpha():
        raise ValueError(f"model.tokens cannot be '{tokens}'. Use words, characters, or a pattern such as '<[^>]+>'.")
    try:
        re.compile(tokens)
    except re.error as error:
        raise ValueError(f"model.tokens = '{tokens}' is not a regular expression: {error}. Correct it.") from None
    return tokens


def fit_pattern_tokenizer(texts: Iterable[str], pattern: str) -> Tokenizer:
    """Return a tokenizer with one token for each match of the pattern, and for each character outside a match."""
    return make_pattern_tokenizer(sorted({token for text in texts for token in _matches(pattern, text)}), pattern)


def make_pattern_tokenizer(tokens: Sequence[str], pattern: str) -> Tokenizer:
    """Return the tokenizer of a pattern, given its vocabulary."""
    ids = {token: [index] for index, token in enumerate(tokens, start=END + 1)}
    return Tokenizer(["", "", *tokens], ids.__getitem__, pattern=pattern)


def _matches(pattern: str, text: str) -> list[str]:
    return [match[0] for match in re.finditer(rf"{pattern}|[\s\S]", text) if match[0]]


def read_tokenizer(path: Path, vocab_size: int | None) -> tokenizers.Tokenizer:
    """Read a tokenizer.json for a model with this many embeddings. It will neither cut nor pad a text."""
    try:
        loaded = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing more specific.
        raise InputError(f"{path} is not a readable tokenizer ({error}). Fetch the model again.") from None
    vocabulary = loaded.get_vocab()
    if vocab_size and max(vocabulary.values()) >= vocab_size:
        raise InputError(
            f"{path} has {len(vocabulary):,} tokens, but the model has embeddings for {vocab_size:,}. "
            "Resize the model's embeddings, or use its own tokenizer."
        )
    loaded.no_truncation()
    loaded.no_padding()
    return loaded


def read_t5_tokenizer(path: Path, vocab_size: int | None) -> Tokenizer:
    """Read T5's tokenizer from a tokenizer.json. The model's `vocab_size` may include ids with no text."""
    loaded = read_tokenizer(path, vocab_size)
    decoder = json.loads(loaded.to_str())["decoder"] or {}
    if decoder.get("type") != "Metaspace" or loaded.token_to_id("</s>") != END:
        raise InputError(f"{path} is not a T5 tokenizer. Save the model's own tokenizer beside it.")
    vocabulary = loaded.get_vocab()
    vocab_size = vocab_size or max(vocabulary.values()) + 1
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


def choose_escapes(tokenizer: Tokenizer, words: Collection[str]) -> dict[str, str]:
    """Return the tokenizer's escapes, and one more for each character that it lacks to read these words back.

    A stand-in is a character that the tokenizer has and the words never use. If there are too few, some get none.
    """
    known = [piece for piece in tokenizer.pieces if len(piece) == 1 and piece != " "]
    in_lost_words = {character for word in words if not tokenizer.reads_back(word) for character in word}
    lacking = sorted(in_lost_words.difference(known))
    taken = {*"".join(words), *tokenizer.escapes, *tokenizer.escapes.values()}
    # A vocabulary lists its rarest pieces last, and those mean least to the model.
    spare = [each for each in reversed(known) if each not in taken and not unicodedata.combining(each)]
    return dict(tokenizer.escapes) | dict(zip(lacking, filter(tokenizer.reads_back, spare), strict=False))
