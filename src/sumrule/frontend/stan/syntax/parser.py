"""Parses a Stan program with Lark's LALR parser."""

import io
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sumrule.compiler.llvm.cache import fetch
from sumrule.errors import ModelError, Span
from sumrule.frontend.stan.syntax.builder import ProgramBuilder
from sumrule.frontend.stan.syntax.lexer import TERMINAL_OF, Lexer, Token
from sumrule.frontend.stan.syntax.mistakes import syntax_error
from sumrule.frontend.stan.tree import Program

if TYPE_CHECKING:
    from lark import Lark


def parse(code: str, file: str, include_paths: Sequence[Path]) -> Program:
    """The bare tree of a program."""
    from lark import UnexpectedToken

    lexer = Lexer(_terminals(), include_paths)
    tokens = list(lexer.tokens(code, file))
    tokens.append(Token("$END", "", tokens[-1].span if tokens else Span(file, 1, text="")))
    parser: Any = _parser().parse_interactive("")  # Typed for Lark's own tokens, though it reads only `type`.
    for count, token in enumerate(tokens):
        try:
            program: Program = parser.feed_token(token)
        except UnexpectedToken:
            raise _explain(tokens[:count], token) from None
    program.source = lexer.source
    return program


def _explain(read: list[Token], found: Token) -> ModelError:
    # The failed parser has already reduced what it had read, so it no longer knows all that could have followed.
    parser: Any = _parser().parse_interactive("")
    parser.parser_state.parse_conf.callbacks = {}
    for token in read:
        parser.feed_token(token)
    accepted = parser.accepts()
    terminals = {**_terminals(), "name": "NAME", "1": "INTEGER"}
    return syntax_error(read, found, lambda word: terminals[word] in accepted)


@cache
def _terminals() -> dict[str, str]:
    return {terminal.pattern.value: terminal.name for terminal in _parser().terminals} | TERMINAL_OF


@cache
def _parser() -> "Lark":
    import lark

    grammar = Path(__file__).with_name("stan.lark").read_text(encoding="utf-8")

    def tables() -> bytes:
        file = io.BytesIO()
        lark.Lark(grammar, parser="lalr", lexer="basic", transformer=ProgramBuilder()).save(file)
        return file.getvalue()

    # The tables are a pickle, which names the builder's class. Lark's own cache would load one that anybody wrote.
    description = f"{lark.__version__} {sys.version} {ProgramBuilder}\n{grammar}"
    return lark.Lark.load(io.BytesIO(fetch(description, tables)))
