"""Texts of legal random models, each a plain function of an integer seed.

A model is written around a hidden witness, an assignment that its observations and requirements
are chosen to allow, so Z > 0 without solving anything.
"""

import math
import random
from dataclasses import dataclass
from itertools import pairwise, product

MOST_ASSIGNMENTS = 2000
INDICES = "ijk"
NUMBER_DOMAINS = [(0, 1), (0, 1, 2), (0, 1, 2, 3), (-1, 0, 1), (2, 0, 1), (1, 3), (1, 2, 3), (-0.5, 1.5), (0,)]
# They share labels, at different positions.
LABEL_DOMAINS = [("sand", "silt", "clay"), ("clay", "sand"), ("low", "n/a", "high"), ("a", "b", "silt", "δ")]


def local_model(seed):
    """Soft terms over few sites, and observations."""
    draft = Draft(seed)
    draft.declare_small_variables(least_sites=1)
    draft.write(LOCAL_TERMS, 2, 6)
    draft.write(OBSERVATIONS, -2, 2)
    draft.write(REPORTS, 1, 3)
    return draft.text()


def wide_model(seed):
    """Adds soft terms over many sites."""
    draft = Draft(seed)
    draft.declare_small_variables(least_sites=4)
    draft.write(LOCAL_TERMS, 0, 3)
    draft.write(WIDE_TERMS, 1, 3)
    draft.write(OBSERVATIONS, -3, 1)
    draft.write(REPORTS, 1, 3)
    return draft.text()


def constrained_model(seed):
    """Adds requirements and zero weights. A rare one has Z = 0, on purpose."""
    draft = Draft(seed, betas=(None, None, 0.6, 1.5, 0))
    draft.declare_small_variables(least_sites=4)
    draft.write(LOCAL_TERMS, 1, 3)
    draft.write(WIDE_TERMS, -2, 1)
    draft.write(CONSTRAINTS, 1, 3)
    draft.write(OBSERVATIONS, -4, 1)
    if draft.chance(0.02):
        draft.add(f"require not ({counted(draft, draft.variables[0])[0]})")
    draft.write(REPORTS, 1, 3)
    return draft.text()


def lattice_model(seed):
    """Too big to enumerate: soft translation-invariant terms on a lattice, and observations."""
    draft = Draft(seed, reach=3)
    count = draft.pick([1, 1, 2])
    shape = ()
    while not 30 <= math.prod(shape) <= 1500 // count:
        leading = [draft.pick([1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 17]) for _ in range(draft.pick([0, 1, 1, 2]))]
        shape = (*leading, draft.rng.randint(16, 41))
    periodic = draft.boundaries(shape)
    for _ in range(count):
        own_boundaries = draft.boundaries(shape) if draft.chance(0.15) else periodic
        draft.declare_variable(*draft.domain(least_values=2), shape, own_boundaries)
    for variable in draft.variables:
        draft.pick([lattice_coupling, stencil_hyperedge])(draft, variable)
    draft.write(LATTICE_TERMS, 1, 4)
    draft.write([*OBSERVATIONS, observe_pattern], -2, 2)
    return draft.text()


# The model so far, and the small pieces that statements are made of


@dataclass
class Variable:
    name: str
    keyword: str
    values: tuple
    domain_name: str | None
    shape: tuple
    periodic: tuple
    axis_domain: str | None  # The labelled domain of its only axis, if it has one
    witness: dict

    @property
    def labelled(self):
        return isinstance(self.values[0], str)

    @property
    def magnitude(self):
        return 1 if self.labelled else max(1, *map(abs, self.values))

    @property
    def axes(self):
        return [self.axis_domain] if self.axis_domain else list(self.shape)

    @property
    def indices(self):
        return list(INDICES[: len(self.shape)])

    @property
    def each(self):
        return subscripted(self.name, self.indices)

    @property
    def clause(self):
        return f" for {', '.join(self.indices)}" if self.shape else ""

    def site(self, at):
        return subscripted(self.name, [node_label(at[0])] if self.axis_domain else at)


def node_label(position):
    return f"node{position}"


def subscripted(name, subscripts):
    return f"{name}[{', '.join(map(str, subscripts))}]" if subscripts else name


def shifted(index, offset):
    return f"{index}{offset:+}" if offset else index


def spelt(value):
    return f'"{value}"' if value == "n/a" else str(value)


def braced(values):
    return "{" + ", ".join(map(spelt, values)) + "}"


