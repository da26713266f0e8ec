"""The command line's cache of compiled code."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

lazy import jax

from isaxc.cache import cache_folder


def cache_compiled_code() -> None:
    if folder := cache_folder():
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        warnings.showwarning = partial(_mend_cache, folder, warnings.showwarning)


def _mend_cache(folder: Path, show: Callable[..., None], warning: Warning | str, *place: Any) -> None:
    """JAX compiles afresh in place of a damaged entry, but would keep that entry, and warn of it, for ever."""
    if not (failed := re.match(r"Error \w+ persistent compilation cache entry for '([\w.-]+)'", str(warning))):
        show(warning, *place)
        return
    for entry in folder.glob(f"{failed[1]}-*"):
        with suppress(OSError):
            entry.unlink()
