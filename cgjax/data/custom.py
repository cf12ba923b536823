"""A benchmark that the user wrote: one Python file with one subclass of `Benchmark`."""

import hashlib
import operator
import re
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cgjax.data import white_space
from cgjax.data.benchmark import SPLITS, Benchmark, BenchmarkSettings, Example, Splits
from cgjax.errors import InputError, suggest
from cgjax.user_code import USER_ERRORS, UserCode, locate_error, run_file

SCORE_NAME = re.compile(r"sem|(em|same)_\w+", re.ASCII)
"""A score becomes a column of the results, so its name must be one that nothing else can have."""


def _check_hashable(value: Any) -> Any:
    hash(value)
    return value


CONVERSIONS: Mapping[str, Callable[[Any], Any]] = {
    "atoms": lambda atoms: list(map(_check_hashable, atoms)),
    "pairs": lambda pairs: list(map(_check_hashable, pairs)),
    "depth": operator.index,
    "template": _check_hashable,
    "matches": lambda scores: {name: bool(value) for name, value in scores.items()},
}
"""Each method's result passes through one of these, so that a wrong type is reported as the file's fault."""


def load_settings_class(path: Path) -> type[BenchmarkSettings]:
    """Run the file, and return the class of its benchmark's settings."""
    return _find_class(run_file(path)).Settings


def load(path: Path, keys: Mapping[str, Any], files_named: bool, reserved_keys: Container[str]) -> Benchmark:
    """Run the file, and return its benchmark with these settings.

    Whatever its code raises, now or later, becomes an `InputError`.
    """
    code = run_file(path)
    kind = _find_class(code)
    for key in kind.Settings.model_fields:
        if key in reserved_keys:
            raise InputError(f"{path}: data.{key} is a setting of every data set. Give yours another name.")
    overridden = {name for base in kind.__mro__ if code.defines(base) for name in vars(base)}
    if files_named and "splits" in overridden:
        raise InputError(f"{path} has a splits() method, but the grid names data files too. Remove one.")
    if not files_named and kind.splits is Benchmark.splits:
        raise InputError(f"{path} has no splits() method. Add one, or name the files in data.train and data.eval.")
    with _blaming(path, f"{kind.__name__}()"), code.files.recording():
        benchmark = kind(**keys)
        _describe(benchmark, path, keys, overridden)
    benchmark.fingerprint = _compute_fingerprint(code)
    if "splits" in overridden:
        # The files that it reads count through the examples' hashes. They are noted so that an edit is known as one.
        benchmark.splits = code.files.recording()(benchmark.splits)  # type: ignore[method-assign]
    for name, convert in CONVERSIONS.items():
        setattr(benchmark, name, _guard(getattr(benchmark, name), convert, path))
    return benchmark


def read_splits(benchmark: Benchmark, path: Path, keeps_white_space: bool) -> Splits:
    with _blaming(path, "splits()"):
        found = {name: list(rows) for name, rows in benchmark.splits().items()}
    for name in found:
        if name not in SPLITS:
            raise InputError(f"{path}: splits() returns '{name}', which is no split. {suggest(str(name), SPLITS)}")
    for name in ("train", "gen", *found):
        if not found.get(name):
            raise InputError(f"{path}: splits() returns no examples for '{name}'. It needs rows for train and gen.")
    examples = {
        name: [_to_example(row, f"{path} ({name})", number) for number, row in enumerate(rows, start=1)]
        for name, rows in found.items()
    }
    return examples if keeps_white_space else white_space.collapse(examples)


def check(benchmark: Benchmark, splits: Splits, path: Path) -> None:
    """Refuse attributes and scores that would otherwise first fail after training."""
    if benchmark.reference_split not in splits:
        raise InputError(f"{path}: reference_split = {benchmark.reference_split!r} is no split. Use 'gen'.")
    if not isinstance(benchmark.reference_depth, int | None):
        raise InputError(f"{path}: reference_depth = {benchmark.reference_depth!r} is not an integer. Correct it.")
    if not all(isinstance(text, str) for text in (benchmark.name, benchmark.construct, benchmark.note)):
        raise InputError(f"{path}: name, construct and note must be text. Correct them.")
    characters = [*benchmark.escapes, *benchmark.escapes.values()]
    are_single = all(isinstance(each, str) and len(each) == 1 and not each.isspace() for each in characters)
    if not are_single or len(set(characters)) < len(characters):
        raise InputError(f"{path}: escapes must map single characters to others, each used once, as in {{'^': '#'}}.")
    _check_matches(benchmark, splits, path)


