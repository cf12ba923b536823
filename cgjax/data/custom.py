"""A benchmark that the user wrote: one Python file with one subclass of `Benchmark`."""

import hashlib
import operator
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cgjax.data import white_space
from cgjax.data.benchmark import SPLITS, Benchmark, BenchmarkSettings, Example, Splits
from cgjax.errors import InputError, suggest
from cgjax.user_code import UserCode, run_file

SCORE_NAME = re.compile(r"sem|(em|same)_\w+", re.ASCII)
"""A score becomes a column of the results, so its name must be one that nothing else can have."""


def _hashed(value: Any) -> Any:
    hash(value)
    return value


CONVERSIONS: Mapping[str, Callable[[Any], Any]] = {
    "atoms": lambda atoms: list(map(_hashed, atoms)),
    "pairs": lambda pairs: list(map(_hashed, pairs)),
    "depth": operator.index,
    "template": _hashed,
    "matches": lambda scores: {name: bool(value) for name, value in scores.items()},
}
"""Each method's result passes through one of these, so that a wrong type is reported as the file's fault."""


def settings_class(path: Path) -> type[BenchmarkSettings]:
    """Run the file, and return the class of its benchmark's settings."""
    return _find_class(run_file(path)).Settings


def _find_class(code: UserCode) -> type[Benchmark]:
    kind = code.subclass(Benchmark)
    if kind is None:
        raise InputError(f"{code.path} defines no subclass of cgjax.data.Benchmark. Add one.")
    return kind


def load(path: Path, keys: Mapping[str, Any], files_named: bool) -> Benchmark:
    """Run the file and return its benchmark. Whatever its code raises, now or later, becomes an `InputError`."""
    code = run_file(path)
    kind = _find_class(code)
    defined = {name for base in kind.__mro__ if code.defines(base) for name in vars(base)}
    if files_named and "splits" in defined:
        raise InputError(f"{path} has a splits() method, but the grid names data files too. Remove one.")
    if not files_named and kind.splits is Benchmark.splits:
        raise InputError(f"{path} has no splits() method. Add one, or name the files in data.train and data.eval.")
    with _blaming(path, f"{kind.__name__}()"), code.files.recording():
        benchmark = kind(**keys)
        _describe(benchmark, path, defined)
    own, *used = code.hashes().values()
    benchmark.fingerprint = hashlib.sha256("".join([own, *used]).encode()).hexdigest() if used else own
    if "splits" in defined:  # So that an edit to a file that it reads is known as one.
        benchmark.splits = code.files.recording()(benchmark.splits)  # type: ignore[method-assign]
    for name, convert in CONVERSIONS.items():
        setattr(benchmark, name, _guarded(getattr(benchmark, name), convert, path))
    return benchmark


def splits(benchmark: Benchmark, path: Path, keeps_white_space: bool) -> Splits:
    with _blaming(path, "splits()"):
        found = {name: list(rows) for name, rows in benchmark.splits().items()}
    if unknown := [name for name in found if name not in SPLITS]:
        raise InputError(
            f"{path}: splits() returns '{unknown[0]}', which is no split. {suggest(str(unknown[0]), SPLITS)}"
        )
    if empty := [name for name in dict.fromkeys(["train", "gen", *found]) if not found.get(name)]:
        raise InputError(f"{path}: splits() returns no examples for '{empty[0]}'. It needs rows for train and gen.")
    examples = {
        name: [_example(row, f"{path} ({name})", number) for number, row in enumerate(rows, start=1)]
        for name, rows in found.items()
    }
    return examples if keeps_white_space else white_space.collapse(examples)


