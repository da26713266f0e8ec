"""Chains of lattice states, turned into a result by the tests and errors of every sampler."""

from collections.abc import Iterator

import jax
import numpy as np

from isaxc.analysis.terms.observables import measured_numbers, observables, uses_twin
from isaxc.compilation import Compilation
from isaxc.kernels.boundary.vertices import VertexModel
from isaxc.kernels.exact.contraction import by_variable, values_at
from isaxc.model.objects import Floats, Ints
from isaxc.results import Result, widened
from isaxc.runtime.estimates.answers import Answers, answers
from isaxc.runtime.estimates.precision import require_legal
from isaxc.runtime.estimates.statistics import standard_error
from isaxc.runtime.program import call, shared_module
from isaxc.runtime.sampling.rounds import Record, RoundSchedule

MEASURED_NUMBERS = 2**22  # at once
ERROR_BATCHES = 8


class Estimates:
    """`states` is [steps, chains, rows, columns]. Under `twin`, each odd chain is the twin of the one before it."""

    def __init__(self, compilation: Compilation, cells: VertexModel, states: Ints) -> None:
        self.model, self.emitted, self.cells = compilation.model, compilation.emitted, cells
        self.variables = shared_module(self.emitted.logic).VARIABLES
        self.copies = 1 + uses_twin(self.model)
        self.states = states[len(states) % ERROR_BATCHES :]
        steps, chains = len(self.states), states.shape[1] // self.copies
        schedule, observed = RoundSchedule(0, steps, 1, 0, chains), observables(self.model)
        record = Record.empty(schedule, observed, [report.value for report in self.model.reports if report.histogram])
        for series in self._series():
            require_legal(-series["energy"])
            record.add(series, observed)
        self.counts = np.stack([self._counts(part) for part in np.split(self.states[:, :: self.copies], ERROR_BATCHES)])
        for name, counts in by_variable(self.variables, self.counts.sum(axis=0).T).items():
            record.count({name: np.moveaxis(counts, (-1, -2), (1, 0))[1 : len(self.variables[name].values)]})
        self.answers: Answers = answers(self.model, [record], schedule, observed)

    def fill(self, result: Result, draws: int) -> None:
        found, count = self.answers, self.states[:, :: self.copies, 0, 0].size
        result.converged, result.energy = True, found.energy
        result.reports, result.marginals = found.reports, found.marginals
        shares = self.counts / (len(self.states) // ERROR_BATCHES)
        # So few batches often seem to be anticorrelated, which they are not.
        errors = np.maximum(standard_error(shares), standard_error(np.concatenate(shares)[None]))
        errors = np.hypot(errors, 1 / min(found.energy.ess or count, count))
        for name, own in by_variable(self.variables, errors.T).items():
            result.marginal_errors[name] = own[..., : len(self.variables[name].values)]
        if draws:
            flat = self.states.swapaxes(0, 1).reshape(-1, *self.states.shape[2:])
            picked = flat[np.arange(draws) * len(flat) // draws]
            values = values_at(self.variables, self.cells.positions(picked))
            result.draws = {name: widened(array)[None] for name, array in values.items()}

    def _counts(self, states: Ints) -> Ints:
        """[chains, values, sites]"""
        positions = self.cells.positions(states.reshape(-1, *states.shape[2:])).T.reshape(*states.shape[:2], -1)
        return np.stack([(positions == k).sum(axis=0, dtype=np.int32) for k in range(self.cells.grid.sizes.max())], 1)

    def _series(self) -> Iterator[dict[str, Floats]]:
        """Measurements as [steps, chains, ...], in batches of one length, so that only that is compiled."""
        steps, chains = self.states.shape[:2]
        length = int(np.clip(MEASURED_NUMBERS // (chains * measured_numbers(self.model)), 1, 128))
        for start in range(0, steps, length):
            own = self.states[np.minimum(np.arange(start, start + length), steps - 1)]
            own = np.concatenate([own[:, k :: self.copies] for k in range(self.copies)])
            values = values_at(self.variables, self.cells.positions(own.reshape(-1, *own.shape[2:])))
            with jax.enable_x64(True):
                series = jax.device_get(call(self.emitted, "measure", values))
            yield {name: each.reshape(length, -1, *each.shape[1:])[: steps - start] for name, each in series.items()}
