"""A SAT solver by conflict-driven clause learning, after Eén and Sörensson's MiniSat (2003).

A literal is twice its variable plus the value that it asks for. All assumptions share decision level 1, so a conflict
at that level gives a *core*: assumptions that cannot all hold.
"""

from isaxc.kernels.native.chain import Floats, Ints, structure_at
from isaxc.kernels.native.compiling import inlined, native

SAT_PAUSED = 0  # what a call returns
SAT_SATISFIED = 1
SAT_CORE = 2
SAT_FULL = 3
CLAUSE_GLUE = 1  # a clause is its length, these words, and then its literals
CLAUSE_USED = 2
CLAUSE_NEXT = 3  # for each of its first two literals, the next clause that watches it, or 0
CLAUSE_HEAD = 5
KEPT_GLUE = 3  # a learnt clause with at most so many levels is never dropped
RESTART_CONFLICTS = 100


class SatState:
    variable_count: int
    loaded_count: int
    incoming: Ints  # clauses to add, each ended by -1
    incoming_end: int
    assumptions: Ints
    assumption_count: int
    assumed: int
    budget: int  # of conflicts
    is_refuted: int
    arena: Ints  # the clauses
    arena_end: int
    arena_size: int
    watches: Ints  # by literal, as `truths` is
    truths: Ints  # 1, -1, or 0 if unassigned
    phases: Ints  # each variable's last value
    levels: Ints
    reasons: Ints
    seen: Ints
    level_marks: Ints
    trail: Ints
    trail_end: int
    propagated: int
    level: int
    level_starts: Ints
    learnt: Ints  # a new clause, or the core
    learnt_end: int
    activities: Floats
    bump: float
    heap: Ints  # of variables by activity, from place 1
    heap_end: int
    heap_places: Ints
    conflicts: int
    next_reduction: int


sat_state_at = structure_at(SatState)


@native
def sift_up(sat: SatState, variable: int) -> None:
    place = sat.heap_places[variable]
    while place > 1 and sat.activities[sat.heap[place >> 1]] < sat.activities[variable]:
        sat.heap[place], sat.heap_places[sat.heap[place >> 1]] = sat.heap[place >> 1], place
        place >>= 1
    sat.heap[place], sat.heap_places[variable] = variable, place


@inlined
def enqueue_variable(sat: SatState, variable: int) -> None:
    if not sat.heap_places[variable]:
        sat.heap_end += 1
        sat.heap_places[variable] = sat.heap_end
        sift_up(sat, variable)


@inlined
def pop_most_active(sat: SatState) -> int:
    heap, activities = sat.heap, sat.activities
    top, last, place = heap[1], heap[sat.heap_end], 1
    sat.heap_end -= 1
    while 2 * place <= sat.heap_end:
        child = 2 * place
        child += child < sat.heap_end and activities[heap[child + 1]] > activities[heap[child]]
        if activities[heap[child]] <= activities[last]:
            break
        heap[place], sat.heap_places[heap[child]] = heap[child], place
        place = child
    heap[place], sat.heap_places[last] = last, place
    sat.heap_places[top] = 0
    return int(top)


@inlined
def assign_literal(sat: SatState, literal: int, reason: int) -> None:
    sat.truths[literal], sat.truths[literal ^ 1], sat.trail[sat.trail_end] = 1, -1, literal
    sat.phases[literal >> 1], sat.levels[literal >> 1], sat.reasons[literal >> 1] = literal & 1, sat.level, reason
    sat.trail_end += 1


@native
def backjump(sat: SatState, level: int) -> None:
    if sat.level > level:
        for place in range(sat.level_starts[level + 1], sat.trail_end):
            literal = sat.trail[place]
            sat.truths[literal] = sat.truths[literal ^ 1] = 0
            enqueue_variable(sat, literal >> 1)
        sat.level, sat.trail_end = level, sat.level_starts[level + 1]
        sat.propagated = sat.trail_end


@inlined
def watch_literal(sat: SatState, clause: int, side: int) -> None:
    literal = sat.arena[clause + CLAUSE_HEAD + side]
    sat.arena[clause + CLAUSE_NEXT + side], sat.watches[literal] = sat.watches[literal], clause


@native
def store_learnt(sat: SatState, glue: int) -> int:
    clause = sat.arena_end
    sat.arena[clause], sat.arena[clause + CLAUSE_GLUE], sat.arena[clause + CLAUSE_USED] = sat.learnt_end, glue, 1
    for k in range(sat.learnt_end):
        sat.arena[clause + CLAUSE_HEAD + k] = sat.learnt[k]
    sat.arena_end += CLAUSE_HEAD + sat.learnt_end
    for side in range(2):
        watch_literal(sat, clause, side)
    return clause