def _check_matches(benchmark: Benchmark, splits: Splits, path: Path) -> None:
    """Call `matches` on every gold output and on some wrong ones, and check the names of its scores."""
    name_sets = set()
    for example in splits["gen"][:20]:
        words = example.target.split()
        for output in (words, [], words[:-1], words[1:], words[::-1]):
            name_sets.add(frozenset(benchmark.matches(" ".join(output), example)))
    for split, examples in splits.items():
        if split != "train":
            name_sets |= {frozenset(benchmark.matches(example.target, example)) for example in examples}
    if len(name_sets) > 1:
        raise InputError(f"{path}: matches() must return the same names for every output. Return False, not nothing.")
    for name in sorted(map(str, name_sets.pop())):
        if not SCORE_NAME.fullmatch(name):
            raise InputError(f"{path}: matches() cannot name a score '{name}'. Start the name with same_ or em_.")


def _find_class(code: UserCode) -> type[Benchmark]:
    kind = code.find_subclass(Benchmark)
    if kind is None:
        raise InputError(f"{code.path} defines no subclass of cgjax.data.Benchmark. Add one.")
    if not (isinstance(kind.Settings, type) and issubclass(kind.Settings, BenchmarkSettings)):
        raise InputError(f"{code.path}: Settings must be a subclass of cgjax.data.BenchmarkSettings. Make it one.")
    for key, field in kind.Settings.model_fields.items():
        if not isinstance(field.default, str | int | float | None):
            raise InputError(f"{code.path}: give the setting {key} a default: text, a number, a boolean or None.")
    return kind


def _compute_fingerprint(code: UserCode) -> str:
    hashes = code.hashes()
    if "files" not in hashes:
        return hashes["code"]
    return hashlib.sha256((hashes["code"] + hashes["files"]).encode()).hexdigest()


def _describe(benchmark: Benchmark, path: Path, keys: Mapping[str, Any], overridden: set[str]) -> None:
    """Replace the inherited name and descriptions, which would be untrue of what the file overrides."""
    base: type[Benchmark] = next(kind for kind in type(benchmark).__mro__ if kind.__module__.startswith("cgjax."))
    inherited = base(**{key: value for key, value in keys.items() if key in base.Settings.model_fields})
    for name in overridden & {"construct", "measures"}:  # The base's __init__ may have hidden the class's own.
        if getattr(benchmark, name) == getattr(inherited, name):
            setattr(benchmark, name, getattr(type(benchmark), name))
    if "name" not in overridden and benchmark.name == inherited.name:
        benchmark.name = path.stem
    if "pairs" in overridden and "construct" not in overridden and benchmark.construct == inherited.construct:
        benchmark.construct = f"as defined in {path.name}"
    measures = dict(inherited.measures)
    for name in overridden & measures.keys():
        docstring = " ".join((getattr(benchmark, name).__doc__ or "").split())
        measures[name] = docstring.removesuffix(".") or f"as defined in {path.name}"
    for name, phrase in benchmark.measures.items():
        if phrase != inherited.measures.get(name):
            measures[name] = phrase
    benchmark.measures = measures


def _to_example(row: Any, file: str, number: int) -> Example:
    if not isinstance(row, Example):
        row = Example(*row) if isinstance(row, tuple | list) and len(row) in (2, 3) else None
    if row is None or not all(isinstance(text, str) for text in (row.source, row.target, row.category, row.annotation)):
        raise InputError(
            f"{file}: row {number} is not a source, a target and optionally a category. Give each as text."
        )
    source, target = (text.replace("\r\n", "\n").replace("\r", "\n").strip() for text in (row.source, row.target))
    if not (source and target):
        raise InputError(f"{file}: row {number} has an empty {'target' if source else 'source'}. Leave the row out.")
    return Example(source, target, row.category, str(row.file or file), row.line or number, row.annotation)


def _guard(method: Callable[..., Any], convert: Callable[[Any], Any], path: Path) -> Callable[..., Any]:
    """Wrap a method of an example, or of an output and an example, so that an error names them."""

    def guarded(*arguments: Any) -> Any:
        try:
            return convert(method(*arguments))
        except USER_ERRORS as error:
            action = f"{method.__name__}() on {arguments[-1].source!r}"
            if len(arguments) > 1:
                action += f" and the output {arguments[0]!r}"
            raise _blame(path, action, error) from None

    return guarded


@contextmanager
def _blaming(path: Path, action: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except USER_ERRORS as error:
        raise _blame(path, action, error) from None


def _blame(path: Path, action: str, error: BaseException) -> InputError:
    place = locate_error(error, path)
    return InputError(f"{place}: {action} failed with {type(error).__name__}: {error}. Correct the file.")
