"""The sequence-to-sequence task's metrics and costs."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Self

from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset
from cgjax.errors import InputError
from cgjax.models.protocol import TextFamily
from cgjax.tasks.text_workload import TextWorkload
from cgjax.tasks.tokenizing import check_text_survives, tokenize
from cgjax.tasks.workload import LOSS, Work, concatenate_sets
from cgjax.text.microbatches import count_microbatches

MATCH_LABELS = {"sem": "semantic exact match", "em_unordered": "exact match in any clause order"}
"""Labels for the built-in benchmarks' further scores. Any other score is labelled by its name."""
MATCHES_TRIED = 20


class Seq2SeqWorkload(TextWorkload):
    max_batch_size = 2**20

    @classmethod
    def of(cls, dataset: Dataset, family: TextFamily, prefix: str = "") -> Self:
        corpus, arch = tokenize(dataset, family, prefix)
        check_text_survives(corpus, Path(family.settings.name).name)
        return cls(dataset, family, arch, corpus)

    @property
    def hashes(self) -> Mapping[str, str]:
        """A tokenizer that was altered to fit the data makes another model."""
        tokenizer = self.corpus.tokenizer
        has_more_escapes = tokenizer.file and tokenizer.escapes != self.dataset.benchmark.escapes
        if not (tokenizer.respells or has_more_escapes):
            return self.family.hashes
        spelling = repr((sorted(tokenizer.escapes.items()), tokenizer.respells))
        return {**self.family.hashes, "spelling": hashlib.sha256(spelling.encode()).hexdigest()}

    def revisions(self, optimizer: str) -> dict[str, int]:
        """A user's own score may accept an output that is longer than the gold."""
        has_own_score = any(name not in MATCH_LABELS for name in self._match_names)
        return super().revisions(optimizer) | ({"whole_outputs": 1} if has_own_score else {})

    @cached_property
    def microbatches(self) -> int:
        sizes = self.corpus.sizes[self.dataset.pool]
        return count_microbatches(sizes, self.batch_size // self.accumulate, self.arch, cpu=False)

    @cached_property
    def _match_names(self) -> list[str]:
        """The names of the benchmark's own scores. One that is a number would be rounded up to 1, so it is refused."""
        benchmark, examples = self.dataset.benchmark, self.dataset.splits["gen"]
        count = MATCHES_TRIED if benchmark.fingerprint else 1  # Only a user's benchmark has a fingerprint.
        tried = [benchmark.matches(example.target, examples[0]) for example in examples[:count]]
        for matches in tried:
            for name, value in matches.items():
                if isinstance(value, Real) and value not in (0, 1):
                    raise InputError(
                        f"The `matches` of {benchmark.name} gives '{name}' the value {value}, and a match is true or "
                        "false. Move a score that is a number to a file that data.metrics names."
                    )
        return list(tried[0])

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        further = (Metric(name, MATCH_LABELS.get(name, name)) for name in self._match_names)
        main = Metric("em", "exact match")
        on_sets = (Metric(f"{split}_em", f"{main.label} on {split}") for split in self.dataset.further)
        return main, Metric("ta", "token accuracy"), *further, LOSS, *on_sets

    @cached_property
    def score(self) -> Work:
        """The cost of verifying every example, and of decoding two in three from the start."""
        examples = concatenate_sets(self.sets.scored)
        flops, values = self.cost_forward_pass(examples)
        lengths = self.corpus.target.lengths[examples].astype(float)
        cache_reads = self.arch.cached_values * float((lengths**2).sum()) / 2
        return Work(flops * 5 / 3, values * 5 / 3 + cache_reads)

    @cached_property
    def result_bytes(self) -> int:
        """The size of the scores, and of the predictions, which compress well."""
        return super().result_bytes + int(self.corpus.target.lengths[concatenate_sets(self.sets.scored)].sum()) // 3