def nested(shape, cell, at=()):
    if len(at) == len(shape):
        return str(cell(at))
    return "[" + ", ".join(nested(shape, cell, (*at, k)) for k in range(shape[len(at)])) + "]"


class Draft:
    def __init__(self, seed, betas=(None, None, 0.4, 0.75, 1.6), reach=2):
        self.rng = random.Random(seed)
        self.reach = reach
        self.variables = []
        self._lines = []
        self._name_count = 0
        if (beta := self.pick(betas)) is not None:
            self.add(f"param beta = {beta}")

    def text(self):
        return "\n".join(self._lines) + "\n"

    def add(self, line):
        self._lines.append(line)

    def name(self, stem):
        self._name_count += 1
        return f"{stem}{self._name_count}"

    def declare(self, keyword, stem, rest):
        name = self.name(stem)
        self.add(f"{keyword} {name}{rest}")
        return name

    def pick(self, options):
        return self.rng.choice(list(options))

    def chance(self, probability):
        return self.rng.random() < probability

    def some(self, values):
        """At least one of the values, and not all if there are several."""
        return self.rng.sample(values, self.rng.randint(1, max(1, len(values) - 1)))

    def write(self, writers, least, most):
        """Runs some writers; a negative `least` makes none likelier. Each may decline by returning False."""
        for _ in range(self.rng.randint(least, most)):
            while self.pick(writers)(self, self.any_variable()) is False:
                pass

    # Variables

    def any_variable(self):
        return self.rng.choices(self.variables, [len(v.witness) for v in self.variables])[0]

    def domain(self, least_values):
        keyword = self.pick(["spin", "bit", "var", "var"])
        if keyword != "var":
            return keyword, (-1, 1) if keyword == "spin" else (0, 1)
        return keyword, self.pick(d for d in self.pick([NUMBER_DOMAINS, LABEL_DOMAINS]) if len(d) >= least_values)

    def boundaries(self, shape):
        rate = self.pick([0, 0.5, 0.5, 1])
        return tuple(self.chance(rate) for _ in shape)

    def declare_small_variables(self, least_sites):
        room = MOST_ASSIGNMENTS // self.pick([1, 1, 3, 8, 20]) if least_sites == 1 else MOST_ASSIGNMENTS
        left = MOST_ASSIGNMENTS
        for _ in range(self.pick([1, 2, 2, 3, 4])):
            keyword, values = self.domain(least_values=1 if self.variables else 2)
            most_sites = max(n for n in range(11) if len(values) ** n <= min(room, left))
            if most_sites == 0:
                break
            shape = self._small_shape(least_sites, most_sites)
            labelled_axis = len(shape) == 1 and self.chance(0.15)
            periodic = (False,) if labelled_axis else self.boundaries(shape)
            self.declare_variable(keyword, values, shape, periodic, labelled_axis)
            left //= len(values) ** math.prod(shape)
            least_sites = 1

    def _small_shape(self, least_sites, most_sites):
        if self.variables and math.prod(self.variables[0].shape) <= most_sites and self.chance(0.6):
            return self.variables[0].shape
        rank = self.pick([1, 1, 1, 2, 2, 3] + [0] * (least_sites == 1))
        shapes = [s for s in product(range(1, 11), repeat=rank) if least_sites <= math.prod(s) <= most_sites]
        return self.rng.choices(shapes, [math.prod(s) / 3 ** s.count(1) for s in shapes])[0]

    def declare_variable(self, keyword, values, shape, periodic, labelled_axis=False):
        domain_name = axis_domain = None
        rest = ""
        if keyword == "var":
            domain = f"range({len(values)})" if values == tuple(range(len(values))) else braced(values)
            if self.chance(0.6):
                domain = domain_name = self.declare("domain", "D", f" = {domain}")
            rest = f" in {domain}"
        if labelled_axis:
            axis_domain = self.declare("domain", "Node", f" = {braced(map(node_label, range(shape[0])))}")
        if any(periodic):
            wrapped = ", ".join(str(axis) for axis, wraps in enumerate(periodic) if wraps)
            rest += " periodic" if all(periodic) and self.chance(0.8) else f" periodic({wrapped})"
        axes = [axis_domain] if axis_domain else [self.size(n) for n in shape]
        name = self.declare(keyword, {"spin": "s", "bit": "x", "var": "f"}[keyword], subscripted("", axes) + rest)
        witness = {at: self.pick(values) for at in product(*map(range, shape))}
        self.variables.append(Variable(name, keyword, values, domain_name, shape, periodic, axis_domain, witness))

    def site(self, variable):
        """One site, at times named from beyond a periodic border."""
        at = self.pick(variable.witness)
        laps = [self.pick([0, 0, 0, -1, 1]) * wraps for wraps in variable.periodic]
        return variable.site([k + lap * n for k, lap, n in zip(at, laps, variable.shape, strict=True)])

    def scattered_sites(self, variable, count):
        variables = [variable] + [self.any_variable() for _ in range(count - 1)]
        return [(v, self.site(v)) for v in variables]

    def line(self, variable):
        """Something that `matches` can read, and the witness along it."""
        if len(variable.shape) == 1:
            if variable.axis_domain or variable.shape[0] < 4 or self.chance(0.8):
                return variable.name, list(variable.witness.values())
            return f"{variable.name}[1:]", list(variable.witness.values())[1:]
        axis = self.rng.choices(range(len(variable.shape)), [n**2 for n in variable.shape])[0]
        at = self.pick(variable.witness)
        word = [variable.witness[(*at[:axis], k, *at[axis + 1 :])] for k in range(variable.shape[axis])]
        return subscripted(variable.name, [*at[:axis], ":", *at[axis + 1 :]]), word

    # Fixed numbers and arrays

    def size(self, n):
        return self.declare("param", "n", f" = {n}") if self.chance(0.25) else n

    def real(self, low=-0.8, high=0.8):
        return round(self.rng.uniform(low, high), 3)

    def coefficient(self, scale=1):
        value = f"{self.rng.uniform(-0.8, 0.8) / scale:.3g}"
        if self.chance(0.6):
            return value
        name = self.declare(self.pick(["param", "param", "learn", "let"]), self.pick("Jcλ"), f" = {value}")
        return self.pick([name, name, f"-{name}", f"tanh({name})", f"({name} / 2)"])

    def listed(self, axes, shape, cell, kind=""):
        return self.declare("data", "w", f"{subscripted('', axes)}{kind} = {nested(shape, cell)}")

    def reals(self, axes, shape, low=-0.8, high=0.8):
        if math.prod(shape) <= 24 and self.chance(0.6):
            return self.listed(axes, shape, lambda _: self.real(low, high))
        seed = 100 * self._name_count + self.rng.randrange(100)
        values = [f"uniform({low:.3g}, {high:.3g}, {seed})", f"choice([{low:.3g}, {high:.3g}], {seed})"]
        if low < 0:
            values.append(f"normal(0, {high / 2:.3g}, {seed})")
        return self.declare(self.pick(["data", "data", "learn"]), "w", f"{subscripted('', axes)} = {self.pick(values)}")

    def coefficients(self, axes, shape, scale=1):
        """An elementwise expression of fixed arrays."""
        if self.chance(0.15):
            return f"log({self.reals(axes, shape, 1 - 0.5 / scale, 1 + 1 / scale)})"
        if self.chance(0.15):
            signs = f"{subscripted('', axes)} = choice([-1, 1], {self.rng.randrange(10**6)})"
            return f"{self.coefficient(scale)} * {self.declare('data', 'g', signs)}"
        return self.pick(["", "", "-", "0.5 * "]) + self.reals(axes, shape, -0.8 / scale, 0.8 / scale)

    # Expressions of one site

    def table(self, sites, low=-0.8, high=0.8):
        """A fresh array, read at the values of some (variable, site) pairs."""
        axes, shape, subscripts = zip(*(self._table_axis(*pair) for pair in sites), strict=True)
        return subscripted(self.reals(axes, shape, low, high), subscripts)

    def _table_axis(self, variable, site):
        size = len(variable.values)
        if variable.domain_name and self.chance(0.7):
            return variable.domain_name, size, site
        if variable.labelled or sorted(variable.values) == list(range(size)):
            return size, size, site
        if variable.keyword == "spin":
            return 2, 2, f"({site} + 1) // 2"
        return 2, 2, f"1 if {site} == {variable.values[0]} else 0"

    def test(self, variable):
        """A format for a formula of one site, and the values that make it true."""
        values = variable.values
        one, several = self.pick(values), self.some(values)
        tests = [
            (f"{{}} == {spelt(one)}", [one]),
            (f"{{}} != {spelt(one)}", [v for v in values if v != one]),
            (f"{{}} in {{{braced(several)}}}", several),
            (f"{{}} not in {{{braced(several)}}}", [v for v in values if v not in several]),
        ]
        if not variable.labelled:
            tests.append((f"{{}} > {min(values)}", [v for v in values if v > min(values)]))
            tests.append((f"{min(values)} <= {{}} < {max(values)}", [v for v in values if v < max(values)]))
        if variable.keyword == "bit":
            tests += [("{}", [1]), ("not {}", [0])]
        return self.pick(tests)

    def truth(self, variable, site):
        return f"({self.test(variable)[0].format(site)})"

    def number(self, variable, site):
        """At most 1.5 in size."""
        if not variable.labelled and self.chance(0.7):
            return site if variable.magnitude == 1 else f"({site} / {variable.magnitude})"
        return self.truth(variable, site) if self.chance(0.5) else self.table([(variable, site)])

    def integer(self, variable):
        """A format for a whole number of one site, and that number for each value."""
        if all(isinstance(value, int) for value in variable.values) and self.chance(0.8):
            return "{}", {value: value for value in variable.values}
        test, true_at = self.test(variable)
        return f"({test})", {value: int(value in true_at) for value in variable.values}

    def interaction(self, sites):
        """An expression of some (variable, site) pairs with no sum in it, so any range may be inferred."""
        form = self.pick(["product", "product", "table", "logic", "conditional", "function"])
        if form == "table" and len(sites) <= 3:
            return self.table(sites)
        if form == "logic":
            formula = self.truth(*sites[0])
            for pair in sites[1:]:
                formula += self.pick([" and ", " or ", " and not "]) + self.truth(*pair)
            return f"({formula})"
        if form == "conditional" and len(sites) > 1:
            return f"({self.interaction(sites[1:])} if {self.truth(*sites[0])} else {self.real()})"
        monomial = " * ".join(self.number(*pair) for pair in sites)
        if form == "function":
            return self.pick(["sin({})", "cos({})", "abs({})", "max({}, 0.2)", "exp(0.5 * {})"]).format(monomial)
        return monomial


