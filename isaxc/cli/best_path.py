"""The best path, to draw under a track of exact marginals."""

from collections.abc import Callable
from dataclasses import replace
from threading import Event

from isaxc.analysis.exact.choice import CHEAP_SECONDS
from isaxc.compilation import Compilation, Listener
from isaxc.compiler import compile_model
from isaxc.diagnostics import InferenceError
from isaxc.model import Run
from isaxc.results import Best, Result
from isaxc.runtime.exact.contractor import Contractor


def best_path(result: Result, compiled: Callable[[str], Compilation]) -> Best | None:
    """None unless it is wanted and cheap."""
    has_line = any(len(variable.shape) == 1 for variable in result.variables.values())
    if not (has_line and result.exact and result.marginals) or result.examples:
        return None
    compilation = compiled("cpu")
    model = replace(compilation.model, run=Run(), reports=())  # it holds the run's observations already
    options = {"method": "exact", "time_limit": CHEAP_SECONDS, "memory_limit": compilation.options.memory_limit}
    try:
        return Contractor([compile_model(model, "optimize", options)], 0, Listener(), Event()).run()[0].best
    except InferenceError:
        return None
