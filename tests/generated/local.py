"""Writers of terms over few sites. Each adds statements about a variable, or declines by returning False."""

import math
from itertools import product

from generated.draft import Stencil, braced, node_label, shifted, subscripted


def coupling_keyword(draft, variable, size):
    """`edge` or `potts`, and how large a product over `size` sites can get."""
    if variable.labelled or draft.chance(0.4):
        return "potts", 1
    return "edge", variable.magnitude**size


def field(draft, v):
    size = len(v.values)
    if v.keyword != "var":
        h = draft.coefficients(v.axes, v.shape) if v.shape and draft.chance(0.6) else draft.coefficient()
    elif draft.chance(0.5):
        h = draft.coefficients([v.domain_name or size], [size])
    else:
        h = draft.coefficients([*v.axes, v.domain_name or size], [*v.shape, size])
    draft.add(f"field {h} on {v.name}")


def lattice_coupling(draft, v):
    rank = len(v.shape)
    if rank == 0:
        return False
    axes = sorted(draft.some(range(rank)))
    graphs = [("grid", rank), ("grid", rank), (f"grid({', '.join(map(str, axes))})", len(axes))]
    graph, kinds = draft.pick(graphs + [("triangular", 3), ("king", 4)] * (rank == 2))
    keyword, scale = coupling_keyword(draft, v, 2)
    per_bond = draft.chance(0.5)
    J = draft.coefficients([*v.axes, kinds], [*v.shape, kinds], scale) if per_bond else draft.coefficient(scale)
    return draft.add(f"{keyword} {J} on {v.name} over {graph}")


def complete_coupling(draft, v):
    n = len(v.witness)
    if n < 2:
        return False
    keyword, scale = coupling_keyword(draft, v, 2)
    upper = {(i, j): draft.real(-0.4 / scale, 0.4 / scale) for i in range(n) for j in range(i + 1, n)}
    match draft.pick(["scalar", "pairs", "upper", "symmetric"]):
        case "scalar":
            J = draft.coefficient(2 * scale)
        case "pairs":
            J = draft.coefficients([len(upper)], [len(upper)], 2 * scale)
        case "upper":
            J = draft.listed([n, n], [n, n], lambda at: upper.get(at, 0))
        case "symmetric":
            J = draft.listed([n, n], [n, n], lambda at: upper.get(tuple(sorted(at)), 0))
    return draft.add(f"{keyword} {J} on {v.name} over complete")


def edge_list(draft, v):
    if not v.shape:
        return False
    width = draft.pick([2, 2, 3, 4])
    by_label = v.axis_domain and draft.chance(0.8)
    names = [node_label(k) if by_label else k for k in range(len(v.witness))]
    pad = "NA" if by_label else draft.pick([-1, -1, "NA"])
    rows = []
    for _ in range(draft.rng.randint(1, 5)):
        row = draft.rng.choices(names, k=draft.pick([width, draft.rng.randint(1, width)]))
        rows += [row + [pad] * (width - len(row))] * draft.pick([1, 1, 1, 2])
    count = draft.name("m") if draft.chance(0.5) else len(rows)
    kind = f": {v.axis_domain}" if by_label else ": int"
    edges = draft.listed([count, width], [len(rows), width], lambda at: rows[at[0]][at[1]], kind)
    keyword, scale = coupling_keyword(draft, v, width)
    J = draft.coefficients([count], [len(rows)], scale) if draft.chance(0.6) else draft.coefficient(scale)
    return draft.add(f"{keyword} {J} on {v.name} over {edges}")


def bond_count(v):
    return v.shape[-1] - (not v.periodic[-1]) if v.shape else 0


def chain(draft, v):
    if bond_count(v) == 0:
        return False
    bonds = [bond_count(v)] * draft.chance(0.4)
    size = len(v.values)
    weights = draft.reals(bonds + [v.domain_name or size] * 2, [*bonds, size, size], 0.4, 2)
    return draft.add(f"chain {weights} on {v.name}")


