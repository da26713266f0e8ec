"""Runs a solver, in this process or in one of its own.

HiGHS cannot be interrupted, may overrun its time limit, and prints to standard output. Mini-buckets would hold the GIL
that a search needs. A process of their own settles all of this, since it can be killed.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from isaxc.analysis.optima.plan import Solver
from isaxc.kernels.optima.network import CostNetwork, Incumbent
lazy from isaxc.kernels.optima.buckets import bucket_search
lazy from isaxc.kernels.optima.cuts import expand_labels, minimum_cut
lazy from isaxc.kernels.optima.linear import assign_optimally, solve_programme
lazy from isaxc.kernels.optima.maxsat import core_guided_search
lazy from isaxc.runtime.native import compiled_module

KERNELS: dict[str, Callable[[], Callable[..., None]]] = {  # functions, so that only the one in use is imported
    "cut": lambda: minimum_cut,
    "expansion": lambda: expand_labels,
    "assignment": lambda: assign_optimally,
    "milp": lambda: solve_programme,
    "maxsat": lambda: core_guided_search,
    "buckets": lambda: bucket_search,
}
SERVE = "import sys; sys.path[:] = sys.argv[1:]; from isaxc.runtime.optima.worker import serve; serve()"


def prepared(solver: Solver, program: str) -> Callable[[Incumbent], None]:
    """With its loops compiled."""
    kernel = KERNELS[solver.name]()
    loops = [getattr(compiled_module(program, entry), entry).ctypes for entry in solver.loops]
    return lambda incumbent: kernel(incumbent.network, incumbent, *loops)


class SolverProcess:
    """It sends each bound and each better assignment, and is told the cost of the best one known."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", SERVE, str(Path(__file__).parents[3]), *sys.path]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, **pipes)
        self.is_killed, self.failure = False, ""

    def run(self, job: tuple[Any, ...], hear: Callable[[float, Any], None]) -> None:
        """Until the solver ends or is killed. `job` has the arguments of `_solve`."""
        assert self.process.stdin and self.process.stdout
        try:
            _send(self.process.stdin, job)
            while isinstance(message := pickle.load(self.process.stdout), tuple):
                hear(*message)
            self.failure = message
        except OSError, EOFError, pickle.UnpicklingError:
            self.failure = "" if self.is_killed else "its process ended"
        finally:
            self.kill()

    def tell(self, cost: float) -> None:
        assert self.process.stdin
        with suppress(OSError):
            _send(self.process.stdin, cost)

    def kill(self) -> None:
        self.is_killed = True
        self.process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self.process:
            pass


class _Reporter(Incumbent):
    def __init__(self, network: CostNetwork, seconds: float, memory: float, pipe: IO[bytes]) -> None:
        super().__init__(network, seconds, memory)
        self.pipe = pipe

    def offer(self, positions: Any) -> None:
        before = self.positions
        super().offer(positions)
        if self.positions is not before:
            _send(self.pipe, (self.lower, self.positions))

    def tighten(self, lower: float) -> None:
        super().tighten(lower)
        _send(self.pipe, (self.lower, None))

    def listen(self) -> None:
        """The pipe closes if the run is killed, and then nobody wants the answer."""
        with suppress(EOFError, OSError):
            while True:
                cost = pickle.load(sys.stdin.buffer)
                self.cost = min(self.cost, cost)
        os._exit(0)


def serve() -> None:
    """The last message is text, which is empty unless the solver failed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    pipe = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    try:
        _solve(pipe, *pickle.load(sys.stdin.buffer))
        _send(pipe, "")
    except Exception as error:
        _send(pipe, f"{type(error).__name__}: {error}")
    os._exit(0)


def _solve(
    pipe: IO[bytes], solver: Solver, program: str, arrays: Mapping[str, Any], seconds: float, memory: float
) -> None:
    solve = prepared(solver, program)
    reporter = _Reporter(CostNetwork(arrays), seconds, memory, pipe)
    threading.Thread(target=reporter.listen, daemon=True).start()
    reporter.tighten(0.0)  # which says that it has begun
    solve(reporter)


def _send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()
