"""The one expression printer: model expressions to `jax.numpy`, a function body at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from string import ascii_letters
from typing import Literal

import numpy as np

from isaxc.backend.printing import calls, operations
from isaxc.backend.printing.code import CHAIN, Code, Level, as_tuple
from isaxc.backend.printing.names import Identifiers, Inputs, comment, initial_input, number, quoted
from isaxc.diagnostics import Span
from isaxc.model.algebra import affine, minus, op, train_power
from isaxc.model.bounds import bounds, is_finite
from isaxc.model.evaluate import REDUCTIONS
from isaxc.model.expr import (
    INITIAL,
    ONE,
    Aggregate,
    Const,
    Derived,
    Expr,
    ExternCall,
    Index,
    Lookup,
    Match,
    Mismatches,
    OfMatrices,
    Op,
    Position,
    Reduce,
    Site,
    TrainEntry,
    is_wide,
    walk,
)
from isaxc.model.objects import Domain, Input, Tilt, Variable

LONGEST_INLINE = 160


class Printer:
    """Prints over whole arrays: each index is an axis. So is the chain, first or last."""

    def __init__(
        self, inputs: Inputs, chain: Literal["first", "last"] = "first", names: Mapping[Expr, str] | None = None
    ) -> None:
        self.inputs, self.chain, self.names = inputs, chain, names or {}
        self.identifiers = Identifiers()
        self.source = "inputs"
        self.spellings: dict[str, str] = {}  # for functions that are not those of `jax.numpy`
        self.known: dict[object, Code] = {}
        self.header: list[str] = []
        self.lines: list[str] = []
        self._order: list[Index] = []
        self._shared: set[Expr] = set()
        self._span: Span | None = None
        self._quoted: Span | None = None

    @property
    def body(self) -> list[str]:
        return [*self.header, *[""] * bool(self.header and self.lines), *self.lines]

    def quote(self, span: Span) -> None:
        """Put a statement of the model above the lines that follow, if any do."""
        self._span = span

    def write(self, start: str, text: str) -> None:
        if self._span and self._span != self._quoted:
            self.lines += [""] * bool(self.lines) + [comment(self._span)]
        self._quoted = self._span
        self.lines.append(f"{start} {text}".lstrip())

    def paragraph(self) -> None:
        """What follows belongs to no one statement."""
        self.lines += [""] * bool(self.lines)
        self._span = None

    def print(self, expr: Expr, axes: Sequence[Index] = ()) -> Code:
        """Code for an expression. `axes` is the order that its indices should keep."""
        self._order = list(dict.fromkeys((*axes, *self._order)))
        uses = Counter(child for part in walk(expr) for child in part.children)
        self._shared |= {part for part, count in uses.items() if count > 1 and sum(1 for _ in walk(part)) > 6}
        return self.code(expr)

    def code(self, expr: Expr) -> Code:
        if expr not in self.known:
            code = self._code(expr)
            worth_a_name = expr in self._shared or expr in self.names or len(code.text) > LONGEST_INLINE
            if worth_a_name and not (code.literal or code.text.isidentifier()):
                code = self._named(expr, self.names.get(expr, "part"), code)
            self.known[expr] = code
        return self.known[expr]

    def arranged(self, axes: Sequence[Index] | set[Index]) -> tuple[Index, ...]:
        """Axes in the order that this function keeps them in."""
        self._order = list(dict.fromkeys((*self._order, *axes)))
        inner = [axis for axis in self._order if axis in axes and axis != CHAIN]
        chain = [CHAIN] * (CHAIN in axes)
        return (*chain, *inner) if self.chain == "first" else (*inner, *chain)

    def together(self, codes: Sequence[Code]) -> tuple[list[Code], tuple[Index, ...]]:
        axes = self.arranged([axis for code in codes for axis in code.axes])
        return [code.aligned(axes) for code in codes], axes

    def array(self, array: Input | Derived) -> Code:
        if array not in self.known:
            if isinstance(array, Derived) and (stacked := _stacked_inputs(array)):
                keys = as_tuple([quoted(self.inputs.key(item)) for item in stacked])
                self.known[array] = self._named(array, array.name, Code(f"stack_inputs({self.source}, {keys})"))
            elif isinstance(array, Derived):
                code = self.print(array.body, array.axes).spread(array.axes)
                self.known[array] = self._named(array, array.name, code.cast("float"))
            else:
                key = self.inputs.key(array)
                whole = self.inputs.values[key].dtype.kind == "i"
                self._load(array, array.name, Code(f"{self.source}[{quoted(key)}]", kind="int" if whole else "float"))
        return self.known[array]

    def label(self, domain: Domain, position: int) -> Code:
        if (domain, position) not in self.known:
            self._load((domain, position), str(domain.members[position]), Code(str(position), kind="int", literal=True))
        return self.known[domain, position]

    def subscripts(self, site: Site) -> tuple[list[Code], tuple[Index, ...]]:
        return self._wrapped(site.subscripts, site.variable.shape, site.variable.periodic)

    def _wrapped(
        self, subscripts: Sequence[Expr], shape: Sequence[int], periodic: Sequence[bool]
    ) -> tuple[list[Code], tuple[Index, ...]]:
        wrapped = (
            op("%", at, length) if wraps and not bounds(at).within(length) else at
            for at, length, wraps in zip(subscripts, shape, periodic, strict=True)
        )
        return self.together([self.code(at).cast("int") for at in wrapped])

    def _named(self, thing: object, wish: str, code: Code) -> Code:
        name = self.identifiers.of(thing, wish)
        self.write(f"{name} =", code.text)
        return replace(code, text=name, level=Level.ATOM)

    def _load(self, thing: object, wish: str, code: Code) -> None:
        name = self.identifiers.of(thing, wish)
        self.header.append(f"{name} = {code.text}")
        self.known[thing] = replace(code, text=name)

    def _code(self, expr: Expr) -> Code:
        match expr:
            case Const(value):
                text = number(value)
                level = Level.UNARY if text.startswith("-") else Level.ATOM
                return Code(text, (), "int" if text.lstrip("-").isdigit() else "float", level, literal=True)
            case Index(name, size):
                self._load(expr, name, Code(f"jnp.arange({size})", (expr,), "int"))
                return self.known[expr]
            case Op("log", (weight,)) if weight.random and (raised := train_power(weight)):
                return calls.train_entry(raised[0], self, log_of_power=raised[1])
            case TrainEntry():
                return calls.train_entry(expr, self)
            case ExternCall():
                return calls.extern_call(expr, self)
            case Op():
                return operations.operation(expr, self)
            case Lookup():
                return self._lookup(expr)
            case OfMatrices(name, entry):
                found = Derived(f"{name}_{entry.array.name}", tuple(Index("i", n) for n in entry.array.shape), expr)
                self.known[found] = Code(f"covariance_{name}({self.array(entry.array).text})")
                return self._lookup(Lookup(found, entry.subscripts))
            case Site():
                return self._site(expr)
            case Position(value, numbers):
                return self._position(value, numbers)
            case Reduce():
                return self._reduction(expr)
            case Match():
                return self.code(op("==", Mismatches(expr), 0))
            case Mismatches(match):
                return calls.mismatches(match, self)
        raise TypeError(f"{type(expr).__name__} has no code of its own")

    def _position(self, value: Expr, numbers: tuple[float, ...]) -> Code:
        if numbers == (-1, 1) and isinstance(value, Site) and value.variable.domain.is_spin:
            return self.code(op(">", value, 0)).cast("int")
        first = numbers[0]
        if bounds(Position(value, numbers)).low == 0 and first % 1 == 0 and (np.diff(numbers) == 1).all():
            return self.code(minus(value, first)).cast("int")
        code, members = self.code(value), self.array(self.inputs.made(numbers, "members", np.array(numbers)))
        return Code(f"position_of({code.text}, {members.text})", code.axes, "int")

    def _lookup(self, lookup: Lookup) -> Code:
        array = self.array(lookup.array)
        if sliced := self._sliced(array, lookup.subscripts, lookup.array.shape, None):
            return sliced
        at, axes = self.together([self.code(subscript) for subscript in lookup.subscripts])
        pairs = zip(lookup.subscripts, lookup.array.shape, strict=True)
        if any(is_wide(subscript) and not bounds(subscript).within(length) for subscript, length in pairs):
            return Code(f"entry_or_nan({', '.join(code.text for code in (array, *at))})", axes)
        return Code(f"{array.text}[{', '.join(code.cast('int').text for code in at)}]", axes, array.kind)

    def _variable(self, variable: Variable, twin: int) -> Code:
        if (variable, twin) not in self.known:
            text = f"{'twins' if twin else 'values'}[{quoted(variable.name)}]"
            text = initial_input(variable.name, twin) if twin & INITIAL else text
            text = f"jnp.moveaxis({text}, 0, -1)" if self.chain == "last" and variable.shape else text
            is_narrow = variable.domain.labelled or self.chain == "last"  # a graph gathers bytes, and widens them after
            code = Code(text, kind="int") if is_narrow else Code(f"{text}.astype(float)")
            self._load((variable, twin), ("", "twin_", "initial_", "initial_twin_")[twin] + variable.name, code)
        return self.known[variable, twin]

    def _site(self, site: Site) -> Code:
        code = self._read(site)
        return code if site.variable.domain.labelled else code.cast("float")

    def _read(self, site: Site) -> Code:
        array = self._variable(site.variable, site.twin)
        return self.entries(array, site.subscripts, site.variable.shape, site.variable.periodic)

    def entries(self, array: Code, subscripts: Sequence[Expr], shape: Sequence[int], periodic: Sequence[bool]) -> Code:
        """Of an array that has an axis over chains too."""
        if sliced := self._sliced(array, subscripts, shape, periodic):
            return sliced
        at, axes = self._wrapped(subscripts, shape, periodic)
        texts = [":"] * (self.chain == "first") + [code.text for code in at]
        return Code(f"{array.text}[{', '.join(texts)}]", self.arranged((CHAIN, *axes)), array.kind)

    def _sliced(
        self, array: Code, subscripts: Sequence[Expr], shape: Sequence[int], periodic: Sequence[bool] | None
    ) -> Code | None:
        """Slices and rolls, where each subscript is a constant or its own index plus one. `periodic` marks sites."""
        parts = [part for subscript in subscripts if (part := affine(subscript))]
        indices = [index for index, _ in parts if index]
        if len(parts) < len(subscripts) or len(set(indices)) < len(indices):
            return None
        leading = int(periodic is not None and self.chain == "first")
        text, slices = array.text, [":"] * leading
        for axis, ((index, start), length) in enumerate(zip(parts, shape, strict=True)):
            size = index.size if index else 1
            if not 0 <= start <= length - size:
                if not (periodic and periodic[axis] and size <= length):
                    return None
                text, start = f"jnp.roll({text}, {-start}, axis={leading + axis})", 0
            slices.append(f"{start or ''}:{start + size if start + size < length else ''}" if index else str(start))
        while slices[-1:] == [":"]:
            slices.pop()
        chain = [CHAIN] * (periodic is not None)
        axes = (*chain, *indices) if leading else (*indices, *chain)
        return Code(f"{text}[{', '.join(slices)}]" if slices else text, axes, array.kind)

    def items(self, aggregate: Aggregate, item: Expr) -> tuple[Code, tuple[Index, ...], tuple[int, ...]]:
        """The items in full, the axes that are left once they are reduced, and where the reduced ones are."""
        self.arranged(aggregate.axes)
        code = self.code(item)
        axes = self.arranged((*code.axes, *aggregate.axes))
        left = tuple(axis for axis in axes if axis not in aggregate.axes)
        return (
            code.spread(axes, "chain_count(values)"),
            left,
            tuple(k for k, axis in enumerate(axes) if axis in aggregate.axes),
        )

    def _tilted_sum(self, total: Reduce, statistic: Expr, tilt: Lookup) -> Code:
        first, second = self.code(statistic).cast("float"), self.code(tilt)
        letters = dict(zip(dict.fromkeys((*first.axes, *second.axes)), ascii_letters, strict=False))
        left = self.arranged([axis for axis in letters if axis not in total.axes])
        spelt = ("".join(letters[axis] for axis in axes) for axes in (first.axes, second.axes, left))
        return Code('tilted_sum("{},{}->{}", {}, {})'.format(*spelt, first.text, second.text), left)

    def _reduction(self, reduction: Reduce) -> Code:
        name, body, mask = reduction.name, reduction.body, reduction.mask
        if self.chain == "last" and (parts := _bilinear(reduction)):
            first, second = reduction.axes
            shapes = (first, second), (first, CHAIN), (second, CHAIN)
            codes = (self.code(part).cast("float").spread(axes) for part, axes in zip(parts, shapes, strict=True))
            text = 'jnp.sum({1} * jnp.matmul({0}, {2}, precision="highest"), axis=0)'  # a GPU would keep 3 digits
            return Code(text.format(*(each.within(Level.ATOM) for each in codes)), (CHAIN,))
        if name == "sum" and (tilted := _tilted(mask, body)) and set(reduction.axes) <= tilted[0].free:
            return self._tilted_sum(reduction, *tilted)
        if name in ("all", "any"):
            item = op("or", op("not", mask), body) if name == "all" else op("and", mask, body)
        else:
            item = body if mask == ONE else op("where", mask, body, REDUCTIONS.get(name, (None, np.nan))[1])
        items, left, axis = self.items(reduction, item)
        items = items.cast("bool" if name in ("all", "any") else "float")
        kind: Literal["bool", "float"] = "bool" if name in ("all", "any", "distinct") else "float"
        if name == "distinct" or (name == "sum" and self.chain == "last" and CHAIN in left):
            return Code(f"{'add_up' if name == 'sum' else name}({items.text}, axis={as_tuple(axis)})", left, kind)
        options = [f"axis={axis[0] if len(axis) == 1 else axis}"] * bool(left)
        options += [f"initial={number(REDUCTIONS[name][1])}"] * (
            name in ("min", "max") and 0 in (a.size for a in reduction.axes)
        )
        module = "jax.nn" if name == "logsumexp" else "jnp"
        return Code(f"{module}.{name}({', '.join([items.text, *options])})", left, kind)


def _stacked_inputs(array: Derived) -> list[Input]:
    """Its rows, if each is a whole input."""
    match array.body:
        case Op("pick", (row, *rows)) if (row,) == array.axes[:1] and len(rows) == array.shape[0]:
            whole = (each.array for each in rows if isinstance(each, Lookup) and each.subscripts == array.axes[1:])
            found = [item for item in whole if isinstance(item, Input) and item.shape == array.shape[1:]]
            return found if len(found) == len(rows) else []
    return []


def _tilted(mask: Expr, item: Expr) -> tuple[Expr, Lookup] | None:
    """A fixed statistic and the tilt that it multiplies. As a matrix product, their sum has a far quicker gradient."""
    match item:
        case Op("where", (condition, inner, Const(0))):
            return _tilted(op("and", mask, condition), inner)
        case Op("*", (*statistic, Lookup(Tilt()) as tilt)) if not (item.random or mask.random):
            return op("where", mask, op("*", *statistic), 0), tilt
        case Lookup(Tilt()) if not (item.random or mask.random):
            return mask, item
    return None


def _bilinear(total: Reduce) -> tuple[Expr, Expr, Expr] | None:
    """A sum over i and j of a fixed matrix times something random of i and something random of j."""
    if (
        total.name != "sum"
        or len(total.axes) != 2
        or total.free
        or not (isinstance(total.body, Op) and total.body.name == "*")
    ):
        return None
    fixed = [factor for factor in total.body.arguments if not factor.random]
    sides = [[f for f in total.body.arguments if f.random and f.free == {axis}] for axis in total.axes]
    left, right = (op("*", *side) for side in sides)
    if not all(sides) or len(fixed) + sum(map(len, sides)) < len(total.body.arguments):
        return None
    matrix = op("where", total.mask, op("*", *fixed), 0)
    return (matrix, left, right) if bounds(left).finite and bounds(right).finite and is_finite(matrix, ONE) else None
