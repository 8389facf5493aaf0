"""A count of the instructions that a kernel runs. Choices rest on it and never on timings, so a seed repeats."""

from sumrule.compiler.kernel.ir import Block, Code, Function, Value

_LANES = 4
UNKNOWN_TRIPS = 20
_LIBRARY_CALL = 40


def instruction_count(function: Function, callers: frozenset[Function] = frozenset()) -> float:
    """Roughly: every branch is taken, and a loop of unknown length runs twenty times."""
    runs: dict[Block, float] = {function.body: 1.0}

    def times(block: Block) -> float:
        if block not in runs:
            control = block.owner
            trips = 1 if control.code is Code.IF else None if control.code is Code.REPEAT else control.args[0].number
            trips = UNKNOWN_TRIPS if trips is None else max(trips, 0)
            runs[block] = times(block.parent) * (-(-trips // _LANES) if control.code is Code.LANES else trips)
        return runs[block]

    def own(value: Value) -> float:
        if value.code is Code.CALL:
            callee = value.attr.callee
            is_open = isinstance(callee, Function) and callee not in callers
            return instruction_count(callee, callers | {function}) if is_open else _LIBRARY_CALL
        if value.code is Code.OP and value.attr[0].function and value.attr[1] is None:
            return _LIBRARY_CALL * (_LANES if value.form else 1)
        return 1

    return sum(times(value.block) * own(value) for value in function.builder.values)
