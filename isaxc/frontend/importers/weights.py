"""What model counters add to a CNF: the weights of literals, and a projection."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction

import numpy as np

from isaxc.diagnostics import ModelError, Source, Span
from isaxc.frontend.importers.cnf import Clauses
from isaxc.model.objects import Floats

WEIGHT_LINE = re.compile(
    r"^[ \t]*+(?:c[ \t]+p[ \t]+weight\b(?P<literal>.*)|c[ \t]+weights[ \t](?P<all>[ \t]*+[-+.]*\d.*)"
    r"|w[ \t](?P<cachet>.*))",
    re.MULTILINE | re.IGNORECASE,
)
PROJECTION_LINE = re.compile(
    r"^[ \t]*+(c[ \t]+p[ \t]+show\b|c[ \t]+ind(?=[ \t]+\d+(?:\s|$)))(.*)", re.MULTILINE | re.IGNORECASE
)
MOST_BRANCHES = 200  # for one variable; a gate needs about two for each of its clauses


def log_weights(source: Source, size: int) -> Floats | None:
    """[variable, false or true], or None if the file gives no weights."""
    given: dict[int, tuple[Fraction, Span]] = {}
    unlisted = 0.0
    for line in WEIGHT_LINE.finditer(source.text):
        form, span = str(line.lastgroup), Span(source, *line.span())
        if form == "cachet":
            unlisted = math.log(0.5)
        for literal, weight in _entries(form, line[form].split(), size, span):
            if given.setdefault(literal, (weight, span))[0] != weight:
                raise ModelError(f"line {given[literal][1].line} gives {literal} another weight", span, "keep one")
    if not given:
        return None
    logs = np.full((size, 2), unlisted)
    for literal, (weight, span) in given.items():
        if -literal not in given and weight >= 1:
            hint = "give both; a weight that is left out is 1 - w, which needs w below 1"
            raise ModelError(f"the literal {literal} has a weight, but {-literal} has none", span, hint)
        opposite = given[-literal][0] if -literal in given else 1 - weight
        if not (weight or opposite):
            raise ModelError(f"both {literal} and {-literal} weigh 0", span, "so does every assignment")
        logs[abs(literal) - 1] = [_log(opposite), _log(weight)][:: 1 if literal > 0 else -1]
    return logs


def literal_in(word: str, size: int, span: Span) -> int:
    if not (re.fullmatch(r"[-+]?[0-9]{1,18}", word) and 0 < abs(int(word)) <= size):
        raise ModelError(f"there is no variable {word.lstrip('-')}", span, f"variables count from 1 to {size:,}")
    return int(word)


def _entries(form: str, words: list[str], size: int, span: Span) -> Iterator[tuple[int, Fraction]]:
    if form == "all":
        if len(words) != 2 * size:
            hint = "list the weights of 1, -1, 2, -2 and so on"
            raise ModelError(f"`c weights` needs {2 * size:,} numbers, but has {len(words):,}", span, hint)
        for place, word in enumerate(words):
            yield (place // 2 + 1) * (-1) ** place, _weight(word, span)
    elif form == "literal":
        if len(words) < 2 or words[2:] not in ([], ["0"]):
            raise ModelError("this line is not `c p weight LITERAL WEIGHT 0`", span, "give one real weight")
        yield literal_in(words[0], size, span), _weight(words[1], span)
    else:
        is_neutral = len(words) == 2 and re.fullmatch(r"-1(\.0*)?", words[1])
        if len(words) != 2 or words[0].startswith("-") or not (is_neutral or _weight(words[1], span) <= 1):
            hint = "to weigh each literal by itself, write `c p weight LITERAL WEIGHT 0`"
            raise ModelError("this line is not Cachet's `w VARIABLE PROBABILITY`", span, hint)
        variable, weight = literal_in(words[0], size, span), Fraction(1) if is_neutral else _weight(words[1], span)
        yield from ((variable, weight), (-variable, weight if is_neutral else 1 - weight))


def _weight(word: str, span: Span) -> Fraction:
    """Exact, so that 1 - w loses no digits and 1e-400 is not 0."""
    with suppress(ValueError, ZeroDivisionError):
        if re.fullmatch(r"[-+./0-9]+([eE][-+]?[0-9]{1,4})?", word):
            if (weight := Fraction(word)) < 0:
                raise ModelError(f"the weight {word} is negative", span, "a distribution needs weights of at least 0")
            return weight
    raise ModelError(f"`{word}` is not a weight", span, "write a number such as 0.25, 2.5e-1 or 1/4")


def _log(weight: Fraction) -> float:
    return math.log(weight.numerator) - math.log(weight.denominator) if weight else -math.inf


def check_projection(source: Source, size: int, clauses: Clauses, parities: Clauses, logs: Floats | None) -> None:
    """A count projected onto some variables is the plain count where those determine all the others."""
    lines = list(PROJECTION_LINE.finditer(source.text))
    if not lines:
        return
    hidden = set(range(1, size + 1))
    for line in lines:
        span = Span(source, *line.span())
        hidden -= {abs(literal_in(word, size, span)) for word in line[2].split() if word != "0"}
    span, name = Span(source, *lines[0].span()), " ".join(lines[0][1].split())
    if logs is not None and (weighted := [variable for variable in hidden if logs[variable - 1].any()]):
        hint = "counters differ on whether it counts: list the variable, or give both its literals the weight 1"
        raise ModelError(f"variable {min(weighted)} has a weight, but `{name}` leaves it out", span, hint)
    if hidden and (free := _undetermined(hidden, clauses, parities)):
        raise ModelError(
            f"`{name}` asks for a projected count, which is refused: the variables that it lists "
            f"were not found to determine variable {min(free)}",
            span,
            f"use a projected model counter, or delete the `{name}` lines to count whole assignments",
        )


def _undetermined(hidden: set[int], clauses: Clauses, parities: Clauses) -> set[int]:
    """A variable is determined if its clauses over known variables never allow both of its values."""
    rows = [set(row) for row in _rows(clauses)]
    rows += [{variable for variable, times in Counter(map(abs, row)).items() if times % 2} for row in _rows(parities)]
    unknown = [hidden.intersection(map(abs, row)) for row in rows]
    rows_of, rests = defaultdict(list), defaultdict[int, list[set[int]]](list)
    for number, variables in enumerate(unknown):
        for variable in variables:
            rows_of[variable].append(number)
    ready = [number for number, variables in enumerate(unknown) if len(variables) == 1]
    while ready:
        touched = set()
        for number in ready:
            for variable in unknown[number]:
                row, is_parity = rows[number], number >= clauses.count
                if not {variable, -variable} <= row:
                    rests[variable].append(set() if is_parity else row - {variable, -variable})
                    touched.add(variable)
        ready = []
        for variable in touched:
            if _is_unsatisfiable(rests[variable]):
                hidden.remove(variable)
                for number in rows_of[variable]:
                    unknown[number].remove(variable)
                    if len(unknown[number]) == 1:
                        ready.append(number)
    return hidden


def _rows(clauses: Clauses) -> list[list[int]]:
    starts, literals = np.searchsorted(clauses.owners, np.arange(clauses.count + 1)).tolist(), clauses.literals.tolist()
    return [literals[starts[k] : starts[k + 1]] for k in range(clauses.count)]


def _is_unsatisfiable(clauses: list[set[int]]) -> bool:
    """By a short DPLL search. False also means that it gave up."""
    branches = [clauses]
    for _ in range(MOST_BRANCHES):
        if not branches or not (clauses := branches.pop()):
            return bool(clauses)
        if shortest := min(clauses, key=len):
            units = {literal for clause in clauses if len(clause) == 1 for literal in clause}
            for true in [units] if units else [{min(shortest)}, {-min(shortest)}]:
                if true.isdisjoint(false := {-literal for literal in true}):
                    branches.append([clause - false for clause in clauses if true.isdisjoint(clause)])
    return False
