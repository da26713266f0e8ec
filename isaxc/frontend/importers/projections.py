"""A count projected onto some variables is the plain count where those determine all the others."""

import re
from collections import Counter, defaultdict

import numpy as np

from isaxc.diagnostics import ModelError, Source, Span
from isaxc.frontend.importers.cnf import Clauses
from isaxc.frontend.importers.weights import literal_in
from isaxc.model.objects import Floats

PROJECTION_LINE = re.compile(
    r"^[ \t]*+(c[ \t]+p[ \t]+show\b|c[ \t]+ind(?=[ \t]+\d+(?:\s|$)))(.*)", re.MULTILINE | re.IGNORECASE
)
MOST_BRANCHES = 200  # for one variable; a gate needs about two for each of its clauses


def check_projection(source: Source, size: int, clauses: Clauses, parities: Clauses, logs: Floats | None) -> None:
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
