"""What turns sources into outputs in a worker: cgjax, CTranslate2 or transformers, all in fp32.

Each imports its libraries when it is made, which is not timed, and loads its model at the first call.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

T5_SMALL = "google-t5/t5-small"
PREFIX = "translate English to German: "


class Request(NamedTuple):
    source: str
    limit: int
    """The most tokens in the output."""
    gold_tokens: int = 0
    """A peer that scores knows this, and may sort by it."""
    beams: int = 1


class Cgjax:
    """It uses only the public interface, so that it runs any checkout."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for library in ("jax", "flax.linen", "cgjax.api"):
            import_module(library)

    @cached_property
    def _model(self) -> Any:
        import cgjax

        return cgjax.load_model(self._folder)

    def generate(self, requests: Sequence[Request]) -> list[str]:
        (limit,) = {request.limit for request in requests}
        options = {"beams": requests[0].beams} if requests[0].beams > 1 else {}  # An older checkout has no such option.
        return self._model.predict([request.source for request in requests], max_tokens=limit, **options)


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

    def generate(self, requests: Sequence[Request], batch_size: int, workers: int, threads: int) -> list[str]:
        """CTranslate2 sorts the sources itself, and drops each row from its batch when it ends."""
        tokenizer = self._tokenizer
        results = self._translator(workers, threads).translate_batch(
            [tokenizer.encode(PREFIX + request.source).tokens for request in requests],
            max_batch_size=min(batch_size, math.ceil(len(requests) / workers)),
            beam_size=1,
            max_decoding_length=max(request.limit for request in requests),
        )
        outputs = [result.hypotheses[0][: request.limit] for request, result in zip(requests, results, strict=True)]
        return [" ".join(tokenizer.decode(list(map(tokenizer.token_to_id, tokens))).split()) for tokens in outputs]


class Transformers:
    """Cached `generate` on batches sorted by length, with the weights and the tokenizer of a saved model."""

    def __init__(self, folder: Path) -> None:
        from cgjax.inference.saved_model import SavedModel

        self._saved = SavedModel.read(folder)
        import_module("tests.support.twins")

    @cached_property
    def _tokenizer(self) -> Any:
        return self._saved.tokenizer()

    @cached_property
    def _model(self) -> Any:
        from flax.traverse_util import unflatten_dict
        from transformers import T5ForConditionalGeneration

        from tests.support import twins

        arch = self._saved.arch
        if arch.style == "t5":
            return T5ForConditionalGeneration.from_pretrained(T5_SMALL).eval()
        return twins.load(twins.bert(arch, 0.0), arch, unflatten_dict(self._saved.tensors(), sep="/")).eval()

    def generate(self, requests: Sequence[Request], batch_size: int) -> list[str]:
        import torch
        from torch.nn.utils.rnn import pad_sequence

        rows = [torch.tensor(ids) for ids in self._tokenizer.encode_sources(request.source for request in requests)]
        order = sorted(range(len(rows)), key=lambda index: (requests[index].gold_tokens, len(rows[index])))
        outputs = [""] * len(rows)
        for start in range(0, len(order), batch_size):
            batch = order[start : start + batch_size]
            tokens = pad_sequence([rows[index] for index in batch], batch_first=True)
            mask = pad_sequence([torch.ones_like(rows[index]) for index in batch], batch_first=True)
            limit = max(requests[index].limit for index in batch)
            with torch.inference_mode():
                written = self._model.generate(
                    tokens, attention_mask=mask, max_new_tokens=limit, do_sample=False, num_beams=requests[0].beams
                )
            for index, ids in zip(batch, written.numpy(), strict=True):
                outputs[index] = self._tokenizer.decode(ids[1:][: requests[index].limit])
        return outputs
