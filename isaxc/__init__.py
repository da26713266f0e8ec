"""A compiler from discrete probabilistic models to fast, readable JAX programs.

Importing it imports no JAX, and changes no JAX setting.
"""

import importlib
from types import ModuleType

from isaxc.api import LoadedModel, load, loads
from isaxc.diagnostics import InferenceError, ModelError, UsageError
from isaxc.results import Estimate, Result, Results
lazy from isaxc.stored.reading import read

__all__ = [
    "Estimate",
    "InferenceError",
    "LoadedModel",
    "ModelError",
    "Result",
    "Results",
    "UsageError",
    "load",
    "loads",
    "read",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("dimod", "tt"):  # on first use, since they import heavy packages
        return importlib.import_module(f"isaxc.{name}")
    raise AttributeError(f"module 'isaxc' has no attribute {name!r}")
