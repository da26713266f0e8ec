"""One quick pass over a model's text, for what would take the parser far longer than the job."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from isaxc import limits
from isaxc.diagnostics import Source, Span
from isaxc.frontend.syntax import tree as ast
from isaxc.frontend.syntax.errors import STATEMENT_FORMS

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


@dataclass(frozen=True)
class Skimmed:
    source: Source
    text: str  # with the long plain lists emptied
    lists: dict[int, ast.PlainList]  # by where they start


def skimmed(source: Source, reserved: Collection[str]) -> Skimmed:
    """It also refuses a statement of too many operators or states."""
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
