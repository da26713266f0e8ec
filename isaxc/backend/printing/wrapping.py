"""Long lines of emitted code, broken where a person would break them."""

import re

WIDTH = 120
TOKEN = re.compile(r""" "[^"]*" | [][(){}] | ,[ ] | [ ](?:\*\*|//|[-+*/%&|<>]|[=!<>]=)[ ] """, re.VERBOSE)
WEAKEST_FIRST = ({","}, {"==", "!=", "<", "<=", ">", ">="}, {"|"}, {"&"}, {"+", "-"}, {"*", "/", "//", "%"})
STATEMENT = re.compile(r"( *(?:(?:return|[^ ]+ [+&]?=|\"[^\"]*\":) |(?=\w+\.append)))(.*?)(,?)")


def wrap(line: str) -> list[str]:
    parts = STATEMENT.fullmatch(line)
    if len(line) <= WIDTH or not parts:
        return [line]
    start, expression, end = parts.groups()
    indent = " " * (len(line) - len(line.lstrip()))
    if _pieces(expression) == [expression] and _widest_brackets(expression):
        return _opened(indent, start.lstrip(), expression, end)
    return [f"{start}(", *_lines(indent + "    ", expression), f"{indent}){end}"]


def _lines(indent: str, text: str, end: str = "") -> list[str]:
    if len(indent) + len(text) + len(end) <= WIDTH:
        return [indent + text + end]
    if len(pieces := _pieces(text)) > 1:
        listing = pieces[0].endswith(",")
        ends = [","] * len(pieces) if listing else [""] * (len(pieces) - 1) + [end]
        return [
            line for piece, own in zip(pieces, ends, strict=True) for line in _lines(indent, piece.rstrip(","), own)
        ]
    return _opened(indent, "", text, end) if _widest_brackets(text) else [indent + text + end]


def _opened(indent: str, start: str, text: str, end: str) -> list[str]:
    first, last = _widest_brackets(text) or (0, 0)
    inside = _lines(indent + "    ", text[first + 1 : last])
    return [indent + start + text[: first + 1], *inside, indent + text[last:] + end]


def _outermost(text: str) -> list[re.Match[str]]:
    found, depth = [], 0
    for token in TOKEN.finditer(text):
        depth -= token[0] in ")]}"
        if depth == 0:
            found.append(token)
        depth += token[0] in "([{"
    return found


def _pieces(text: str) -> list[str]:
    """The text cut after its commas or, if it has none, before its weakest operators."""
    tokens = _outermost(text)
    for operators in WEAKEST_FIRST:
        cuts = [
            t.end() if "," in operators else t.start() for t in tokens if t[0].strip() in operators and t.start() > 2
        ]
        if cuts:
            return [text[a:b].strip() for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    return [text]


def _widest_brackets(text: str) -> tuple[int, int] | None:
    """The widest pair of outermost brackets that holds anything."""
    brackets = [token.start() for token in _outermost(text) if token[0] in "([{}])"]
    pairs = [(a, b) for a, b in zip(brackets[::2], brackets[1::2], strict=False) if b > a + 1]
    return max(pairs, key=lambda pair: pair[1] - pair[0], default=None)
