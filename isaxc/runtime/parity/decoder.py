"""The best word of one code: decoded, and then proved best or improved until the time is up."""

import math
from collections.abc import Sequence
from dataclasses import replace
from threading import Event
from typing import Any

import jax
import numpy as np

from isaxc.analysis.parity.decoding import DecodingPlan
from isaxc.analysis.parity.plan import contradiction
from isaxc.analysis.terms.simplify import met_undefined
from isaxc.compilation import Compilation, Listener
from isaxc.diagnostics import plural
from isaxc.kernels.common.streams import generator
from isaxc.kernels.exact.contraction import values_at
from isaxc.kernels.parity.words import DECODING_SWEEPS, better_words, can_reprocess, crossed, decode_words, is_best_word
from isaxc.model.objects import Floats
from isaxc.results import Result
from isaxc.runtime.assignments import site_positions
from isaxc.runtime.native import compiled_module
from isaxc.runtime.program import call, shared_module
from isaxc.runtime.search.runner import SearchRunner
from isaxc.runtime.search.scoreboard import Scoreboard
from isaxc.runtime.violated import score_at

PROOF_SHARE = 0.25  # of the time


def decoder_of(compilation: Compilation) -> Any:
    loops = compiled_module(compilation.emitted.logic, "run_decoder")
    return loops.Decoder(compilation.plan.equations.members, loops.run_decoder.ctypes)


class WordSearch(SearchRunner):
    def __init__(self, group: Sequence[Compilation], point: int, listener: Listener, stop: Event) -> None:
        super().__init__(group, point, listener, stop)
        self.plan: DecodingPlan = self.compilation.plan
        self.variables = shared_module(self.compilation.emitted.logic).VARIABLES
        self.trials, self.is_proved, self.proving = 0, False, 0.0  # the last is in seconds
        self.others: dict[bytes, float] = {}  # for `top`: the best words of the trials, and their losses

    def run(self) -> list[Result]:
        self.decoder, emitted = decoder_of(self.compilation), self.compilation.emitted
        with jax.enable_x64(True):
            losses, syndrome = (np.asarray(call(emitted, name)) for name in ("losses", "syndrome"))
        if np.isnan(losses).any():  # a site has no value left
            raise contradiction(self.model)
        self.board, most_sweeps = Scoreboard(self.model.objective_sign, 0.0), self.sweeps or DECODING_SWEEPS
        self.watch.deadline = self.board.began + self.limit
        (self.word,), (is_legal,) = decode_words(self.decoder, losses[None], syndrome[None], most_sweeps)
        if not is_legal and can_reprocess(self.decoder.members):
            raise contradiction(self.model)
        if (start := site_positions(self.model, self.given())[0]).min() >= 0 and self._is_legal(
            start == 1, losses, syndrome
        ):
            self.word = crossed(self.decoder.members, losses, self.word, start == 1) if is_legal else start == 1
        if self._note() > -math.inf and self.plan.searches:
            self._search(losses, syndrome)
        return [replace(self._result(), unfinished=self.watch.stop.is_set())]

    def _is_legal(self, word: Any, losses: Floats, syndrome: Any) -> bool:
        is_barred = np.where(word, losses, -losses) == np.inf
        return np.array_equal(self.decoder.members @ word % 2, syndrome) and not is_barred.any()

    def _search(self, losses: Floats, syndrome: Any) -> None:
        words = better_words(
            self.decoder, losses, syndrome, self.word, generator("decode", self.options.seed, self.point)
        )
        tried = None
        while self.board.best < self.target and not self.watch.expired:
            if tried is not self.word and not self.is_proved and self.proving <= PROOF_SHARE * self.board.seconds:
                tried, began = self.word, self.board.seconds
                self.is_proved = is_best_word(self.decoder.members, losses, tried, lambda: self.watch.expired)
                self.proving += self.board.seconds - began
                if self.is_proved and not self.options.top:
                    return
            (word, other), self.trials = next(words), self.trials + 1
            if self.options.top:
                self.others[other.tobytes()] = float(losses[other & np.isfinite(losses)].sum())
                if len(self.others) > self.options.top:
                    del self.others[max(self.others, key=self.others.__getitem__)]
            if not np.array_equal(word, self.word):
                self.word = word
                self._note()
            self.watch.progress(self.board.seconds / self.limit, str(self.board))
            if self.is_save_due():
                self.save(self._result)

    def _values(self) -> dict[str, Any]:
        """Of the best word, and then of any others."""
        words = np.frombuffer(b"".join([self.word.tobytes(), *self.others]), np.int8)
        return values_at(self.variables, words.reshape(-1, len(self.word)).T)

    def _note(self) -> float:
        """Each word is judged by the statements themselves."""
        self.score = score_at(self.model, self.plan.terms, {name: own[0] for name, own in self._values().items()})
        if not self.score < math.inf:
            raise met_undefined(self.plan.terms)
        self.board.note(np.array([self.score]), np.zeros(1))
        return self.score

    def _result(self) -> Result:
        found = self.result_of(self._values(), 0, self.score, self.sweeps or DECODING_SWEEPS, 0, self.model.site_count)
        best = found.best and replace(found.best, optimal=found.best.optimal or self.is_proved)
        notes = found.notes + [f"the best of {plural(self.trials + 1, 'trial')}"] * bool(self.trials)
        changes: dict[str, Any] = {"method": self.compilation.method.name, "approximate": not self.plan.searches}
        return replace(found, best=best, notes=notes, sampling={}, updates=0, **changes)
