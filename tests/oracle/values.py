"""What an expression evaluates to.

Fixed values are Python's own: numbers, strings for labels, tuples for sets. A random value is a
function of a state, which maps each site's number to its value.
"""

from functools import cached_property


class Undefined(Exception):
    """A subscript out of range, or a use of a missing cell."""


class _Missing:
    def _refuse(self, *_):
        raise Undefined("a missing cell was used")

    __eq__ = __ne__ = __hash__ = __bool__ = __float__ = _refuse


MISSING = _Missing()


class Label(str):
    """Equal to any label of the same spelling, but it remembers its place in its own domain."""

    def __new__(cls, text, position):
        label = super().__new__(cls, text)
        label.position = position
        return label


class Lazy:
    """A name whose value may need the whole distribution, so it waits until it is used."""

    def __init__(self, compute):
        self._compute = compute

    @cached_property
    def value(self):
        return self._compute()


class Random:
    def __init__(self, read, sites):
        self.read = read
        self.sites = sites


class Site(Random):
    def __init__(self, number, domain):
        super().__init__(lambda state: state[number], frozenset([number]))
        self.number = number
        self.domain = domain


def reader(value):
    return value.read if isinstance(value, Random) else lambda state: value


def sites_of(values):
    return frozenset().union(*(value.sites for value in values if isinstance(value, Random)))


def lift(function, *arguments):
    """`function` of scalars: computed now if all are fixed, else at each state."""
    if not any(isinstance(argument, Random) for argument in arguments):
        if any(argument is MISSING for argument in arguments):
            raise Undefined("a missing cell was used")
        return function(*arguments)
    readers = [reader(argument) for argument in arguments]
    if len(readers) == 2:  # Most calls; avoiding the list makes enumeration three times as fast.
        left, right = readers
        return Random(lambda state: function(left(state), right(state)), sites_of(arguments))
    return Random(lambda state: function(*[read(state) for read in readers]), sites_of(arguments))


def position_of(site):
    return lift(site.domain.index, site)


def whole(number):
    if number != int(number):
        raise ValueError(f"{number} is not a whole number")
    return int(number)


def tidy(value):
    """Whole numbers as `int` and labels as plain `str`, for callers."""
    if isinstance(value, str):
        return str(value)
    return int(value) if float(value).is_integer() else float(value)


def as_number(value):
    """In arrays, a number stands for itself and a label for its position."""
    return value.position if isinstance(value, Label) else value


def from_number(value, domain):
    """The member of `domain` that an array's cell stands for."""
    if value is MISSING or not isinstance(domain[0], Label):
        return value
    return domain[domain.index(value) if isinstance(value, str) else whole(value)]
