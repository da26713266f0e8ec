"""Cluster moves."""

import numpy as np

from isaxc.analysis.sampling.moves.clusters import ClusterMoves
from isaxc.backend.printing.names import quoted
from isaxc.backend.sampling.writer import SamplerWriter


def write(move: ClusterMoves, writer: SamplerWriter, stream: int) -> list[str]:
    variable, name, prefix = move.variable, quoted(move.variable.name), f"{move.variable.name}.bonds"
    start = f'key, {stream}, codes[{name}], state["chain"], temperature'
    if move.wolff:
        listed = ", ".join(writer.coefficient(move.families[0], each, ()).text for each in move.wolff)
        stored = writer.table(("axes", variable), f"axes_{variable.name}", f"narrow([{listed}])")
        return [f"codes[{name}] = wolff({start}, LATTICE.periodic, {stored})"]
    writer.arrays(prefix, ends=move.ends.astype(np.int32), numbers=move.numbers.astype(np.int32))
    couplings = f"narrow({writer.listed(move.families)})[inputs[{quoted(prefix + '.numbers')}]]"
    edges = f"Edges(inputs[{quoted(prefix + '.ends')}], {couplings})"
    edges, field = writer.table(("edges", variable), f"bonds_{variable.name}", edges), "None"
    observed = f"inputs[{quoted(variable.name + '.observed')}]" if variable in writer.plan.support.observed else None
    if observed or writer.field_of(variable):
        field = f"site_field(VARIABLES[{name}], {writer.field_of(variable)}, {observed})"
        field = writer.table(("site field", variable), f"site_field_{variable.name}", field)
    return [f"codes[{name}] = swendsen_wang({start}, VARIABLES[{name}], {edges}, {field})"]
