"""A count of the instructions that a kernel runs. Choices rest on it and never on timings, so a seed repeats."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sumrule.compiler.kernel.ir import Block, Code, Function, Value
from sumrule.compiler.ops import FLOAT

_LANES = 4
UNKNOWN_TRIPS = 20
_LIBRARY_CALL = 40


def instruction_count(
    function: Function, arguments: Sequence[Any] = (), callers: frozenset[Function] = frozenset()
) -> float:
    """Roughly: every branch is taken, a counter is at its middle, and a loop of unknown length runs twenty times."""
    typical = _typical_values(function, arguments)

    @functools.cache
    def times(block: Block) -> float:
        if block is function.body:
            return 1.0
        trips = _trips(block, typical)
        return times(block.parent) * (-(-trips // _LANES) if block.owner.code is Code.LANES else trips)

    def own(value: Value) -> float:
        if value.code is Code.CALL:
            operands = [_number(arg, typical) for arg in value.args]
            callee: Any = value.attr.callee or operands.pop(0)
            is_open = isinstance(callee, Function) and callee not in callers
            return instruction_count(callee, operands, callers | {function}) if is_open else _LIBRARY_CALL
        if value.code is Code.OP and value.attr[0].function and value.attr[1] is None:
            return _LIBRARY_CALL * (_LANES if value.form else 1)
        return 1

    return sum(times(value.block) * own(value) for value in function.builder.values)


def _number(value: Value, typical: Mapping[int, Any]) -> Any:
    if value.code is Code.INDEX:
        return max(_trips(value.block, typical) - 1, 0) // 2
    return value.attr if value.code in (Code.CONSTANT, Code.FUNCTION) else typical.get(value.serial)


def _trips(block: Block, typical: Mapping[int, Any]) -> int:
    control = block.owner
    if control.code is Code.IF:
        return 1
    count = None if control.code is Code.REPEAT else _number(control.args[0], typical)
    return UNKNOWN_TRIPS if count is None else max(int(count), 0)


@np.errstate(all="ignore")
def _typical_values(function: Function, arguments: Sequence[Any]) -> dict[int, Any]:
    """The whole numbers and functions that follow from the arguments, by serial."""
    typical = {parameter.serial: x for parameter, x in zip(function.parameters, arguments, strict=False)}
    for value in function.builder.values:
        if value.code is Code.OP and value.type is not FLOAT:
            operands = [_number(arg, typical) for arg in value.args]
            typical[value.serial] = None if None in operands else value.attr[0](*operands)
    return typical
