"""Kernels in machine code against the same kernels in Python, and their derivatives against the complex step."""

import math
import random
import threading
from collections.abc import Callable

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sumrule.compiler import ops
from sumrule.compiler.kernel import Buffer, Builder, Floats, Ints, Record, differentiate, kernel, lanes, scratch
from sumrule.compiler.kernel.records import STOPPED
from sumrule.compiler.llvm.target import WIDTHS, lane_width
from sumrule.compiler.math.elementary import exp
from sumrule.compiler.ops import FLOAT, INT
from sumrule.compiler.program import Program, compiled
from sumrule.compiler.rules import Rule
from sumrule.errors import InferenceError, ModelError

FLOATS = Buffer(FLOAT)


@kernel
def collatz_steps(start: int, most: int) -> int:
    steps = 0
    while start != 1:
        if steps >= most:
            return -1
        start = start // 2 if start % 2 == 0 else 3 * start + 1
        steps += 1
    return steps


@kernel
def first_rise(x: Floats, count: int) -> int:
    found = -1
    for i in range(1, count):
        if x[i] > x[i - 1] and (i + 1 == count or x[i + 1] < x[i]):
            found = i
            break
    return found


@kernel
def strided(x: Floats, count: int) -> float:
    total, last = 0.0, 1.0
    for i in range(count - 1, -1, -1):
        total = 0.5 * total + x[i]
    for i in range(1, count, 3):
        total, last = last, total + x[i]
    for i in range(count - 1, 0, -2):
        total += x[i] * i
    return min(total, 9.0) + max(last, -9.0, abs(total))


@kernel
def softened(x: Floats, count: int) -> float:
    work = scratch(count)
    total = 0.0
    for i in lanes(count):
        work[i] = exp(x[i]) if x[i] < 0 else 1 + x[i]
        total += work[i]
    for i in range(count):
        rest = scratch(count - i)
        rest[0] += strided(work[i:], count - i)
        x[i] = rest[0]
    return total


@pytest.mark.parametrize("start", [1, 6, 27])
def test_while_loops_and_early_returns(start):
    assert compiled(collatz_steps)(start, 50) == collatz_steps(start, 50)


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 9, 70])
@pytest.mark.parametrize("function", [first_rise, strided, softened], ids=lambda function: function.__name__)
def test_machine_code_agrees_with_python(function, count):
    native = np.random.default_rng(count).normal(size=count)
    python = native.copy()
    assert_allclose(compiled(function)(native, count), function(python, count), rtol=1e-13)
    assert_allclose(native, python, rtol=1e-13)


class Account(Record):
    balance: float
    deposits: int
    open: bool


class Bank(Record):
    accounts: list[Account]
    amounts: Floats
    owners: Ints
    fee: Callable[[float], float]


@kernel
def halved(x: float) -> float:
    return x / 2


@kernel
def pay_in(bank: Bank, count: int) -> None:
    for i in range(count):
        account = bank.accounts[bank.owners[i]]
        if account.open:
            account.balance += bank.amounts[i] - bank.fee(bank.amounts[i])
            account.deposits += 1
            account.open = account.deposits < 2


@pytest.mark.parametrize("function", [pay_in, lambda *args: compiled(pay_in)(*args)], ids=["python", "native"])
def test_records_are_shared_with_python(function):
    accounts = [Account(balance=1.0, open=True), Account()]
    bank = Bank(accounts=accounts, amounts=np.arange(1.0, 5.0), owners=np.array([0, 1, 0, 0]), fee=compiled(halved))
    function(bank, 4)
    assert [(a.balance, a.deposits, a.open) for a in accounts] == [(3.0, 2, False), (0.0, 0, False)]


@kernel
def applied_twice(function: Callable[[float], float], x: float) -> float:
    return function(function(x))


def test_a_library_kernel_calls_back_into_a_model_with_its_data():
    inner = Builder("inner", FLOAT)
    inner.finish(inner.parameter(FLOAT) * inner.data(3.0) + inner.load(inner.data(np.array([5.0, 7.0])), 1))
    outer = Builder("outer", FLOAT)
    outer.finish(outer.call(applied_twice, [outer.address(inner.function), outer.parameter(FLOAT)]))
    assert Program(outer.function)(1.0) == 37.0


def test_a_rule_broken_behind_a_pointer_reaches_the_caller():
    inner = Builder("inner", FLOAT)
    x = inner.parameter(FLOAT)
    rule = Rule(lambda element, details: ModelError(f"{details[0]} is negative"))
    inner.finish(inner.require(x >= 0, rule, [x], then=x + 1))
    outer = Builder("outer", FLOAT)
    outer.finish(
        outer.call(halved, [outer.call(applied_twice, [outer.address(inner.function), outer.parameter(FLOAT)])])
    )
    program = Program(outer.function)
    with pytest.raises(ModelError, match="is negative"):
        program(-4.0)
    assert program(4.0) == 3.0


