"""One LLVM module, and what its code expects to find at run time."""

from typing import Any

import numpy as np

from sumrule.compiler.kernel.ir import CFunction, Function
from sumrule.compiler.kernel.records import FIRST_RULE
from sumrule.compiler.llvm.assembly import Module
from sumrule.compiler.llvm.jit import ENTRY
from sumrule.compiler.llvm.target import Target
from sumrule.compiler.rules import Rule


class Unit:
    def __init__(self, entry: Function, target: Target, explains: bool) -> None:
        self.entry = entry
        self.target = target
        self.explains = explains  # Does a broken rule record its element and details?
        self.module = Module()
        self.functions = [entry]  # Those to define; emitting one may add others.
        self.imports: dict[str, Function | CFunction] = {}
        self.data: list[Any] = []
        self.rules: list[tuple[Rule, int, int]] = []  # With the rank of the element, and the count of all facts.

    def symbol(self, callee: Function | CFunction) -> str:
        if isinstance(callee, CFunction) or (callee.library and not self.entry.library):
            name = callee.name
            while self.imports.setdefault(name, callee) is not callee and isinstance(callee, Function):
                name += "_"
            return name
        if callee not in self.functions:
            self.functions.append(callee)
        position = self.functions.index(callee)  # A name could be a user's text.
        return f"{callee.name if callee.library else 'function'}.{position}" if position else ENTRY

    def slot(self, datum: Any) -> int:
        self.data.append(datum)
        return len(self.data) - 1

    def status(self, rule: Rule, rank: int, facts: int) -> int:
        if (rule, rank, facts) not in self.rules:
            self.rules.append((rule, rank, facts))
        return (FIRST_RULE + self.rules.index((rule, rank, facts))) * (-1 if rule.fatal else 1)

    def table(self) -> Any:
        words = [x.ctypes.data if isinstance(x, np.ndarray) else np.array(x).view(np.int64) for x in self.data]
        return np.array(words, np.int64)
