"""Other hosts' devices. Process 0 makes every decision, and the others only sweep the chains that it gives them.

Only arrays travel, and each process compiles its own copy of the model. They go through the store of
`jax.distributed`, because collectives and transfers between devices have every process listen on ports of their own.
"""

import atexit
import hashlib
import io
import itertools
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
lazy import jax
lazy from jax._src import api, distributed  # the store has no public name, and nor has JAX's exit handler

from isaxc.diagnostics import InferenceError, UsageError
from isaxc.stored.files import as_arrays, from_arrays

JOIN_SECONDS, SILENT_SECONDS, BEAT_SECONDS = 300, 20.0, 0.5
WAIT_MILLISECONDS = 10_000  # for one message, which must have time to arrive whole
STORE_GONE = ("UNAVAILABLE", "CANCELLED")

HEARD: dict[int, float] = {}  # when each process that this one depends on last showed that it is alive
STOPPING = threading.Event()  # a worker sets it to have process 0 stop, as on Ctrl-C


class ProcessLostError(InferenceError):
    def __init__(self, process_id: int) -> None:
        hint = (
            "the run's folder has what was finished or saved, and `--resume FOLDER` goes on from its last checkpoints"
        )
        super().__init__(f"process {process_id} has ended, or cannot be reached", None, hint)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _store() -> Any:
    return distributed.global_state.client


def require_alive() -> None:
    for process_id, heard in list(HEARD.items()):
        if time.monotonic() > heard + SILENT_SECONDS:
            raise ProcessLostError(process_id)


def _send(key: str, message: Any) -> None:
    np.savez(file := io.BytesIO(), allow_pickle=False, **as_arrays(message))
    try:
        _store().key_value_set_bytes(f"isaxc/{key}", file.getvalue())
    except jax.errors.JaxRuntimeError as error:
        if error.error_code_string not in STORE_GONE:  # which matters only if this process goes on to receive
            raise


def _receive(key: str) -> Any:
    while True:
        require_alive()
        try:
            sent = _store().blocking_key_value_get_bytes(f"isaxc/{key}", WAIT_MILLISECONDS)
            break
        except jax.errors.JaxRuntimeError as error:
            if error.error_code_string != "DEADLINE_EXCEEDED":
                raise ProcessLostError(0) from None
    with suppress(jax.errors.JaxRuntimeError):
        _store().key_value_delete(f"isaxc/{key}")
    return from_arrays(np.load(io.BytesIO(sent)))


@dataclass
class Line:
    """To one core or GPU of another process."""

    process_index: int
    name: str
    numbers: Iterator[int] = field(default_factory=itertools.count)
    lock: threading.Lock = field(default_factory=threading.Lock)
    dropped: list[int] = field(default_factory=list)

    def ask(self, target: int | None, method: str, *arguments: Any) -> Any:
        with self.lock:
            number, dropped = next(self.numbers), [self.dropped.pop() for _ in range(len(self.dropped))]
            _send(f"{self.name}/asked {number}", [dropped, target, method, arguments])
            answer, failure = _receive(f"{self.name}/answered {number}")
        if failure:
            raise InferenceError(f"{self.name} failed: {failure}")
        return answer

    def make(self, *arguments: object) -> Remote | None:
        return None if (number := self.ask(None, "make", *arguments)) is None else Remote(self, number)


class Remote:
    """Stands for an object that another process made."""

    def __init__(self, line: Line, number: int) -> None:
        self._ask = partial(line.ask, number)
        weakref.finalize(self, line.dropped.append, number)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._ask, method)


LINES: list[Line] = []


@contextmanager
def joined(
    coordinator: str, processes: int, process_id: int, run: Mapping[str, str], interrupt: Callable[[], None]
) -> Iterator[None]:
    """`run` has a digest of each thing that the processes must share. A worker may have process 0 call `interrupt`."""
    _connect(coordinator, processes, process_id)
    others = range(1, processes) if process_id == 0 else [0]
    HEARD.update(dict.fromkeys(others, time.monotonic()))
    threading.Thread(target=_beat, args=(process_id, interrupt), daemon=True).start()
    try:
        for other in others:
            _require_same(process_id, other, run)
            if other:
                LINES.extend(Line(other, f"process {other}, place {k}") for k in range(_receive(f"process {other}")))
        yield
    finally:
        with suppress(InferenceError):  # the other workers then notice that this process has gone
            while LINES:
                LINES.pop().ask(None, "stop")


