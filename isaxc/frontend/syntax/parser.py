"""Text to syntax tree. Lark's trees and errors never leave this module and `patterns`."""

import re
from collections.abc import Callable, Collection
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, cast

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken

from isaxc import limits
from isaxc.cache import cache_folder
from isaxc.diagnostics import MOST_ERRORS, ModelError, Source, Span, combined
from isaxc.frontend.syntax import errors as syntax_errors
from isaxc.frontend.syntax import tree as ast
from isaxc.frontend.syntax.errors import STATEMENT_FORMS, Progress

# In the middle of a line, a keyword after an error is more often a misused name than a statement.
STATEMENT_START = re.compile(rf"^[ \t]*(?:{'|'.join(STATEMENT_FORMS)})\b(?!\s*[,}}=])", re.MULTILINE)
TALLEST_STACK = 8 * limits.NESTING  # the parser holds a few symbols for each level that is open
SHORTEST_PLAIN_LIST = 10_000  # characters; a shorter list keeps a place for each cell
GAP = r"\s*+(?:#.*+\s*+)*+"
COARSE_TOKEN = re.compile(
    rf"""#.*|"[^"\n]*"|'[^'\n]*'|\b(?P<keyword>{"|".join(STATEMENT_FORMS)})\b|->\s*(?P<state>\w+|"[^"\n]*")"""
    rf"|(?P<operator>[-+*/%]+(?!>)|\b(?:and|or)\b)|(?P<lead>(?<![=<>!])=|\(|\bover\b)"
)
OPENING = re.compile(rf"{GAP}(?=\[)")
ITEM = re.compile(
    rf"""{GAP}(?:(\[)|(?:([-+]?(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?)"""
    rf"""|([^\W\d]\w*+|"[^"\n]*+"|'[^'\n]*+')|(\])){GAP}(,|(?=\]))?)|"""
)

_parsing: ContextVar[Skimmed] = ContextVar("parsing")


@dataclass(frozen=True)
class Skimmed:
    source: Source
    text: str  # with the long plain lists emptied
    lists: dict[int, ast.PlainList]  # by where they start


def skimmed(source: Source, reserved: Collection[str]) -> Skimmed:
    """One quick pass for what would take the parser far longer. It also refuses too many operators or states."""
    text, lists = source.text, dict[int, ast.PlainList]()
    pieces, copied, at = [], 0, 0
    keyword, operators, states = "", 0, set[str]()
    while token := COARSE_TOKEN.search(text, at):
        at = token.end()
        if token["keyword"]:
            keyword, operators, states = token[0], 0, set()
        is_data = keyword in ("data", "learn")
        if (token["keyword"] or token["lead"]) and (opening := OPENING.match(text, at)):
            barred = reserved if is_data and token[0] == "=" else None
            if found := _plain_list(source, start := opening.end(), barred):
                lists[start] = found
                pieces += [text[copied : start + 1], " " * (found.span.end - start - 2)]
                copied = at = found.span.end - 1
        elif token["state"]:
            states.add(token["state"])
            limits.require_within(len(states), limits.AUTOMATON_STATES, "automaton states", Span(source, *token.span()))
        elif token["operator"] and not is_data and (operators := operators + 1) > limits.EXPRESSION_PARTS:
            hint = "keep the numbers in a data file, and write the sum with a `for` clause"
            span = Span(source, *token.span())
            limits.require_within(operators, limits.EXPRESSION_PARTS, "parts in one expression", span, hint)
    return Skimmed(source, "".join([*pieces, text[copied:]]), lists)


