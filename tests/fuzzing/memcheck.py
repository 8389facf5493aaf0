"""Generated code under Valgrind, on x86-64 Linux. The first run fills the cache, as compiling under Valgrind is slow.

    export PYTHONPATH=src:tests SUMRULE_CACHE=/tmp/memcheck OPENBLAS_NUM_THREADS=1
    python -m fuzzing.memcheck && valgrind --undef-value-errors=no python -m fuzzing.memcheck

Valgrind sees only the ends of heap blocks, so each scratch array gets a block of its own, which is never freed. The
last step overruns an array on purpose: its invalid read must be reported, and no other one in unnamed code.
"""

import ctypes
import sys
import warnings
from dataclasses import replace

import numpy as np
from stan.lowering_cases import lowered

import sumrule as sr
from sumrule.compiler import graph, kernel, native, program
from sumrule.compiler.kernel import records
from sumrule.compiler.llvm import emit, target
from sumrule.compiler.llvm.assembly import I64, PTR, number
from sumrule.compiler.lowering.tables import tabulated
from sumrule.compiler.math.elementary import softplus

RNG = np.random.default_rng(0)
GENERAL = "vector[N] v = x; int n = 1; while (n < N) { v[n + 1] += sin(v[n]) * b[g[n]]; n += 1; } target += v' * y;"


def exact_zeros(count, dtype=np.float64):
    memalign = ctypes.CDLL(None).memalign
    memalign.restype = ctypes.c_void_p
    values = np.frombuffer((ctypes.c_char * (8 * count)).from_address(memalign(64, 8 * count)), dtype)
    values[:] = 0
    return values


def expose_every_end():
    (emitter,) = (kind for kind in vars(emit).values() if isinstance(kind, type) and "_allocate" in vars(kind))

    def allocate(self, statement, frame):
        width = (self.width if statement.form else 0) or 1
        length = frame.binary("mul", self.get(statement.args[0]), number(I64, 8 * width))
        buffer = frame.call("memalign", PTR, [number(I64, 64), length])
        if statement.attr.zeroed:
            frame.clear(buffer, length)
        return buffer

    original = emitter._allocate
    for table in [value for value in (*vars(emit).values(), *vars(emitter).values()) if isinstance(value, dict)]:
        table.update({key: allocate for key, value in table.items() if value is original})
    emitter._allocate = allocate
    records.aligned_zeros = kernel.aligned_zeros = program.aligned_zeros = exact_zeros
    avx2 = replace(target._host(), cpu="haswell", features="", width=4)  # Valgrind has no AVX-512.
    target._host = lambda: avx2
    target.Target.cheap_masks = property(lambda self: self.width == 8)


def totals(q):
    x, index = graph.data("x", RNG.normal(size=45)), RNG.integers(0, q.size, 45)
    index[-1] = q.size - 1
    yield "gather, scatter and masked tail", graph.total(softplus(q[index] * x)) + graph.total(softplus(q))
    item, person = (axis.ravel() for axis in np.indices((7, 130)))
    table = graph.total(softplus(q[item] * q[7:][person]))
    assert tabulated(table) is not table
    yield "table", table
    matrix = graph.data("X", RNG.normal(size=(45, 33)))
    yield "packed products", graph.total(softplus(softplus(matrix @ q[-33:]) @ matrix))


@sr.model
def series(y):
    rho, scale = sr.sample("rho", sr.Uniform(-1, 1)), sr.sample("scale", sr.HalfNormal(1), shape=len(y))
    _, means = sr.scan(lambda last, now: (rho * last + now, np.tanh(last)), 0.0, y)
    sr.sample("y", sr.Normal(means, scale + 0.5), observed=y)


def main():
    expose_every_end()
    q = graph.variable("q", (137,))
    for width in 4, 8:
        with target.lane_width(width):
            for name, total in totals(q):
                print(width, name, native.compile_density(q, total)(RNG.normal(size=137))[0], file=sys.stderr)
            print(width, "scan", series(RNG.normal(size=11)).log_density(np.zeros(12))[0], file=sys.stderr)
    print("general path", lowered(GENERAL).log_density(np.ones(14))[0], file=sys.stderr)
    with warnings.catch_warnings(action="ignore"):
        model = series(RNG.normal(size=5))
        post = sr.infer(model, "nuts", chains=2, draws=30, warmup=120, seed=1, progress=False, rewrite=False)
    print("sampler", post["rho"].mean(), "\nthe overrun follows", file=sys.stderr)
    native.compile_density(q, graph.total(softplus(q))).program.run(exact_zeros(136), exact_zeros(137))


if __name__ == "__main__":
    main()