def _connect(coordinator: str, processes: int, process_id: int) -> None:
    """In another thread, since JAX would not hear Ctrl-C, and would abort once it had waited too long."""
    jax.config.update("jax_cpu_collectives_implementation", None)  # it would listen on a port of its own
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.config.update("jax_enable_recoverability", True)  # or the death of one process would abort all
    atexit.unregister(api.clean_up)  # it takes leave of the others, and may hang if they never came

    devices: list[Any] = []

    def connect() -> None:
        with suppress(jax.errors.JaxRuntimeError):
            jax.distributed.initialize(
                coordinator,
                processes,
                process_id,
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator,
                initialization_timeout=2 * JOIN_SECONDS,
                heartbeat_timeout_seconds=10**6,  # JAX aborts when it misses one, so `_beat` does this job
            )
            devices.extend(jax.local_devices())  # the processes wait for each other here

    (thread := threading.Thread(target=connect, daemon=True)).start()
    thread.join(JOIN_SECONDS)
    if not devices:
        hint = "start all of them with the same `--coordinator` and `--processes`, on a port that is free"
        raise InferenceError(f"the {processes} processes did not all meet at `{coordinator}`", None, hint)


def _require_same(process_id: int, other: int, run: Mapping[str, str]) -> None:
    """The worker answers last, so that it knows of a difference before process 0 ends."""
    if other:
        _send(f"run for {other}", run)
    theirs = _receive(f"run of {other}" if other else f"run for {process_id}")
    if not other:
        _send(f"run of {process_id}", run)
    if differs := next((what for what in run if run[what] != theirs.get(what)), None):
        message = f"process {process_id or other} has {differs} than process 0"
        raise UsageError(message, None, "run the same command, with the same files, on every host")


def _beat(process_id: int, interrupt: Callable[[], None]) -> None:
    """Each worker counts in the store, downwards once it is stopping, and process 0 watches the counts."""
    store, seen = _store(), dict[str, str]()  # held until the process ends, since dropping it takes leave too
    for count in itertools.count():
        try:
            if process_id:
                beat = str(-count if STOPPING.is_set() else count)
                store.key_value_set(f"isaxc/alive/{process_id}", beat, allow_overwrite=True)
                HEARD[0] = time.monotonic()
            for key, beat in () if process_id else store.key_value_dir_get("isaxc/alive"):
                if seen.get(key) != beat:
                    seen[key], HEARD[int(key.rpartition("/")[2])] = beat, time.monotonic()
                if int(beat) < 0:
                    interrupt()
        except jax.errors.JaxRuntimeError as error:
            if error.error_code_string in STORE_GONE:  # JAX aborts two seconds later, so there is no time to wait
                HEARD[0] = -math.inf
        time.sleep(BEAT_SECONDS)


def serve(process_id: int, makers: Sequence[Callable[..., object]]) -> None:
    """Answers a line for each place until process 0 is done. A maker gives None for what it cannot make."""
    _send(f"process {process_id}", len(makers))
    pool = ThreadPoolExecutor(len(makers))
    lines = [pool.submit(_answer, f"process {process_id}, place {k}", make) for k, make in enumerate(makers)]
    try:
        _wait_for(lines)
    except KeyboardInterrupt:
        STOPPING.set()
        _wait_for(lines)  # process 0 has yet to save these chains
        raise


def _wait_for(lines: Sequence[Future[None]]) -> None:
    """If process 0 is lost, this does not wait for a line that is busy."""
    for line in lines:
        while wait([line], BEAT_SECONDS / 2).not_done:
            require_alive()
        line.result()


def _answer(name: str, make: Callable[..., object]) -> None:
    made: dict[int, object] = {}
    for number in itertools.count():
        dropped, target, method, arguments = _receive(f"{name}/asked {number}")
        made = {key: each for key, each in made.items() if key not in dropped}
        answer = failure = None
        try:
            with jax.enable_x64(True):
                if method == "make":
                    made[number] = make(*arguments)
                    answer = number if made[number] else None
                elif target is not None and not method.startswith("_"):
                    answer = getattr(made[target], method)(*arguments)
        except Exception as error:  # process 0 must hear of it, or it would wait for ever
            failure = f"{type(error).__name__}: {error}"
        _send(f"{name}/answered {number}", [answer, failure])
        if method == "stop":
            return
