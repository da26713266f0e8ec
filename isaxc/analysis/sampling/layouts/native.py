"""The layout of models whose sites go one by one. They are stored as they are declared, and swept by native loops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from isaxc.analysis.native.moves import move_arrays, tied_sites
from isaxc.analysis.native.tables import joined
from isaxc.analysis.native.terms import NativeTerms, native_terms
from isaxc.analysis.rows import distinct
from isaxc.analysis.sampling.irreducibility import scopes
from isaxc.analysis.sampling.layouts.layout import Layout
from isaxc.analysis.sampling.moves.move import Move
from isaxc.analysis.terms.families import Family
from isaxc.model import Model, Term
from isaxc.model.objects import Variable

MOST_SCANNED_VALUES = 32  # with more, a change of one site would cost its neighbours more than it saves them
TIED_ROUNDS = 8  # of exchanges in a sweep that has no single moves, so that working out the sums costs little beside it
# Nanoseconds for one chain.
SITE, VALUE, LINK, AMOUNT, FORMULA = 8.0, 6.0, 2.0, 4.0, 12.0


@dataclass(frozen=True)
class NativeLayout(Layout):
    name, chain_axis, skips_observed = "native", 0, True

    engine: NativeTerms
    arrays: dict[str, Any]
    features: frozenset[str]

    def neighbourhood(self, variable: Variable) -> list[tuple[Sequence[Family], int]]:
        return []

    def visits(self, variable: Variable) -> list[tuple[Family, int]]:
        return []

    def calls(self, variables: int) -> int:
        return 40 * (1 + 3 * len(self.arrays["proposed_sites"]))

    def redraw_cost(self, variable: Variable) -> float:
        """Of trying every value of each of its sites."""
        arrays, own = self.arrays, self.engine.tables.sites_of(variable)
        cells = arrays["cells"][own.start], arrays["cells"][own.stop]

        def entries(starts: str, first: int, end: int) -> int:
            return int(arrays[starts][end] - arrays[starts][first])

        others = (cells[1] - cells[0]) / variable.size - 1
        read = entries("formula_starts", 2 * own.start, 2 * own.stop) + entries("place_starts", own.start, own.stop)
        amounts = entries("amount_starts", *cells) * (1 if "IS_SEPARABLE" in self.features else 6)
        amounts += entries("item_starts", *cells) // 2 if "HAS_PAIR_ITEMS" in self.features else 0
        links = entries("link_starts", own.start, own.stop) * (1 + others / 4 * ("HAS_PAIR_TABLES" in self.features))
        return float(
            variable.size * (SITE + VALUE * others) + LINK * links + AMOUNT * amounts + FORMULA * read * others
        )

    @property
    def rounds(self) -> int:
        return max(int(self.arrays.get("exchange_count", 0) // self.arrays["site_count"]), 1)

    @property
    def most_parts(self) -> int:
        return max(len(self.arrays["proposed_sites"]), 1)

    def describe(self) -> Iterator[str]:
        return self.engine.describe()


def native_layout(model: Model, terms: Sequence[Term], moves: Sequence[Move]) -> NativeLayout:
    tunable = set(model.tunable).difference(*(move.structure for move in moves))
    engine = native_terms(model, terms, tunable, {v for v in model.variables if v.domain.size <= MOST_SCANNED_VALUES})
    (arrays, features), tables = move_arrays(engine, moves), engine.tables
    read = [tables.first_sites[v] + sites for term in engine.opaque for v, (_, sites) in scopes(term).items()]
    arrays |= engine.arrays | {"is_tied": tied_sites(engine), "proposed_sites": distinct(joined(read))}
    arrays["is_tied"] |= any(move.replaces_sweeps for move in moves)
    if "HAS_EXCHANGES" in features and arrays["is_tied"].all():
        arrays["exchange_count"] *= TIED_ROUNDS
    arrays |= {"proposed_site_count": len(arrays["proposed_sites"])}
    arrays |= dict.fromkeys(("values.size", "fixed.size"), model.site_count)
    arrays |= dict.fromkeys(("gains.size", "harms.size", "odds.size"), int(np.max(tables.sizes)))
    return NativeLayout(engine, arrays, engine.features | features | ({"IS_PROPOSAL"} if engine.opaque else set()))