def _plain_list(source: Source, start: int, barred: Collection[str] | None) -> ast.PlainList | None:
    """The list that opens at `start`, if it is long and holds only numbers or, given words to bar, other words too."""
    open_lists: list[list[Any]] = [[]]
    words: dict[str, ast.Name | ast.String] = {}
    for item in ITEM.finditer(source.text, start):
        opens, number, word, closes, separator = item.groups()
        if number:
            open_lists[-1].append(float(number))
        elif word and barred is not None and word not in barred:
            open_lists[-1].append(words.get(word) or words.setdefault(word, _word(Span(source, *item.span(3)))))
        elif opens and len(open_lists) <= limits.AXES:
            open_lists.append([])
            continue
        elif closes:
            open_lists[-2].append(cells := open_lists[-1])
            del open_lists[-1]
            if len(open_lists) == 1:
                span = Span(source, start, item.end(4))
                return ast.PlainList(cells, span=span) if span.end - start >= SHORTEST_PLAIN_LIST else None
        else:
            break
        if separator is None:
            break
    return None


def _word(span: Span) -> ast.Name | ast.String:
    return ast.String(span.text[1:-1], span=span) if span.text[0] in "\"'" else ast.Name(span.text, span=span)


def grammar_text(name: str) -> str:
    package = Path(__file__).parents[2]
    # A wheel carries the grammar inside the package; a checkout keeps it beside the package.
    folder = package / "grammar" if (package / "grammar").is_dir() else package.parent / "grammar"
    return (folder / name).read_text(encoding="utf-8")


def parse(source: Source) -> tuple[ast.Statement, ...]:
    """The statements. After a syntax error it looks for more, from the next line that starts a statement."""
    hint = 'keep large arrays in files: `data w[n] = "w.npy"`'
    limits.require_within(len(source.text), limits.MODEL_CHARACTERS, "characters", Span(source, 0, 0), hint)
    skim = skimmed(source, set(_spellings().values()))
    errors: list[ModelError] = []
    start = 0
    while len(errors) < MOST_ERRORS:
        progress = Progress(start, start)
        try:
            statements = _parse_from(skim, start, progress)
        except ModelError as error:
            errors.append(error)
            if not (resumed := STATEMENT_START.search(skim.text, max(progress.end, start + 1))):
                break
            start = resumed.start()
        else:
            if not errors:
                return statements
            break
    raise combined(errors)


def parse_expression(source: Source) -> ast.Expr | None:
    """The text as one expression, or None if it is not one."""
    try:
        statements = _parse_from(Skimmed(source, source.text, {}), 0, Progress(), lead="let value =")
    except ModelError:
        return None
    match statements:
        case [ast.Let(value=value, clause=None)]:
            return value
    return None


@cache
def _parser() -> Lark:
    return parser_of("isx.lark", transformer=_Builder())


def parser_of(grammar: str, **options: Any) -> Lark:
    """Lark keeps its tables in the cache folder, and builds them again if they are stale or damaged."""
    kept = str(folder / f"{grammar}.tables") if (folder := cache_folder()) else False
    return Lark(grammar_text(grammar), parser="lalr", lexer="basic", cache=kept, **options)


def _parse_from(skim: Skimmed, start: int, progress: Progress, lead: str = "") -> tuple[ast.Statement, ...]:
    _parsing.set(skim)
    source, text = skim.source, skim.text
    parser: Any = _parser().parse_interactive(" " * start + text[start:])
    state = parser.parser_state
    for token in _parser().lex(lead) if lead else ():
        state.feed_token(token)
    try:
        for token in parser.lexer_thread.lex(state):
            span = Span(source, token.start_pos, token.end_pos)
            state.feed_token(token)
            progress.take(token, span)
            if len(state.state_stack) > TALLEST_STACK:
                raise limits.too_deep(span)
        statements = cast(tuple[ast.Statement, ...], parser.feed_eof())
    except UnexpectedCharacters as error:
        at = error.pos_in_stream or 0
        raise syntax_errors.unexpected_character(Span(source, at, at + 1), progress) from None
    except UnexpectedToken as error:
        accepted = _accepted_after(lead + " " + text[progress.start : progress.end])
        raise syntax_errors.unexpected_token(error.token.type, _place(error.token), accepted, progress) from None
    for statement in statements:
        _require_shallow(statement)
    return statements


def _accepted_after(text: str) -> set[str]:
    """What may follow. It parses anew, since a failed parser has already reduced as if the token fitted."""
    parser: Any = _parser().parse_interactive(text)
    parser.exhaust_lexer()
    return {_spellings().get(name, name) for name in parser.accepts()}