class Stencil:
    """Sites at fixed offsets from the indices, and the range that keeps them all inside open axes."""

    def __init__(self, draft, variable, count, *, mixed=True, offsets=None):
        self._draft = draft
        self._variable = variable
        alike = [v for v in draft.variables if (v.shape, v.axis_domain) == (variable.shape, variable.axis_domain)]
        variables = [variable] + [draft.pick(alike) if mixed else variable for _ in range(count - 1)]
        windows = [self._window(n, all(v.periodic[k] for v in variables)) for k, n in enumerate(variable.shape)]
        offsets = offsets or self._offsets(windows, count)
        self._placed = list(zip(variables, offsets, strict=True))
        self.sites = [(v, subscripted(v.name, list(map(shifted, INDICES, at)))) for v, at in self._placed]
        self.ranges = []
        for axis, n in enumerate(variable.shape):
            steps = [0] + [at[axis] for v, at in self._placed if not v.periodic[axis]]
            self.ranges.append(range(-min(steps), n - max(steps)))

    def _window(self, length, wraps):
        if self._variable.axis_domain:
            return [0]
        width = self._draft.pick([1, 1, self._draft.rng.randint(0, self._draft.reach)])
        width = width if wraps else min(width, length - 1)
        first = -self._draft.pick([0, 0, self._draft.rng.randint(0, width)])
        return range(first, first + width + 1)

    def _offsets(self, windows, count):
        cells = list(product(*windows))
        if len(cells) >= count and self._draft.chance(0.9):
            return self._draft.rng.sample(cells, count)
        return self._draft.rng.choices(cells, k=count)

    def witnessed(self):
        """The tuples of values that the witness shows under the stencil."""
        return {
            tuple(
                v.witness[tuple((k + step) % n for k, step, n in zip(at, offset, v.shape, strict=True))]
                for v, offset in self._placed
            )
            for at in product(*self.ranges)
        }

    def coefficient(self, scale=1):
        """A scalar, or an array with exactly one cell per term, since none may go unread."""
        if not self.ranges or self._draft.chance(0.6):
            return self._draft.coefficient(scale)
        shape = [len(r) for r in self.ranges]
        axes = self._variable.axes if self._variable.axis_domain else shape
        name = self._draft.reals(axes, shape, -0.8 / scale, 0.8 / scale)
        return subscripted(name, [shifted(index, -r.start) for index, r in zip(INDICES, self.ranges, strict=False)])

    def clause(self, *, explicit=False, filtered=False):
        if not self.ranges:
            return ""
        indices = self._variable.indices
        binders = indices
        if explicit or self._draft.chance(0.2):
            sets = [self._variable.axis_domain or f"range({r.start}, {r.stop})" for r in self.ranges]
            binders = [f"{index} in {values}" for index, values in zip(indices, sets, strict=True)]
        if self._draft.chance(0.15):
            binders = binders[::-1]
        condition = ""
        if filtered and not self._variable.axis_domain and self._draft.chance(0.3):
            total, last = " + ".join(indices), indices[-1]
            middle = self._variable.shape[-1] // 2
            filters = [f"({total}) % 2 == 0", f"{last} % 3 != 1", f"{last} >= {middle}", f"{indices[0]} != 1"]
            condition = f" if {self._draft.pick(filters)}"
        return f" for {', '.join(binders)}{condition}"