def test_what_is_outside_the_subset_is_refused_with_its_line():
    @kernel
    def listed(x: float) -> float:
        return sum([x, x])

    with pytest.raises(SyntaxError, match="subset") as raised:
        compiled(listed)
    assert "sum([x, x])" in raised.value.text


def with_gradient(body):
    """A program (x, gradient, n) -> value."""
    builder = Builder("test", FLOAT)
    x, gradient, n = builder.parameter(FLOATS, frozen=True), builder.parameter(FLOATS), builder.parameter(INT)
    result = builder.value(body(builder, x, n))
    differentiate(builder, {x: gradient}, result)
    builder.finish(result)
    return Program(builder.function)


def power_by_repeating(builder, x, n):
    product, count = builder.variable(1.0), builder.variable(0)
    with builder.repeat() as again:
        builder.poll()
        builder.store(product, 0, builder.load(product) * builder.load(x))
        builder.accumulate(count, 0, 1)
        again(ops.not_equal(builder.load(count), n))
    return builder.load(product)


def test_the_workspace_grows_until_the_tape_fits():
    program, gradient, n = with_gradient(power_by_repeating), np.zeros(1), 100_000
    assert_allclose(program(np.array([1 + 1 / n]), gradient, n), (1 + 1 / n) ** n, rtol=1e-9)
    assert_allclose(gradient, n * (1 + 1 / n) ** (n - 1), rtol=1e-9)


def test_a_size_beyond_memory_is_an_error(monkeypatch):
    monkeypatch.setattr("sumrule.compiler.program.MOST_BYTES", 2**22)
    builder = Builder("test", FLOAT)
    builder.finish(builder.load(builder.allocate(builder.parameter(INT), zeroed=True)))
    program = Program(builder.function)
    with pytest.raises(InferenceError, match="working memory"):
        program(2**61)
    assert program(10) == 0.0


def test_an_endless_loop_ends_when_asked():
    builder = Builder("test")
    with builder.repeat() as again:
        builder.poll()
        again(True)
    program = Program(builder.function)
    context = program.workspace.context
    threading.Timer(0.02, setattr, (context, "stop", True)).start()
    program.run()
    assert context.status == STOPPED


@kernel
def running_products(x: Floats, y: Floats, count: int) -> None:
    for i in range(count):
        y[i] = x[i] * x[max(i - 1, 0)] / 2


@kernel
def running_products_reverse(x: Floats, dx: Floats, dy: Floats, count: int) -> None:
    for i in range(count):
        dx[i] += dy[i] * x[max(i - 1, 0)] / 2
        dx[max(i - 1, 0)] += dy[i] * x[i] / 2


class Twin:
    """The builder's interface, run at once on complex numbers."""

    def allocate(self, size, zeroed=False, once=False):
        return [0.0 if zeroed else math.nan] * size

    def variable(self, initial):
        return [initial]

    def freeze(self, buffer):
        return buffer

    def load(self, buffer, index=0):
        return buffer[index]

    def store(self, buffer, index, x):
        buffer[index] = x

    def accumulate(self, buffer, index, x):
        buffer[index] += x

    def exp(self, x):
        return np.exp(x)

    def real(self, x):
        return x.real

    def count(self, count, body, lanes=False):
        for i in range(count):
            body(i)

    def until(self, count, body):
        self.count(max(count, 1), body)

    def branch(self, condition, body):
        if condition:
            body()

    def products(self, x, y, count):
        running_products(x, y, count)


class Emitter(Builder):
    exp = staticmethod(exp)

    def real(self, x):
        return self.value(x)

    def count(self, count, body, lanes=False):
        with self.loop(count, lanes) as i:
            body(i)

    def until(self, count, body):
        counter = self.variable(0)
        with self.repeat() as again:
            i = self.load(counter)
            body(i)
            self.store(counter, 0, i + 1)
            again(i + 1 < count)

    def branch(self, condition, body):
        with self.when(condition):
            body()

    def products(self, x, y, count):
        def reverse(args, shadows):
            self.call(running_products_reverse, [args[0], shadows[0], shadows[1], args[2]])

        self.call(running_products, [x, y, count], [1], reverse)


