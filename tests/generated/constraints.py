"""Writers of requirements and zero weights."""

from itertools import product

from generated.draft import INDICES, Stencil, spelt
from generated.formulas import one_site, pattern_for, true_formula
from generated.local import bond_count


def forbid_unless(draft, condition, clause=""):
    forms = ["require {}"] * 4 + ["factor {}", "score 0 if {} else -inf", "factor 1.5 * ({})", "score log({})"]
    draft.add(draft.pick(forms).format(condition) + clause)


def required_formula(draft, v):
    forbid_unless(draft, true_formula(draft, v))


def required_clause(draft, v):
    literals = [one_site(draft, other) for other in (v, draft.any_variable(), draft.any_variable())]
    text = " or ".join(f"({literal})" for literal, _ in literals)
    forbid_unless(draft, text if any(holds for _, holds in literals) else f"not {text}")


def excluded_pair(draft, v):
    stencil = Stencil(draft, v, 2)
    (first, here), (second, there) = stencil.sites
    unseen = [pair for pair in product(first.values, second.values) if pair not in stencil.witnessed()]
    if not unseen:
        return False
    a, b = map(spelt, draft.pick(unseen))
    condition = draft.pick([f"not ({here} == {a} and {there} == {b})", f"{here} != {a} or {there} != {b}"])
    return forbid_unless(draft, condition, stencil.clause(filtered=True))


def required_relation(draft, v):
    if len(v.witness) < 2:
        return False
    here, there = draft.rng.sample(list(v.witness), 2)
    a, b = v.witness[here], v.witness[there]
    if a != b and draft.chance(0.5):
        return draft.add(f"potts -inf on {v.site(here)}, {v.site(there)}")
    relations = ["==" if a == b else "!="] + ["<=" if a <= b else ">"] * (not v.labelled)
    return forbid_unless(draft, f"{v.site(here)} {draft.pick(relations)} {v.site(there)}")


def colouring(draft, v):
    values = list(v.witness.values())
    pairs = [(i, j) for i in range(len(values)) for j in range(i) if values[i] != values[j]]
    if not pairs:
        return False
    pairs = draft.some(pairs)[:5]
    edges = draft.listed([len(pairs), 2], [len(pairs), 2], lambda at: pairs[at[0]][at[1]], ": int")
    return draft.add(f"potts -inf on {v.name} over {edges}")


def weight_or_zero(draft, needed):
    return draft.real(0.4, 2) if needed or draft.chance(0.5) else 0


def chain_with_zeros(draft, v):
    if bond_count(v) == 0:
        return False
    steps = {
        (at[-1], v.values.index(value), v.values.index(v.witness[(*at[:-1], (at[-1] + 1) % v.shape[-1])]))
        for at, value in v.witness.items()
        if at[-1] < bond_count(v)
    }
    shape = [bond_count(v)] * draft.chance(0.5) + [len(v.values)] * 2
    needed = {step[-len(shape) :] for step in steps}
    return draft.add(f"chain {draft.listed(shape, shape, lambda at: weight_or_zero(draft, at in needed))} on {v.name}")


def field_with_zeros(draft, v):
    if v.keyword != "var":
        return False
    size = len(v.values)
    needed = {(*at, v.values.index(value)) for at, value in v.witness.items()}
    weights = draft.listed([*v.axes, size], [*v.shape, size], lambda at: weight_or_zero(draft, at in needed))
    return draft.add(f"field log({weights}) on {v.name}")


def row_totals(draft, v):
    if len(v.shape) != 2:
        return False
    test, true_at = draft.test(v)
    axis = draft.pick([0, 1])
    length, row, along = v.shape[axis], INDICES[axis], INDICES[1 - axis]

    def total(wanted):
        return sum(value in true_at for at, value in v.witness.items() if at[axis] == wanted[0])

    totals = draft.listed([length], [length], total)
    relation = draft.pick(["==", "<=", ">="])
    return forbid_unless(draft, f"count({test.format(v.each)} for {along}) {relation} {totals}[{row}]", f" for {row}")


def row_patterns(draft, v):
    if len(v.shape) != 2:
        return False
    rows = [[v.witness[row, column] for column in range(v.shape[1])] for row in range(v.shape[0])]
    pattern = " | ".join(pattern_for(draft, v, row) for row in rows)
    return draft.add(f'require {v.name}[r, :] matches "{pattern}" for r')


CONSTRAINTS = [
    *[required_formula] * 9, required_clause, excluded_pair, excluded_pair, required_relation, colouring,
    chain_with_zeros, field_with_zeros, row_totals, row_totals, row_patterns,
]  # fmt: skip
