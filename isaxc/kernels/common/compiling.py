"""How XLA should compile the kernels."""

from typing import Any

lazy import jax
lazy import jax.numpy as jnp
lazy from jax import Array, lax


def is_on_cpu() -> bool:
    """Whether what is traced now will run on a CPU."""
    chosen = jax.config.jax_default_device
    return (getattr(chosen, "platform", chosen) or jax.default_backend()) == "cpu"


def xla_options(barriers: bool = True) -> dict[str, Any]:
    """What makes the CPU code fastest, and a GPU add in one order. Any XLA runs the program without them."""
    if not is_on_cpu():
        return {"xla_gpu_exclude_nondeterministic_ops": True}
    options = {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_experimental_ynn_fusion_type": "",  # the library's reductions cannot fuse with a gather
    }
    skipped = (
        "cpu-parallel-task-assigner",  # each thread has its own chains
        "cse_barrier_expander",  # it drops barriers before fusion, which they are there to stop
    )
    return options | ({"xla_disable_hlo_passes": ",".join(skipped)} if barriers else {})


def staged[Arrays](arrays: Arrays) -> Arrays:
    """Held on a CPU alone. A GPU does better with fewer launches and less traffic."""
    return held(arrays) if is_on_cpu() else arrays


def held[Arrays](arrays: Arrays) -> Arrays:
    """Stops XLA from computing an array again inside each of its users, where that would not vectorise.

    Small arrays are left alone, since XLA cannot compile a barrier within a small loop.
    """
    size = sum(array.size * array.dtype.itemsize for array in jax.tree.leaves(arrays))
    kept: Arrays = lax.optimization_barrier(arrays) if size >= 1024 else arrays
    return kept


def settled[Arrays](number: Array, arrays: Arrays) -> tuple[Array, Arrays]:
    """As `staged`, however small the arrays are. The caller must go on to use the number that it gets back.

    A loop over single sites would otherwise draw a site again for each array that it changes, and copy the whole
    state to do so. The copies of the number make the loop too large to count as a small one.
    """
    copies, arrays = staged((jnp.full(256, number, jnp.uint32), arrays))
    return copies[0], arrays


def entry(array: Array, at: Array) -> Array:
    """For loops: unlike `array[at]`, it costs no test of the sign."""
    found: Array = lax.dynamic_index_in_dim(array, at, keepdims=False, allow_negative_indices=False)
    return found


def with_entry(array: Array, at: Array, value: Array) -> Array:
    changed: Array = lax.dynamic_update_index_in_dim(array, value, at, 0, allow_negative_indices=False)
    return changed