def single_hyperedge(draft, v):
    keyword, _ = coupling_keyword(draft, v, 1)
    sites = [
        (other, site)
        for other, site in draft.scattered_sites(v, draft.rng.randint(1, 4))
        if (other.values == v.values if keyword == "potts" else not other.labelled)
    ]
    scale = math.prod(other.magnitude for other, _ in sites) if keyword == "edge" else 1
    draft.add(f"{keyword} {draft.coefficient(scale)} on {', '.join(site for _, site in sites)}")


def stencil_hyperedge(draft, v, offsets=None):
    count = len(offsets) if offsets else draft.pick([2, 2, 2, 3])
    stencil = Stencil(draft, v, count, mixed=False, offsets=offsets)
    keyword, scale = coupling_keyword(draft, v, count)
    sites = ", ".join(site for _, site in stencil.sites)
    draft.add(f"{keyword} {stencil.coefficient(scale)} on {sites}{stencil.clause(filtered=True)}")


def plaquette(draft, v):
    roomy = [axis for axis, n in enumerate(v.shape) if n > 1 or v.periodic[axis]]
    if len(roomy) < 2:
        return False
    plane = draft.rng.sample(roomy, 2)
    corners = product(*([0, 1] if axis in plane else [0] for axis in range(len(v.shape))))
    return stencil_hyperedge(draft, v, list(corners))


def stencil_score(draft, v):
    stencil = Stencil(draft, v, draft.pick([1, 2, 2, 2, 3]))
    draft.add(f"score {stencil.coefficient()} * {draft.interaction(stencil.sites)}{stencil.clause(filtered=True)}")


def stencil_sum(draft, v):
    stencil = Stencil(draft, v, 3)
    a, b, c = (draft.number(*pair) for pair in stencil.sites)
    forms = [f"{a} * ({b} + {c})", f"(({a} - {b})**2 - {c})", f"abs({a} + {b} - {c})", f"({a} - {b} * {c} + 1)"]
    # Its parts could infer different ranges, unless every axis wraps.
    explicit = not all(all(other.periodic) for other, _ in stencil.sites)
    draft.add(f"score {stencil.coefficient(3)} * {draft.pick(forms)}{stencil.clause(explicit=explicit)}")


def stencil_difference(draft, v):
    if v.labelled:
        return False
    stencil = Stencil(draft, v, 2, mixed=False)
    (_, a), (_, b) = stencil.sites
    form = draft.pick([f"({a} - {b})**2", f"{a} * (1 - {b})", f"({a} < {b})", f"min({a}, {b})"])
    return draft.add(f"score {stencil.coefficient(2 * v.magnitude**2)} * {form}{stencil.clause()}")


def pair_table(draft, v):
    stencil = Stencil(draft, v, 2)
    keyword, bounds = draft.pick([("score", (-0.8, 0.8)), ("factor", (0.4, 2))])
    draft.add(f"{keyword} {draft.table(stencil.sites, *bounds)}{stencil.clause(filtered=True)}")


def positive_factor(draft, v):
    stencil = Stencil(draft, v, draft.pick([1, 2]))
    form = draft.pick(["exp(0.4 * {})", "1.5 + tanh({})", "sqrt(1 + ({})**2)", "2**({})", "1 / (1 + abs({}))"])
    draft.add(f"factor {form.format(draft.interaction(stencil.sites))}{stencil.clause(filtered=True)}")


def scattered_score(draft, v):
    sites = draft.scattered_sites(v, draft.rng.randint(1, 4))
    constant = draft.pick(["", "", f" + {draft.real(0, 1)}"])
    draft.add(f"score {draft.coefficient()} * {draft.interaction(sites)}{constant}")


def hub(draft, v):
    centre = draft.any_variable()
    sites = [(v, v.each), (centre, draft.site(centre))]
    draft.add(f"score {draft.coefficient()} * {draft.interaction(sites)}{v.clause}")


