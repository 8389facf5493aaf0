"""The disk cache saves work when it can, and no fault in it changes a result."""

import dataclasses
import errno
import os
import subprocess
import sys

import numpy as np
import pytest

from sumrule.compiler import graph
from sumrule.compiler.llvm import cache, jit, target
from sumrule.compiler.llvm.target import lane_width
from sumrule.compiler.native import compile_density
from sumrule.frontend.stan.syntax import parser

posix = pytest.mark.skipif(os.name != "posix", reason="needs owners and permissions")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SUMRULE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """A function that builds and checks one density, and tells whether LLVM had to run."""
    calls, object_code = [], jit.object_code
    monkeypatch.setattr(jit, "object_code", lambda *args: calls.append(args) or object_code(*args))

    def build():
        calls.clear()
        jit._linked.cache_clear()  # As in a new process.
        q = graph.variable("q", (20,))
        value, gradient = compile_density(q, graph.grand_total([q * q]))(np.full(20, 3.0))
        assert (value, gradient.tolist()) == (180, [6] * 20)
        return bool(calls)

    return build


def test_code_is_compiled_once_for_each_target(compiles):
    assert [compiles(), compiles()] == [True, False]
    with lane_width(1):
        assert [compiles(), compiles()] == [True, False]


DAMAGE = {
    "empty": lambda content: b"",
    "cut in the checksum": lambda content: content[:10],
    "cut in the code": lambda content: content[:-100],
    "one bit": lambda content: content[:200] + bytes([content[200] ^ 1]) + content[201:],
    "zeros": lambda content: bytes(len(content)),
    "longer": lambda content: content + b"\0",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_replaced(compiles, folder, damage):
    compiles()
    (file,) = folder.iterdir()
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_sound_file_under_another_name_is_not_used(folder):
    cache.fetch("first", lambda: b"1")
    (first,) = folder.iterdir()
    cache.fetch("second", lambda: b"2")
    first.replace(next(file for file in folder.iterdir() if file != first))
    assert cache.fetch("second", lambda: b"again") == b"again"


def test_a_folder_that_cannot_be_made(compiles, folder):
    folder.write_text("a file is in the way")
    assert [compiles(), compiles()] == [True, True]


@pytest.mark.parametrize(("step", "fault"), [("open", errno.EROFS), ("replace", errno.ENOSPC)])
def test_a_folder_that_takes_no_writes_still_serves(compiles, folder, monkeypatch, step, fault):
    def refuse(*_):  # Permissions would not stop a test that runs as root.
        raise OSError(fault, os.strerror(fault))

    compiles()
    before = list(folder.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(os, step, refuse)
        assert not compiles()
        assert cache.fetch("new", lambda: b"made") == b"made"
    assert list(folder.iterdir()) == before


@posix
def test_the_cache_is_private(compiles, folder, monkeypatch):
    compiles()
    (file,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    file.chmod(0o666)
    assert [compiles(), compiles()] == [True, False]
    monkeypatch.setattr(os, "geteuid", lambda: file.stat().st_uid + 1)
    assert compiles()


def test_old_files_are_pruned_and_strangers_kept(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 5)
    folder.mkdir()
    (folder / "main.o").touch()
    for count in range(300):
        cache.fetch(str(count), bytes)
    assert len(list(folder.iterdir())) < 100 and (folder / "main.o").exists()


def test_the_least_used_files_go_when_the_cache_is_too_large(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 10_000)
    cache.fetch("in use", lambda: b"kept")
    for count in range(30):
        for file in folder.iterdir():
            os.utime(file, (0, file.stat().st_mtime - 10))
        assert cache.fetch("in use", lambda: b"lost") == b"kept"
        cache.fetch(str(count), lambda: bytes(1000))
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 10_000


def test_code_for_another_processor_is_not_used(compiles, monkeypatch):
    compiles()
    other = dataclasses.replace(target.current_target(), cpu="", features="")
    monkeypatch.setattr(target, "_host", lambda: other)
    assert [compiles(), compiles()] == [True, False]


WRITER = """
import runpy, sys
cache = runpy.run_path(sys.argv[1])
print(flush=True), input()
for count in range(200):
    content = bytes([count]) * 50_000
    assert cache["fetch"](str(count), lambda: content) == content
"""


def test_two_processes_share_a_folder(folder):
    command = [sys.executable, "-c", WRITER, cache.__file__]
    writers = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) for _ in range(2)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:  # Both start together.
        writer.stdin.write(b"\n")
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers] == [0, 0]
    assert len(list(folder.iterdir())) == 200
    assert all(cache.fetch(str(count), bytes) == bytes([count]) * 50_000 for count in range(200))


def test_the_stan_parsers_tables_are_kept_in_the_same_way(folder):
    def parse_afresh():
        parser._parser.cache_clear()
        return parser.parse("parameters { real mu; }", "model.stan", []).parameters

    assert len(parse_afresh()) == 1
    (file,) = folder.iterdir()
    written = file.stat().st_ino
    assert len(parse_afresh()) == 1 and file.stat().st_ino == written
    file.write_bytes(file.read_bytes()[:1000])
    assert len(parse_afresh()) == 1 and file.stat().st_size > 1000
