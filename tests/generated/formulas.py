"""Formulas over many sites. Each writer returns its text and whether the witness meets it."""

import math
from itertools import pairwise, product

from generated.draft import braced, spelt, subscripted


def compared(draft, total, value):
    """A formula about an integer expression, which is `value` at the witness."""
    modulus, slack = draft.pick([2, 2, 3]), draft.pick([0, 0, 1])
    formulas = [
        f"{total} == {value}",
        f"{total} <= {draft.size(value + slack)}",
        f"{total} > {value - 1 - slack}",
        f"{total} != {value + draft.pick([-1, 1])}",
        f"{value - 1} <= {total} < {value + 1 + slack}",
        f"{total} in {braced([value, value + 2])}",
        f"abs({total} - {value + slack}) <= 1",
        f"{total} % {modulus} == {value % modulus}",
        f"{total} % 2 == {value % 2}",
    ]
    return draft.pick(formulas), True


def counted(draft, v):
    test, true_at = draft.test(v)
    values, condition = list(v.witness.values()), ""
    if not v.axis_domain and draft.chance(0.25):
        values, condition = ([x for at, x in v.witness.items() if sum(at) != 1], f" if {' + '.join(v.indices)} != 1")
    return compared(draft, f"count({test.format(v.each)}{v.clause}{condition})", sum(x in true_at for x in values))


def summed(draft, v):
    form, numbers = draft.integer(v)
    if form == "{}" and draft.chance(0.4):
        return compared(draft, f"sum({v.name})", sum(v.witness.values()))
    weights = {at: draft.rng.randint(-2, 4) for at in v.witness}
    weight = subscripted(draft.listed(v.axes, v.shape, weights.get, draft.pick(["", ": int"])), v.indices)
    value = sum(weights[at] * numbers[x] for at, x in v.witness.items())
    return compared(draft, f"sum({weight} * {form.format(v.each)}{v.clause})", value)


def balanced(draft, v):
    """One count against another, perhaps of another variable."""
    counts = []
    for variable in (v, draft.pick(other for other in draft.variables if other.shape)):
        test, true_at = draft.test(variable)
        value = sum(x in true_at for x in variable.witness.values())
        counts.append((f"count({test.format(variable.each)}{variable.clause})", value))
    (left, a), (right, b) = counts
    return draft.pick([(f"{left} <= {right}", a <= b), (f"{left} == {right} + {a - b}", True)])


def changes(draft, v):
    if len(v.shape) != 1 or v.axis_domain or v.shape[0] < 2:
        return counted(draft, v)
    word = list(v.witness.values())
    value = sum(a != b for a, b in pairwise(word + word[:1] * v.periodic[0]))
    return compared(draft, f"count({v.name}[t] != {v.name}[t+1] for t)", value)


def quantified(draft, v):
    test, true_at = draft.test(v)
    quantifier = draft.pick([all, any])
    holds = quantifier(x in true_at for x in v.witness.values())
    return f"{quantifier.__name__}({test.format(v.each)}{v.clause})", holds


def all_different(draft, v):
    values = list(v.witness.values())
    if len(values) <= len(v.values):
        return f"distinct({v.name})", len(set(values)) == len(values)
    if len(v.shape) != 1 or v.axis_domain:
        line, word = draft.line(v)
        return f"distinct({line})", len(set(word)) == len(word)
    picks = draft.rng.sample(range(len(values)), max(2, len(v.values) - draft.pick([0, 1])))
    return f"distinct({v.name}[i] for i in {braced(picks)})", len({values[k] for k in picks}) == len(picks)


def pattern_symbols(v):
    """Patterns have no stated way to spell a label that is not a name."""
    return [value for value in v.values if value != "n/a"]


def pattern_atom(draft, v, value):
    """Matches `value`, and perhaps other values."""
    others = [other for other in pattern_symbols(v) if other != value]
    atoms = ["."]
    if others:
        atoms += [f"[^{draft.pick(others)}]"] * 2
    if value != "n/a":
        atoms += [str(value)] * 3
    if others and value != "n/a":
        atoms += [f"[{draft.pick(others)} {value}]", f"({value} | {draft.pick(others)} .)"]
    return draft.pick(atoms)


