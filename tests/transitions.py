"""The exact distribution of where a native move leads, found by running it in Python along every random branch."""

import ast
import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from isaxc.backend.native.source import native_module
from isaxc.backend.sampling.emit import emit_sampler


class Branches:
    """Replays a list of choices, and makes the first choice wherever that list ends."""

    def __init__(self):
        self.path, self.depth, self.chance = [], 0, 1.0

    def choose(self, chances):
        possible = [k for k, chance in enumerate(chances) if chance > 0]
        if self.depth == len(self.path):
            self.path.append([0, len(possible)])
        chosen = possible[self.path[self.depth][0]]
        self.depth, self.chance = self.depth + 1, self.chance * chances[chosen]
        return chosen

    def advance(self):
        while self.path and self.path[-1][0] == self.path[-1][1] - 1:
            self.path.pop()
        self.depth, self.chance = 0, 1.0
        if self.path:
            self.path[-1][0] += 1
        return bool(self.path)


class Point:
    """A multiple of a uniform number, of which only as much is decided as comparisons ask."""

    __array_ufunc__ = None

    def __init__(self, branches, ends, scale=1.0):
        self.branches, self.ends, self.scale = branches, ends, scale

    def __mul__(self, factor):
        return Point(self.branches, self.ends, self.scale * factor)

    def __lt__(self, bound):
        (low, high), cut = self.ends, np.float64(bound) / self.scale
        share = float(np.clip((cut - low) / (high - low), 0, 1)) if cut == cut else 0.0
        is_below = self.branches.choose([share, 1 - share]) == 0
        self.ends[is_below] = cut if 0 < share < 1 else self.ends[is_below]
        return is_below

    __le__ = __lt__

    def __ge__(self, bound):
        return not self < bound


class Interpreter:
    """A program's native loops, as plain Python on one chain."""

    def __init__(self, emitted, arrays):
        tree = ast.parse(native_module(emitted.logic))
        for node in tree.body:
            node.decorator_list = []
        self.names, self.arrays = {"__name__": "loops"}, arrays | {"fields": arrays["fields"].copy()}
        if "field_cells" in arrays:
            np.add.at(self.arrays["fields"], arrays["field_cells"], arrays["numbers"][arrays["field_numbers"]])
        exec(compile(tree, "<loops>", "exec"), self.names)
        self.names["is_drawn"] = lambda point, log_odds: point * (1 + np.exp(-log_odds)) < 1  # less its table
        self.names["math"] = SimpleNamespace(exp=np.exp, log=np.log)

    def structure(self, kind):
        found, structure = SimpleNamespace(), self.names[kind]
        for name, field in structure.__annotations__.items():
            if f"{name}.size" in self.arrays:
                setattr(found, name, np.zeros(self.arrays[f"{name}.size"], self.names["dtype_of"](structure, name)))
            elif name in self.arrays or field in (int, float):
                setattr(found, name, self.arrays.get(name, 0))
        return found

    def chain(self, values, beta=1.0, penalty=math.inf):
        chain = self.structure("Chain")
        chain.beta, chain.penalty = beta, penalty
        chain.values[:] = values
        with np.errstate(all="ignore"):
            self.names["load"](chain)
        return chain

    def transitions(self, move, values, **temperature):
        """`move(names, chain)` must also leave the chain's score and violations as they would be afresh."""
        branches, found, fresh = Branches(), Counter(), {}
        self.names["next_below"] = lambda chain, count: branches.choose([1 / count] * count)
        self.names["next_uniform"] = lambda chain: Point(branches, [0.0, 1.0])
        while True:
            with np.errstate(all="ignore"):
                move(self.names, chain := self.chain(values, **temperature))
            found[end := tuple(chain.values.tolist())] += branches.chance
            fresh[end] = fresh.get(end) or self.chain(end)
            assert chain.violations == fresh[end].violations
            assert math.isclose(chain.score, fresh[end].score, abs_tol=1e-9 * (1 + abs(self.chain(values).score)))
            if not branches.advance():
                return found


def check_native_conditionals(plan, oracle):
    """The Gibbs update of each site, from a legal assignment, with no noise."""
    interpreter, state = Interpreter(emit_sampler(plan), plan.layout.arrays), next(iter(oracle.assignments()))[0]
    start = np.concatenate([np.ravel(state[variable.name]) for variable in plan.model.variables])
    assert interpreter.chain(start).score == pytest.approx(oracle.score(state), rel=1e-12, abs=1e-9)
    for variable, first in plan.layout.engine.tables.first_sites.items():
        for site in np.flatnonzero(plan.support.observed.get(variable, np.full(variable.size, -1)) < 0) + first:
            found = np.zeros(variable.domain.size)
            moved = interpreter.transitions(
                lambda names, chain, site=site: names["redraw_sites"](chain, site, site + 1),
                start,
                beta=plan.model.beta,
            )
            for end, chance in moved.items():
                found[end[site]] += chance
            at = tuple(map(int, np.unravel_index(site - first, variable.shape)))
            np.testing.assert_allclose(found, oracle.conditional(state, variable.name, at), atol=1e-9)
