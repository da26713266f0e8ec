"""Other hosts' devices. Process 0 makes every decision, and the others only sweep the chains that it gives them.

Only arrays travel, through the store of `jax.distributed`. Each process compiles its own copy of the model.
"""

import io
import itertools
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import numpy as np
from jax._src import distributed  # the store has no public name

from isaxc.diagnostics import InferenceError
from isaxc.stored.trees import as_arrays, from_arrays

WAIT_MILLISECONDS = 2**31 - 1  # a process that dies is noticed by its missing heartbeat


def _store() -> Any:
    return distributed.global_state.client


def _send(key: str, message: Any) -> None:
    np.savez(file := io.BytesIO(), allow_pickle=False, **as_arrays(message))
    _store().key_value_set_bytes(f"isaxc/{key}", file.getvalue())


def _receive(key: str) -> Any:
    sent = _store().blocking_key_value_get_bytes(f"isaxc/{key}", WAIT_MILLISECONDS)
    _store().key_value_delete(f"isaxc/{key}")
    return from_arrays(np.load(io.BytesIO(sent)))


@dataclass
class Line:
    """To one core or GPU of another process."""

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


class Remote:
    """Stands for an object that another process made."""

    def __init__(self, line: Line, number: int) -> None:
        self._ask = partial(line.ask, number)
        weakref.finalize(self, line.dropped.append, number)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._ask, method)


LINES: list[Line] = []


@contextmanager
def joined(coordinator: str, processes: int, process_id: int) -> Iterator[None]:
    jax.config.update("jax_cpu_collectives_implementation", None)  # it would listen on a port of its own
    jax.distributed.initialize(
        coordinator, processes, process_id, cluster_detection_method="deactivate", coordinator_bind_address=coordinator
    )
    try:
        jax.local_devices()  # the processes wait for each other here
        for other in range(1, processes) if process_id == 0 else ():
            LINES.extend(Line(f"process {other}, place {k}") for k in range(_receive(f"process {other}")))
        yield
    finally:
        while LINES:
            LINES.pop().ask(None, "stop")
        jax.distributed.shutdown()


def announce(process_id: int, places: int) -> None:
    _send(f"process {process_id}", places)


def serve(process_id: int, place: int, make: Callable[..., Any], methods: tuple[str, ...]) -> None:
    """Answers one line until process 0 is done. `make` gives None for what it cannot make."""
    name, made = f"process {process_id}, place {place}", dict[int, Any]()
    for number in itertools.count():
        dropped, target, method, arguments = _receive(f"{name}/asked {number}")
        made = {key: each for key, each in made.items() if key not in dropped}
        answer = failure = None
        try:
            if method == "make":
                made[number] = make(*arguments)
                answer = number if made[number] else None
            elif method in methods:
                answer = getattr(made[target], method)(*arguments)
        except Exception as error:  # process 0 must hear of it, or it would wait for ever
            failure = f"{type(error).__name__}: {error}"
        _send(f"{name}/answered {number}", [answer, failure])
        if method == "stop":
            return