def check(benchmark: Benchmark, splits: Splits, path: Path) -> None:
    """Check the attributes, and try `matches` on wrong outputs, which would otherwise first happen after training."""
    if benchmark.reference_split not in splits:
        raise InputError(f"{path}: reference_split = {benchmark.reference_split!r} is no split. Use 'gen'.")
    if not isinstance(benchmark.reference_depth, int | None):
        raise InputError(f"{path}: reference_depth = {benchmark.reference_depth!r} is not an integer. Correct it.")
    if not all(isinstance(text, str) for text in (benchmark.name, benchmark.construct, benchmark.note)):
        raise InputError(f"{path}: name, construct and note must be text. Correct them.")
    pairs = [*benchmark.escapes, *benchmark.escapes.values()]
    if len(set(pairs)) < len(pairs) or any(not isinstance(c, str) or len(c.strip()) != 1 or len(c) != 1 for c in pairs):
        raise InputError(f"{path}: escapes must map single characters to others, each used once, as in {{'^': '#'}}.")
    names = set()
    for example in splits["gen"][:20]:
        words = example.target.split()
        for said in (words, [], words[:-1], words[1:], words[::-1]):
            names.add(frozenset(benchmark.matches(" ".join(said), example)))
    for example in (each for split, examples in splits.items() if split != "train" for each in examples):
        names.add(frozenset(benchmark.matches(example.target, example)))
    if len(names) > 1:
        raise InputError(f"{path}: matches() must return the same names for every output. Return False, not nothing.")
    if bad := sorted(str(name) for name in names.pop() if not SCORE_NAME.fullmatch(str(name))):
        raise InputError(f"{path}: matches() cannot name a score '{bad[0]}'. Start the name with same_ or em_.")


def _describe(benchmark: Benchmark, path: Path, defined: set[str]) -> None:
    """Replace the inherited name and descriptions, which would be untrue of what the file overrides."""
    inherited = next(kind for kind in type(benchmark).__mro__ if kind.__module__.startswith("cgjax."))()
    for name in defined & {"construct", "measures"}:  # The base's __init__ may have hidden the class's own.
        if getattr(benchmark, name) == getattr(inherited, name):
            setattr(benchmark, name, getattr(type(benchmark), name))
    if "name" not in defined and benchmark.name == inherited.name:
        benchmark.name = path.stem
    if "pairs" in defined and "construct" not in defined and benchmark.construct == inherited.construct:
        benchmark.construct = f"as defined in {path.name}"
    phrases = dict(inherited.measures)
    for name in defined & phrases.keys():
        sentence = " ".join((getattr(benchmark, name).__doc__ or "").split()).removesuffix(".")
        phrases[name] = sentence or f"as defined in {path.name}"
    given = benchmark.measures
    benchmark.measures = phrases | {name: given[name] for name in given if given[name] != inherited.measures.get(name)}


def _example(row: Any, file: str, number: int) -> Example:
    if not isinstance(row, Example):
        row = Example(*row) if isinstance(row, tuple | list) and len(row) in (2, 3) else None
    if row is None or not all(isinstance(text, str) for text in (*row[:3], row.annotation)):
        raise InputError(
            f"{file}: row {number} is not a source, a target and optionally a category. Give each as text."
        )
    source, target = (text.replace("\r\n", "\n").replace("\r", "\n").strip() for text in row[:2])
    if not (source and target):
        raise InputError(f"{file}: row {number} has an empty {'target' if source else 'source'}. Leave the row out.")
    return Example(source, target, row.category, str(row.file or file), row.line or number, row.annotation)


def _guarded(method: Callable[..., Any], convert: Callable[[Any], Any], path: Path) -> Callable[..., Any]:
    def guarded(*arguments: Any) -> Any:
        try:
            return convert(method(*arguments))
        except Exception as error:
            *said, example = arguments
            output = f" and the output {said[0]!r}" if said else ""
            raise _blame(path, f"{method.__name__}() on {example.source!r}{output}", error) from None

    return guarded


@contextmanager
def _blaming(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise _blame(path, action, error) from None


def _blame(path: Path, action: str, error: Exception) -> InputError:
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    place = f"{path}, line {lines[-1]}" if lines else path
    return InputError(f"{place}: {action} failed with {type(error).__name__}: {error}. Correct the file.")
