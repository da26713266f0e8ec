"""What both tasks of `mps` start from: the model's vertex weights, and the compiled loops."""

import pickle
import threading
from functools import cache, partial
from typing import Any

import jax
import numba
import numpy as np
from numba.core.caching import NullCache

from isaxc.cache import cache_folder
from isaxc.compilation import Compilation
from isaxc.diagnostics import InferenceError
from isaxc.kernels.boundary import draws
from isaxc.kernels.boundary.beam import beam_search
from isaxc.kernels.boundary.gauge import never_stop
from isaxc.kernels.boundary.trains import Boundary
from isaxc.kernels.boundary.vertices import CellGrid, VertexModel, Vertices
from isaxc.runtime.program import call

LARGEST_LOG_WEIGHT = 2.0**36  # of a whole assignment; float64 keeps five digits of a ratio of two such weights

_compiling = threading.Lock()


def vertex_model(compilation: Compilation, function: str) -> VertexModel:
    """From the program's `weights`, or from its `factors`, which have no beta."""
    with jax.enable_x64(True):
        factors = jax.tree.map(np.asarray, call(compilation.emitted, function))
    model = CellGrid.read(compilation.emitted.inputs).vertex_model(factors)
    tops = model.constant - float(factors.constant)
    if not (abs(tops) < LARGEST_LOG_WEIGHT and np.isfinite(model.constant)):
        hint = "a score must be finite or -inf; take the large rewards out of it, or use `exact`"
        raise InferenceError("`mps` met a term that is undefined, or too large for float64 to weigh", None, hint)
    with _compiling:
        _compile(bool(model.grid.periodic[0]) or compilation.task == "infer")
    return model


@cache
def _compile(with_draws: bool) -> None:
    """Now, so that it does not count against the time limit, and with the machine code in isaxc's own cache."""
    loops: list[Any] = [draws.look_ahead, draws.draw_row][: 1 + with_draws]
    boundary = Boundary.contracted(Vertices(np.zeros((1, 1, 1, 1)), *np.zeros((4, 1), int)), 1, never_stop)
    run = (
        partial(draws.weighted_draws, boundary, np.random.default_rng(0), 1)
        if with_draws
        else partial(beam_search, boundary, 1)
    )
    try:
        if folder := cache_folder():
            numba.config.CACHE_DIR, earlier = str(folder), numba.config.CACHE_DIR
            try:
                for loop in loops:
                    loop.enable_caching()
            finally:
                numba.config.CACHE_DIR = earlier
        run()
    except OSError, EOFError, pickle.UnpicklingError:  # a damaged entry, or a full disk
        for loop in loops:
            loop._cache = NullCache()
        run()
