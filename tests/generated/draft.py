"""A model being written: its variables, its witness, and the pieces that its statements share."""

import math
import random
from dataclasses import dataclass
from itertools import product

MOST_ASSIGNMENTS = 2000
INDICES = "ijk"
NUMBER_DOMAINS = [(0, 1), (0, 1, 2), (0, 1, 2, 3), (-1, 0, 1), (2, 0, 1), (1, 3), (1, 2, 3), (-0.5, 1.5), (0,)]
# They share labels, at different positions.
LABEL_DOMAINS = [("sand", "silt", "clay"), ("clay", "sand"), ("low", "n/a", "high"), ("a", "b", "silt", "δ")]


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

    def declare_small_variables(self, least_sites, most_assignments=MOST_ASSIGNMENTS):
        room = most_assignments // self.pick([1, 1, 3, 8, 20]) if least_sites == 1 else most_assignments
        left = most_assignments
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
        self.sites = [(v, subscripted(v.name, list(map(shifted, INDICES, at, strict=False)))) for v, at in self._placed]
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
