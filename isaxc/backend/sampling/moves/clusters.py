"""Cluster moves."""

from dataclasses import replace

from isaxc.analysis.sampling.moves.clusters import ClusterMoves
from isaxc.backend.printing.names import quoted
from isaxc.backend.sampling.writer import SamplerWriter
from isaxc.model.expr import ONE


def write(move: ClusterMoves, writer: SamplerWriter, stream: int) -> list[str]:
    variable, name, prefix = move.variable, quoted(move.variable.name), f"{move.variable.name}.bonds"
    start = f'key, {stream}, codes[{name}], state["chain"], temperature'
    if move.wolff:
        listed = ", ".join(writer.coefficient(replace(move.families[0], mask=ONE), c, ()).text for c in move.wolff)
        stored = writer.table(("axes", variable), f"axes_{variable.name}", f"narrow([{listed}])")
        return [f"codes[{name}] = wolff({start}, LATTICE.periodic, {stored})"]
    writer.native_entries.append("compiled, run_clusters, HostStructure")
    writer.features |= {"HAS_TRIANGLES"} if len(move.sides) else set()
    writer.features |= {"HAS_FEW_COUPLINGS"} if move.has_few_couplings else set()
    writer.arrays(prefix, **move.arrays)
    fields = "None"
    if move.has_fields:
        is_observed = variable in writer.plan.support.observed
        observed = f"inputs[{quoted(variable.name + '.observed')}]" if is_observed else None
        fields = f"site_fields(VARIABLES[{name}], {writer.field_of(variable)}, {observed})"
    couplings = writer.listed([replace(each, axes=each.coupling_axes, mask=ONE) for each in move.families])
    bonds = f"cluster_bonds(inputs, {quoted(prefix + '.')}, VARIABLES[{name}], {couplings}, {fields})"
    bonds = writer.table(("bonds", variable), f"bonds_{variable.name}", bonds)
    schedule = ", ".join(f"{part}={value}" for part, value in move.schedule.items())
    return [f"codes[{name}] = move_clusters({start}, VARIABLES[{name}], {bonds}, {schedule})"]
