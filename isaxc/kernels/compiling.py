"""How XLA should compile the kernels."""

from __future__ import annotations

from typing import Any

import jax
from jax import Array, lax


def xla_options(barriers: bool = True) -> dict[str, Any]:
    """What makes the CPU code fastest. Any XLA runs the program without them, only more slowly."""
    if jax.default_backend() != "cpu":
        return {}
    options = {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_experimental_ynn_fusion_type": "",  # the library's reductions cannot fuse with a gather
    }
    skipped = (
        "cpu-parallel-task-assigner",  # each thread has its own chains
        "cse_barrier_expander",  # it drops barriers before fusion, which they are there to stop
    )
    return options | ({"xla_disable_hlo_passes": ",".join(skipped)} if barriers else {})


def held(array: Array) -> Array:
    """Stops XLA from computing an array again inside each of its users, where that would not vectorise.

    Small arrays are left alone, since XLA cannot compile a barrier within a small loop.
    """
    kept: Array = lax.optimization_barrier(array) if array.size * array.dtype.itemsize >= 1024 else array
    return kept
