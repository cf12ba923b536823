"""Stand-ins for what a machine with no network lacks: a T5 with random weights, and text of COGS's lengths."""

import json
import random
import string
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from cgjax.models.architecture import Architecture

T5_SMALL = Architecture(
    width=512, heads=8, head_width=64, hidden=2048, encoder_layers=6, decoder_layers=6, vocab_size=32_128
)
NARROW_T5 = Architecture(
    width=32, heads=2, head_width=16, hidden=64, encoder_layers=1, decoder_layers=1, vocab_size=512
)
"""For rehearsals."""
COGS_LENGTHS = (
    *((6, 16), (7, 25), (7, 30), (8, 31), (7, 32), (7, 32), (8, 33), (9, 40)),
    *((9, 46), (10, 47), (9, 48), (9, 48), (10, 49), (10, 50), (9, 53), (10, 57)),
    *((11, 61), (11, 62), (11, 62), (11, 63), (11, 64), (11, 64), (12, 65), (12, 67)),
    *((10, 71), (11, 75), (12, 78), (12, 79), (13, 81), (13, 83), (12, 86), (14, 98)),
)
"""The mean source and target, in T5's tokens with the end token, of each 32nd of COGS's easy pool by target length."""
SPECIAL_TOKENS = "<pad>", "</s>", "<unk>"
WORDS_IN_USE = 400


def generate_text(count: int, seed: int = 0) -> list[tuple[str, str]]:
    """Return sources and targets of random words, each of which is one token of `write_t5`'s tokenizer."""
    chance, words = random.Random(seed), [f"w{number}" for number in range(WORDS_IN_USE)]

    def sentence(tokens: int) -> str:
        return " ".join(chance.choices(words, k=tokens - 1))

    lengths = (COGS_LENGTHS[index % len(COGS_LENGTHS)] for index in range(count))
    return [(sentence(source), sentence(target)) for source, target in lengths]


def write_tokenizer(path: Path, vocab_size: int) -> Path:
    """Write a tokenizer of T5's kind. Its tokens are ASCII's characters, and the words w0, w1 and so on."""
    pieces = [*SPECIAL_TOKENS, "▁", *string.ascii_letters, *string.digits, *string.punctuation]
    pieces += [f"▁w{number}" for number in range(vocab_size - len(pieces))]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in pieces], unk_id=SPECIAL_TOKENS.index("<unk>")))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.add_special_tokens(list(SPECIAL_TOKENS))
    tokenizer.save(str(path))
    return path


def draw_weights(shape: tuple[int, ...], chance: np.random.Generator) -> np.ndarray:
    """Return one of a T5's arrays. Its only vectors are the scales of its norms."""
    return np.ones(shape, np.float32) if len(shape) == 1 else 0.02 * chance.standard_normal(shape, np.float32)


def write_t5(folder: Path, arch: Architecture) -> Path:
    """Write a folder that both cgjax and transformers load as a pretrained T5."""
    from cgjax.models.weights import conversion, links

    layout, chance = conversion.transformers_format(arch, {}), np.random.default_rng(0)
    tensors = {name: draw_weights(shape, chance) for name, shape in links.shapes_of(layout.links).items()}
    folder.mkdir(exist_ok=True)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    (folder / "config.json").write_text(json.dumps(layout.config))
    write_tokenizer(folder / "tokenizer.json", arch.vocab_size)
    return folder