def ragged_pairs(draft, v):
    if len(v.shape) != 1 or v.axis_domain:
        return False
    n = v.shape[0]
    weights = draft.listed([n, n], [n, n], lambda _: draft.pick([0, draft.real(-0.5, 0.5)]))
    second, clause = draft.pick(
        [
            ("j", f"i in range({n}), j in range(i + 1, {n})"),
            ("j", f"i in range({n}), j in range(i) if {weights}[i, j] != 0"),
            ("j", "i, j if i < j"),
            (f"{n - 1} - j", f"i in range({n}), j in range(0, i + 1, 2)"),
            ("(i + j) % " + str(n), f"i in range({n}), j in {braced({0, n - 1})}"),
        ]
    )
    pair = draft.interaction([(v, f"{v.name}[i]"), (v, f"{v.name}[{second}]")])
    return draft.add(f"score {weights}[i, j] * {pair} for {clause}")


def gathered(draft, v):
    """Sites picked by an array of subscripts, whose length gives the range."""
    if not v.shape or v.axis_domain:
        return False
    count = draft.rng.randint(1, 4)
    picks = draft.listed(
        [count, len(v.shape)], [count, len(v.shape)], lambda at: draft.pick(range(v.shape[at[1]])), ": int"
    )
    site = subscripted(v.name, [f"{picks}[e, {axis}]" for axis in range(len(v.shape))])
    term = draft.interaction([(v, site), (v, draft.site(v))])
    return draft.add(f"score {draft.reals([count], [count])}[e] * {term} for e")


def noisy_readings(draft, v):
    if not v.shape:
        return False
    readings = draft.listed(v.axes, v.shape, lambda _: "NA" if draft.chance(0.3) else draft.real())
    reading = subscripted(readings, v.indices)
    misfit = f"-0.3 * ({reading} - {draft.number(v, v.each)})**2"
    if draft.chance(0.5):
        return draft.add(f"score {misfit}{v.clause} if known({reading})")
    return draft.add(f"score ({misfit} if known({reading}) else {draft.real()}){v.clause}")


def over_domain(draft, v):
    if not v.domain_name:
        return False
    weights = draft.reals([v.domain_name], [len(v.values)])
    binders = ", ".join([draft.pick(["v", f"v in {v.domain_name}"]), *v.indices])
    return draft.add(f"score {weights}[v] * ({v.each} == v) for {binders}")


def fixed_let(draft, v):
    if not v.shape:
        return False
    cell = subscripted(draft.reals(v.axes, v.shape), v.indices)
    value = draft.pick([f"0.5 * {cell}", f"{cell}**2 - 0.2", f"max({cell}, 0)", f"floor(3 * {cell} + 0.0005) / 4"])
    name = draft.declare("let", "h", f"{subscripted('', v.indices)} = {value}{v.clause}")
    return draft.add(f"score {subscripted(name, v.indices)} * {draft.number(v, v.each)}{v.clause}")


def random_let(draft, v):
    if not v.shape or v.axis_domain:
        name = draft.declare("let", "u", f" = {draft.interaction(draft.scattered_sites(v, 2))}")
        return draft.add(f"score {draft.coefficient()} * {name} * {draft.number(v, draft.site(v))}")
    axis = draft.pick(range(len(v.shape)))
    following = [shifted(index, int(k == axis)) for k, index in enumerate(v.indices)]
    sites = [(v, v.each)]
    if v.periodic[axis] or v.shape[axis] > 2:
        sites.append((v, subscripted(v.name, following)))
    name = draft.declare("let", "g", f"{subscripted('', v.indices)} = {draft.interaction(sites)}{v.clause}")
    term = subscripted(name, v.indices)
    if (v.periodic[axis] or v.shape[axis] > 1) and draft.chance(0.7):
        term += f" * {subscripted(name, following)}"
    return draft.add(f"score {draft.coefficient()} * {term}{v.clause}")


LATTICE_TERMS = [
    field, field, lattice_coupling, lattice_coupling, chain, stencil_hyperedge, plaquette, plaquette,
    stencil_score, stencil_score, stencil_sum, stencil_difference, pair_table, pair_table, positive_factor,
    noisy_readings, random_let,
]  # fmt: skip
LOCAL_TERMS = [
    *LATTICE_TERMS, lattice_coupling, complete_coupling, edge_list, edge_list, single_hyperedge,
    scattered_score, hub, ragged_pairs, gathered, over_domain, fixed_let,
]  # fmt: skip
