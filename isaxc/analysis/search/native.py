"""The plan of a search by the native engine, which takes every model whose sites go one by one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isaxc.analysis.native.grouped import Grouped, grouped
from isaxc.analysis.native.moves import move_arrays
from isaxc.analysis.native.pairs import ceilings
from isaxc.analysis.native.propagation import propagation_arrays
from isaxc.analysis.native.squares import square_arrays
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
from isaxc.model.expr import Op, is_wide, sites_of, volume, walk
from isaxc.model.objects import Ints

MOST_CELLS = 2**24  # sites times values
MOST_GROUPED_BITS, MOST_GROUPED_TERMS = 2**17, 2**22  # in which one-hot groups are looked for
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
    groups: Grouped | None


def vectorises(problem: Problem, terms: Sequence[Term]) -> bool:
    """Whether sweeps of whole blocks suit it better. With many values, they must weigh each at every site. With only
    rules, they spend nearly all their time on sites that break none.
    """
    variables = problem.model.variables
    is_large = sum(v.size * v.domain.size for v in variables) > MOST_CELLS
    is_local = not any(is_wide(term.body) for term in terms)
    if is_large or not is_local:
        return is_local
    is_binary_model = all(is_binary(variable.domain) for variable in variables) and _has_score(terms)
    return is_binary_model and not has_unlike_terms(problem.model, interactions_of(problem.model, terms)[1])


def plan_native_search(problem: Problem) -> NativeSearchPlan:
    model, support, terms = problem.model, problem.support, with_totals(problem.terms, FEWEST_SWEPT)
    is_binary_model = all(variable.domain.size == 2 for variable in model.variables)
    is_listable = model.site_count <= MOST_GROUPED_BITS and sum(volume(t.axes) for t in terms) <= MOST_GROUPED_TERMS
    may_group = is_binary_model and is_listable and bool(terms) and not problem.options.schedule
    if (prefers_blocks := vectorises(problem, terms)) and not may_group:
        raise Unsuitable("its sweeps vectorise")
    moves = search_moves(support, terms, [t for t in terms if is_wide(t.body) or len(sites_of(t.body)) > 4])
    tours = [move for move in moves if isinstance(move, Reversals)]
    engine = native_terms(model, terms, set(), scanned := set(model.variables) - {tour.variable for tour in tours})
    if engine.opaque:
        raise Unsuitable(f"only JAX can evaluate line {engine.opaque[0].span.line}")
    observed = np.concatenate([support.observed.get(v, np.full(v.size, -1)) for v in model.variables])
    groups, has_score = grouped(engine, observed, terms[0].span) if may_group else None, _has_score(terms)
    if prefers_blocks and not groups:
        raise Unsuitable("its sweeps vectorise")
    if is_binary_model and "HAS_PAIR_RULES" in engine.features and not (groups or has_score):
        engine = native_terms(model, terms, set(), scanned, links_rules=False)
    parts = walk(*(term.body for term in terms))
    has_parity = any(isinstance(part, Op) and part.name == "%" and part.random for part in parts)
    only_swaps = bool(groups) or not (has_parity or "HAS_MANY_VALUES" in engine.features)
    arrays, features = _search_arrays(engine, moves, observed, has_score, only_swaps)
    if not (groups or "COARSENS" in features) and (squares := square_arrays(engine)):
        arrays, features = arrays | squares, features | {"HAS_SQUARES"}
    if groups:
        free = np.full(len(groups.engine.tables.sizes), -1)
        own, more = _search_arrays(groups.engine, groups.moves, free, has_score, True)
        arrays |= {f"groups.{name}": each for name, each in (own | {"members": groups.members}).items()}
        # One compiled search serves both forms.
        is_shared = all("SWAPS_KEEP_TOTALS" in each for each in (features, more) if "HAS_EXCHANGES" in each)
        features = (features | more | {"HAS_ONE_HOT"}) - {"COARSENS", *["SWAPS_KEEP_TOTALS"] * (not is_shared)}
        arrays |= {f"{form}local.size": 2 * arrays[f"{form}cell_count"] for form in ("", "groups.")}
    return NativeSearchPlan(model, tuple(terms), support, engine, moves, arrays, features, groups)


def _search_arrays(
    engine: NativeTerms, moves: Sequence[Move], observed: Ints, has_score: bool, only_swaps: bool
) -> tuple[dict[str, Any], frozenset[str]]:
    """Also the features that they call for."""
    (arrays, features), tables = move_arrays(engine, moves, only_swaps), engine.tables
    propagation, is_colouring = propagation_arrays(engine, observed), _is_colouring(engine, observed)
    arrays |= engine.arrays | (propagation or {})
    arrays |= {
        "observed": np.maximum(observed, 0).astype(np.int32),
        "is_tied": tables.is_permuted,
        "permutations": tables.permutations,
        "fixed": observed >= 0,
        "ceilings": ceilings(arrays),
        "has_rules": not engine.features.isdisjoint({"HAS_PAIR_RULES", "HAS_WIDE_RULES"}),
        "has_score": has_score,
        "backtracks": bool(propagation),
        "is_colouring": is_colouring,
        "goal": np.inf,
        "tabu.size": tables.cell_count,
        **dict.fromkeys(("weights.size", "violated.size", "violated_places.size"), tables.term_count + 1),
        **dict.fromkeys(("best.size", "changes.size"), len(observed)),
    }
    strategies = {
        "SEARCHES": True,
        "COARSENS": _coarsens(engine, features),
        "BACKTRACKS": propagation,
        "EVOLVES": is_colouring,
        "HAS_ONLY_RULES": not has_score,
    }
    return arrays, engine.features | features | {name for name, holds in strategies.items() if holds}


def native_memory(plan: NativeSearchPlan, chains: int) -> int:
    """Only a chain that is searching has more than its answer."""
    shared = sum(np.size(array) for array in plan.arrays.values())
    own = sum(size for name, size in plan.arrays.items() if name.endswith(".size"))
    return int(8 * (shared + min(chains, 16) * (shared + own) + 3 * chains * plan.model.site_count))


def _coarsens(engine: NativeTerms, moves: set[str]) -> bool:
    """Whether regions should move as one: the model is large, with fields, totals and bonds that mostly attract."""
    tables, weights = engine.tables, engine.arrays["link_weights"]
    harmless = {"HAS_TOTALS", "HAS_WIDE_RULES", "HAS_WIDE_SCORES", "HAS_MANY_VALUES", "IS_SEPARABLE", "HAS_AGREEMENTS"}
    harmless |= {"HAS_SHARED_TOTALS"}
    is_plain = engine.features <= harmless and not (np.ptp(tables.sizes) or tables.is_permuted.any())
    is_plain &= moves.isdisjoint({"HAS_WINDOWS", "HAS_TOURS"})
    return bool(is_plain and len(tables.sizes) >= 256 and weights.sum() > 0.5 * abs(weights).sum())


def _is_colouring(engine: NativeTerms, observed: Ints) -> bool:
    """Whether all that matters is which neighbours share a value, and none should."""
    arrays, sizes = engine.arrays, engine.tables.sizes
    if np.ptp(sizes) or sizes[0] < 3 or (observed >= 0).any() or engine.amounts.nnz or not len(arrays["link_sites"]):
        return False
    repels = (arrays["link_weights"] <= 0) | (arrays["link_cells"] >= arrays["cell_count"])
    fields = arrays["fields"][:-1].reshape(len(sizes), -1)
    is_plain = "IS_SEPARABLE" in engine.features and "HAS_PAIR_TABLES" not in engine.features
    return bool(is_plain and repels.all() and np.allclose(fields, fields[:, :1]))


def _has_score(terms: Sequence[Term]) -> bool:
    """Whether any does more than forbid."""
    for term in (term for term in terms if not term.hard and term.body.random):
        values = None if bounds(term.body).finite else all_values(term.body, term.mask)
        if values is None or len(np.unique(values[np.isfinite(values)])) > 1:
            return True
    return False