def pattern_for(draft, v, word):
    """Matches `word`, often in several ways."""
    parts = []
    while word:
        run = next((k for k, value in enumerate(word) if value != word[0]), len(word))
        length = draft.rng.randint(1, run)
        repeats = ["*", "+", f"{{{length}}}", f"{{{draft.size(length)},}}", f"{{{length - 1},{length + 1}}}"]
        if draft.chance(0.25):
            length = draft.rng.randint(1, len(word))
            parts.append(draft.pick([".*", ".+", f".{{0,{length}}}"]))
        else:
            parts.append(pattern_atom(draft, v, word[0]) + draft.pick(repeats + ["", "?"] * (length == 1)))
        word = word[length:]
    return " ".join(parts)


def patterned(draft, v):
    line, word = draft.line(v)
    a, b = draft.pick(pattern_symbols(v)), draft.pick(pattern_symbols(v))
    match draft.pick(["fitted", "fitted", "either", "contains", "runs"]):
        case "fitted":
            pattern, holds = pattern_for(draft, v, word), True
        case "either":
            other = draft.rng.choices(v.values, k=len(word))
            pattern, holds = f"{pattern_for(draft, v, other)} | ({pattern_for(draft, v, word)})+", True
        case "contains":
            pattern, holds = f".* {a} {b} .*", (a, b) in pairwise(word)
        case "runs":
            marks = "".join("a" if value == a else " " for value in word)
            pattern, holds = f"([^{a}] | {a}{{2,}})*", "a" not in marks.split()
    return f'{line} matches "{pattern}"', holds


def random_machine(draft, v, word, layers):
    """Moves from (layer, state, position) to a state or -1, and accepting states, that accept `word`."""
    states = range(draft.rng.randint(2, 3))
    moves = {at: draft.pick([-1, *states, *states]) for at in product(range(layers), states, range(len(v.values)))}
    state = start = draft.pick(states)
    for step, value in enumerate(word):
        at = (step % layers, state, v.values.index(value))
        if moves[at] == -1:
            moves[at] = draft.pick(states)
        state = moves[at]
    return states, start, moves, {state, draft.pick([state, *states])}


def automaton_block(draft, v):
    line, word = draft.line(v)
    states, start, moves, accepting = random_machine(draft, v, word, layers=1)
    names = draft.pick([("out", "thin", "thick"), (0, 1, 2), (7, 3, 5)])
    lines = []
    for source, target in product(states, states):
        values = [value for k, value in enumerate(v.values) if moves[0, source, k] == target]
        if values:
            on = spelt(values[0]) if len(values) == 1 else braced(values)
            lines.append(f"  {names[source]} -> {names[target]} on {on}\n")
    # A state that no move mentions could be taken for a misspelling.
    used = {s for (_, source, _), target in moves.items() if target != -1 for s in (source, target)}
    accept = braced(names[state] for state in sorted(accepting & used))
    name = draft.declare("automaton", "A", f"(start={names[start]}, accept={accept}) {{\n{''.join(lines)}}}")
    return f"{line} matches {name}", True


def automaton_table(draft, v):
    line, word = draft.line(v)
    layers = [len(word)] * draft.chance(0.6)
    states, start, moves, accepting = random_machine(draft, v, word, math.prod(layers))
    shape = [*layers, len(states), len(v.values)]
    table = draft.listed(shape, shape, lambda at: moves[(0, *at)[-3:]], ": int")
    accept = draft.listed([len(states)], [len(states)], lambda at: int(at[0] in accepting), ": int")
    name = draft.declare("automaton", "A", f"(start={start}, accept={accept}, table={table})")
    return f"{line} matches {name}", True


def one_site(draft, v):
    at = draft.pick(v.witness)
    test, true_at = draft.test(v)
    return test.format(v.site(at)), v.witness[at] in true_at


WIDE_FORMULAS = [
    counted, counted, summed, summed, balanced, changes, quantified, all_different, patterned, patterned,
    patterned, automaton_block, automaton_table,
]  # fmt: skip


def formula(draft, v, depth=1):
    if depth == 0 or draft.chance(0.65):
        return draft.pick(WIDE_FORMULAS if v.shape else [one_site])(draft, v)
    left, a = formula(draft, v, depth - 1)
    right, b = draft.pick([formula, formula, one_site])(draft, draft.any_variable())
    return draft.pick(
        [
            (f"({left}) and ({right})", a and b),
            (f"({left}) or ({right})", a or b),
            (f"not ({left}) or ({right})", not a or b),
            (f"({left}) != ({right})", a != b),
            (f"({left}) + ({right}) <= 1", a + b <= 1),
        ]
    )


def true_formula(draft, v):
    text, holds = formula(draft, v)
    return text if holds else f"not ({text})"
