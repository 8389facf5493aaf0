"""Turns LLVM assembly into object code, and object code into functions of this process."""

import functools
import os
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import llvmlite.binding as llvm

from sumrule.compiler.llvm import cache
from sumrule.compiler.llvm.target import Target

ENTRY = "entry"
_REMEMBERED = 16  # Code holds no data, so models that differ only in theirs share one loaded copy.
LOCK = threading.RLock()  # Held while LLVM works. A fork waits for it, or the child would find it held for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


def _has_jitlink(target: Target) -> bool:
    """JITLink lays an object out in one piece. The older linker's sections may land too far apart for short offsets."""
    return "windows" not in target.triple


def _triple(target: Target) -> str:
    """On Windows the older linker gets ELF, as llvmlite gives it, and the large code model."""
    return target.triple if _has_jitlink(target) else f"{target.triple}-elf"


@functools.cache
def _initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


@functools.cache
def _machine(target: Target) -> Any:
    _initialize()
    relocation, size = ("pic", "small") if _has_jitlink(target) else ("static", "large")
    return llvm.Target.from_triple(_triple(target)).create_target_machine(
        target.cpu, target.features, opt=1, reloc=relocation, codemodel=size
    )


def object_code(assembly: str, target: Target) -> bytes:
    """The builder has already hoisted and shared, so few passes remain worth their time."""
    with LOCK, llvm.create_context() as context, llvm.parse_assembly(assembly, context) as module:
        machine = _machine(replace(target, width=1))
        module.triple, module.data_layout = _triple(target), str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
        return bytes(machine.emit_object(module))


def link(assembly: str, target: Target, imports: Mapping[str, int]) -> Any:
    """Compile, or fetch from the cache, and load. The result maps ENTRY to its address, and owns the code."""
    return _linked(assembly, target, tuple(imports.items()))


@functools.lru_cache(_REMEMBERED)
def _linked(assembly: str, target: Target, imports: tuple[tuple[str, int], ...]) -> Any:
    code = cache.fetch(f"{llvm.llvm_version_info} {target}\n{assembly}", lambda: object_code(assembly, target))
    with LOCK:
        _initialize()
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY)
        for name, address in imports:
            library.import_symbol(name, address)
        # A session never forgets a library, so each has its own, which the result keeps alive and takes with it.
        return library.link(llvm.create_lljit_compiler(use_jit_link=_has_jitlink(target)), "sumrule")
