"""A compiler from discrete probabilistic models to fast, readable JAX programs.

Importing it imports no JAX, and changes no JAX setting.
"""

from isaxc.api import LoadedModel, load, loads
from isaxc.diagnostics import InferenceError, ModelError, UsageError
from isaxc.results import Estimate, Result, Results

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
]
