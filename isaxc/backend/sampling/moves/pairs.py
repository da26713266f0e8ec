"""Pair moves, within a sweep, where the running totals are at hand."""

import numpy as np

from isaxc.analysis.sampling.layouts.graph import GraphLayout
from isaxc.analysis.sampling.moves.pairs import PairMoves
from isaxc.backend.printing.names import quoted
from isaxc.backend.sampling.writer import SamplerWriter


def write(move: PairMoves, writer: SamplerWriter, stream: int) -> list[str]:
    variable, layout, name = move.variable, writer.plan.layout, quoted(move.variable.name)
    assert isinstance(layout, GraphLayout)
    placement, (terms, sites) = layout.placements[variable], move.partners
    starts, stops = (terms.searchsorted(terms, side).astype(np.int32) for side in ("left", "right"))
    members = (placement.rows[sites] - placement.groups[-1].first_row).astype(np.int32)
    conditional = next(each.name for each in writer.conditionals if each.variable is variable)
    group = f"{writer.table(('groups', variable), '', '')}[-1]"
    stored = writer.arrays(f"{variable.name}.partners", members=members, starts=starts, stops=stops)
    arguments = f"state, temperature, {conditional}, tables, {group}, {name}, VARIABLES[{name}], partners"
    return [f"partners = Partners({stored})", f"state = redraw_pairs(key, {stream}, {arguments})"]
