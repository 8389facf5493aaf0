"""Explains a syntax error, and guesses the fix."""

from collections.abc import Callable, Collection, Sequence

from sumrule.errors import ModelError, Span, did_you_mean
from sumrule.frontend.stan.syntax.lexer import TERMINAL_OF, Token
from sumrule.frontend.stan.types import DECLARED_TYPES

_CLOSER = {"(": ")", "[": "]", "{": "}"}
_BLOCK_WORDS = ["functions", *(word for word, terminal in TERMINAL_OF.items() if terminal == "BLOCK")]
_STATEMENT_WORDS = [*DECLARED_TYPES, "array", "tuple", "return", "else", "void"]
_FOREIGN_WORDS = {"double": "real", "float": "real", "integer": "int", "bool": "int", "elif": "else if"}


def syntax_error(read: Sequence[Token], found: Token, accepts: Callable[[str], bool]) -> ModelError:
    """The error for ``found`` after the tokens ``read``. ``accepts`` says whether a word could have come there."""
    unclosed = _unclosed(read)
    if found.type == "$END" and unclosed:
        opener = unclosed[-1]
        return ModelError(
            f"The program ends before this '{opener.text}' is closed.", opener.span, f"Add '{_CLOSER[opener.text]}'."
        )
    message = "The program ends too soon." if found.type == "$END" else f"Unexpected '{found.text}'."
    if not unclosed:
        return ModelError(message, found.span, _outside_blocks(found, accepts))
    last = read[-1]
    if accepts(";") and (found.span.line > last.span.line or found.text == "}") and last.text not in ";{}":
        return ModelError("A ';' is missing here.", last.span._replace(column=last.span.column + len(last.text)))
    start = next((i + 1 for i in reversed(range(len(read))) if read[i].text in ";{}"), 0)
    first = read[start] if start < len(read) else found
    declares = last is first or (found.type == "NAME" and last.text in "]>")
    if first.type == "NAME" and declares and _nearest(first.text, _STATEMENT_WORDS):
        return unknown_type(first.text, first.span)
    if found.type == "NAME" and len(unclosed) == 1 and (hint := _nearest(found.text, DECLARED_TYPES)):
        return ModelError(message, found.span, hint)
    return ModelError(message, found.span, _within_block(read, found, unclosed, accepts))


def unknown_type(word: str, span: Span) -> ModelError:
    return ModelError(f"'{word}' is not a type or a keyword.", span, _nearest(word, _STATEMENT_WORDS))


def _unclosed(read: Sequence[Token]) -> list[Token]:
    openers = []
    for token in read:
        if token.text in _CLOSER:
            openers.append(token)
        elif token.text in _CLOSER.values():
            openers.pop()
    return openers


def _nearest(word: str, known: Collection[str]) -> str | None:
    return f"Stan calls it '{_FOREIGN_WORDS[word]}'." if word in _FOREIGN_WORDS else did_you_mean(word, known)


def _outside_blocks(found: Token, accepts: Callable[[str], bool]) -> str:
    if found.text == "functions":
        return "The 'functions' block comes first, and only once."
    if found.text == "}":
        return "There is no '{' for it to close."
    if hint := did_you_mean(found.text, set(_BLOCK_WORDS) - {found.text}):
        return hint
    return "Expected '{'." if accepts("{") else "Expected a block, such as 'data { ... }' or 'model { ... }'."


def _within_block(
    read: Sequence[Token], found: Token, unclosed: Sequence[Token], accepts: Callable[[str], bool]
) -> str | None:
    last, opener = read[-1], unclosed[-1]
    if found.type == "BLOCK" and last.text in ";{}":
        return f"A block cannot start here: the '{{' of line {opener.span.line} is still open."
    if found.text.isidentifier() and found.type != "NAME" and accepts("name") and last.text not in ";{}":
        return f"'{found.text}' is a reserved word, and cannot be a name."
    if read[0].text == "functions" and unclosed[0] is read[1] and all(token.text != "{" for token in unclosed[1:]):
        if found.text == "<" or last.text == "[":
            return "The types of a function's arguments and result have no sizes or bounds, as in 'array[] vector'."
    elif found.text == "=" and opener.text == "(":
        return "To compare, write '=='. Arguments are given by position, without names."
    if found.text in ";)]}" and found.text != _CLOSER[opener.text] != "}" and accepts(_CLOSER[opener.text]):
        return f"The '{opener.text}' of line {opener.span.line} needs its '{_CLOSER[opener.text]}' first."
    if accepts("1"):
        return "Expected a statement." if accepts("if") else "Expected an expression."
    choices = [f"'{word}'" for word in (";", ",", ")", "]", "in") if accepts(word)]
    choices = choices or [f"'{word}'" for word in ("(", "[", "{", "=", ">", ":") if accepts(word)]
    choices += [kind for word, kind in (("name", "a name"), ("real", "a type"), ("*", "an operator")) if accepts(word)]
    return f"Expected {' or '.join(choices)}." if choices else None
