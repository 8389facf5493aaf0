"""Turns LLVM assembly into object code, and object code into functions of this process."""

import functools
import itertools
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import llvmlite.binding as llvm

from sumrule.compiler.llvm import cache
from sumrule.compiler.llvm.target import Target

ENTRY = "entry"
_libraries = itertools.count()
_lock = threading.RLock()


@functools.cache
def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=1, reloc="pic", codemodel="small"
    )


def object_code(assembly: str, target: Target) -> bytes:
    """The builder has already hoisted and shared, so few passes remain worth their time."""
    with _lock, llvm.create_context() as context, llvm.parse_assembly(assembly, context) as module:
        machine = _machine(replace(target, width=1))
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(1)))
        return bytes(machine.emit_object(module))


@functools.cache
def _session() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


def link(assembly: str, target: Target, imports: Mapping[str, int]) -> Any:
    """Compile, or fetch from the cache, and load. The result maps ENTRY to its address, and owns the code."""
    code = cache.fetch(f"{llvm.llvm_version_info} {target}\n{assembly}", lambda: object_code(assembly, target))
    with _lock:
        library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(ENTRY)
        for name, address in imports.items():
            library.import_symbol(name, address)
        return library.link(_session(), f"sumrule{next(_libraries)}")
