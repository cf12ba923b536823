"""A causal language model's tokenizer. It takes whole texts, as a token may hold spaces or parts of a character."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tokenizers
from jaxtyping import Int

from cgjax.text.tokenizer import Tokenizer, read_tokenizer

PART_OF_A_CHARACTER = "\N{REPLACEMENT CHARACTER}"


@dataclass(frozen=True, eq=False)
class PromptTokenizer(Tokenizer):
    """A source and a newline are the prompt. The target is tokenized apart from it, and the end token follows."""

    loaded: tokenizers.Tokenizer = field(kw_only=True)

    def encode(self, texts: Iterable[str]) -> list[list[int]]:
        return [[*each.ids, self.end] for each in self.loaded.encode_batch_fast(list(texts), add_special_tokens=False)]

    def encode_sources(self, texts: Iterable[str]) -> list[list[int]]:
        """A prompt has the start token if the tokenizer adds one, and never an end token."""
        prompts = self.loaded.encode_batch_fast([f"{self.prefix}{text}\n" for text in texts])
        encoded = [prompt.ids for prompt in prompts]
        return [ids[:-1] if len(ids) > 1 and ids[-1] == self.end else ids for ids in encoded]

    def decode(self, ids: Int[np.ndarray, " token"]) -> str:
        return " ".join(self.loaded.decode([token for token in ids.tolist() if token not in self.ends]).split())

    def reads_back(self, word: str) -> bool:
        return self.decode(np.array(self.encode_word(word), int)) == word


def read_prompt_tokenizer(path: Path, vocab_size: int, end: int, other_ends: tuple[int, ...] = ()) -> PromptTokenizer:
    """Read a tokenizer.json, for a model with this many embeddings and these end tokens."""
    loaded = read_tokenizer(path, vocab_size)

    def encode_word(word: str) -> list[int]:
        return loaded.encode(word, add_special_tokens=False).ids

    # Each token is read after a letter, since a decoder may drop the space that begins a text.
    letter = encode_word("a")
    before = len(loaded.decode(letter))
    texts = (text[before:] for text in loaded.decode_batch([[*letter, token] for token in range(vocab_size)]))
    pieces = ["" if PART_OF_A_CHARACTER in text else text for text in texts]
    return PromptTokenizer(pieces, encode_word, file=path, end=end, other_ends=other_ends, loaded=loaded)
