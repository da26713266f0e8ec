"""What passes between the compiler and the runtime: a method, its plan and program, and whatever runs those."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from isaxc.analysis.problem import Problem
from isaxc.backend.emit import Emitted, RunLine
from isaxc.frontend.lowering.observations import given_values
from isaxc.model import Model
from isaxc.options import Options
from isaxc.results import Result
from isaxc.schedules import listed_betas

type Sections = Iterable[tuple[str, list[str]]]  # headings, and the lines under each

FALLBACK = -1  # the step in an `origin` that leads to the next method
_MAIN_OPTIONS = ("sweeps", "chains", "seed", "warmup", "thin")


@dataclass(frozen=True)
class Method[Plan]:
    name: str
    options: Mapping[str, Set[str]]  # for each task that it does, those that it takes beyond what every method does
    plan: Callable[[Problem], Plan]  # under `auto`, it raises `Unsuitable` if the method does not apply or is dear
    emit: Callable[[Plan], Emitted]
    describe: Callable[[Plan, Options], Sections]  # the first is its own line of `isaxc check`
    panels: Callable[[Plan], Iterable[Callable[[Any], None]]]  # each draws a part of the plan on Matplotlib's axes
    runner: Callable[[], type[Runner]]  # a function, so that JAX is imported only for a run
    defaults: Callable[[Plan, Options], Mapping[str, int]] = lambda plan, options: {}  # for the program's `main`
    for_any_observations: Callable[[Plan, str], Plan] = lambda plan, device: plan  # one program for many examples
    blocks: Callable[[Plan, ModuleType], dict[str, Any] | None] = lambda plan, module: None  # for `Program.blocks`
    why_missing: Callable[[Plan, str], str | None] = lambda plan, name: None  # a function that its program lacks
    # Whether one run answers the points of a scan that differ only in beta. Their programs must be the same too.
    shares_betas: Callable[[Plan, Options], bool] = lambda plan, options: False
    is_automatic: bool = True  # whether `auto` considers it
    embeds: bool = True  # whether its program's functions work in a user's own JAX code
    runs_program: bool = True  # if not, a program is emitted only for those who ask for it
    hands_over: bool = False  # whether its refusals may name a `next_method`
    may_fail: bool = False  # whether `auto` tries what is left when this one refuses, in planning or in a run


@dataclass(frozen=True)
class Compilation:
    model: Model
    task: str
    options: Options
    method: Method[Any]
    plan: Any
    reason: str  # for the method
    started: float
    # If this method refuses: given a time limit, and any method that the refusal calls for.
    fallback: Callable[[float | None, str | None], Compilation | None] | None = None
    is_last_resort: bool = False  # `auto` had passed it over, so an earlier refusal says more than its own
    # Given the program's tunable names, the points of the scan that it can answer.
    scan: Callable[[Collection[str]], Mapping[int, Mapping[str, float]]] = lambda tunable: {0: {}}
    origin: tuple[int, ...] = ()  # the steps by which another host can compile the same: see `cli.workers`
    _emitted: list[Emitted] = field(default_factory=list, repr=False)  # which its copies share

    @cached_property
    def emitted(self) -> Emitted:
        if not self._emitted:
            self._emitted.append(self.method.emit(self.plan))
        return replace(self._emitted[0], run_line=cache(self._run_line))

    def _run_line(self) -> RunLine:
        options, taken = self.options, self.method.options.get(self.task, ())
        sections = self.method.describe(self.plan, options)
        arguments = {name: value for name in _MAIN_OPTIONS if (value := getattr(options, name)) is not None}
        arguments |= {"task": self.task} | ({"draws": options.draws} if options.draws else {})
        arguments |= self.method.defaults(self.plan, options)
        arrays = {}
        for name, values in given_values(self.model, options.init if "init" in taken else None).items():
            arrays[f"run.init.{name}"] = np.array(values.flat[0]) if (values == values.flat[0]).all() else values
        if options.schedule and self.task == "optimize":
            arrays["run.schedule"] = listed_betas(options.schedule, arguments["sweeps"])
        plan = [f"{heading}: {'; '.join(lines)}" for heading, lines in sections if lines]
        return RunLine(plan, arguments, arrays, self.scan(self._emitted[0].tunable))


class Listener:
    """Hears of a scan as it goes. Points are compiled and finish in order."""

    def compiled(self, point: int, compilation: Compilation) -> None: ...

    def progressed(self, point: int, share: float, doing: str) -> None: ...

    def checkpoint_folder(self) -> Path | None: ...

    def improved(self, point: int, result: Result) -> None:
        """The best so far of a point that is still running, to keep in case the process is killed."""

    def finished(self, point: int, result: Result) -> None: ...


class OutOfTime(Exception):
    """From deep in a method whose `Watch` has expired, for its runner to catch."""


@dataclass
class Watch:
    """What may end a run early, and who hears of its progress."""

    stop: threading.Event
    progress: Callable[[float, str], None]
    deadline: float = float("inf")

    @property
    def expired(self) -> bool:
        return self.stop.is_set() or time.perf_counter() > self.deadline

    def require_time(self) -> None:
        if self.expired:
            raise OutOfTime


class Runner:
    """Answers one point of a scan or, if its method `shares_betas`, several that differ only in beta."""

    watches: ClassVar[bool] = False  # whether it stops when told; if not, it must run in the thread that hears Ctrl-C
    shares_cores: ClassVar[bool] = False  # whether other points may run beside it
    chains = 1  # each can keep a core busy

    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: threading.Event) -> None:
        self.compilation, self.point, self.listener = group[0], point, listener
        self.model, self.options = group[0].model, group[0].options
        self.watch = Watch(stop, partial(listener.progressed, point))

    def run(self) -> list[Result]:
        raise NotImplementedError

    def interrupted(self) -> Result | None:
        """What is worth keeping after Ctrl-C, if it does not watch."""
