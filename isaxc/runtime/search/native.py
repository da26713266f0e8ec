"""A search by the native engine. Each chain searches on its own, in a thread, while this one watches."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from isaxc.analysis.search.native import FEWEST_CHAINS, NativeSearchPlan, native_memory
from isaxc.analysis.terms.simplify import met_undefined
from isaxc.compilation import Compilation, Listener
from isaxc.kernels.common.host import core_count
from isaxc.kernels.common.streams import generator
from isaxc.model.objects import Floats, Ints
from isaxc.results import Result
from isaxc.runtime.assignments import site_positions, site_values
from isaxc.runtime.estimates.precision import compares_fractions
from isaxc.runtime.native import compiled_loops, compiled_module
from isaxc.runtime.search.runner import SearchRunner
from isaxc.runtime.search.scoreboard import Scoreboard
from isaxc.runtime.violated import score_at
from isaxc.schedules import betas_of

WATCH_SECONDS = 0.02
MOST_COMPILING = 0.4  # the share of a time limit that compiling the loops may take from the search


class NativeSearch(SearchRunner):
    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan: NativeSearchPlan = self.compilation.plan
        self.chains = self.options.chains or (FEWEST_CHAINS if self.sweeps else core_count())
        self.threads = min(self.chains, core_count())
        self.found: list[Any] = [None] * self.chains  # each chain's `Searcher`, once it has started
        self.is_over, self.goal = False, min(self.target, math.inf if self.sweeps else self.proof)

    def run(self) -> list[Result]:
        self.options.require_memory(native_memory(self.plan, self.chains), "chains")
        began = time.perf_counter()
        self.loops = compiled_module(self.compilation.emitted.logic, "run_search")
        self.limit -= min(time.perf_counter() - began, MOST_COMPILING * self.limit) * (not self.sweeps)
        start = site_positions(self.model, self.given())[0]
        self.board = Scoreboard(self.model.objective_sign, 0.0)
        with ThreadPoolExecutor(self.threads) as pool:
            searches = [pool.submit(self._search, chain, start) for chain in range(self.chains)]
            try:
                self._watch(searches)
            finally:
                self._stop()
        for search in searches:
            search.result()
        result = self._result()
        result.trace |= self._energies() if result.best else {}
        return [replace(result, unfinished=self.watch.stop.is_set())]

    def _search(self, chain: int, start: Ints) -> None:
        """Chains that outnumber the cores take turns, and share the time."""
        options, seconds = self.options, self.limit / math.ceil(self.chains / self.threads)
        random = generator("native search", options.seed, self.point, chain)
        arrays = self.plan.arrays | {"goal": self.goal}
        self.found[chain] = self.loops.Searcher(arrays, self._compiled, random, self.sweeps or math.inf, seconds)
        if self.is_over:
            self.found[chain].stop()
        schedule = options.schedule and partial(betas_of, options.schedule)
        self.loops.search(self.found[chain], start, self.most_warmup, schedule)
        self.found[chain].release()

    def _compiled(self, entry: Any) -> Any:
        return compiled_loops(self.compilation.emitted.logic, entry)[1]

    def _watch(self, searches: list[Any]) -> None:
        self.watch.deadline = self.board.began + self.limit
        while True:
            is_done = not wait(searches, WATCH_SECONDS).not_done
            outcomes = np.array([each.best[0] for each in self.found if each]).reshape(-1, 2)
            self.board.note(outcomes[:, 1], outcomes[:, 0])
            if is_done:
                return
            spent = sum(min(each.spent(), 1) for each in self.found if each) / self.chains
            self.watch.progress(spent, str(self.board))
            if self.watch.expired or self.board.best >= self.goal:
                self._stop()
            if self.is_save_due():
                self.save(self._result)

    def _stop(self) -> None:
        self.is_over = True
        for each in filter(None, self.found):
            each.stop()

    def _result(self) -> Result:
        """The engine's sums are not trusted: the best assignment is judged again, by the statements themselves."""
        chains = [each for each in self.found if each]
        outcomes, rows = zip(*(each.best for each in chains), strict=True)
        values, is_legal = site_values(self.model, np.array(rows)), np.array([each.legality == 0 for each in outcomes])

        def judged(chain: int) -> float:
            return score_at(self.model, self.plan.terms, {name: own[chain] for name, own in values.items()})

        if any(map(compares_fractions, self.plan.support.rules)):
            is_legal &= [judged(chain) != -math.inf for chain in range(len(chains))]
        top = max(range(len(chains)), key=lambda chain: (is_legal[chain], outcomes[chain]))
        if not (score := judged(top)) < math.inf:
            raise met_undefined(self.plan.terms)
        kept = np.where(is_legal, np.arange(len(chains)), top)
        warmup = sum(each.warmup for each in chains) // len(chains)
        sweeps = sum(each.done for each in chains) // len(chains)
        values = {name: own[kept] for name, own in values.items()}
        return self.result_of(values, top, score, sweeps, warmup, int(np.count_nonzero(~self.plan.arrays["fixed"])))

    def _energies(self) -> dict[str, Floats]:
        """Each chain's energy at the first one's stops. Another gives what it had at its nearest one."""
        traces = [np.array(each.energies).T for each in self.found]
        if not all(trace.size for trace in traces):
            return {}
        nearest = (np.rint(np.interp(traces[0][0], own[0], range(own.shape[1]))).astype(int) for own in traces)
        return {
            "sweep": traces[0][0].astype(int),
            "energy": np.array([own[1, at] for own, at in zip(traces, nearest, strict=True)]),
        }
