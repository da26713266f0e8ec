"""The GPU that a run would use, found without importing JAX."""

import os
import subprocess
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

DEVICES = ("cpu", "gpu")


@cache
def gpu_memory() -> int:
    """The bytes of the smallest NVIDIA GPU, or 0 if there is none that JAX may use."""
    is_hidden = os.environ.get("JAX_PLATFORMS") == "cpu" or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if find_spec("jax_plugins") and not is_hidden:
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            query = "nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"
            return 2**20 * min(map(int, subprocess.check_output(query, timeout=10, stderr=subprocess.DEVNULL).split()))
    return 0


def expected_device() -> str:
    return "gpu" if gpu_memory() else "cpu"
