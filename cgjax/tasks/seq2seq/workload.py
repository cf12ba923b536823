"""The sequence-to-sequence task's metrics and costs."""

from functools import cached_property
from typing import Self

from cganalysis.store.metrics import Metric
from cgjax.data.dataset import Dataset
from cgjax.models.protocol import TextFamily
from cgjax.tasks.text_workload import TextWorkload
from cgjax.tasks.workload import LOSS, Work, joined
from cgjax.text.corpus import Corpus

MATCH_LABELS = {"sem": "semantic exact match", "em_unordered": "exact match in any clause order"}
"""Labels for the built-in benchmarks' further scores. Any other score is labelled by its name."""


class Seq2SeqWorkload(TextWorkload):
    can_save_model = True

    @classmethod
    def of(cls, dataset: Dataset, family: TextFamily) -> Self:
        texts = (text for split in dataset.splits.values() for example in split for text in example[:2])
        tokenizer, arch = family.fit(texts, dataset.benchmark.escapes)
        return cls(dataset, family, arch, Corpus.of(dataset, tokenizer))

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        example = self.corpus.examples[self.dataset.offsets["gen"]]
        names = self.dataset.benchmark.matches(example.target, example)
        further = (Metric(name, MATCH_LABELS.get(name, name)) for name in names)
        return Metric("em", "exact match"), Metric("ta", "token accuracy"), *further, LOSS

    @cached_property
    def score(self) -> Work:
        """The cost of verifying every example, and of decoding two in three from the start."""
        flops, values = self.forward(examples := joined(self.sets.scored))
        lengths = self.corpus.target.lengths[examples].astype(float)
        cache_reads = self.arch.cached_values * float((lengths**2).sum()) / 2
        return Work(flops * 5 / 3, values * 5 / 3 + cache_reads)

    @cached_property
    def result_bytes(self) -> int:
        """The size of the scores, and of the predictions, which compress well."""
        return super().result_bytes + int(self.corpus.target.lengths[joined(self.sets.scored)].sum()) // 3

    def warnings(self) -> list[str]:
        corpus = self.corpus
        if lost := [example for example, kept in zip(corpus.examples, corpus.writable, strict=True) if not kept]:
            return [
                f"The tokenizer cannot write {len(lost):,} targets, so no output can match them. The first is in "
                f"{lost[0].file}, line {lost[0].line}. A model of whole words can write any target."
            ]
        return []
