"""Arrays of fixed or random cells, and what their subscripts mean."""

from itertools import product

import numpy as np

from oracle.values import MISSING, Label, Random, Undefined, as_number, lift, reader, sites_of, whole


class Axis:
    """`values` are the subscripts that name its positions: a domain, or 0..n-1."""

    def __init__(self, values, *, is_domain=False, of_variable=False, periodic=False):
        self.values = tuple(values)
        self.is_domain = is_domain
        self.of_variable = of_variable
        self.periodic = periodic
        self._positions = {value: position for position, value in enumerate(self.values)}
        # The (axis, offset) pairs that a subscript here stands for when a range is inferred.
        self.reaches = [(self, 0)]

    @classmethod
    def declared(cls, size_or_domain, **traits):
        if isinstance(size_or_domain, tuple):
            return cls(size_or_domain, is_domain=True, **traits)
        return cls(range(whole(size_or_domain)), **traits)

    def __len__(self):
        return len(self.values)

    def find(self, subscript):
        """The position of a subscript, or None if it is out of range."""
        if subscript in self._positions:
            return self._positions[subscript]
        if not self.values:
            return None
        if isinstance(subscript, Label) or isinstance(self.values[0], Label):
            position = whole(as_number(subscript))
            return position if 0 <= position < len(self) else None
        return whole(subscript - self.values[0]) % len(self) if self.periodic else None

    def position(self, subscript):
        position = self.find(subscript)
        if position is None:
            raise Undefined(f"subscript {subscript} is out of range")
        return position


class Array:
    """`cells` maps tuples of positions to values, in row-major order. Typed data has a `domain`."""

    def __init__(self, axes, cells, domain=None):
        self.domain = domain
        self.axes = tuple(axes)
        self.shape = tuple(map(len, self.axes))
        self.cells = cells

    @classmethod
    def of(cls, axes, flat, domain=None):
        return cls(axes, dict(zip(positions(map(len, axes)), flat, strict=True)), domain)

    @classmethod
    def stack(cls, items):
        first = Axis(range(len(items)))
        if items and isinstance(items[0], Array):
            return cls.of([first, *items[0].axes], [cell for item in items for cell in item.flat])
        return cls.of([first], items)

    @property
    def flat(self):
        return list(self.cells.values())

    def cell(self, subscripts):
        at = tuple(axis.position(k) for axis, k in zip(self.axes, subscripts, strict=True))
        if at not in self.cells:
            raise Undefined(f"no cell at {subscripts}")
        return self.cells[at]

    def subscript(self, subscripts):
        if any(isinstance(k, slice) for k in subscripts):
            return self._slice(subscripts)
        if not any(isinstance(k, Random) for k in subscripts):
            return self.cell(subscripts)
        readers = [reader(k) for k in subscripts]
        return Random(
            lambda state: reader(self.cell([read(state) for read in readers]))(state),
            sites_of([*subscripts, *self.flat]),
        )

    def _slice(self, subscripts):
        choices = [
            axis.values[k] if isinstance(k, slice) else [k] for axis, k in zip(self.axes, subscripts, strict=True)
        ]
        kept = [Axis(range(len(c))) for c, k in zip(choices, subscripts, strict=True) if isinstance(k, slice)]
        return Array.of(kept, [self.subscript(chosen) for chosen in product(*choices)])


def positions(shape):
    return product(*map(range, shape))


def flat(value):
    return value.flat if isinstance(value, Array) else [value]


def shape_of(value):
    return value.shape if isinstance(value, Array) else ()


def entry(value, at):
    """The cell at some positions, broadcasting as NumPy does."""
    if not isinstance(value, Array):
        return value
    trailing = at[len(at) - len(value.shape) :]
    return value.cells[tuple(0 if n == 1 else k for k, n in zip(trailing, value.shape, strict=True))]


def elementwise(function, *arguments):
    arrays = [argument for argument in arguments if isinstance(argument, Array)]
    if not arrays:
        return lift(function, *arguments)

    def cell(at):
        parts = [entry(argument, at) for argument in arguments]
        # A missing cell is an error only once a term reads it, and a border bond is never read.
        return MISSING if any(part is MISSING for part in parts) else lift(function, *parts)

    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    axes = next((array.axes for array in arrays if array.shape == shape), [Axis(range(n)) for n in shape])
    return Array.of(axes, map(cell, positions(shape)))