class Scope:
    """A random program. Every choice follows from the seed, so each run of a block makes the same ones."""

    def __init__(self, machine, seed, floats, ints, readable, writable, depth=0):
        self.machine, self.random, self.depth = machine, random.Random(seed), depth
        self.floats, self.ints, self.readable, self.writable = map(list, (floats, ints, readable, writable))

    def inner(self, body):
        seed = self.random.random()
        return lambda *index: body(
            Scope(self.machine, seed, self.floats, [*self.ints, *index], self.readable, self.writable, self.depth + 1),
            *index,
        )

    def recent(self, items):
        return self.random.choice(items[-2:] if self.random.random() < 0.5 else items)

    def length(self):
        return self.random.choice(
            [1, 2, 3, ops.remainder(self.recent(self.ints), 4), self.ints[0] + 7 * (not self.depth)]
        )

    def place(self, buffers):
        buffer, size = self.recent(buffers)
        return buffer, ops.remainder(self.random.choice([0, 1, self.recent(self.ints), self.ints[-1]]), size)

    def condition(self):
        whole = ops.equal(ops.remainder(self.recent(self.ints), 2), 0)
        return self.random.choice([whole, self.machine.real(self.number(1)) > 0.1234])

    def number(self, depth=2):
        kind = self.random.randrange(8 if depth else 3)
        if kind == 0:
            return self.recent(self.floats)
        if kind < 3:
            return self.machine.load(*self.place(self.readable))
        a, b = self.number(depth - 1), self.number(depth - 1)
        if kind == 3:
            return ops.where(self.machine.real(a) > 0.1234, b, a * 0.5)
        return (0.6 * a - 0.3 * b, a * b / (1 + b * b), self.machine.exp(-a * a) * b, a / (2 + b * b))[kind - 4]

    def row(self):
        """A number that lanes can compute side by side, perhaps by a recurrence of their own."""
        if self.random.random() < 0.6:
            return self.number()
        machine, cell = self.machine, self.machine.variable(self.number(1))
        self.declare(cell, 1)
        write = self.random.choice([machine.store, machine.accumulate])
        machine.count(
            self.random.choice([2, self.ints[0]]), self.inner(lambda scope, i: write(cell, 0, 0.5 * scope.number()))
        )
        return machine.load(cell)

    def declare(self, buffer, size, writable=True):
        self.readable.append((buffer, size))
        self.writable += [(buffer, size)] * writable

    def filled(self, size):
        machine, buffer = self.machine, self.machine.allocate(size, once=True)
        fill = self.inner(lambda scope, i: machine.store(buffer, i, scope.row()))
        machine.count(size, fill, lanes=self.random.random() < 0.5)
        return machine.freeze(buffer)

    def statement(self):
        machine, kind = self.machine, self.random.randrange(12 if self.depth < 3 else 6)
        if kind == 0:
            self.floats.append(self.number())
        elif kind == 1:
            machine.store(*self.place(self.writable), self.number())
        elif kind == 2:
            machine.accumulate(*self.place(self.writable), 0.3 * self.number())
        elif kind == 3:
            machine.accumulate(self.total, 0, self.number())
        elif kind == 4:
            self.declare(machine.variable(self.number()), 1)
        elif kind == 5:
            size = self.length() + 1
            self.declare(machine.allocate(size, zeroed=True), size)
        elif kind == 6:
            machine.count(self.length(), self.inner(Scope.block))
        elif kind == 7:
            machine.until(self.length(), self.inner(Scope.block))
        elif kind == 8:
            machine.branch(self.condition(), self.inner(Scope.block))
        elif kind == 9:
            cell = machine.variable(self.number(0))
            term = self.inner(lambda scope, i: machine.accumulate(cell, 0, 0.3 * scope.row()))
            machine.count(self.length(), term, lanes=self.random.random() < 0.5)
            self.floats += [machine.load(cell) for _ in range(self.random.choice([1, 1, 2]))]
        elif kind == 10:
            size = self.length() + 1
            self.declare(self.filled(size), size, writable=False)
        else:
            size = self.length() + 1
            result = machine.allocate(size)
            machine.products(self.filled(size), result, size)
            self.declare(machine.freeze(result), size, writable=False)

    @property
    def total(self):
        return self.machine.total

    def block(self, *index):
        for _ in range(self.random.randint(2, 7 - self.depth)):
            self.statement()
        if self.random.random() < 0.5:
            self.machine.accumulate(self.total, 0, self.number())
        else:
            self.machine.store(*self.place(self.writable), self.number())


def random_program(machine, seed, x, n):
    machine.total = machine.variable(0.0)
    scope = Scope(machine, seed, [machine.load(x, 0)], [n], [(x, 4)], [])
    scope.declare(machine.allocate(3, zeroed=True), 3)
    scope.block()
    return machine.load(machine.total) * scope.random.choice([1.0, 1.0, scope.number(0)]) + scope.number()


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_have_the_gradient_of_their_twin(seed):
    builder = Emitter("random", FLOAT)
    x, shadow, count = builder.parameter(FLOATS, frozen=True), builder.parameter(FLOATS), builder.parameter(INT)
    result = random_program(builder, seed, x, count)
    differentiate(builder, {x: shadow}, result)
    builder.finish(result)
    with lane_width(WIDTHS[seed % len(WIDTHS)]):
        program = Program(builder.function)
    point = np.random.default_rng(seed).normal(size=4)
    for n in (0, 3):
        expected = np.array([random_program(Twin(), seed, point + 1e-30j * step, n) for step in np.eye(4)])
        gradient = np.zeros(4)
        assert_allclose(program(point, gradient, n), expected[0].real, rtol=1e-10, atol=1e-13)
        assert_allclose(gradient, expected.imag * 1e30, rtol=1e-9, atol=1e-12)
