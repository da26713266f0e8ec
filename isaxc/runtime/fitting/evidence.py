"""The gradient of log Z for examples that differ only in what they observe. They share one set of tables, whose uses
the native loops of bucket elimination add up.
"""

import numpy as np

from isaxc.batches.evidence import seen_positions
from isaxc.batches.learning import Phase
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.batches.mapping import Arrays
from isaxc.runtime.exact.buckets import Buckets
from isaxc.runtime.fitting.exact import Contracted

LARGEST = 1e100  # log weight, so that no sum overflows


class Eliminated(Contracted):
    def __init__(self, phase: Phase) -> None:
        super().__init__(phase)
        assert phase.evidence
        plan, self.seen = phase.evidence, seen_positions(phase.batch)
        self.buckets = Buckets(plan, "uses", len(self.seen), np.inf, phase.compilation.options.memory)
        self.is_value = np.arange(plan.numbering.widest) < plan.numbering.sizes[:, None]
        # A row that no term reads may be undefined.
        self.is_read = np.repeat(
            np.isin(np.arange(len(plan.row_starts) - 1), plan.table_rows), np.diff(plan.row_starts)
        )

    def gradient(self, moving: Arrays, held: Arrays, rows: Ints, weights: Floats, most: int) -> tuple[Floats, Arrays]:
        inputs = self.inputs | held | moving
        sites, tables, constant = map(np.asarray, self._call("weights", inputs))
        logs = np.where(self.is_read, np.append(tables[1:], sites[self.is_value]), 0)
        if not ((abs(logs) < LARGEST) | (logs == -np.inf)).all():
            return np.full(len(rows), np.nan), {name: np.full(np.shape(part), np.nan) for name, part in moving.items()}
        self.buckets.set_logs(logs)
        log_z, uses = self.buckets.uses(self.seen[rows], weights / weights.sum())
        of_sites = np.zeros(sites.shape)
        of_sites[self.is_value] = uses[len(tables) - 1 :]
        gradient = self.pulled_back(inputs, moving, bool(held), of_sites, np.append(0, uses[: len(tables) - 1]))
        scale = weights.sum() * float(inputs["beta"])
        return log_z + constant, {name: scale * np.asarray(part) for name, part in gradient.items()}
