"""The wiring of a sampler that has a chain in each lane of a vector."""

from isaxc.analysis.sampling.layouts.lanes import Factor, LaneLayout
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.analysis.terms.families import is_binary
from isaxc.backend.printing.code import as_tuple
from isaxc.backend.printing.names import Inputs, quoted
from isaxc.backend.sampling.writer import SamplerWriter

ENTRIES = "compiled, run_lane_sweep, HostStructure"


class LaneWriter(SamplerWriter):
    template = "sampling/lanes.py.j2"

    def __init__(self, plan: GibbsPlan, layout: LaneLayout, inputs: Inputs) -> None:
        super().__init__(plan, inputs)
        variable, domain = layout.variable, layout.variable.domain
        self.conditionals, binary = [], is_binary(domain)
        self.native_entries.append(ENTRIES)
        self.features = frozenset(["HAS_MANY_VALUES"] * (not binary) + ["HAS_PAIR_TABLES"] * layout.has_tables)
        own = {"LOW_CODE": int(domain.numbers[0])} if binary else {"SITE_VALUES": domain.size}
        own |= {"TABLE_WIDTH": domain.size**layout.other_sites} if layout.has_tables else {}
        self.native_constants = own | {"OTHER_SITES": layout.other_sites}
        self.arrays("lanes", **layout.arrays)

        shape = (domain.size,) * (not binary) + (1,) * len(variable.shape)
        field = self.field_of(variable) or f"jnp.zeros({as_tuple(shape)}, dtype)"
        self._store("fields", f'visited_fields({field}, VARIABLES[{quoted(variable.name)}], inputs["lanes.visited"])')
        coefficients = {factor.family: factor.coefficient for factor in layout.factors}
        listed = self.listed(list(coefficients), coefficients.__getitem__)
        self._store("coefficients", f'narrow({listed})[inputs["lanes.term_numbers"]]')
        if layout.has_tables:
            tables = ", ".join(map(self._table, layout.factors))
            self._store("tables", f'narrow(tables_by_site(TABLE_WIDTH, inputs["lanes.table_order"], {tables}))')

    def _store(self, name: str, text: str) -> None:
        self.prepare.write(f'tables["lanes.{name}"] =', text)

    def _table(self, factor: Factor) -> str:
        assert factor.table is not None
        self.prepare.quote(factor.family.span)
        table = self.prepare.print(factor.table, factor.table_axes).cast("float").spread(factor.table_axes)
        return as_tuple([table.text, len(factor.family.sites)])
