"""Texts of legal random models, each a plain function of an integer seed.

A model is written around a hidden witness, an assignment that its observations and requirements
are chosen to allow, so Z > 0 without solving anything.
"""

import math
import random

import numpy as np
from oracle import RationalOracle

from generated.constraints import CONSTRAINTS
from generated.draft import Draft
from generated.formulas import counted
from generated.local import LATTICE_TERMS, LOCAL_TERMS, lattice_coupling, stencil_hyperedge
from generated.modes import strongly_coupled
from generated.observations import OBSERVATIONS, observe_pattern
from generated.reports import REPORTS
from generated.scales import CLOSE_RULES, LARGE_TERMS, SCALED_REPORTS
from generated.wide import WIDE_TERMS

MOST_RATIONAL = 300  # assignments, for the models that need the slower `RationalOracle`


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


def scaled_model(seed):
    """Huge constants, penalties and rewards beside small terms, and reports with offsets, scales and high powers."""
    draft = Draft(seed)
    draft.declare_small_variables(4, MOST_RATIONAL)
    draft.write(LOCAL_TERMS, 1, 3)
    draft.write(LARGE_TERMS, 0, 2)
    draft.write(OBSERVATIONS, -3, 1)
    draft.write(SCALED_REPORTS, 1, 3)
    return draft.text()


def big_m_model(seed):
    """Rules on sums of decimals, which the witness meets exactly or narrowly, beside numbers of any size."""
    draft = Draft(seed)
    draft.declare_small_variables(4, MOST_RATIONAL)
    draft.write(LOCAL_TERMS, 1, 3)
    draft.write(CLOSE_RULES, 1, 2)
    draft.write(OBSERVATIONS, -4, 1)
    draft.write(REPORTS, 1, 2)
    return draft.text()


def multimodal_model(seed):
    """Strong couplings make modes that single sites cannot leave, and weak fields weigh them."""
    draft = Draft(seed, betas=(None, None, 0.8, 1.5))
    strongly_coupled(draft)
    draft.write(REPORTS, 0, 2)
    return draft.text()


def legal_init(text, seed):
    """A value for the option `init`: any legal assignment, as likely as any other. None if there is none."""
    oracle = RationalOracle(text)
    if not (legal := [positions for positions, _ in oracle.assignments()]):
        return None
    chosen = random.Random(seed).choice(legal)
    return {name: np.array(v.values)[chosen[name]].tolist() for name, v in oracle.variables.items()}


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
