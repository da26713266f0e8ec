"""The command line's cache of compiled code."""

import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from isaxc.cache import cache_folder


def cache_compiled_code() -> None:
    """JAX reads this when it is imported, which a small exact run never does."""
    if folder := cache_folder():
        os.environ.update(JAX_COMPILATION_CACHE_DIR=str(folder), JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
        warnings.showwarning = partial(_mend_cache, folder, warnings.showwarning)


def _mend_cache(folder: Path, show: Callable[..., None], warning: Warning | str, *place: Any) -> None:
    """JAX compiles afresh in place of a damaged entry, but would keep that entry, and warn of it, for ever."""
    if not (failed := re.match(r"Error \w+ persistent compilation cache entry for '([\w.-]+)'", str(warning))):
        show(warning, *place)
        return
    for entry in folder.glob(f"{failed[1]}-*"):
        with suppress(OSError):
            entry.unlink()
