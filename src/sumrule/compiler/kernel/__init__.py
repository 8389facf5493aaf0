"""Kernels: the language between graphs and machine code, its Python face, and its derivatives."""

from sumrule.compiler.kernel.autodiff import differentiate
from sumrule.compiler.kernel.builder import Builder
from sumrule.compiler.kernel.ir import Buffer, CFunction, Function, Signature, Value
from sumrule.compiler.kernel.printer import show
from sumrule.compiler.kernel.python import LANE_MULTIPLE, Kernel, kernel, lanes, scratch, whole_lanes
from sumrule.compiler.kernel.records import Context, Floats, Ints, Record, aligned_zeros

__all__ = [
    "LANE_MULTIPLE",
    "Buffer",
    "Builder",
    "CFunction",
    "Context",
    "Floats",
    "Function",
    "Ints",
    "Kernel",
    "Record",
    "Signature",
    "Value",
    "aligned_zeros",
    "differentiate",
    "kernel",
    "lanes",
    "scratch",
    "show",
    "whole_lanes",
]
