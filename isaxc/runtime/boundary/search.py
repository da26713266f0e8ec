"""The answer of `mps` under `optimize`."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from isaxc.analysis.boundary.plan import LONGEST_OVERRUN, BoundaryPlan
from isaxc.compilation import OutOfTime
from isaxc.diagnostics import InferenceError
from isaxc.kernels.boundary.beam import ever_better
from isaxc.kernels.common.streams import generator
from isaxc.kernels.exact.contraction import values_at
from isaxc.model.objects import Ints
from isaxc.results import Result
from isaxc.runtime.assignments import site_positions
from isaxc.runtime.boundary.weights import vertex_model
from isaxc.runtime.program import shared_module
from isaxc.runtime.search.runner import SearchRunner
from isaxc.runtime.search.scoreboard import Scoreboard
from isaxc.runtime.violated import score_at

PATIENCE = 40  # searches without a better score, and without a legal one
ATTEMPTS = 7


class BoundarySearch(SearchRunner):
    def run(self) -> list[Result]:
        plan: BoundaryPlan = self.compilation.plan
        with np.errstate(all="ignore"):
            self.cells = vertex_model(self.compilation, "factors")
            self.board = Scoreboard(self.model.objective_sign, self.cells.constant)
            self.watch.deadline = self.board.began + LONGEST_OVERRUN * self.limit  # until there is something to give
            random, best, improved = generator("mps", self.options.seed, self.point), None, 0
            states = ever_better(self.cells, plan.largest_rank, random, self.watch.require_time, self._resumed())
            with suppress(OutOfTime, np.linalg.LinAlgError):
                for turn, state in enumerate(states):
                    if state is not None:
                        earlier, best, self.watch.deadline = self.board.best, state, self.board.began + self.limit
                        self.board.note(self.cells.lattice.cell_scores(state).sum()[None], np.zeros(1))
                        improved = turn if self.board.best > earlier else improved
                    self.watch.progress(self.board.seconds / self.limit, str(self.board))
                    patience = ATTEMPTS if best is None else PATIENCE * (1 + plan.cells // 1024) + improved
                    if self.board.best >= min(self.target, self.proof) or turn > improved + patience:
                        break
                    if best is not None and self.is_save_due():
                        self.save(lambda: self._result(best))  # noqa: B023
        if best is None and self.watch.stop.is_set():
            raise InferenceError("interrupted before a legal assignment was found")
        if best is None:
            raise InferenceError("`mps` found no legal assignment", None, "raise `rank` or `time_limit`, or anneal")
        return [replace(self._result(best), unfinished=self.watch.stop.is_set())]

    def _resumed(self) -> Ints | None:
        start = site_positions(self.model, self.given())[0]
        return self.cells.legal_state(start) if start.min() >= 0 else None

    def _result(self, state: Ints) -> Result:
        """The assignment is judged again, by the statements themselves."""
        values = values_at(shared_module(self.compilation.emitted.logic).VARIABLES, self.cells.positions(state[None]))
        score = score_at(self.model, self.compilation.plan.terms, {name: own[0] for name, own in values.items()})
        result = self.result_of(values, 0, score, 0, 0, self.model.site_count)
        return replace(result, method="mps", sampling={})
