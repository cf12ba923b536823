"""Counts the bytes that a compiled program reads and writes, from the text of its optimised HLO.

A kernel moves its operands and its results once each. A buffer that it only slices, or updates in place, counts
for that part alone, and a loop's body counts once for each trip. Caches are ignored, and so is cuBLAS's workspace.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier", "after-all"}
"""Operations that only name buffers."""
SLICES = {"slice", "dynamic-slice", "gather"}
UPDATES = {"dynamic-update-slice": 1, "scatter": 2}
"""Operations that write into their first operand, and which of their operands holds the new values."""


class Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]

    @property
    def bytes(self) -> int:
        bits = 8 if self.dtype == "pred" else int(re.findall(r"\d+", self.dtype)[0])
        return math.prod(self.shape) * bits // 8


@dataclass(frozen=True, eq=False)
class Instruction:
    name: str
    operation: str
    results: list[Array]
    operands: list["Instruction"]
    text: str
    """All that follows the name of the operation."""

    @property
    def bytes(self) -> int:
        return sum(array.bytes for array in self.results)

    def attribute(self, name: str) -> str:
        found = re.search(rf'\b{name}=%?"?([^",\s]+)', self.text)
        return found[1] if found else ""


class Kernel(NamedTuple):
    instruction: Instruction
    launches: int
    bytes: int
    """Over all of its launches."""

    @property
    def arrays(self) -> list[Array]:
        """Its results and its operands."""
        return [array for each in (self.instruction, *self.instruction.operands) for array in each.results]


Computations = dict[str, list[Instruction]]
"""The instructions of each computation, with its root last."""


def kernels(hlo: str) -> list[Kernel]:
    """Return the kernels of one call of the program. Raise `ValueError` if the data decide which of them run."""
    return list(_kernels(_parse(hlo), "ENTRY", 1))


def _parse(hlo: str) -> Computations:
    computations: Computations = {}
    for entry, name, body in re.findall(r"^(ENTRY )?%(\S+) [^\n]*\{\n(.*?)^\}", hlo, re.MULTILINE | re.DOTALL):
        named: dict[str, Instruction] = {}
        root = ""
        for is_root, own, shapes, operation, text in re.findall(r"(ROOT )?%(\S+) = (.*?) ([\w-]+)\((.*)", body):
            arrays = re.findall(r"(pred|[a-z]+\d\w*)\[([\d,]*)\]", shapes)
            results = [Array(dtype, tuple(map(int, re.findall(r"\d+", sizes)))) for dtype, sizes in arrays]
            operands = [named[operand] for operand in re.findall(r"%([\w.-]+)", text.partition(")")[0])]
            named[own] = Instruction(own, operation, results, operands, text)
            root = own if is_root else root
        named[root] = named.pop(root)
        computations["ENTRY" if entry else name] = list(named.values())
    return computations


def _kernels(computations: Computations, name: str, launches: int) -> Iterator[Kernel]:
    for instruction in computations[name]:
        if instruction.operation == "while":
            trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', instruction.text)
            if not trips:
                raise ValueError(f"the loop {instruction.name} has no fixed trip count")
            yield from _kernels(computations, instruction.attribute("body"), launches * int(trips[1]))
        elif instruction.operation == "conditional":
            raise ValueError(f"{instruction.name} is a branch")
        elif instruction.operation == "call":
            yield from _kernels(computations, instruction.attribute("to_apply"), launches)
        elif instruction.operation == "fusion":
            yield Kernel(instruction, launches, launches * _fused_bytes(computations[instruction.attribute("calls")]))
        elif instruction.operation not in FREE:
            read = sum(_part_read(operand, instruction) for operand in set(instruction.operands))
            yield Kernel(instruction, launches, launches * (read + _written(instruction)))


def _fused_bytes(body: list[Instruction]) -> int:
    def read(buffer: Instruction) -> int:
        users = (user for user in body if buffer in user.operands)
        parts = (read(user) if user.operation == "bitcast" else _part_read(buffer, user) for user in users)
        return buffer.bytes if buffer is body[-1] else min(sum(parts), buffer.bytes)

    return sum(read(each) for each in body if each.operation == "parameter") + _written(body[-1])


def _part_read(buffer: Instruction, user: Instruction) -> int:
    if buffer in user.operands[1:]:
        return buffer.bytes
    if user.operation in SLICES:
        return min(user.bytes, buffer.bytes)
    if user.operation in UPDATES:
        # A scatter combines the new values with those that were there.
        return _written(user) if user.operation == "scatter" else 0
    return buffer.bytes


def _written(instruction: Instruction) -> int:
    if instruction.operation in ("tuple", "bitcast"):
        return sum(map(_written, instruction.operands))
    if instruction.operation in UPDATES:
        return min(instruction.operands[UPDATES[instruction.operation]].bytes, instruction.bytes)
    if "cublas" in instruction.attribute("custom_call_target"):
        return sum(array.bytes for array in instruction.results if array.dtype != "s8")
    return instruction.bytes
