"""Given trains: the terms that are powers of them, and their product as one train along an order of all sites."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from isaxc.analysis.exact.tables import Numbering
from isaxc.analysis.terms.simplify import points_of, scale_and_rest
from isaxc.model import Term
from isaxc.model.algebra import op, substitute, train_power
from isaxc.model.bounds import bounds
from isaxc.model.evaluate import site_numbers, tabulate
from isaxc.model.expr import Const, Op, Position, Site, TrainEntry, volume
from isaxc.model.objects import Floats, Ints, Train

MOST_LINES = 20_000
HIGHEST_POWER = 8


@dataclass(frozen=True, eq=False)
class Given:
    """The factor `train(sites) ** power`."""

    term: Term
    train: Train
    sites: tuple[int, ...]
    power: int


def given_trains(term: Term, numbering: Numbering) -> tuple[list[Given], list[Term]]:
    """The trains that a term multiplies the weight by, and what is left of it."""
    scale, core = scale_and_rest(term.body, term.mask) if term.body.random and not term.hard else (None, None)
    whole = isinstance(scale, Const) and scale.value >= 1 and scale.value.is_integer()
    if not (whole and isinstance(scale, Const) and isinstance(core, Op) and core.name == "log"):
        return [], [term]
    (weight,) = core.arguments
    parts = weight.arguments if isinstance(weight, Op) and weight.name == "*" else (weight,)
    rest = op("*", *(part for part in parts if not train_power(part)))
    powers = Counter[TrainEntry]()
    for entry, power in filter(None, map(train_power, parts)):
        powers[entry] += power * int(scale.value)
    if not powers or max(powers.values()) > HIGHEST_POWER or bounds(rest).low < 0 or volume(term.axes) > MOST_LINES:
        return [], [term]
    found = []
    for entry, power in powers.items():
        site = entry.body.value if isinstance(entry.body, Position) else entry.body
        if not isinstance(site, Site) or site.size:
            return [], [term]
        (axis,) = entry.axes
        for point in points_of(term.axes):
            if tabulate(substitute(term.mask, point)):
                at = {index: tabulate(value) for index, value in point.items()} | {axis: np.arange(axis.size)}
                sites = site_numbers(site, at, axis.size) + numbering.first[site.variable]
                found.append(Given(term, entry.train, tuple(sites.tolist()), power))
    left = op("*", scale, op("log", rest))
    return found, [replace(term, body=left)] * (left != Const(0.0))


@dataclass(frozen=True)
class Product:
    """Trains side by side. Sites that a train does not read pass its rank on unchanged."""

    trains: Sequence[Given]
    step_of: Ints

    @property
    def follows_order(self) -> bool:
        return all((np.diff(self.step_of[list(given.sites)]) > 0).all() for given in self.trains)

    @property
    def born(self) -> bool:
        return all(given.power % 2 == 0 for given in self.trains)

    @property
    def ranks(self) -> Floats:
        """At each bond. They are floats, since they are asked for before it is known that they fit."""
        bits = np.zeros(len(self.step_of) + 1)
        for given in self.trains:
            own = np.log2([core.shape[0] for core in given.train.cores] + [1])
            bits[self.step_of[list(given.sites)] + 1] += np.diff(own) * self._copies(given)
        return np.asarray(np.exp2(np.minimum(np.cumsum(bits), 200)).round(), float)

    def cores(self, sizes: Sequence[int]) -> list[Floats]:
        parts: list[list[Floats]] = [[] for _ in sizes]
        for given in self.trains:
            own = dict(zip(self.step_of[list(given.sites)].tolist(), given.train.cores, strict=True))
            rank = 1
            for step in range(min(own), max(own) + 1):
                core = np.zeros((rank, sizes[step], own[step].shape[2] if step in own else rank))
                if step in own:
                    core[:, : own[step].shape[1]] = own[step]
                else:
                    core += np.eye(rank)[:, None]
                parts[step] += [core] * self._copies(given)
                rank = core.shape[2]
        return [reduce(core_product, own, np.ones((1, size, 1))) for own, size in zip(parts, sizes, strict=True)]

    def _copies(self, given: Given) -> int:
        return given.power // 2 if self.born else given.power


def core_product(first: Floats, second: Floats) -> Floats:
    """The core of the entry-by-entry product of two trains."""
    shape = len(first) * len(second), first.shape[1], -1
    return (first[:, None, :, :, None] * second[None, :, :, None, :]).reshape(shape)
