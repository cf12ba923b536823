"""The cells that a command's DATA argument names, for commands that train nothing."""

from collections.abc import Sequence
from pathlib import Path

from cgjax.config import grid
from cgjax.config.layers import format_assignments
from cgjax.config.settings import Settings
from cgjax.data.registry import BENCHMARKS
from cgjax.data.settings import is_code
from cgjax.errors import InputError, suggest

TFDS = "tfds:"


def find_cells(
    name: str, evaluation: Path | None, overrides: Sequence[str], scale: str = grid.FULL_SCALE
) -> list[grid.Cell]:
    """Return the cells of a grid, a benchmark, `tfds:SOURCE` or a training file, which is by default its own eval."""
    is_grid = name in grid.list_shipped() or name.endswith(".toml")
    keys = {} if is_grid else _data_keys(name, evaluation)
    if evaluation and "data.eval" not in keys:
        raise InputError(f"--eval goes with a training file, but {name} names its own evaluation set. Remove it.")
    if is_grid:
        return [cell for file in grid.load(name, scale, overrides).files for cell in file.own_cells]
    if scale != grid.FULL_SCALE:
        raise InputError(f"--scale names a preset of a grid, but {name} is not a grid. Remove it.")
    return [grid.Cell(settings, ()) for settings in grid.expand_overrides([*format_assignments(keys), *overrides])]


def find_shared_settings(cells: list[grid.Cell], name: str | None, data: str) -> Settings:
    """Return the settings of the cells called `name`, or of all. Refuse cells whose manifests would differ."""
    names = list(dict.fromkeys(cell.name for cell in cells if cell.name))
    if name is not None and name not in names:
        raise InputError(f"{data} has no cell '{name}'. {suggest(name, names) if names else 'Leave out --cell.'}")
    found = [cell.settings for cell in cells if name in (None, cell.name)]
    flat = [settings.flat() for settings in found]
    all_keys = dict.fromkeys(key for each in flat for key in each)
    keys = [key for key in all_keys if not key.startswith(("model.", "train.", "data.eval_limit", "data.prefix"))]
    differing = [key for key in keys if len({each.get(key) for each in flat}) > 1]
    if differing:
        by_name = f"--cell ({', '.join(names)}) or " if len(names) > 1 and name is None else ""
        raise InputError(
            f"{data} has several manifests for a seed, which differ in {', '.join(differing)}. Choose one with "
            f"{by_name}--set KEY=VALUE."
        )
    return found[0].model_copy(update={"data": found[0].data.for_inspection()})


def _data_keys(name: str, evaluation: Path | None) -> dict[str, str]:
    if name in BENCHMARKS or is_code(name):
        return {"data.name": name}
    if name.startswith(TFDS):
        return {"data.tfds": name.removeprefix(TFDS)}
    if not Path(name).expanduser().exists():
        nearby = [str(file) for file in Path(name).parent.glob("*.*")][:1000]
        hint = suggest(name, [*BENCHMARKS, *grid.list_shipped(), *nearby])
        raise InputError(f"'{name}' is not a benchmark, a grid or a file. {hint}")
    return {"data.train": name, "data.eval": str(evaluation or name)}
