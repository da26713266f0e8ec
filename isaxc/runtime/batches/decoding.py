"""One decoder, over many examples. They go in chunks, spread over the cores."""

import math
import time
from typing import Any

import jax
import numpy as np

from isaxc.analysis.terms.observables import observables, uses_twin
from isaxc.batches.decoding import Words
from isaxc.compilation import Watch
from isaxc.kernels.common.host import core_count
from isaxc.kernels.exact.contraction import values_at
from isaxc.kernels.parity.words import DECODING_SWEEPS, decode_words
from isaxc.model.expr import Index
from isaxc.model.objects import Floats, Ints
from isaxc.results import Best, Estimate, Result, widened
from isaxc.runtime.chains.shards import in_parallel
from isaxc.runtime.estimates.reports import axes_of, moments_of, report_value
from isaxc.runtime.parity.decoder import decoder_of
from isaxc.runtime.program import jitted, program_inputs, shared_module

CHUNK_SITES = 2**19  # so that a chunk stays in the cache
FEWEST_IN_A_CHUNK = 64
CHUNKS_BETWEEN_PAUSES = 4  # for each core

Arrays = dict[str, Any]


def _channels(program: Any, shared: Arrays, own: Arrays) -> Any:
    return jax.vmap(lambda own: (program.losses(shared | own), program.syndrome(shared | own)))(own)


def _judged(program: Any, shared: Arrays, own: Arrays, losses: Any, bits: Any, copies: int) -> Any:
    """What is measured of each word, and how much it would gain if every site could have its better bit."""

    def measure(own: Arrays, word: Any) -> Any:
        found = program.measure(values_at(program.VARIABLES, word[:, None].repeat(copies, 1)), shared | own)
        return {name: array[0] for name, array in found.items()}

    return jax.vmap(measure)(own, bits), jax.numpy.where(bits == 1, losses, -losses).clip(0).sum(axis=1)


class BatchDecoding:
    def __init__(self, words: Words, watch: Watch) -> None:
        self.compilation, self.watch, self.count = words.compilation, watch, len(words.batch)
        self.model, emitted = words.batch.model, words.compilation.emitted
        self.decoder, self.logic = decoder_of(words.compilation), emitted.logic
        self.own = {item.name: values for item, values in words.batch.data.items()}
        self.shared = {key: value for key, value in program_inputs(emitted).items() if key not in self.own}
        self.size = min(max(CHUNK_SITES // self.model.site_count, FEWEST_IN_A_CHUNK), self.count)
        self.chunks: list[Any] = []

    def run(self) -> None:
        deadline = time.perf_counter() + (self.compilation.options.time_limit or math.inf)
        starts, found, cores = range(0, self.count, self.size), self.chunks, core_count()
        while len(found) < len(starts) and not (found and time.perf_counter() > deadline):
            self.watch.progress(len(found) / len(starts), "decoding")
            due = starts[len(found) :][: CHUNKS_BETWEEN_PAUSES * cores]
            shares = np.array_split(due, min(cores, len(due)))
            found += [chunk for part in in_parallel(lambda own: list(map(self._chunk, own)), shares) for chunk in part]

    def answers(self) -> tuple[int, Ints, Result | None]:
        """How many rows have had their turn, those that have a legal word, and their result."""
        if not self.chunks:
            return 0, np.zeros(0, np.int64), None
        bits, series, gaps = jax.tree.map(lambda *parts: np.concatenate(parts), *self.chunks)
        done, rows = len(bits), np.flatnonzero(np.isfinite(series["energy"]) & np.isfinite(gaps))
        if len(rows) < done:
            bits, series, gaps = jax.tree.map(lambda array: array[rows], (bits, series, gaps))
        return done, rows, self._result(bits, series, gaps) if len(rows) else None

    def _chunk(self, start: int) -> Any:
        """The last is padded, so that it needs no new compilation."""
        count = min(self.size, self.count - start)
        rows = slice(start, start + count) if count == self.size else np.arange(start, start + self.size) % self.count
        own = {key: jax.numpy.asarray(values[rows]) for key, values in self.own.items()}
        losses, syndromes = jitted(self.logic, _channels)(self.shared, own)
        known = np.asarray(losses)[:count]
        known = np.nan_to_num(known, posinf=np.inf, neginf=-np.inf) if np.isnan(known).any() else known
        bits, sweeps = np.zeros(losses.shape, np.int8), self.compilation.options.sweeps or DECODING_SWEEPS
        bits[:count] = decode_words(self.decoder, known, np.asarray(syndromes)[:count], sweeps)[0]
        judged = jitted(self.logic, _judged, copies=1 + uses_twin(self.model))(self.shared, own, losses, bits)
        return jax.tree.map(lambda array: np.asarray(array)[:count], (bits, *judged))

    def _result(self, bits: Any, series: dict[str, Floats], gaps: Floats) -> Result:
        model, name, observed = self.model, self.compilation.method.name, observables(self.model)
        result = Result.of(model, name, approximate=name == "bp")
        state = {name: widened(array) for name, array in values_at(shared_module(self.logic).VARIABLES, bits.T).items()}
        objective, bound = (0.0 + model.objective_sign * (gap - series["energy"]) for gap in (0, gaps))
        result.best, examples = Best(objective, not gaps.any(), state, bound), Index("each example", len(bits))

        def at_best(part: Any) -> Floats:
            if part.name == "expect" and observed[part.body].name in series:
                return series[observed[part.body].name]
            return np.zeros([axis.size for axis in (examples, *axes_of(part.body, observed))])  # nothing varies

        for report in model.reports:
            moments = {part: at_best(part) for part in moments_of(report)}
            result.reports[report.name] = Estimate.exactly(report_value(report, moments, observed, (examples,)))
        return result
