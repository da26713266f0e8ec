"""Text to syntax tree. Lark's trees and errors never leave this module and `patterns`."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, cast

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from isaxc.diagnostics import ModelError, Source, Span, suggestion
from isaxc.frontend import syntax as ast

STATEMENT_KEYWORDS = (
    "automaton", "bit", "chain", "data", "domain", "edge", "extern", "factor", "field", "learn", "let",
    "observe", "param", "potts", "report", "require", "run", "score", "spin", "var",
)  # fmt: skip
CHARACTER_HINTS = {
    "−–—": "type a plain minus, `-`",
    "“”„‘’": 'type a straight quote, `"`',
    "\"'": "this quote is not closed on its line",
    "×·∗": "multiply with `*`",
    "≤≥≠": "write `<=`, `>=` or `!=`",
    "^": "write a power with `**`",
    "&|!~": "write `and`, `or` or `not`",
    ";": "statements need no separator",
}

_source: ContextVar[Source] = ContextVar("source")


def grammar_text(name: str) -> str:
    package = Path(__file__).parent.parent
    # A wheel carries the grammar inside the package; a checkout keeps it beside the package.
    folder = package / "grammar" if (package / "grammar").is_dir() else package.parent / "grammar"
    return (folder / name).read_text(encoding="utf-8")


def parse(source: Source) -> tuple[ast.Statement, ...]:
    _source.set(source)
    try:
        return cast(tuple[ast.Statement, ...], _parser().parse(source.text))
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        hint = next((hint for chars, hint in CHARACTER_HINTS.items() if error.char in chars), None)
        raise ModelError(f"unexpected character `{error.char}`", Span(source, at, at + 1), hint) from None
    except UnexpectedToken as error:
        raise _unexpected(error.token, set(error.accepts or error.expected), source) from None


@cache
def _parser() -> Lark:
    return Lark(grammar_text("isx.lark"), parser="lalr", lexer="basic", transformer=_Builder())


def _unexpected(token: Token, accepted: set[str], source: Source) -> ModelError:
    span = _place(token)
    spelling = {terminal.name: f"`{terminal.pattern.value}`" for terminal in _parser().terminals}
    if "NUMBER" in accepted and "LPAR" in accepted:
        wanted = "an expression"
    elif "NAME" in accepted:
        wanted = "a name"
    elif "SCORE" in accepted:
        wanted = "a new statement"
    else:
        closers = accepted & {"RPAR", "RSQB", "RBRACE", "ON", "ELSE", "EQUAL", "IN"} - (
            {"IN"} if "PLUS" in accepted else set()
        )
        wanted = " or ".join(sorted(spelling[name] for name in closers or accepted))
    if token.type == "$END":
        return ModelError(f"the file ends where {wanted} should follow", span, "finish this statement")
    return ModelError(f"expected {wanted}, found `{token}`", span, _hint(token, accepted, source))


def _hint(token: Token, accepted: set[str], source: Source) -> str:
    starts_line = not source.text[: token.start_pos].rpartition("\n")[2].strip()
    if token.type == "NAME" and "SCORE" in accepted and starts_line:
        return (
            suggestion(token, STATEMENT_KEYWORDS) or "every statement starts with a keyword, such as `score`"
        )
    if token in STATEMENT_KEYWORDS and starts_line:
        return "the statement before this one is not finished"
    if token.type != "NAME" and re.fullmatch(r"[a-z]+", token) and "NAME" in accepted:
        return f'`{token}` is reserved: choose another name, or quote a label as "{token}"'
    if token == "=" and "PLUS" in accepted:
        return "compare with `==`"
    if token.type in ("NAME", "NUMBER", "LPAR") and "STAR" in accepted:
        return "an operator or a comma may be missing before this"
    if token == "[" and "PLUS" in accepted:
        return "write all subscripts in one pair of brackets, as in `J[i, j]`"
    if token == "," and "SCORE" in accepted:
        return "a statement declares one name, and decimals take a point"
    return "docs/language.md shows the form of each statement"


def _place(*parts: Any) -> Span:
    """The span from the first to the last of some tokens and nodes."""
    spans = [
        Span(_source.get(), part.start_pos or 0, part.end_pos or 0) if isinstance(part, Token) else part.span
        for part in parts
        if isinstance(part, Token | ast.Node)
    ]
    return spans[0].to(spans[-1])


def _rule(node: Callable[..., ast.Node], *fields: int) -> Any:
    """A rule that builds `node` from the children at the given positions."""

    def build(children: list[Any]) -> ast.Node:
        picked = (children[k] for k in fields)
        return node(*(str(c) if isinstance(c, Token) else c for c in picked), span=_place(*children))

    return staticmethod(build)


def _items(bracketed: ast.ListLiteral | None) -> tuple[ast.Expr, ...]:
    return bracketed.items if bracketed else ()


class _Builder(Transformer[Token, Any]):
    """Builds nodes as the parser reduces, so that nothing recurses. An absent option arrives as None."""

    start = items = moves = options = binders = staticmethod(tuple)
    name = _rule(ast.Name, 0)
    number = _rule(lambda text, span: ast.Number(float(text), span=span), 0)
    string = _rule(lambda text, span: ast.String(text[1:-1], span=span), 0)
    group = _rule(replace, 1)
    unary = _rule(ast.Unary, 0, 1)
    conditional = _rule(ast.Conditional, 0, 1, 2)
    matches = _rule(ast.Matches, 0, 1)
    array = axes = _rule(lambda items, span: ast.ListLiteral(items or (), span=span), 1)
    set = _rule(lambda items, span: ast.SetLiteral(items or (), span=span), 1)
    slice = _rule(ast.Slice, 0, 2)
    subscript = _rule(ast.Subscript, 0, 2)
    call = _rule(lambda name, items, span: ast.Call(name, items or (), None, span=span), 0, 2)
    reduction = _rule(lambda name, body, clause, span: ast.Call(name, (body,), clause, span=span), 0, 2, 3)
    binder = _rule(ast.Binder, 0, 1)
    option = _rule(ast.Option, 0, 2)
    move = _rule(ast.Move, 0, 1, 2)
    periodic = _rule(lambda axes, span: ast.Periodic(axes or (), span=span), 2)
    param = _rule(ast.Param, 1, 3)
    extern = _rule(ast.Extern, 1)
    domain = _rule(ast.Domain, 1, 3)
    automaton = _rule(ast.Automaton, 1, 3, 6)
    term = _rule(ast.Term, 0, 1, 2)
    observe = _rule(ast.Observe, 1, 3, 4)
    along = _rule(ast.Along, 0, 1, 3)
    coupling = _rule(ast.Coupling, 0, 1, 3, 5)
    report = _rule(ast.Report, 1, 3, 4)
    run = _rule(ast.Run, 1, 3, 5)

    def comparator(self, words: list[Token]) -> str:
        return " ".join(words)

    def compare(self, parts: list[Any]) -> ast.Compare:
        return ast.Compare(tuple(parts[::2]), tuple(parts[1::2]), span=_place(parts[0], parts[-1]))

    def operators(self, parts: list[Any]) -> ast.Operators:
        operators = tuple(map(str, parts[1::2]))
        return ast.Operators(tuple(parts[::2]), operators, span=_place(parts[0], parts[-1]))

    def clause(self, parts: list[Any]) -> ast.Clause:
        keyword, binders, _, condition = parts
        return ast.Clause(binders, condition, span=_place(keyword, *binders, condition))

    def data(self, parts: list[Any]) -> ast.Data:
        keyword, name, axes, _, type_name, _, value = parts
        return ast.Data(str(keyword), name, _items(axes), type_name, value, span=_place(*parts))

    def let(self, parts: list[Any]) -> ast.Let:
        _, name, axes, _, value, clause = parts
        return ast.Let(name, _items(axes), value, clause, span=_place(*parts))

    def two_valued(self, parts: list[Any]) -> ast.Variable:
        return self.variable([*parts[:3], None, None, parts[3]])

    def variable(self, parts: list[Any]) -> ast.Variable:
        keyword, name, axes, _, domain, periodic = parts
        return ast.Variable(str(keyword), name, _items(axes), domain, periodic, span=_place(*parts))

    def hyperedge(self, parts: list[Any]) -> ast.Hyperedge:
        keyword, coefficient, _, sites, clause = parts
        return ast.Hyperedge(str(keyword), coefficient, sites, clause, span=_place(keyword, *sites, clause))
