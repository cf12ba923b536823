"""Finds stand-ins for the characters that a subword tokenizer lacks."""

import unicodedata
from collections.abc import Collection

from cgjax.text.tokenizer import Tokenizer


def spare_characters(tokenizer: Tokenizer, words: Collection[str]) -> dict[str, str]:
    """Return the tokenizer's escapes, and one more for each character that keeps one of these words from being kept.

    A stand-in is a character that the tokenizer has and the words never use. If there are too few, some get none.
    """
    used = {character for word in words for character in word}
    single = [piece for piece in tokenizer.pieces if len(piece) == 1 and piece != " "]
    lacking = sorted(
        {character for word in words if not tokenizer.keeps(word) for character in word}.difference(single)
    )
    taken = used | {*tokenizer.escapes, *tokenizer.escapes.values()}
    # A vocabulary lists its rarest pieces last, and those mean least to the model.
    spare = [each for each in reversed(single) if each not in taken and not unicodedata.combining(each)]
    return dict(tokenizer.escapes) | dict(zip(lacking, filter(tokenizer.keeps, spare), strict=False))
