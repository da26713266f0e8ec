"""The command line's process: its signals, its standard streams and its exit."""

import atexit
import errno
import gc
import io
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

REPEAT_SECONDS = 1.0  # `timeout` and a closing terminal each send their signal twice
READER_GONE = (errno.EPIPE, errno.EIO, errno.EBADF, errno.EINVAL)  # the last is Windows' word for it

externs: list[Callable[..., Any]] = []  # the garbage collector would drop what their files had not yet written
_interrupted_at = -math.inf


def prepare() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # others may need the GPU too
    gc.set_threshold(100_000)  # collecting after every few hundred objects is a tenth of a short run
    atexit.register(_finish_files)  # before any extern's handlers, so that it runs after them
    _treat_signals_as_ctrl_c()
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # or the next file to be opened would get its descriptor
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # its encoding may lack a label
        raw: Any = getattr(stream.buffer, "raw", stream.buffer)
        raw.write = partial(_write_if_read, raw.write)


def leave(code: int) -> NoReturn:
    """Unloading JAX takes longer than many runs do, so it is skipped unless an extern may have files to close."""
    if externs:
        sys.exit(code)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)


def _finish_files() -> None:
    """Python's own exit may close a file before the buffer above it is written, so go from the top layer down."""
    files = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    plain = (io.BufferedWriter, io.BufferedRandom, io.BytesIO)
    steps = [file.flush for file in files if isinstance(file, io.TextIOWrapper)]
    steps += [file.close for file in files if isinstance(file, io.BufferedIOBase) and not isinstance(file, plain)]
    for step in steps + [file.flush for file in files if isinstance(file, plain)]:  # a compressed file needs its end
        with suppress(OSError, ValueError):
            step()


def interrupt_once() -> None:
    """Ctrl-C from any thread, unless the run is stopping already."""
    if _interrupted_at == -math.inf:
        os.kill(os.getpid(), signal.SIGINT)


def _interrupt(*_: object) -> None:
    global _interrupted_at
    if time.monotonic() > _interrupted_at + REPEAT_SECONDS:
        _interrupted_at = time.monotonic()
        raise KeyboardInterrupt


def _repeat_if_swallowed(lost: Any) -> None:
    """Ctrl-C that lands in a finaliser or in a callback of the garbage collector, as JAX has, is thrown away."""
    global _interrupted_at
    if lost.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(lost)
        return
    _interrupted_at = -math.inf
    threading.Timer(0.05, interrupt_once).start()


def _treat_signals_as_ctrl_c() -> None:
    sys.unraisablehook = _repeat_if_swallowed
    signal.signal(signal.SIGINT, _interrupt)  # a shell starts a job in the background with this one ignored
    signal.signal(signal.SIGTERM, _interrupt)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under `nohup`
        signal.signal(signal.SIGHUP, _interrupt)


def _write_if_read(write: Callable[[bytes], int], data: bytes) -> int:
    """A run goes on to its end, and keeps its exit code, when nobody reads its output."""
    try:
        return write(data)
    except OSError as error:
        if error.errno not in READER_GONE:
            raise
        return len(data)
