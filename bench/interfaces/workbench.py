"""What the rows share: the checkouts, the options, and the work folder with all that is prepared once."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bench.interfaces.checkout import Checkout
from bench.interfaces.race import OURS, Timer, Timing
from bench.stand_ins import NARROW_T5, write_t5
from bench.workers import ONE_THREAD, Workers


@dataclass
class Workbench:
    folder: Path
    checkouts: Mapping[str, Checkout]
    compile_peers: bool = True
    rehearsal: bool = False
    """Whether every size is shrunk, to try the benchmark itself."""
    stack: ExitStack = field(default_factory=ExitStack)
    """It ends a row's processes."""

    def size(self, full: int, rehearsed: int) -> int:
        return rehearsed if self.rehearsal else full

    @property
    def t5(self) -> str:
        """Return the `model.name` of the rows that train T5-small. A rehearsal has a narrow T5 instead."""
        if not self.rehearsal:
            return "t5-small"
        return str(self.made_once("narrow-t5", partial(write_t5, arch=NARROW_T5)))

    def made_once(self, name: str, make: Callable[[Path], object]) -> Path:
        """Return a folder in the work folder. Unless an earlier call got to its end, `make` first fills it."""
        folder = self.folder / name
        if not (folder / "ready").exists():
            print(f"  preparing {folder}", flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            (folder / "ready").touch()
        return folder

    def for_each_checkout(self, measure: Callable[[Checkout], Timing]) -> dict[str, Timer]:
        return {who: partial(measure, checkout) for who, checkout in self.checkouts.items()}

    def workers(self, factory: str, *arguments: Any, count: int = 1, checkout: Checkout | None = None) -> Workers:
        """Return processes that last for this row. If there are several, each computes on one thread."""
        environment = (checkout or self.checkouts[OURS]).environment | {
            "TORCHINDUCTOR_CACHE_DIR": str(self.folder / "inductor"),
            "TRANSFORMERS_VERBOSITY": "error",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        if count > 1:
            environment |= ONE_THREAD
        return self.stack.enter_context(Workers(factory, *arguments, count=count, environment=environment))