def terminals() -> dict[str, str]:
    """The pattern of each token, by its name. For a keyword or a sign, it is the escaped spelling."""
    return {each.name: each.pattern.to_regexp() for each in _parser().terminals}


@cache
def _spellings() -> dict[str, str]:
    """Of each keyword and sign, by the name of its terminal."""
    return {each.name: each.pattern.value for each in _parser().terminals if each.pattern.type == "str"}


def _require_shallow(statement: ast.Statement) -> None:
    # Each level takes a character at least, so most statements need no walk.
    level: list[ast.Node] = [statement] if len(statement.span.text) > limits.NESTING else []
    for _ in range(limits.NESTING + 1):
        if not (level := [child for node in level for child in ast.children(node)]):
            return
    raise limits.too_deep(level[0].span)


def _place(*parts: Any) -> Span:
    """The span from the first to the last of some tokens and nodes."""
    placed = [part for part in parts if isinstance(part, (Token, ast.Node))]
    first, last = placed[0], placed[-1]
    start = first.start_pos if isinstance(first, Token) else first.span.start
    end = last.end_pos if isinstance(last, Token) else last.span.end
    return Span(_parsing.get().source, start or 0, end or 0)


def _rule(node: Callable[..., ast.Node], *fields: int) -> Any:
    """A rule that builds `node` from the children at the given positions."""

    def build(children: list[Any]) -> ast.Node:
        picked = (children[k] for k in fields)
        return node(*(str(c) if isinstance(c, Token) else c for c in picked), span=_place(*children))

    return staticmethod(build)


def _list(items: tuple[ast.Expr, ...] | None, span: Span) -> ast.Node:
    return _parsing.get().lists.get(span.start) or ast.ListLiteral(items or (), span=span)


def _items(bracketed: ast.ListLiteral | None) -> tuple[ast.Expr, ...]:
    return bracketed.items if bracketed else ()


class _Builder(Transformer[Token, Any]):
    """Builds nodes as the parser reduces, so that nothing recurses. An absent option arrives as None."""

    start = items = moves = options = binders = staticmethod(tuple)
    string = _rule(lambda text, span: ast.String(text[1:-1], span=span), 0)
    group = _rule(replace, 1)
    unary = _rule(ast.Unary, 0, 1)
    conditional = _rule(ast.Conditional, 0, 1, 2)
    matches = _rule(ast.Matches, 0, 1)
    array = axes = _rule(_list, 1)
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
    diluted = _rule(ast.Coupling, 0, 1, 3, 5, 7)
    report = _rule(ast.Report, 1, 3, 4)
    run = _rule(ast.Run, 1, 3, 5)

    def name(self, tokens: list[Token]) -> ast.Name:
        return ast.Name(str(tokens[0]), span=_place(*tokens))

    def number(self, tokens: list[Token]) -> ast.Number:
        return ast.Number(float(tokens[0]), span=_place(*tokens))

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
        keyword, name, axes, _, type_name, periodic, _, value, _, prior = parts
        return ast.Data(str(keyword), name, _items(axes), type_name, periodic, value, prior, span=_place(*parts))

    def let(self, parts: list[Any]) -> ast.Let:
        _, name, axes, _, value, clause = parts
        return ast.Let(name, _items(axes), value, clause, span=_place(*parts))

    def two_valued(self, parts: list[Any]) -> ast.Variable:
        return self.variable([*parts[:3], None, None, *parts[3:]])

    def variable(self, parts: list[Any]) -> ast.Variable:
        keyword, name, axes, _, domain, periodic, _, coordinate = parts
        return ast.Variable(str(keyword), name, _items(axes), domain, periodic, coordinate, span=_place(*parts))

    def hyperedge(self, parts: list[Any]) -> ast.Hyperedge:
        keyword, coefficient, _, sites, clause = parts
        return ast.Hyperedge(str(keyword), coefficient, sites, clause, span=_place(keyword, *sites, clause))