# Soft terms over few sites. A writer adds statements about a variable, or declines by returning False.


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


# Observations


def observe_site(draft, v):
    at = draft.pick(v.witness)
    draft.add(f"observe {v.site(at)} = {spelt(v.witness[at])}")


def observe_array(draft, v):
    if not v.shape or (v.labelled and not v.domain_name):
        return False
    kind = f": {v.domain_name}" if v.labelled else ""
    seen = draft.listed(v.axes, v.shape, lambda at: spelt(v.witness[at]) if draft.chance(0.2) else "NA", kind)
    return draft.add(f"observe {v.name} = {seen}")


def observe_pattern(draft, v):
    """Rewrites the witness, so it must be the first to fix any site of its variable."""
    if f"observe {v.name}" in draft.text():
        return False
    value, period = draft.pick(v.values), draft.pick([5, 7, 11])
    v.witness.update({at: value for at in v.witness if sum(at) % period == 0})
    return draft.add(f"observe {v.each} = {spelt(value)}{v.clause} if ({' + '.join(v.indices)}) % {period} == 0")


OBSERVATIONS = [observe_site, observe_array]


# Formulas over many sites. Each returns its text and whether the witness meets it.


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


# Soft terms over many sites


def aggregate(draft, v):
    """A number of about 1 in size that depends on every site."""
    n = len(v.witness)
    match draft.pick(["mean", "sum", "count", "weighted", "bonds", "prod", "extreme", "whole"]):
        case "sum":
            return f"(sum({draft.integer(v)[0].format(v.each)}{v.clause}) / {n * v.magnitude})"
        case "count":
            return f"((count({draft.truth(v, v.each)}{v.clause}) - {draft.pick(range(n))}) / {n / 2})"
        case "weighted":
            weight = subscripted(draft.reals(v.axes, v.shape, -0.4, 0.4), v.indices)
            return f"sum({weight} * {draft.number(v, v.each)}{v.clause})"
        case "bonds":
            stencil = Stencil(draft, v, 2)
            return f"mean({draft.interaction(stencil.sites)}{stencil.clause()})"
        case "prod":
            return f"prod({draft.pick(['', '1 - 0.2 * '])}sin({draft.number(v, v.each)}){v.clause})"
        case "extreme":
            weight = subscripted(draft.reals(v.axes, v.shape), v.indices)
            return f"{draft.pick(['min', 'max'])}({weight} * {draft.number(v, v.each)}{v.clause})"
        case "whole" if not v.labelled:
            reductions = ["mean", "min", "max"] + ["prod"] * (v.magnitude == 1)
            return f"({draft.pick(reductions)}({v.name}) / {v.magnitude})"
    return f"mean({draft.number(v, v.each)}{v.clause})"


