"""Writers of small models with several modes."""

COLOURS = [("spin", (-1, 1)), ("spin", (-1, 1)), ("bit", (0, 1)), ("var", (0, 1, 2)), ("var", ("sand", "silt", "clay"))]


def ferromagnet(draft, v, strength):
    draft.add(f"potts {strength} on {v.name} over {draft.pick(['grid', 'complete'])}")


def two_groups(draft, v, strength):
    """Each half agrees within itself, so the modes multiply."""
    n = v.shape[0]
    pairs = f"for i in range({n}), j in range(i) if (i < {n // 2}) == (j < {n // 2})"
    draft.add(f"potts {strength} on {v.name}[i], {v.name}[j] {pairs}")


def planted(draft, v, strength):
    """Neighbours agree where the witness does, and differ elsewhere."""
    word = list(v.witness.values())
    signs = draft.listed([len(word) - 1], [len(word) - 1], lambda at: 1 if word[at[0]] == word[at[0] + 1] else -1)
    draft.add(f"potts {strength} * {signs}[i] on {v.name}[i], {v.name}[i+1] for i in range({len(word) - 1})")


def squared_count(draft, v, strength):
    """A count that is best at either end, which no symmetry need swap."""
    n = v.shape[0]
    draft.add(f"score {strength / n:.3g} * (count({draft.truth(v, v.each)}{v.clause}) - {n / 2})**2")


def strongly_coupled(draft):
    keyword, values = draft.pick(COLOURS)
    length = draft.rng.randint(6, 10) if len(values) == 2 else draft.rng.randint(4, 6)
    draft.declare_variable(keyword, values, (length,), (draft.chance(0.5),))
    (v,) = draft.variables
    draft.pick([ferromagnet, two_groups, planted, squared_count])(draft, v, draft.real(6, 25))
    shape = [length] + [len(values)] * (keyword == "var")
    draft.add(f"field {draft.reals(shape, shape, -0.25, 0.25)} on {v.name}")
