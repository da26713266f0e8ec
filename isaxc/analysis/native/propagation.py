"""The arrays with which the engine propagates rules, to find a legal start by backtracking."""

from typing import Any

import numpy as np

from isaxc.analysis.native.tables import lists, starts_of
from isaxc.analysis.native.terms import NativeTerms
from isaxc.model.objects import Ints


def propagation_arrays(engine: NativeTerms, observed: Ints) -> dict[str, Any] | None:
    """None unless it can propagate every rule, and some rule is more than a permutation, which any start obeys."""
    tables, arrays, amounts = engine.tables, engine.arrays, engine.amounts.tocoo()
    is_rule = arrays["is_rule"] == 1
    is_plain = engine.plain_rules() & (engine.spans[0] >= 0) & (abs(engine.amounts).sum(axis=0) < 2**30)
    is_listed, sites = is_plain[amounts.col], np.repeat(np.arange(len(tables.sizes)), tables.sizes)
    cells, terms, values = (part[is_listed] for part in (amounts.row, amounts.col, amounts.data))
    is_trivial = len(cells) == tables.sizes[tables.is_permuted].sum() and "HAS_PAIR_RULES" not in engine.features
    if is_trivial or (is_rule & ~is_plain).any():
        return None
    by_size = np.argsort(-abs(values), kind="stable")
    starts, order = lists(terms[by_size], tables.term_count)
    is_other = (observed[sites] >= 0) & (np.arange(tables.cell_count) != (tables.cells[:-1] + observed)[sites])
    lows, highs = (
        arrays["first_totals"] + np.bincount(terms, part, tables.term_count).astype(np.int64)
        for part in (np.minimum(values, 0), np.maximum(values, 0))
    )
    return {
        "cell_sites": sites,
        "first_truths": np.where(is_other | (arrays["fields"][:-1] == -np.inf), -1, tables.sizes[sites] == 1),
        "open_counts": tables.sizes,
        "term_starts": starts,
        "term_cells": cells[by_size[order]],
        "term_amounts": values[by_size[order]],
        "lows": lows,
        "highs": highs,
        "spans": engine.spans.T.ravel(),
        "legal_counts": starts_of(arrays["numbers"] == 0),
        **dict.fromkeys(("truths.size", "trail.size"), tables.cell_count),
        **dict.fromkeys(("failures.size", "decisions.size", "cursors.size"), len(tables.sizes)),
    }
