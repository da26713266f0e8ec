"""The things that a model declares. Each is itself only, so none is compared by content."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.diagnostics import Span

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def positions_among(members: Floats, numbers: Any) -> Ints:
    """Where each number stands among some distinct ones, or -1."""
    order = np.argsort(members)
    nearest = order[np.searchsorted(members, numbers, sorter=order) % len(members)]
    return np.asarray(np.where(members[nearest] == numbers, nearest, -1))


@dataclass(frozen=True, eq=False)
class Domain:
    """Ordered labels or numbers."""

    members: tuple[str, ...] | tuple[float, ...] = field(repr=False)
    name: str | None = None
    takes_positions: bool = True  # whether a number that is given for a label means its position

    @property
    def size(self) -> int:
        return len(self.members)

    @cached_property
    def labelled(self) -> bool:
        return isinstance(self.members[0], str)

    @cached_property
    def numbers(self) -> Floats:
        """What stands for each member in an array: a number for itself, a label's position for the label."""
        return np.arange(self.size, dtype=float) if self.labelled else np.array(self.members, dtype=float)

    @cached_property
    def positions(self) -> dict[str | float, int]:
        return dict(zip(self.members, range(self.size), strict=True))

    @cached_property
    def counts_up(self) -> bool:
        """Whether each member's number is its position."""
        return bool(np.array_equal(self.numbers, np.arange(self.size)))

    def positions_of(self, numbers: Any) -> Ints:
        return positions_among(self.numbers, numbers)

    @property
    def is_spin(self) -> bool:
        return self.members == (-1, 1)

    def __str__(self) -> str:
        shown = [member if isinstance(member, str) else f"{member:g}" for member in self.members[:8]]
        return self.name or "{" + ", ".join(shown) + (", ...}" if self.size > 8 else "}")


SPINS, BITS = Domain((-1.0, 1.0)), Domain((0.0, 1.0))


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    shape: tuple[int, ...]
    domain: Domain
    periodic: tuple[bool, ...]
    axis_domains: tuple[Domain | None, ...] = field(repr=False)
    span: Span | None = field(default=None, repr=False)
    parts: tuple[Variable, ...] = field(default=(), repr=False)  # if its sites are variables that were gathered
    coordinate: Domain | None = field(default=None, repr=False)  # where each site of a line lies, such as its depth

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def has_labels(self) -> bool:
        """For its values or its sites."""
        return any(domain and domain.labelled for domain in (self.domain, *self.axis_domains))

    def site_name(self, number: int) -> str:
        if self.parts:
            return self.parts[number].name
        where = zip(self.axis_domains, np.unravel_index(number, self.shape), strict=True)
        places = [str(domain.members[k] if domain and domain.labelled else k) for domain, k in where]
        return f"{self.name}[{', '.join(places)}]" if self.shape else self.name


@dataclass(frozen=True, eq=False)
class Input:
    """A parameter or an array. Missing cells are NaN, and labels are positions."""

    name: str
    values: Floats = field(repr=False)
    origin: Callable[[tuple[int, ...]], str] | None = field(default=None, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape


@dataclass(frozen=True, eq=False)
class Tilt(Input):
    """Zeros that multiply a statistic, so that the gradient of log Z with respect to them is its expectation."""


@dataclass(frozen=True, eq=False)
class Automaton:
    """A deterministic automaton over a domain's positions. The state -1 rejects."""

    name: str
    moves: Ints = field(repr=False)  # [1 or length, states, values]
    start: int
    accepting: Bools = field(repr=False)

    @property
    def accepts_all(self) -> bool:
        return bool(self.accepting.all() and (self.moves >= 0).all())


@dataclass(frozen=True, eq=False)
class Train:
    name: str
    cores: tuple[Floats, ...] = field(repr=False)

    @cached_property
    def is_positive(self) -> bool:
        """Whether its cores alone show that it forbids nothing."""
        return len({core.shape[1] for core in self.cores}) == 1 and all(core.min() > 0 for core in self.cores)
