"""The blocks of a sampler, each with an update that can be called on its own."""

from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from isaxc.analysis.sampling.layouts.colouring import colours, conflicts
from isaxc.analysis.sampling.layouts.incidence import incidences
from isaxc.analysis.sampling.layouts.lattice import LatticeLayout
from isaxc.analysis.sampling.plan import GibbsPlan, interactions_of, plan_gibbs
from isaxc.backend.sampling.emit import emit_sampler
from isaxc.kernels.common.params import in_float64
from isaxc.kernels.common.variables import CLAMPED
from isaxc.model.objects import Bools, Ints, Variable
from isaxc.runtime.program import own_module


@dataclass(frozen=True, eq=False)
class Update:
    """`update(key, state, params)` redraws some sites of one variable, and keeps all others as they are."""

    variable: str
    sites: Bools = field(repr=False)
    owner: ModuleType = field(repr=False)  # whose states it takes
    plain: ModuleType = field(repr=False)  # the same model's single-site sampler, which heeds a mask
    place: tuple[str, int] | None = None  # of the variable, if an array gathers it

    def __call__(self, key: Array, state: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
        moved: dict[str, Any] = in_float64(lambda state: self._moved(key, state, params), state)
        return moved

    def _moved(self, key: Array, state: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
        plain, inputs, tables = self.plain, self.owner.inputs_for(params), self.plain.prepare(params)
        state = plain.checked(state, params)
        codes = self.owner.unpack(state, inputs)
        array, at = self.place or (self.variable, ...)
        kept = {name: jnp.full(own.shape, True) for name, own in codes.items()}
        kept[array] = kept[array].at[:, at].set(~self.sites)
        start = (
            plain.init(key, params, state["chain"]) | plain.pack(codes, tables) | {CLAMPED: plain.pack(kept, tables)}
        )
        found: dict[str, Any] = self.owner.pack(plain.unpack(plain.cycle(key, 0, start, tables), tables), inputs)
        return {**state, **found}


def updates(plan: GibbsPlan, owner: ModuleType) -> dict[str, Update] | None:
    """`s` redraws all of that variable, and `s.0`, `s.1`, ... each of its colours, whose sites share no local term."""
    if plan.tempering:
        return None
    single = plan_gibbs(plan.model, plan.terms, plan.support, "cpu")
    plain, found = own_module(emit_sampler(single)), dict[str, Update]()
    for variable in plan.model.variables:
        colour = _colours(single, variable)
        for k, part in enumerate(variable.parts):
            masks = _masks(part, np.array(min(colour[k], 0)))
            found |= {name: Update(part.name, sites, owner, plain, (variable.name, k)) for name, sites in masks.items()}
        if not variable.parts:
            found |= {name: Update(variable.name, own, owner, plain) for name, own in _masks(variable, colour).items()}
    return found


def _masks(variable: Variable, colour: Ints) -> dict[str, Bools]:
    return {variable.name: colour >= 0} | {f"{variable.name}.{k}": colour == k for k in range(colour.max() + 1)}


def _colours(plan: GibbsPlan, variable: Variable) -> Ints:
    """Of each site, or -1 if it is observed."""
    free = plan.support.observed.get(variable, np.full(variable.size, -1)) < 0
    if isinstance(plan.layout, LatticeLayout):
        colour = np.zeros(variable.shape, int)
        for number, blocks in enumerate(plan.layout.colours):
            for block in blocks:
                colour[np.ix_(*block)] = number
    else:
        neighbours = incidences(interactions_of(plan.model, plan.terms)[1])[1]
        colour = colours(conflicts(variable, neighbours, free), variable.size)
    return np.where(free, colour.ravel(), -1).reshape(variable.shape)
