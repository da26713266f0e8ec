"""What the runtime may ask of an emitted program. `inputs` are the model's arrays, and `tables` those of `prepare`."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
lazy from jax import Array

from isaxc.kernels.common.variables import Variable
from isaxc.kernels.exact.contraction import Factors
from isaxc.kernels.sampling.conditionals import Temperature

type Arrays = dict[str, Array]
type Inputs = Mapping[str, Array | np.ndarray]
type State = dict[str, Any]  # its parts are listed in `kernels.common.variables`


class ModelProgram(Protocol):
    """`values` and `codes` hold a [chains, *shape] array for each variable."""

    VARIABLES: Mapping[str, Variable]

    def score(self, values: Inputs, inputs: Inputs, /) -> Array: ...
    def measure(self, values: Inputs, inputs: Inputs, /) -> Arrays: ...


class ContractionProgram(ModelProgram, Protocol):
    def factors(self, inputs: Inputs, /) -> Factors: ...
    def weights(self, inputs: Inputs, /) -> Factors: ...
    def length(self, inputs: Inputs, /) -> Array: ...  # only of a Markov chain that serves many lengths


class ChainProgram(ModelProgram, Protocol):
    def prepare(self, inputs: Inputs, /) -> Arrays: ...
    def init(self, key: Array, inputs: Inputs, chains: Array, values: Inputs | None = None, /) -> State: ...
    def pack(self, codes: Inputs, inputs: Inputs, /) -> State: ...
    def unpack(self, state: State, inputs: Inputs, /) -> Arrays: ...
    def values_of(self, state: State, inputs: Inputs, /) -> Arrays: ...


class SamplerProgram(ChainProgram, Protocol):
    def cycle(self, key: Array, number: Array, state: State, tables: Inputs) -> State: ...
    def measure_state(self, state: State, tables: Inputs, /) -> Arrays: ...
    def measured(self, state: State, inputs: Inputs, /) -> State: ...
    def in_order(self, stored: State, inputs: Inputs, /) -> Arrays: ...


class EvolvingProgram(Protocol):
    def remember(self, state: State, inputs: Inputs, /) -> Arrays: ...
    def evolve(
        self, key: Array, state: State, tables: Inputs, start: Array, stop: Array, times: Array, /
    ) -> tuple[State, Arrays]: ...


class AnnealerProgram(ChainProgram, Protocol):
    CHAIN_AXIS: int

    def cycle(self, key: Array, number: Array, state: State, tables: Inputs, temperature: Temperature) -> State: ...
    def assess(self, state: State, tables: Inputs) -> tuple[Array, Array]: ...
