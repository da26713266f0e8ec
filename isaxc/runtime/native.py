"""The native part of a program, compiled once for each set of features and kept in the cache folder."""

import hashlib
import pickle
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
lazy import numba

from isaxc.backend.native.source import kernel_source, native_module
from isaxc.cache import cache_folder

CACHE_LINE = 8  # doubles

_compiling = threading.Lock()


def compiled_module(program: str, entry: str) -> Any:
    """The function `entry` in it is replaced by a C function of one address."""
    with _compiling:
        return _compiled_module(native_module(program), entry, numba.config.BOUNDSCHECK, numba.config.OPT)


def compiled_kernel(entry: str, **constants: int) -> Any:
    """As `compiled_module`, for loops that are part of no program."""
    return compiled_module(f"\n{kernel_source(f'compiled, HostStructure, {entry}', constants)}\n", entry)


def compiled_loops(program: str, entry: Callable[[int], int]) -> tuple[str, Any]:
    """In place of the program's own. The name is the same in every process, so that XLA's cache can be used too."""
    module = compiled_module(program, entry.__name__)
    return module.__name__, getattr(module, entry.__name__)


@cache
def _compiled_module(source: str, entry: str, *settings: object) -> ModuleType:
    name = f"isaxc_loops_{hashlib.sha256(f'{source}{entry}{settings}'.encode()).hexdigest()[:32]}"
    path, module = _file_for(name, source), ModuleType(name)
    sys.modules[name] = module  # numba's cache looks it up
    exec(compile(source, path or f"<{name}>", "exec"), vars(module))
    try:
        function = module.compiled(getattr(module, entry), cached=path is not None)
    except OSError, EOFError, pickle.UnpicklingError:  # a damaged entry, or a full disk
        for damaged in path.parent.rglob(f"{name}.*.nb?") if path else ():
            damaged.unlink(missing_ok=True)
        function = module.compiled(getattr(module, entry))
    setattr(module, entry, function)
    return module


def _file_for(name: str, source: str) -> Path | None:
    """numba keeps machine code only for functions that have a file, and beside that. The file is never run."""
    if folder := cache_folder():
        with suppress(OSError):
            if not (path := folder / f"{name}.py").exists():
                path.write_text(source, encoding="utf-8")
            return path
    return None


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy on cache lines of its own, so that no vector straddles two and no thread writes to the other's."""
    room = np.empty(array.size + 2 * CACHE_LINE)
    copy = room[-room.ctypes.data // 8 % CACHE_LINE :][: array.size].reshape(array.shape)
    copy[...] = array
    return copy
