"""The wiring of a sampler whose ladders share words."""

from isaxc.analysis.sampling.layouts.replicas import ReplicaLayout
from isaxc.analysis.sampling.moves.flips import GlobalFlips
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.backend.printing.names import Inputs
from isaxc.backend.sampling.writer import SamplerWriter

ENTRIES = "compiled, run_replicas, HostStructure, EXCHANGE_REPLICAS"


class ReplicaWriter(SamplerWriter):
    template = "sampling/replicas.py.j2"

    def __init__(self, plan: GibbsPlan, layout: ReplicaLayout, inputs: Inputs) -> None:
        super().__init__(plan, inputs)
        self.layout, self.flips = layout, plan.uses(GlobalFlips)
        self.low = int(plan.model.variables[0].domain.numbers[0])
        self.arrays("replicas", **layout.arrays)
        self.native_entries.append(ENTRIES)
        self.features = frozenset(["HAS_REAL_COUPLINGS"] * layout.has_real_couplings)
        self.native_constants |= layout.constants