def curved(draft, value):
    return draft.pick(["{}**2", "{}**2", "abs({})", "tanh(2 * {})", "cos(3 * {})", "max({}, 0.1)", "{}"]).format(value)


def function_of_aggregate(draft, v):
    if not v.shape:
        return False
    value = aggregate(draft, v)
    if draft.chance(0.3):
        value = draft.declare("let", "m", f" = {value}")
    if draft.chance(0.2):
        return draft.add(f"factor 0.5 + {value}**2")
    return draft.add(f"score {draft.coefficient()} * {curved(draft, value)}")


def coupled_aggregates(draft, v):
    if not v.shape:
        return False
    other = draft.any_variable()
    if other.shape and draft.chance(0.5):
        return draft.add(f"score {draft.coefficient()} * {aggregate(draft, v)} * {aggregate(draft, other)}")
    mean_field = draft.declare("let", "m", f" = {aggregate(draft, v)}")
    return draft.add(f"score {draft.coefficient()} * {mean_field} * {draft.number(other, other.each)}{other.clause}")


def table_of_count(draft, v):
    if not v.shape:
        return False
    size = len(v.witness) + 1
    return draft.add(f"score {draft.reals([size], [size])}[count({draft.truth(v, v.each)}{v.clause})]")


def per_row(draft, v):
    if len(v.shape) < 2:
        return False
    inner = draft.pick(v.indices)
    outer = ", ".join(index for index in v.indices if index != inner)
    reduction = draft.pick(["mean", "max", "count", "any", "all"])
    cell = draft.number(v, v.each) if reduction in ("mean", "max") else draft.truth(v, v.each)
    row = curved(draft, f"{reduction}({cell} for {inner})")
    scale = v.shape[v.indices.index(inner)] if reduction == "count" else 1
    if draft.chance(0.5):
        return draft.add(f"score {draft.coefficient(scale)} * {row} for {outer}")
    return draft.add(f"score {draft.coefficient(scale)} * {draft.pick(['max', 'min', 'mean'])}({row} for {outer})")


