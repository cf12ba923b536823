"""What turns sources into outputs in a worker: cgjax, CTranslate2 or transformers, all greedy and in fp32.

Each imports its libraries when it is made, which is not timed, and loads its model at the first call.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

T5_SMALL = "google-t5/t5-small"
PREFIX = "translate English to German: "


class Cgjax:
    """It uses only the public interface, so that it runs any checkout."""

    def __init__(self, kept_run: Path) -> None:
        self._kept_run = kept_run
        for library in ("jax", "flax.linen", "cgjax.api"):
            import_module(library)

    @cached_property
    def _model(self) -> Any:
        import cgjax

        return cgjax.load_model(self._kept_run)

    def generate(self, sources: Sequence[str], limit: int) -> list[str]:
        return self._model.predict(sources, max_tokens=limit)


class CTranslate2:
    def __init__(self, folder: Path) -> None:
        import ctranslate2

        self._folder = folder
        self._translator = cache(
            lambda workers, threads: ctranslate2.Translator(
                str(folder), compute_type="float32", inter_threads=workers, intra_threads=threads
            )
        )

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        return Tokenizer.from_file(str(self._folder / "tokenizer.json"))

    def generate(self, sources: Sequence[str], limit: int, batch_size: int, workers: int, threads: int) -> list[str]:
        """CTranslate2 sorts the sources itself, and drops each row from its batch when it ends."""
        tokenizer = self._tokenizer
        results = self._translator(workers, threads).translate_batch(
            [tokenizer.encode(PREFIX + source).tokens for source in sources],
            max_batch_size=min(batch_size, math.ceil(len(sources) / workers)),
            beam_size=1,
            max_decoding_length=limit,
        )
        outputs = ([tokenizer.token_to_id(token) for token in result.hypotheses[0]] for result in results)
        return [" ".join(tokenizer.decode(ids).split()) for ids in outputs]


class Transformers:
    """Cached `generate` on batches sorted by length, with the weights and the tokenizer of a kept run."""

    def __init__(self, kept_run: Path) -> None:
        from cgjax.inference.saved_model import SavedModel

        self._saved = SavedModel.read(kept_run)
        import_module("bench.twins")

    @cached_property
    def _tokenizer(self) -> Any:
        return self._saved.tokenizer()

    @cached_property
    def _model(self) -> Any:
        from flax.traverse_util import unflatten_dict
        from transformers import T5ForConditionalGeneration

        from bench import twins

        arch = self._saved.arch
        if arch.style == "t5":
            return T5ForConditionalGeneration.from_pretrained(T5_SMALL).eval()
        return twins.load(twins.bert(arch, 0.0), arch, unflatten_dict(self._saved.tensors(), sep="/")).eval()

    def generate(self, sources: Sequence[str], limit: int, batch_size: int) -> list[str]:
        import torch
        from torch.nn.utils.rnn import pad_sequence

        rows = [torch.tensor(ids) for ids in self._tokenizer.encode_sources(sources)]
        order, outputs = sorted(range(len(rows)), key=lambda index: len(rows[index])), [""] * len(rows)
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            tokens = pad_sequence([rows[index] for index in batch], batch_first=True)
            mask = pad_sequence([torch.ones_like(rows[index]) for index in batch], batch_first=True)
            with torch.inference_mode():
                written = self._model.generate(tokens, attention_mask=mask, max_new_tokens=limit, do_sample=False)
            for index, ids in zip(batch, written.numpy(), strict=True):
                outputs[index] = self._tokenizer.decode(ids)
        return outputs
