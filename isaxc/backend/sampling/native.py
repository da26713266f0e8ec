"""The wiring of a sampler whose sweeps are native loops."""

import numpy as np

from isaxc.analysis.sampling.layouts.native import NativeLayout
from isaxc.analysis.sampling.plan import GibbsPlan
from isaxc.backend.library import native_fields
from isaxc.backend.printing.names import Inputs
from isaxc.backend.sampling.violations import violations_body
from isaxc.backend.sampling.writer import SamplerWriter

ENTRIES = "compiled, run_sweep, HostStructure, ASSESS, PROPOSE"


class NativeWriter(SamplerWriter):
    template = "sampling/native.py.j2"

    def __init__(self, plan: GibbsPlan, layout: NativeLayout, inputs: Inputs) -> None:
        super().__init__(plan, inputs)
        self.conditionals, engine, fields = [], layout.engine, native_fields(layout.features)
        self.native_entries.append(ENTRIES)
        self.features, self.formulas = layout.features, engine.formulas
        self.others = engine.opaque and violations_body(plan, inputs, engine.opaque, {})
        own = {name: each for name, each in layout.arrays.items() if name.removesuffix(".size") in fields}
        self.sizes = {name.removesuffix(".size"): int(n) for name, n in own.items() if name.endswith(".size")}
        self.counts = {name: int(n) for name, n in own.items() if np.ndim(n) == 0 and not name.endswith(".size")}
        if tuned := engine.tables.tunable_stretches:
            wanted = ("field_cells", "field_numbers", *["link_numbers"] * ("link_weights" in fields))
            own |= {name: layout.arrays[name] for name in wanted if name in layout.arrays}
            self.prepare.write("numbers =", 'inputs["native.numbers"]')
            for each in tuned:
                self.prepare.quote(each.span)
                table = self.prepare.print(each.expr, each.axes).cast("float").spread(each.axes).text
                self.prepare.write("numbers =", f"numbers.at[{each.start}:{each.stop}].set(jnp.ravel({table}))")
            self.last_lines.append("tables |= with_numbers(inputs, numbers)")
        for name, array in own.items():
            if np.ndim(array):
                inputs.values[f"native.{name}"] = array if array.dtype.kind == "f" else array.astype(np.int32)
