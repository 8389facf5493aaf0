"""Code for other processors and systems is emitted and inspected, though it cannot be run here."""

import contextlib
import ctypes
import os
import signal
import struct
import threading

import llvmlite.binding as llvm
import numpy as np
import pytest

import sumrule as sr
from sumrule.compiler import foreign, graph, native
from sumrule.compiler.graph import core
from sumrule.compiler.kernel import kernel
from sumrule.compiler.kernel import python as kernel_reader
from sumrule.compiler.llvm import jit
from sumrule.compiler.llvm.emit import emit
from sumrule.compiler.llvm.target import Target, current_target
from sumrule.compiler.math import elementary
from sumrule.compiler.native import compile_density
from sumrule.compiler.program import compiled
from sumrule.errors import SumruleError
from sumrule.inference.nuts.chain import advance

ELF, MACH_O = b"\x7fELF", b"\xcf\xfa\xed\xfe"
TARGETS = {  # With the object's first bytes, and the number by which it names its processor.
    "linux-arm": (Target("aarch64-unknown-linux-gnu", "neoverse-n1", "", 2), ELF, 183),
    "macos-arm": (Target("arm64-apple-darwin23.0.0", "apple-m1", "", 2), MACH_O, 0x0100000C),
    "macos-intel": (Target("x86_64-apple-darwin21.0.0", "haswell", "", 4), MACH_O, 0x01000007),
    "windows": (Target("x86_64-pc-windows-msvc", "znver2", "", 4), ELF, 62),
    "linux-sse2": (Target("x86_64-unknown-linux-gnu", "x86-64", "", 2), ELF, 62),
}


@pytest.fixture(scope="module")
def functions():
    @sr.model
    def counts(group, x, y):
        a = sr.sample("a", sr.StudentT(4, 0, 1), shape=3)
        dispersion = sr.sample("dispersion", sr.Gamma(2, 1))
        sr.sample("y", sr.NegativeBinomial(np.exp(a[group] + np.sin(a[0] * x)), dispersion), observed=y)

    rows = np.arange(50)
    return counts(rows % 3, rows / 50, rows % 7).density.program.function, advance.function


@pytest.mark.parametrize("name", TARGETS)
def test_a_model_and_the_sampler_compile_for(name, functions):
    target, magic, processor = TARGETS[name]
    for function in functions:
        code = jit.object_code(str(emit(function, target).module), target)
        (found,) = struct.unpack_from("<H", code, 18) if magic == ELF else struct.unpack_from("<I", code, 4)
        assert (code[:4], found) == (magic, processor)
        assert any(part.is_text() and part.size() > 500 for part in llvm.ObjectFileRef.from_data(code).sections())


def slope_at_three():
    q = graph.variable("q", (20,))
    return compile_density(q, graph.grand_total([elementary.exp(q) + elementary.sin(q)]))(np.full(20, 3.0))[1][0]


@pytest.mark.skipif(not current_target().triple.endswith("linux-gnu"), reason="needs ELF")
def test_the_linker_and_code_model_of_windows_work_here(monkeypatch, tmp_path):
    monkeypatch.setenv("SUMRULE_CACHE", str(tmp_path))
    monkeypatch.setattr(jit, "_has_jitlink", lambda target: False)
    monkeypatch.setattr(jit, "_machine", jit._machine.__wrapped__)
    assert slope_at_three() == pytest.approx(np.exp(3) + np.cos(3))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("stage", ["LLVM", "a node", "a kernel", "a density"])
def test_a_fork_while_another_thread_makes(stage, monkeypatch):
    held, forked = threading.Event(), threading.Event()
    locks = {"LLVM": jit.LOCK, "a node": core._Entry.lock, "a kernel": kernel_reader._reading}
    normal = sr.model(lambda: sr.sample("a", sr.Normal(0, 1)))

    def linger(*_):
        held.set()
        forked.wait(0.1 if stage == "LLVM" else 60)  # A fork waits for LLVM.

    def work():
        with locks.get(stage, contextlib.nullcontext()):
            return linger() if stage in locks else normal().density

    @kernel
    def twice(x: float) -> float:
        return 2.0 * x

    with monkeypatch.context() as patch:
        patch.setattr(native, "compile_density", linger)
        threading.Thread(target=work).start()
        held.wait()
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(30)
            os._exit(int(compiled(twice)(normal().log_density([3.0])[1][0]) != -6))
        finally:
            os._exit(2)
    forked.set()
    assert os.waitpid(child, 0)[1] == 0


def test_a_node_dies_without_waiting_for_the_table():
    nodes = [core.variable("x") + 1.0]
    with core._Entry.lock:
        (dropping := threading.Thread(target=nodes.clear)).start()
        dropping.join(30)
        assert not dropping.is_alive()


def test_scipys_functions_are_chosen_by_their_declarations():
    assert foreign.scipy_special("jv", 2)(0.5, 2.0, 0) == pytest.approx(np.sin(2) / np.sqrt(np.pi))
    with pytest.raises(SumruleError, match="no jv of the expected type"):
        foreign.scipy_special("jv", 3).address()


def test_a_generators_address_is_a_bitgen_t():
    ours, theirs = np.random.default_rng(1), np.random.default_rng(1)
    address = ctypes.cast(ours.bit_generator.ctypes.bit_generator, ctypes.c_void_p).value
    assert foreign.numpy_function("random_standard_normal", (), foreign.FLOAT)(address) == theirs.standard_normal()


def test_a_long_block_is_cut_and_computes_the_same():
    q, weights = graph.variable("q", (300,)), np.linspace(1, 2, 300)
    density = compile_density(q, graph.grand_total([q[k] * q[k - 1] * float(w) for k, w in enumerate(weights)]))
    assert "piece" in density.show("llvm")
    x = np.cos(np.arange(300))
    value, gradient = density(x)
    assert value == pytest.approx(weights @ (x * np.roll(x, 1)))
    assert gradient == pytest.approx(weights * np.roll(x, 1) + np.roll(weights * x, -1))
