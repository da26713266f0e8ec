"""The pseudo-likelihood of many examples that share every table, and its gradient, in native loops."""

from typing import Any

import numpy as np

from isaxc.analysis.fitting.coordinates import Values
from isaxc.analysis.fitting.pseudo import Incidences
from isaxc.batches.learning import Phase
from isaxc.kernels.common.host import core_count
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.chains.shards import in_parallel
from isaxc.runtime.fitting.arrays import CompiledArrays
from isaxc.runtime.native import aligned, compiled_kernel

MOST_THREADS = 8  # each has a gradient of its own


class Conditionals:
    def __init__(self, phase: Phase, listed: Incidences) -> None:
        self.phase, self.listed, model = phase, listed, listed.model
        self.tables = CompiledArrays(model, [(table.entry, (*table.axes, *table.slots)) for table in listed.tables])
        seen = (v.domain.positions_of(phase.batch.seen[v]).reshape(len(phase.batch), -1) for v in model.variables)
        self.positions = np.ascontiguousarray(np.hstack(list(seen)).T, np.int32)
        self.loops = compiled_kernel("run_conditionals", STATE_COUNT=int(listed.sizes.max()), LANES=4)
        arrays = {
            name: getattr(listed, name) for name in ("sizes", "starts", "others", "radices", "row_starts", "strides")
        }
        self.structure = {name: np.int32(array) for name, array in (arrays | {"offsets": listed.entries}).items()}

    def gradient(self, learned: Values, held: Values, rows: Ints, weights: Floats, most: int) -> tuple[Floats, Values]:
        """The log pseudo-likelihood of each row, and the gradient of their weighted sum."""
        listed, beta, entries = self.listed, self.listed.model.beta, self.tables.entries(learned)
        entries = entries if beta == 1 else np.where(entries == -np.inf, entries, beta * entries)
        positions, threads = self.positions.take(rows, axis=1), min(core_count(), MOST_THREADS)
        logs, slopes = np.zeros((threads, len(rows))), np.zeros((threads, len(entries)))
        given = {
            "site_step": threads,
            "site_count": len(listed.sizes),
            "example_count": len(rows),
            "other_count": listed.others.shape[1],
            "entries": entries,
            "positions": positions,
            "example_weights": beta * weights,
        }

        def work(k: int) -> None:
            own = {"first_site": k, "log_chances": logs[k], "slopes": slopes[k]} | self._work_arrays()
            structure = self.loops.HostStructure(self.loops.SiteConditionals, self.structure | given | own)
            self.loops.run_conditionals.ctypes(structure.words.ctypes.data)

        in_parallel(work, range(threads))
        return logs.sum(axis=0), self.tables.pullback(learned, slopes.sum(axis=0))

    def _work_arrays(self) -> dict[str, Any]:
        listed, width, block = self.listed, self.loops.STATE_VECTORS * self.loops.LANES, self.loops.EXAMPLE_BLOCK
        most_rows = np.diff(listed.row_starts[listed.starts]).max()
        rows = {"site_rows": most_rows, "row_slopes": most_rows, "logits": block}
        found: dict[str, Any] = {name: aligned(np.zeros(count * width)) for name, count in rows.items()}
        return found | {"picked.size": np.diff(listed.starts).max() * block}

    def is_read(self, learned: Values, random: np.random.Generator) -> dict[str, Any]:
        """Which cells have a slope in some entry that a term uses, at values that are in no way special."""
        slopes = np.zeros(sum(table.size for table in self.listed.tables))
        for table, first in zip(
            self.listed.tables, np.cumsum([0, *(t.size for t in self.listed.tables)]), strict=False
        ):
            slopes[first : first + table.size].reshape(-1, table.choices)[table.uses[0]] = 1
        found = self.tables.pullback(learned, slopes * random.random(len(slopes)))
        return {name: part != 0 for name, part in found.items()}
