"""The machine instruction for each op that is one."""

from collections.abc import Sequence

from sumrule.compiler import ops
from sumrule.compiler.llvm.assembly import DOUBLE, I1, I64, Operand, Text, number
from sumrule.compiler.ops import Op

# No fast-math beyond fused multiply-add: NaN and infinities decide rejections.
_BINARY = {  # op: (on floats, on integers)
    ops.add: ("fadd contract", "add"),
    ops.subtract: ("fsub contract", "sub"),
    ops.multiply: ("fmul contract", "mul"),
    ops.divide: ("fdiv", ""),
    ops.less: ("fcmp olt", "icmp slt"),
    ops.less_equal: ("fcmp ole", "icmp sle"),
    ops.equal: ("fcmp oeq", "icmp eq"),
    ops.not_equal: ("fcmp une", "icmp ne"),
    ops.identical: ("", "icmp eq"),
    ops.logical_and: ("", "and"),
    ops.logical_or: ("", "or"),
    ops.bit_and: ("", "and"),
    ops.bit_or: ("", "or"),
    ops.bit_xor: ("", "xor"),
    ops.shift_left: ("", "shl"),
    ops.shift_right: ("", "lshr"),
}
_INTRINSICS = {op: op.name for op in (ops.sqrt, ops.floor, ops.ceil, ops.trunc, ops.rint, ops.copysign)}
_CASTS = {ops.int_to_float: ("sitofp", DOUBLE), ops.to_bits: ("bitcast", I64), ops.from_bits: ("bitcast", DOUBLE)}


def instruction(text: Text, op: Op, args: Sequence[Operand]) -> Operand:
    x = args[0]
    floats = x.element == DOUBLE
    if op in _BINARY:
        return text.binary(_BINARY[op][not floats], *args)
    if op is ops.where:
        return text.select(*args)
    if op in _INTRINSICS:
        return text.intrinsic(_INTRINSICS[op], *args)
    if op in _CASTS:
        return text.cast(_CASTS[op][0], x, _CASTS[op][1])
    if op is ops.negative:
        return text.unary("fneg", x) if floats else text.binary("sub", number(I64, 0, x.width), x)
    if op is ops.absolute:
        return text.intrinsic("fabs", x) if floats else text.intrinsic("abs", x, number(I1, 0))
    if op is ops.logical_not:
        return text.binary("xor", x, number(I1, 1, x.width))
    if op is ops.float_to_int:  # Out of range the result is arbitrary, but it is one value, which a check can test.
        return text.unary("freeze", text.cast("fptosi", x, I64))
    if op is ops.quotient or op is ops.remainder:
        return _divided(text, op, *args)
    if op is ops.stop_gradient:
        return x
    raise TypeError(f"{op} is not an instruction, and has no definition or function.")


def _divided(text: Text, op: Op, a: Operand, b: Operand) -> Operand:
    """Dividing by 0, or the least integer by -1, would trap; their quotients are a * b."""
    one = number(I64, 1, a.width)
    traps = text.binary("icmp ule", text.binary("add", b, one), one)
    result = text.binary("sdiv" if op is ops.quotient else "srem", a, text.select(traps, one, b))
    return text.select(traps, text.binary("mul", a, b), result) if op is ops.quotient else result
