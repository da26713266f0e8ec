"""Runs a solver and, under `auto`, a search beside it or after it. No answer is trusted until the statements agree."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

import numpy as np

from isaxc.analysis.optima.plan import SolverPlan
from isaxc.analysis.terms.support import impossible
from isaxc.compilation import Compilation, Listener
from isaxc.compiler import choose_method
from isaxc.diagnostics import InferenceError
from isaxc.kernels.common.variables import gather_values
from isaxc.kernels.optima.network import CostNetwork, Incumbent
from isaxc.limits import LimitError
from isaxc.model.objects import Ints
from isaxc.results import Result
from isaxc.runtime.assignments import site_positions, site_values
from isaxc.runtime.chains import hosts
from isaxc.runtime.chains.shards import device_kind
from isaxc.runtime.optima.worker import SolverProcess, prepared
from isaxc.runtime.search.runner import SearchRunner
from isaxc.runtime.search.scoreboard import Scoreboard
from isaxc.runtime.violated import score_at

WATCH_SECONDS = 0.02
SETTLED_GAP, NARROW_GAP, WIDE_GAP = 0.999, 0.8, 0.3  # the bound over the best cost
LONG_TRIAL, SHORT_TRIAL = 0.25, 0.08  # of the time limit
MOST_SEARCHED = 10_000  # sites; on more, a search does not catch up with a solver that has finished
LEAST_SEARCH_SECONDS, LEAST_PROCESS_SECONDS = 0.05, 1.0


class SolverRunner(SearchRunner):
    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: threading.Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan: SolverPlan = self.compilation.plan
        self.network = CostNetwork(self.plan.arrays)
        self.may_search = self.options.method == "auto"
        self.search: SearchRunner | None = None
        self.searched: Result | None = None
        self.solving_from = self.solving_until = math.inf
        self.is_searching, self.search_delay = False, 0.0
        self.notes: list[str] = []
        self.lock, self.search_stop = threading.Lock(), threading.Event()

    def run(self) -> list[Result]:
        solver, program = self.plan.solver, self.compilation.emitted.logic
        if solver.is_beside_search and self.may_search and self.limit < LEAST_PROCESS_SECONDS:
            return self._new_search(self.limit, self.listener, self.watch.stop).run()
        solve = None if solver.is_beside_search else prepared(solver, program)
        self.board = Scoreboard(self.model.objective_sign, self.network.most, clock=self._seconds)
        self.incumbent = Incumbent(self.network, self.limit, self.options.memory / 2)
        if given := self.given():
            start = site_positions(self.model, given)[0]
            self._offer(np.where(start < 0, self.network.unary.argmin(axis=1), start))
        pool = ThreadPoolExecutor(2)
        try:
            self._in_turn(pool, solve) if solve else self._side_by_side(pool, program)
        finally:
            self.incumbent.halt()
            self.search_stop.set()
            pool.shutdown(wait=not self._is_search_compiling())
        return [replace(self._result(), unfinished=self.watch.stop.is_set())]

    def _in_turn(self, pool: ThreadPoolExecutor, solve: Callable[[Incumbent], None]) -> None:
        """A search joins a solver that is far from done at half time, or follows one that leaves a small model open."""

        def is_late() -> bool:
            return self.may_search and self._seconds() > self.limit / 2 and not self._is_narrow(self.incumbent.cost)

        self.solving_from = time.perf_counter()
        solving = self._solve(pool, lambda: solve(self.incumbent))
        self._watch(solving, self.incumbent.halt, is_late)
        is_open = self.model.site_count <= MOST_SEARCHED and self.incumbent.lower < SETTLED_GAP * self.incumbent.cost
        left = self.limit - self._seconds()
        if (
            self.may_search
            and (is_open or not solving.done())
            and left > LEAST_SEARCH_SECONDS
            and not self._is_enough()
        ):
            self._watch(pool.submit(self._search, left), self.incumbent.halt)
        self._watch(solving, self.incumbent.halt)

    def _side_by_side(self, pool: ThreadPoolExecutor, program: str) -> None:
        process, told = SolverProcess(), math.inf

        def hear(lower: float, positions: Ints | None) -> None:
            self.solving_from = min(self.solving_from, time.perf_counter())
            if positions is not None:
                self._offer(positions)
            self.incumbent.tighten(lower)

        def confer() -> None:
            nonlocal told
            cost, spent, board = self._least_cost(), self._solver_seconds(), self._search_board
            if spent > 0 and cost < told:
                process.tell(told := cost)
            if cost < self.incumbent.cost and spent > self._patience(cost):
                process.kill()
            is_spent = time.perf_counter() > self.solving_from + self.limit
            if self._is_narrow(cost) and is_spent and board and board.seconds > self.limit / 2:
                self.search_stop.set()  # its late start is not worth making up for

        job = self.plan.solver, program, self.plan.arrays, self.limit, self.incumbent.memory
        solving = self._solve(pool, lambda: process.run(job, hear))
        try:
            if self.may_search:
                self._watch(pool.submit(self._search, self.limit), process.kill, confer)
            self._watch(solving, process.kill, confer)
        finally:
            process.kill()
            wait([solving])
            process.close()
        if process.failure and not self.watch.stop.is_set():  # a signal may reach both processes
            self.notes.append(f"`{self.plan.solver.name}` failed: {process.failure}")

    def _patience(self, cost: float) -> float:
        """For how long a solver that the search has overtaken may take time from it."""
        if self._is_narrow(cost):
            return math.inf
        return self.limit * (SHORT_TRIAL if 0 < self.incumbent.lower < WIDE_GAP * cost else LONG_TRIAL)

    def _is_narrow(self, cost: float) -> bool:
        return self.incumbent.lower >= NARROW_GAP * cost

    def _watch(self, work: Future[None], halt: Callable[[], None], confer: Callable[[], bool | None] = bool) -> None:
        """Until the work ends or `confer` says so. `halt` ends the solver, whereas a search keeps its own time."""
        while wait([work], WATCH_SECONDS).not_done:
            if confer():
                return
            self._note()
            self.watch.progress(min(self._seconds() / self.limit, 1), str(self.board))
            is_enough = self._is_enough()
            if is_enough or self._solver_seconds() > self.limit:
                halt()
            if is_enough:
                self.search_stop.set()
                if self._is_search_compiling() and self.solving_until < math.inf:
                    return
            if self.is_save_due() and self.incumbent.positions is not None:
                self.save(self._result)
        self._note()
        work.result()

    def _seconds(self) -> float:
        """The clock of the run. It leaves out compiling, unless the other side is at work meanwhile."""
        searching = self._search_board.seconds if self._search_board else 0.0
        searching = self.searched.seconds["run"] if self.searched else searching
        return max(self._solver_seconds(), self.search_delay + searching)

    def _solver_seconds(self) -> float:
        return max(min(time.perf_counter(), self.solving_until) - self.solving_from, 0)

    def _solve(self, pool: ThreadPoolExecutor, solve: Callable[[], None]) -> Future[None]:
        def timed() -> None:
            solve()
            self.solving_until = time.perf_counter()

        return pool.submit(timed)

    def _new_search(self, seconds: float, listener: Listener, stop: threading.Event) -> SearchRunner:
        options, origin = replace(self.options, time_limit=seconds), (*self.compilation.origin, 0)
        found = replace(search_for(self.compilation, device_kind()), options=options, origin=origin)
        search = found.method.runner()([found], self.point, listener, stop)
        assert isinstance(search, SearchRunner)
        return search

    def _search(self, seconds: float) -> None:
        self.is_searching, self.search_delay = True, self.limit - seconds
        try:
            self.search = self._new_search(seconds, _Offering(self._offer_best), self.search_stop)
            if not self.search_stop.is_set():
                (self.searched,) = self.search.run()
                self._offer_best(self.searched)
        except (InferenceError, LimitError) as error:
            self.notes.append(f"`anneal` gave no answer: {error.diagnostics[0].message}")
        finally:
            self.is_searching = False

    @property
    def _search_board(self) -> Scoreboard | None:
        """A search has one once it is compiled."""
        return getattr(self.search, "board", None)

    def _is_search_compiling(self) -> bool:
        """Compiling cannot be interrupted, so it is left to end on its own. That would not do with other hosts."""
        return self.is_searching and not self._search_board and not hosts.LINES

    def _least_cost(self) -> float:
        """The search's own figure may have drifted by rounding, so it is not taken as an incumbent."""
        board = self._search_board
        return min(self.incumbent.cost, self.network.most - board.best if board else math.inf)

    def _is_enough(self) -> bool:
        cost, lower = self._least_cost(), self.incumbent.lower
        is_closed = lower == math.inf or (cost < math.inf and lower >= cost - self.incumbent.rounding(cost))
        return is_closed or self.watch.stop.is_set() or self.network.most - cost >= self.target

    def _note(self) -> None:
        self.board.note(np.array([-self._least_cost()]), np.zeros(1))

    def _offer_best(self, result: Result) -> None:
        if result.best:
            self._offer(site_positions(self.model, gather_values(self.model.gathered, result.best.state))[0])

    def _offer(self, positions: Ints) -> None:
        with self.lock:
            if self.network.cost_of(positions) < self.incumbent.cost and self._score(positions) > -math.inf:
                self.incumbent.offer(positions)

    def _score(self, positions: Ints) -> float:
        return score_at(self.model, self.plan.terms, site_values(self.model, positions))

    def _result(self) -> Result:
        incumbent, name, positions = self.incumbent, self.plan.solver.name, self.incumbent.positions
        if positions is None or (score := self._score(positions)) == -math.inf:
            return self._refusal()
        result = replace(self.searched, refusal=None) if self.searched else Result.of(self.model, name)
        result.method, result.notes = name, list(self.notes)
        running = self._seconds()
        result.seconds = {"compile": time.perf_counter() - self.compilation.started - running, "run": running}
        # A bound that an assignment beats is wrong, as HiGHS's tolerances can make it.
        lower = incumbent.lower if incumbent.lower <= incumbent.cost + incumbent.rounding(incumbent.cost) else 0.0
        gap = max(incumbent.cost - lower, incumbent.rounding(incumbent.cost))
        is_proved = incumbent.is_proved() and lower == incumbent.lower
        is_proved |= bool(self.searched and self.searched.best and self.searched.best.optimal)
        bound = score if is_proved else max(score + gap, math.nextafter(score, math.inf))
        return self.with_best(result, site_values(self.model, positions[None]), 0, score, bound)

    def _refusal(self) -> Result:
        name = self.plan.solver.name
        if self.incumbent.lower == math.inf:
            spans = [rule.span for rule in self.plan.support.rules]
            raise impossible(spans, f"`{name}` shows that the rules cannot all hold")
        if self.searched and self.searched.refusal:
            return self.searched
        if self.watch.stop.is_set():
            raise InferenceError("interrupted before a legal assignment was found")
        message = "; ".join([f"`{name}` found no legal assignment", *self.notes])
        raise InferenceError(message, None, "one may still exist: give more time, or use `--method anneal`")


def search_for(solving: Compilation, device: str) -> Compilation:
    return choose_method(solving.model, solving.task, replace(solving.options, method="anneal"), device)


@dataclass
class _Offering(Listener):
    offer: Callable[[Result], None]

    def improved(self, point: int, result: Result) -> None:
        self.offer(result)
