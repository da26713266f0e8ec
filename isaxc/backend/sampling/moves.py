"""The lines of a sampler that make its further moves, and the arrays that those read."""

import numpy as np

from isaxc.analysis.sampling.costs import JUMP_PERIOD, move_period
from isaxc.analysis.sampling.layouts.graph import GraphLayout
from isaxc.analysis.sampling.moves.jumps import mixture
from isaxc.analysis.sampling.moves.plan import Bonds, Window
from isaxc.analysis.sampling.moves.tempering import first_ladder
from isaxc.analysis.sampling.moves.wolff import flood_couplings
from isaxc.backend.printing.names import quoted
from isaxc.backend.sampling.violations import strain_body
from isaxc.backend.sampling.writer import SamplerWriter
from isaxc.model.objects import Ints, Variable

FIRST_STREAM = 1000  # those below are the sweeps' own, one for each variable


class MoveWriter:
    def __init__(self, writer: SamplerWriter) -> None:
        self.writer, self.inputs, plan = writer, writer.inputs, writer.plan
        self._stream = max(FIRST_STREAM, len(plan.model.variables))
        moves = plan.moves
        self.pairs = [self._pairs(variable, scope) for variable, scope in moves.partners.items()]
        self.windows = [self._window(k, window) for k, window in enumerate(moves.windows)]
        self.windows += [
            [f'codes = rearrange(key, {self._streams(2)}, codes, state["chain"], heat, {quoted(v.name)}, strained)']
            for v in moves.tours
        ]
        self.clusters = [self._clusters(variable, bonds) for variable, bonds in moves.clusters.items()]
        self.period, self.jump_period = move_period(plan), JUMP_PERIOD
        self.relabel_stream, self.swap_stream = self._streams(1), self._streams(1)
        self.jump_stream = self._streams(1 + len(plan.model.variables))
        if moves.jumps:  # a run puts in the modes that it has seen
            self.inputs.values |= mixture(plan, {})
        needs_strain = moves.windows or moves.relabel or moves.tempering or moves.annealing
        self.strain = strain_body(plan, self.inputs) if needs_strain else None
        if moves.tempering:
            self.inputs.values |= first_ladder(plan, [plan.model.beta]).arrays()
            self.inputs.values["ladder.built_for"] = np.array(plan.model.beta)

    def _streams(self, count: int) -> int:
        self._stream += count
        return self._stream - count

    def _stored(self, name: str, **arrays: np.ndarray) -> str:
        self.inputs.values.update({f"{name}.{part}": array for part, array in arrays.items()})
        return ", ".join(f"tables[{quoted(f'{name}.{part}')}]" for part in arrays)

    def _pairs(self, variable: Variable, scope: Ints) -> list[str]:
        layout, name = self.writer.plan.layout, quoted(variable.name)
        assert isinstance(layout, GraphLayout)
        placement, (terms, sites) = layout.placements[variable], scope
        starts, stops = (terms.searchsorted(terms, side).astype(np.int32) for side in ("left", "right"))
        members = (placement.rows[sites] - placement.groups[-1].first_row).astype(np.int32)
        conditional = next(each.name for each in self.writer.conditionals if each.variable is variable)
        group = f"{self.writer.table(('groups', variable), '', '')}[-1]"
        stored = self._stored(f"{variable.name}.partners", members=members, starts=starts, stops=stops)
        arguments = f"state, heat, {conditional}, tables, {group}, {name}, VARIABLES[{name}], partners"
        return [f"partners = Partners({stored})", f"state = redraw_pairs(key, {self._streams(2)}, {arguments})"]

    def _window(self, number: int, window: Window) -> list[str]:
        name = quoted(window.variable.name)
        arrays = self._stored(
            f"{window.variable.name}.lines_{number}",
            sites=window.sites.astype(np.int32),
            moves=window.moves.astype(np.int32),
            accepting=window.accepting,
            fields=window.fields,
            pairs=window.pairs,
        )
        arguments = f'codes, state["chain"], heat, {name}, VARIABLES[{name}], lines, strained'
        return [f"lines = Lines({arrays})", f"codes = redraw_windows(key, {self._streams(3)}, {arguments})"]

    def _clusters(self, variable: Variable, bonds: Bonds) -> str:
        writer, name, prefix = self.writer, quoted(variable.name), f"{variable.name}.bonds"
        if along := flood_couplings(writer.plan, variable):
            listed = ", ".join(writer.coefficient(bonds.families[0], each, ()).text for each in along)
            stored = writer.table(("axes", variable), f"axes_{variable.name}", f"narrow([{listed}])")
            arguments = f'codes[{name}], state["chain"], heat, LATTICE.periodic, {stored}'
            return f"codes[{name}] = flip_flooded(key, {self._streams(3)}, {arguments})"
        self._stored(prefix, ends=bonds.ends.astype(np.int32), numbers=bonds.numbers.astype(np.int32))
        couplings = f"narrow({writer.listed(bonds.families)})[inputs[{quoted(prefix + '.numbers')}]]"
        edges = writer.table(
            ("edges", variable), f"bonds_{variable.name}", f"Edges(inputs[{quoted(prefix + '.ends')}], {couplings})"
        )
        observed = (
            f"inputs[{quoted(variable.name + '.observed')}]" if variable in writer.plan.support.observed else None
        )
        field = f"site_field(VARIABLES[{name}], {writer.field_of(variable)}, {observed})"
        field = (
            writer.table(("site field", variable), f"site_field_{variable.name}", field)
            if observed or writer.field_of(variable)
            else "None"
        )
        arguments = f'codes[{name}], state["chain"], heat, VARIABLES[{name}], {edges}, {field}'
        return f"codes[{name}] = redraw_clusters(key, {self._streams(3)}, {arguments})"
