"""Every public name has an example, and every example in the package runs."""

import doctest
import functools
import importlib
import inspect
from pathlib import Path

import numpy as np
import pytest

import sumrule as sr

PACKAGE = Path(sr.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def public(owner):
    return {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}


def examples_of(module):
    """By name, so that a class comes before its methods. doctest alone may pass over a cached property."""
    find = functools.partial(doctest.DocTestFinder().find, extraglobs={"sr": sr, "np": np})
    tests = find(module)
    for kind in vars(module).values():
        if inspect.isclass(kind) and kind.__module__ == module.__name__:
            for name, member in vars(kind).items():
                if isinstance(member, functools.cached_property):
                    tests += find(member.func, f"{module.__name__}.{kind.__name__}.{name}")
    return sorted({test.name: test for test in tests}.values())


def test_every_public_name_has_an_example():
    named = {name: value for name, value in public(sr).items() if callable(value)}
    for kind in (sr.Posterior, sr.Marginal, sr.Model, sr.Estimate):
        named |= {f"{kind.__name__}.{name}": member for name, member in public(kind).items()}
    named |= {f"plot.{name}": getattr(sr.plot, name) for name in sr.plot.__all__}
    assert {"infer", "Normal", "load", "Posterior.predict", "Model.dim"} <= set(named)
    assert [name for name, value in named.items() if ">>> " not in (value.__doc__ or "")] == []


@pytest.mark.parametrize("name", MODULES)
def test_examples_give_what_they_show(name, tmp_path, monkeypatch):
    """``sr`` and ``np`` are given, and a method's example goes on from its class's, a function's from its module's."""
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(name)
    runner, failures, namespaces = doctest.DocTestRunner(verbose=False), [], {}
    for test in examples_of(module):
        test.globs |= namespaces.get(test.name.rpartition(".")[0], {})
        runner.run(test, out=failures.append, clear_globs=False)
        namespaces[test.name] = test.globs
    assert not failures, "\n".join(failures)
    assert runner.tries == inspect.getsource(module).count(">>> ")
