"""The rows that time `predict` and final scoring. The peers' outputs are checked against cgjax's."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.interfaces.checkout import Checkout
from bench.interfaces.generators import Request
from bench.interfaces.race import Race, Timer, Timing, Variant
from bench.interfaces.saved_models import Example, SavedRuns, write_examples
from bench.interfaces.workbench import Workbench
from bench.workers import CORES, Workers
from cgjax.inference.saved_model import SavedModel

GENERATORS = "bench.interfaces.generators"
TRIAL_SOURCES = 192
START_UP_EXAMPLES = 10


@dataclass(frozen=True)
class Predicting:
    model: Callable[[Workbench], SavedRuns]
    count: int
    first_call: bool = False
    """Whether each timing is in a new process, and includes loading the model. Otherwise it repeats an earlier call."""
    beams: int = 1
    """With several, the only peer is transformers, since CTranslate2's search has other rules and outputs."""

    def __call__(self, bench: Workbench) -> Race:
        model = self.model(bench)
        examples = model.examples[: self.count]
        requests = [Request(example.source, model.limit, beams=self.beams) for example in examples]

        def predictor(checkout: Checkout) -> Timer:
            workers = bench.workers(f"{GENERATORS}:Cgjax", model.runs[0], checkout=checkout)
            warmed = False

            def time_predict() -> Timing:
                nonlocal warmed
                if not warmed:  # For a first call, this puts the programs on disk.
                    _generate(workers, self.first_call, (), requests)
                    warmed = True
                return _generate(workers, self.first_call, (), requests)

            return time_predict

        ours = {who: predictor(checkout) for who, checkout in bench.checkouts.items()}
        variants = list(_variants(bench, model, requests, self.first_call))
        return Race(ours, variants, _count_flops(model, examples, self.beams))


@dataclass(frozen=True)
class Scoring:
    """One run's scoring, from `cgjax evaluate` on the whole store. The same command on a few examples is its start-up.

    The peers are warm, and do less: they compute no loss, and neither scores nor stores their outputs.
    """

    model: Callable[[Workbench], SavedRuns]

    def __call__(self, bench: Workbench) -> Race:
        model = self.model(bench)
        examples = model.examples
        by_length = sorted(examples, key=lambda example: -len(example.target))
        few = by_length[:: len(examples) // bench.size(START_UP_EXAMPLES, 2)]
        files = write_examples(bench.folder / "all.tsv", examples), write_examples(bench.folder / "few.tsv", few)

        def time_scoring(checkout: Checkout) -> Timing:
            whole, start_up = (evaluate(checkout, model, file) for file in files)
            seconds = (whole.seconds - start_up.seconds) / (len(examples) - len(few)) * len(examples)
            note = f"commands of {start_up.seconds:.1f} and {whole.seconds:.1f} s; {whole.note}"
            return whole._replace(seconds=seconds / len(model.runs), note=note)

        variants = list(_variants(bench, model, _scoring_requests(model, examples), first_call=False))
        return Race(bench.for_each_checkout(time_scoring), variants, _count_flops(model, examples))


def evaluate(checkout: Checkout, model: SavedRuns, file: Path) -> Timing:
    """Time `cgjax evaluate` on a copy of the store, and give the first run's outputs. If it compiled, do it again."""
    import cganalysis

    for _ in range(2):
        programs = checkout.count_programs()
        with tempfile.TemporaryDirectory() as folder:
            store = shutil.copytree(model.store, Path(folder, "store"))
            timing = checkout.python("-m", "cgjax", "evaluate", store, "--eval", file, "--name", "half")
            scored = cganalysis.open_store(store).examples(model.runs[0].name, "half")
        if checkout.count_programs() == programs:
            break
    return timing._replace(outputs=list(scored["prediction"]), note=f"exact match {scored['em'].mean():.1%}")


def _variants(bench: Workbench, model: SavedRuns, requests: Sequence[Request], first_call: bool) -> Iterator[Variant]:
    some = requests[:: max(len(requests) // TRIAL_SOURCES, 1)]

    def variant(name: str, workers: Workers, *options: int) -> Variant:
        generate = partial(_generate, workers, first_call, options)

        def trial() -> float:
            if not first_call:
                generate(some[: 2 * CORES])
            return generate(some).seconds

        return Variant(name, trial, partial(generate, requests))

    has_ctranslate2 = model.ctranslate2 and requests[0].beams == 1
    if has_ctranslate2:
        workers = bench.workers(f"{GENERATORS}:CTranslate2", model.ctranslate2)
        for batch_size in (32, 96) if len(requests) > 32 * CORES else (32,):
            yield variant(f"CTranslate2, {CORES} workers, batches of {batch_size}", workers, batch_size, CORES, 1)
        yield variant("CTranslate2, one worker", workers, 96, 1, CORES)
    # Where CTranslate2 has the model, one variant of `generate` is enough to show which of the two is faster.
    layouts = [(1, 64)] if has_ctranslate2 else [(1, 64), (CORES, 16), (CORES, 64)]
    processes = {count: bench.workers(f"{GENERATORS}:Transformers", model.runs[0], count=count) for count in (1, CORES)}
    for count, batch_size in layouts:
        name = f"generate, {count} processes" if count > 1 else "generate"
        yield variant(f"{name}, batches of {batch_size}", processes[count], batch_size)


def _generate(workers: Workers, first_call: bool, options: Sequence[int], requests: Sequence[Request]) -> Timing:
    """Deal the requests out to the workers."""
    step, outputs = workers.count, [""] * len(requests)
    call = workers.call_each("generate", [(requests[index::step], *options) for index in range(step)])
    for index, own in enumerate(call.results):
        outputs[index::step] = own
    if first_call:
        workers.close()
    return Timing(call.seconds, call.memory, outputs)


def _count_tokens(model: SavedRuns, examples: Sequence[Example]) -> tuple[SavedModel, np.ndarray, np.ndarray]:
    """Return the saved model, and the lengths of the sources and of the golds."""
    saved = SavedModel.read(model.runs[0])
    sources = saved.tokenizer().encode_sources(example.source for example in examples)
    golds = saved.tokenizer().encode(example.target for example in examples)
    return saved, np.array([len(ids) for ids in sources]), np.array([len(ids) for ids in golds])


def _scoring_requests(model: SavedRuns, examples: Sequence[Example]) -> list[Request]:
    """The peer cuts an output that never ends where cgjax does."""
    from cgjax.tasks.seq2seq.scoring import compute_output_limit

    saved, _, golds = _count_tokens(model, examples)
    limits = compute_output_limit(golds, saved.longest_target, saved.arch.max_length)
    return list(map(Request, [example.source for example in examples], limits.tolist(), golds.tolist()))


def _count_flops(model: SavedRuns, examples: Sequence[Example], beams: int = 1) -> float:
    """Return the FLOPs of plain decoding. The golds stand in for the outputs, which are about as long."""
    saved, sources, golds = _count_tokens(model, examples)
    encoding = saved.arch.forward_flops(sources, np.zeros_like(golds))
    decoding = saved.arch.forward_flops(sources, golds) - encoding
    return float((encoding + beams * decoding).sum())