@native
def propagate_units(sat: SatState) -> int:
    """Returns a clause that is false, or 0."""
    arena, truths = sat.arena, sat.truths
    while sat.propagated < sat.trail_end:
        false, link = sat.trail[sat.propagated] ^ 1, 0  # `link` is the word that leads to the clause
        clause = sat.watches[false]
        sat.propagated += 1
        while clause:
            first = clause + CLAUSE_HEAD
            side = int(arena[first] != false)
            other, following, found = arena[first + 1 - side], arena[clause + CLAUSE_NEXT + side], 0
            for place in range(first + 2, first + arena[clause] * (truths[other] <= 0)):
                if truths[arena[place]] >= 0:
                    found = place
                    break
            if found:
                arena[first + side], arena[found] = arena[found], false
                watch_literal(sat, clause, side)
                if link:
                    arena[link] = following
                else:
                    sat.watches[false] = following
            elif truths[other] < 0:
                return int(clause)
            else:
                link = clause + CLAUSE_NEXT + side
                if truths[other] == 0:
                    assign_literal(sat, other, clause)
            clause = following
    return 0


@inlined
def is_implied(sat: SatState, variable: int) -> bool:
    """By the other literals of the learnt clause."""
    reason = sat.reasons[variable]
    for place in range(reason + CLAUSE_HEAD, reason + CLAUSE_HEAD + sat.arena[reason]):
        if not sat.seen[sat.arena[place] >> 1] and sat.levels[sat.arena[place] >> 1]:
            return False
    return bool(reason > 0)


@native
def learn_from(sat: SatState, conflict: int) -> None:
    """Resolves up to the first unique implication point, backjumps, and asserts that literal's opposite."""
    learnt, seen, clause, pending, at, end = sat.learnt, sat.seen, conflict, 0, sat.trail_end, 1
    while True:
        sat.arena[clause + CLAUSE_USED] = 1
        for place in range(clause + CLAUSE_HEAD, clause + CLAUSE_HEAD + sat.arena[clause]):
            variable = sat.arena[place] >> 1
            if not seen[variable] and sat.levels[variable] and sat.truths[sat.arena[place]] < 0:
                seen[variable], learnt[end] = 1, sat.arena[place]
                pending, end = pending + (sat.levels[variable] == sat.level), end + (sat.levels[variable] < sat.level)
                sat.activities[variable] += sat.bump
                if sat.heap_places[variable]:
                    sift_up(sat, variable)
        at -= 1
        while not seen[sat.trail[at] >> 1]:
            at -= 1
        seen[sat.trail[at] >> 1], clause, pending = 0, sat.reasons[sat.trail[at] >> 1], pending - 1
        if not pending:
            break
    learnt[0], sat.learnt_end, glue, level = sat.trail[at] ^ 1, 1, 1, 0
    for k in range(1, end):
        literal = learnt[k]
        if not is_implied(sat, literal >> 1):
            own = sat.levels[literal >> 1]
            glue, sat.level_marks[own] = glue + (sat.level_marks[own] != sat.conflicts), sat.conflicts
            learnt[k], learnt[sat.learnt_end] = learnt[sat.learnt_end], literal
            if own > level:  # the second watch must be the last literal to be unassigned
                level, learnt[sat.learnt_end], learnt[1] = own, learnt[1], literal
            sat.learnt_end += 1
    for k in range(1, end):
        seen[learnt[k] >> 1] = 0
    backjump(sat, level)
    assign_literal(sat, learnt[0], store_learnt(sat, glue) if level else 0)


@inlined
def trace_core(sat: SatState, conflict: int) -> None:
    """Adds to `learnt` the assumptions behind a false clause, and behind any variable that is marked as seen."""
    clause = conflict
    for at in range(sat.trail_end - 1, sat.level_starts[1] - 1, -1):
        for place in range(clause + CLAUSE_HEAD, clause + CLAUSE_HEAD + sat.arena[clause]):
            if sat.levels[sat.arena[place] >> 1] and sat.truths[sat.arena[place]] < 0:
                sat.seen[sat.arena[place] >> 1] = 1
        variable, clause = sat.trail[at] >> 1, 0
        if sat.seen[variable]:
            sat.seen[variable], clause = 0, sat.reasons[variable]
            sat.learnt[sat.learnt_end] = sat.trail[at]
            sat.learnt_end += clause == 0


