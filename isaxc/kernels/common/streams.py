"""The random numbers of a run. Each use has a stream of its own, and none is `numpy.random.default_rng(seed)`."""

import zlib

import numpy as np


def generator(purpose: str, seed: int, *numbers: int) -> np.random.Generator:
    return np.random.default_rng(_sequence(purpose, seed, numbers))


def keys(purpose: str, seed: int, *numbers: int) -> np.ndarray:
    """Two keys for a program: one for its first state, and one for its sweeps."""
    return _sequence(purpose, seed, numbers).generate_state(4).reshape(2, 2)


def _sequence(purpose: str, seed: int, numbers: tuple[int, ...]) -> np.random.SeedSequence:
    # Trailing zeros in a list of seeds are ignored, so (0, 0) would be the stream that made `uniform(0, 1, 0)`.
    return np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), *numbers))
