"""The plan of a search by the native engine, which takes every model whose sites go one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isaxc.analysis.native.moves import move_arrays
from isaxc.analysis.native.pairs import ceilings
from isaxc.analysis.native.terms import NativeTerms, native_terms
from isaxc.analysis.problem import Problem, Unsuitable
from isaxc.analysis.sampling.moves.move import Move
from isaxc.analysis.sampling.moves.reversals import Reversals
from isaxc.analysis.sampling.plan import has_unlike_terms, interactions_of
from isaxc.analysis.search.plan import search_moves
from isaxc.analysis.terms.all_to_all import FEWEST_SWEPT, with_totals
from isaxc.analysis.terms.families import is_binary
from isaxc.analysis.terms.support import Support
from isaxc.model import Model, Term
from isaxc.model.bounds import all_values, bounds
from isaxc.model.expr import Op, is_wide, sites_of, walk

MOST_CELLS = 2**24  # sites times values
FEWEST_CHAINS = 2  # where `sweeps` is given, so that a seed repeats a run on any number of cores


@dataclass(frozen=True)
class NativeSearchPlan:
    model: Model
    terms: tuple[Term, ...]
    support: Support
    engine: NativeTerms
    moves: tuple[Move, ...]
    arrays: dict[str, Any]
    features: frozenset[str]


def vectorises(problem: Problem, terms: Sequence[Term]) -> bool:
    """Whether sweeps of whole blocks suit it better. With many values, they must weigh each at every site."""
    variables = problem.model.variables
    is_large = problem.device == "gpu" or sum(v.size * v.domain.size for v in variables) > MOST_CELLS
    is_local = not any(is_wide(term.body) for term in terms)
    if is_large or not is_local:
        return is_local
    is_binary_model = all(is_binary(variable.domain) for variable in variables)
    return is_binary_model and not has_unlike_terms(problem.model, interactions_of(problem.model, terms)[1])


def plan_native_search(problem: Problem) -> NativeSearchPlan:
    model, support, terms = problem.model, problem.support, with_totals(problem.terms, FEWEST_SWEPT)
    if vectorises(problem, terms):
        raise Unsuitable("its sweeps vectorise")
    moves = search_moves(support, terms, [t for t in terms if is_wide(t.body) or len(sites_of(t.body)) > 4])
    tours = [move for move in moves if isinstance(move, Reversals)]
    engine = native_terms(model, terms, set(), set(model.variables) - {tour.variable for tour in tours})
    if engine.opaque:
        raise Unsuitable(f"only JAX can evaluate line {engine.opaque[0].span.line}")
    parts = walk(*(term.body for term in terms))
    has_parity = any(isinstance(part, Op) and part.name == "%" and part.random for part in parts)
    arrays, features = move_arrays(engine, moves, not (has_parity or "HAS_MANY_VALUES" in engine.features))
    arrays |= engine.arrays
    features |= {"COARSENS"} if _coarsens(engine, features) else set()
    sites, terms_and_pairs = model.site_count, engine.tables.term_count + 1
    observed = np.concatenate([support.observed.get(v, np.full(v.size, -1)) for v in model.variables])
    arrays |= {
        "observed": np.maximum(observed, 0).astype(np.int32),
        "is_tied": engine.tables.is_permuted,
        "permutations": engine.tables.permutations,
        "fixed": observed >= 0,
        "ceilings": ceilings(arrays),
        "has_rules": bool(support.rules),
        "has_score": any(not term.hard and term.body.random and _varies(term) for term in terms),
        "goal": np.inf,
        "tabu.size": engine.tables.cell_count,
        **dict.fromkeys(("weights.size", "violated.size", "violated_places.size"), terms_and_pairs),
        **dict.fromkeys(("best.size", "changes.size"), sites),
    }
    return NativeSearchPlan(
        model, tuple(terms), support, engine, moves, arrays, engine.features | features | {"SEARCHES"}
    )


def native_memory(plan: NativeSearchPlan, chains: int) -> int:
    """Only a chain that is searching has more than its answer."""
    shared = sum(np.size(array) for array in plan.arrays.values())
    own = sum(size for name, size in plan.arrays.items() if name.endswith(".size"))
    return int(8 * (shared + min(chains, 16) * (shared + own) + 3 * chains * plan.model.site_count))


def _coarsens(engine: NativeTerms, moves: set[str]) -> bool:
    """Whether regions should move as one: the model is large, with fields, totals and bonds that mostly attract."""
    tables, weights = engine.tables, engine.arrays["link_weights"]
    harmless = {"HAS_TOTALS", "HAS_WIDE_RULES", "HAS_WIDE_SCORES", "HAS_MANY_VALUES", "IS_SEPARABLE", "HAS_AGREEMENTS"}
    is_plain = engine.features <= harmless and not (np.ptp(tables.sizes) or tables.is_permuted.any())
    is_plain &= moves.isdisjoint({"HAS_WINDOWS", "HAS_TOURS"})
    return bool(is_plain and len(tables.sizes) >= 256 and weights.sum() > 0.5 * abs(weights).sum())


def _varies(term: Term) -> bool:
    """Whether it does more than forbid."""
    values = None if bounds(term.body).finite else all_values(term.body, term.mask)
    return values is None or len(np.unique(values[np.isfinite(values)])) > 1