@inlined
def drop_idle_clauses(sat: SatState) -> None:
    """At level 0, where no reason is needed."""
    arena, clause, end = sat.arena, CLAUSE_HEAD, sat.arena_end
    for literal in range(2 * sat.variable_count):
        sat.watches[literal] = 0
    sat.arena_end = CLAUSE_HEAD
    while clause < end:
        sat.learnt_end = size = arena[clause]
        if arena[clause + CLAUSE_GLUE] <= KEPT_GLUE or arena[clause + CLAUSE_USED]:
            for k in range(size):
                sat.learnt[k] = arena[clause + CLAUSE_HEAD + k]
            arena[store_learnt(sat, arena[clause + CLAUSE_GLUE]) + CLAUSE_USED] = 0
        clause += CLAUSE_HEAD + size


@native
def load_clauses(sat: SatState) -> None:
    """At level 0. False and repeated literals are left out, and so are clauses that hold already."""
    for variable in range(sat.loaded_count, sat.variable_count):
        enqueue_variable(sat, variable)
    sat.loaded_count, sat.learnt_end, holds = sat.variable_count, 0, False
    for place in range(sat.incoming_end):
        literal = sat.incoming[place]
        if literal >= 0:
            holds |= sat.truths[literal] > 0 or sat.seen[literal >> 1] == 2 - (literal & 1)
            if sat.truths[literal] == 0 and not sat.seen[literal >> 1]:
                sat.seen[literal >> 1], sat.learnt[sat.learnt_end] = 1 + (literal & 1), literal
                sat.learnt_end += 1
            continue
        for k in range(sat.learnt_end):
            sat.seen[sat.learnt[k] >> 1] = 0
        if not holds and sat.learnt_end > 1:
            store_learnt(sat, 0)
        elif not holds and sat.learnt_end:
            assign_literal(sat, sat.learnt[0], 0)
        elif not holds:
            sat.is_refuted = 1
        sat.learnt_end, holds = 0, False
    sat.incoming_end = 0


@native
def solve_clauses(sat: SatState) -> int:
    """Restarts follow Luby's sequence, by Knuth's reluctant doubling."""
    run, luby, until_restart, last = 1, 1, RESTART_CONFLICTS, sat.conflicts + sat.budget
    while not sat.is_refuted:
        conflict, sat.learnt_end = propagate_units(sat), 0
        if conflict and sat.level == 0:
            sat.is_refuted = 1
        elif conflict and sat.level == 1:
            trace_core(sat, conflict)
            return SAT_CORE
        elif conflict:
            if sat.arena_end + CLAUSE_HEAD + sat.variable_count > sat.arena_size:
                return SAT_FULL
            sat.conflicts, sat.bump, until_restart = sat.conflicts + 1, sat.bump / 0.95, until_restart - 1
            learn_from(sat, conflict)
            if sat.bump > 1e100:
                for variable in range(sat.variable_count):
                    sat.activities[variable] *= 1e-100
                sat.bump *= 1e-100
        elif sat.conflicts >= last:
            return SAT_PAUSED
        elif sat.conflicts >= sat.next_reduction:
            backjump(sat, 0)
            drop_idle_clauses(sat)
            sat.next_reduction = sat.conflicts + 1000 + int(10 * sat.conflicts**0.5)
        elif until_restart <= 0:
            run, luby = (run + 1, 1) if run & -run == luby else (run, 2 * luby)
            until_restart = luby * RESTART_CONFLICTS
            backjump(sat, 1)
        elif sat.level == 0:
            sat.level, sat.level_starts[1], sat.assumed = 1, sat.trail_end, 0
        elif sat.assumed < sat.assumption_count:
            literal = sat.assumptions[sat.assumed]
            sat.assumed += 1
            if sat.truths[literal] < 0:
                sat.learnt[0], sat.learnt_end, sat.seen[literal >> 1] = literal, 1, sat.levels[literal >> 1]
                trace_core(sat, 0)
                return SAT_CORE
            if sat.truths[literal] == 0:
                assign_literal(sat, literal, 0)
        elif sat.trail_end == sat.variable_count:
            return SAT_SATISFIED
        else:
            variable = pop_most_active(sat)
            if sat.truths[2 * variable] == 0:
                sat.level += 1
                sat.level_starts[sat.level] = sat.trail_end
                assign_literal(sat, 2 * variable + sat.phases[variable], 0)
    sat.learnt_end = 0
    return SAT_CORE


def run_clauses(address: int) -> int:
    sat = sat_state_at(address)
    backjump(sat, 0)
    load_clauses(sat)
    return solve_clauses(sat)
