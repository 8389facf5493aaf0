"""A compiled function, with its data and the memory that it runs in."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sumrule.compiler.kernel import CFunction, Context, Function, Kernel, aligned_zeros
from sumrule.compiler.kernel.ir import Code, c_type
from sumrule.compiler.kernel.records import FIRST_RULE, MOST_FACTS, OUT_OF_MEMORY, address_of
from sumrule.compiler.ops import Scalar
from sumrule.errors import InferenceError, SumruleError
from sumrule.limits import memory
from sumrule.threads import map_on_threads

if TYPE_CHECKING:  # LLVM is loaded when first needed: many fits and commands compile nothing.
    from sumrule.compiler.llvm.target import Target

_FIRST_WORDS = 2**16
MOST_BYTES = 2**35


class Workspace:
    """The context and scratch memory for running one program on one thread."""

    def __init__(self, program: "Program") -> None:
        self.context = Context(table=program.table, facts=np.zeros(MOST_FACTS))
        self._use(_FIRST_WORDS)

    def _use(self, words: int) -> None:
        self._memory = aligned_zeros(words)  # Pages cost nothing until they are touched.
        self.context.top = self._memory.ctypes.data
        self.context.limit = self.context.top + self._memory.nbytes

    def grow(self) -> None:
        """Make room after a run that ended with OUT_OF_MEMORY, so that it can be tried again."""
        words = 4 * self._memory.size
        try:
            if 8 * words > min(MOST_BYTES, memory()):
                raise MemoryError
            self._use(words)
        except MemoryError:
            message = f"The model needs more than {self._memory.nbytes / 2**30:.2g} GB of working memory."
            raise InferenceError(message, hint="Check the sizes that it declares, and that its loops end.") from None
        self.context.status = 0


class Program:
    """Calling it runs the code on numbers, arrays and records, and raises the error of a broken rule."""

    def __init__(self, function: Function, explains: bool = True, target: "Target | None" = None) -> None:
        from sumrule.compiler.llvm import jit
        from sumrule.compiler.llvm.emit import emit
        from sumrule.compiler.llvm.target import current_target

        self.function = function
        self.target = target or current_target()
        self._unit = emit(function, self.target, explains)
        self.assembly = str(self._unit.module)
        self.table = self._unit.table()
        self._linked = {n: _library(f, self.target) for n, f in self._unit.imports.items() if isinstance(f, Function)}
        imports = {name: program.address for name, program in self._linked.items()}
        imports |= {n: f.address() for n, f in self._unit.imports.items() if isinstance(f, CFunction)}
        self._code = jit.link(self.assembly, self.target, imports)
        self.address: int = self._code[jit.ENTRY]
        self._types = function.signature.parameters
        self.entry = ctypes.CFUNCTYPE(c_type(function.result), ctypes.c_void_p, *map(c_type, self._types))(self.address)
        self.polls = any(s.code is Code.POLL and s.attr for f in self._unit.functions for s in f.body.walk())
        self._local = threading.local()

    @property
    def workspace(self) -> Workspace:
        """This thread's own."""
        if not hasattr(self._local, "workspace"):
            self._local.workspace = Workspace(self)
        return self._local.workspace  # type: ignore[no-any-return]

    def run(self, *args: Any, workspace: Workspace | None = None, rng: "np.random.Generator | None" = None) -> Any:
        """The result. If the run failed, the workspace's status says why."""
        workspace = workspace or self.workspace
        context = workspace.context
        words = [
            x if isinstance(type, Scalar) else address_of(x, type) for x, type in zip(args, self._types, strict=True)
        ]
        if rng is not None:
            context.generator, state = rng.bit_generator.ctypes.bit_generator.value, rng.bit_generator.state
        context.status = 0
        while True:
            watched = self.polls and threading.current_thread() is threading.main_thread()
            result = self._interruptibly(context, words) if watched else self.entry(context.address, *words)
            if context.status != OUT_OF_MEMORY:
                return result
            workspace.grow()
            if rng is not None:
                rng.bit_generator.state = state

    def _interruptibly(self, context: Any, words: list[Any]) -> Any:
        """Python sees Ctrl-C only between its own instructions, so the code runs on another thread."""
        results, errors, done = [], [], threading.Event()

        def work() -> None:
            try:
                results.append(self.entry(context.address, *words))
            except Exception as error:
                errors.append(error)
            done.set()

        worker = threading.Thread(target=work)
        try:
            worker.start()
            while not done.wait(0.1):
                pass
        finally:
            context.stop = True
            while worker.ident is not None and not done.is_set():  # Its memory must outlive it, whatever is pressed.
                with contextlib.suppress(KeyboardInterrupt):
                    done.wait()
            context.stop = False
        if errors:
            raise errors[0]
        return results[0]

    def __call__(self, *args: Any, rng: "np.random.Generator | None" = None) -> Any:
        result = self.run(*args, rng=rng)
        if self.workspace.context.status:
            raise self.error(self.workspace.context)
        return result

    def on_threads(self, calls: Sequence[tuple[Sequence[Any], "np.random.Generator"]]) -> None:
        """Make independent calls, each with its own arguments and generator."""
        busy: list[Context] = []

        def call(pair: tuple[Sequence[Any], "np.random.Generator"]) -> None:
            workspace = Workspace(self)
            busy.append(workspace.context)
            self.run(*pair[0], workspace=workspace, rng=pair[1])
            if workspace.context.status and not workspace.context.stop:
                raise self.error(workspace.context)

        def stop() -> None:
            for context in busy:
                context.stop = True

        map_on_threads(call, calls, 1, stop)

    def error(self, context: Context) -> SumruleError:
        """The broken rule that ended a run of a program that ``explains``."""
        rule, rank, count = self._unit.rules[abs(context.status) - FIRST_RULE]
        facts = context.facts[:count].tolist()
        return rule.describe(tuple(map(int, facts[:rank])), facts[rank:])


@functools.cache
def _library_program(function: Function, target: "Target") -> Program:
    return Program(function, target=target)


def _library(function: Function, target: "Target") -> Program:
    from sumrule.compiler.llvm import jit

    with jit.LOCK:
        return _library_program(function, target)


def compiled(kernel: Kernel[..., Any]) -> Program:
    """A kernel as machine code, compiled once a process."""
    from sumrule.compiler.llvm.target import current_target

    return _library(kernel.function, current_target())