def per_value(draft, v):
    if not v.shape:
        return False
    values = v.domain_name or braced(v.values)
    occupancy = f"count({v.each} == v{v.clause})"
    term = draft.pick([f"{occupancy}**2 for v in {values}", f"max({occupancy} for v in {values})"])
    return draft.add(f"score {draft.coefficient(len(v.witness))} * {term}")


def running_total(draft, v):
    if len(v.shape) != 1 or v.axis_domain:
        return False
    total = f"sum({draft.number(v, f'{v.name}[j]')} for j in range(i + 1))"
    return draft.add(f"score {draft.coefficient()} * tanh({total}) for i in range({v.shape[0]})")


def soft_formula(draft, v):
    text, _ = formula(draft, v)
    if draft.chance(0.3):
        return draft.add(f"factor {draft.real(0.3, 2.5)} if {text} else 1")
    return draft.add(f"score {draft.coefficient()} * ({text})")


WIDE_TERMS = [
    function_of_aggregate, function_of_aggregate, function_of_aggregate, coupled_aggregates, table_of_count,
    per_row, per_row, per_value, running_total, soft_formula, soft_formula, soft_formula,
]  # fmt: skip


# Requirements and zero weights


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


# Reports


def statistic(draft, v):
    if v.shape and draft.chance(0.5):
        return aggregate(draft, v)
    return f"({draft.interaction(draft.scattered_sites(v, draft.pick([1, 2])))})"


def report_mean(draft, v):
    value = formula(draft, v)[0] if draft.chance(0.25) else curved(draft, statistic(draft, v))
    draft.declare("report", "r", f" = {value}")


def report_moments(draft, v):
    m = draft.declare("let", "m", f" = {statistic(draft, v)}")
    forms = [f"variance({m})", f"expect({m}**4) / (1 + expect({m}**2)**2)", f"beta * expect({m}) - variance(2 * {m})"]
    name = draft.declare("report", "r", f" = {draft.pick(forms)}")
    if draft.chance(0.4):
        draft.declare("report", "r", f" = {draft.pick([f'1 - {name}**2', f'({m} - {name})**2'])}")


def report_energy(draft, v):
    forms = ["energy", f"energy / {len(v.witness)}", "beta**2 * variance(energy)", "energy**2"]
    draft.declare("report", "r", f" = {draft.pick(forms)}")


def report_histogram(draft, v):
    value = draft.integer(v)[0].format(v.each)
    draft.declare("report", "r", f" = histogram({f'sum({value}{v.clause})' if v.shape else value})")


def report_array(draft, v):
    stencil = Stencil(draft, v, draft.pick([1, 2]))
    draft.declare("report", "r", f" = {draft.interaction(stencil.sites)}{stencil.clause(filtered=True)}")


def report_per_value(draft, v):
    values = v.domain_name or braced(sorted(v.values))
    draft.declare("report", "r", f" = {draft.site(v)} == v for v in {values}")


def report_ragged(draft, v):
    if len(v.shape) != 1 or v.axis_domain or not 3 <= v.shape[0] <= 6:
        return False
    return draft.add(
        f"report {draft.name('r')} = {v.name}[i] == {v.name}[j] for i in range({v.shape[0]}), j in range(i)"
    )


REPORTS = [
    report_mean, report_mean, report_moments, report_energy, report_histogram, report_array,
    report_per_value, report_ragged,
]  # fmt: skip
