"""Checks a Stan program against the rules of the language, and gives its fully typed tree."""

import functools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from sumrule.errors import ModelError
from sumrule.frontend.stan.checker.declarations import check_declaration
from sumrule.frontend.stan.checker.functions import check_functions
from sumrule.frontend.stan.checker.scope import Scope
from sumrule.frontend.stan.checker.statements import check_body, check_statement
from sumrule.frontend.stan.syntax.parser import parse
from sumrule.frontend.stan.tree import Declaration, Program, Statement


def check(code: str, file: str = "<stan>", include_paths: Iterable[str | os.PathLike[str]] = ()) -> Program:
    """Parse and check ``code``, or raise a ``ModelError`` for its first mistake.

    ``#include`` looks in ``include_paths``, then beside ``file``, then beside the file that holds it.
    """
    checked = _checked.__wrapped__ if "#include" in code else _checked  # An included file may have changed.
    return checked(code, file, tuple(map(Path, include_paths)))


@functools.lru_cache(32)
def _checked(code: str, file: str, include_paths: tuple[Path, ...]) -> Program:
    written = parse(code, file, [*include_paths, Path(file).parent])
    scope = Scope()
    return Program(
        check_functions(written.functions, scope),
        _declarations("data", written.data, scope),
        _statements("transformed data", written.transformed_data, scope),
        _declarations("parameters", written.parameters, scope),
        _statements("transformed parameters", written.transformed_parameters, scope),
        _model(written.model, scope),
        _statements("generated quantities", written.generated_quantities, scope),
        written.source,
    )


def _declarations(block: str, body: Sequence[Statement], scope: Scope) -> list[Declaration]:
    scope.block = block
    checked = []
    for node in body:
        if not isinstance(node, Declaration):
            raise ModelError(
                f"The {block} block holds only declarations.",
                node.span,
                f"Move this to transformed {block} or to the model block.",
            )
        checked.append(check_declaration(node, scope, outer=True))
    return checked


def _statements(block: str, body: Sequence[Statement], scope: Scope) -> list[Statement]:
    scope.block = block
    return [
        check_declaration(node, scope, outer=True) if isinstance(node, Declaration) else check_statement(node, scope)
        for node in body
    ]


def _model(body: Sequence[Statement], scope: Scope) -> list[Statement]:
    scope.block = "model"
    return check_body(body, scope)
