"""Chains that are measured at chosen times, and at nothing else."""

from collections.abc import Sequence

import numpy as np
from jax import Array

from isaxc.runtime.chains.shards import Chains, Codes
from isaxc.runtime.contracts import Arrays, EvolvingProgram, Inputs, State


def _remember(program: EvolvingProgram, state: State, inputs: Inputs) -> Arrays:
    return program.remember(state, inputs)


def _evolve(
    program: EvolvingProgram, key: Array, state: State, tables: Inputs, start: Array, stop: Array, times: Array
) -> tuple[State, Arrays]:
    return program.evolve(key, state, tables, start, stop, times)


class EvolvedChains(Chains):
    """The first `kept` chains are measured, at up to `capacity` times in one call. `seen` holds their start."""

    def __init__(self, logic: str, device: object, inputs: Inputs, kept: int, capacity: int) -> None:
        super().__init__(logic, device, inputs)
        self.kept, self.capacity, self.observer = kept, capacity, _remember

    def advance(self, key: np.ndarray, start: int, stop: int, times: Sequence[int]) -> Codes:
        """Each series is [times, chains, ...]."""
        tables, padded = self.inputs | self.tables | self.seen, np.full(self.capacity, stop + 1)
        padded[: len(times)] = times
        self.state, series = self.compiled(_evolve, "state")(key, self.state, tables, start, stop, padded)
        return {name: np.asarray(rows)[: len(times), : self.kept] for name, rows in series.items()}

    def values(self) -> Codes:
        found = self.compiled("values_of")(self.state, self.inputs)
        return {name: np.asarray(array)[: self.kept] for name, array in found.items()}
