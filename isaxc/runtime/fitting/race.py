"""Several starts climb side by side, and the worse half drops out after each round."""

from collections.abc import Callable, Collection, Iterator
from itertools import count

import numpy as np

from isaxc.analysis.fitting.coordinates import Values
from isaxc.batches.learning import VISITS
from isaxc.output.rows import member_text
from isaxc.runtime.fitting.ascents import Climber
from isaxc.runtime.fitting.em import Step
from isaxc.runtime.fitting.lbfgs import CONVERGED
from isaxc.runtime.fitting.objective import Objective
from isaxc.runtime.fitting.starts import Starts

DEFAULT_STARTS = 12
FIRST_ROUND = {True: 10, False: 25}  # steps of EM, or else of L-BFGS
DEAD = 0.01  # expected sites, among all examples


class Ascent:
    def __init__(self, steps: Iterator[Step]) -> None:
        self.steps, self.last = steps, next(steps)
        self.before, self.curve, self.is_over = self.last, list[float](), False

    def advance(self) -> None:
        step = next(self.steps, None)
        self.is_over = step is None
        if step and step.learned is not self.last.learned:
            self.before = self.last
            self.curve.append(step.log_probability)
        self.last = step or self.last

    @property
    def rank(self) -> float:
        return -self.last.objective if np.isfinite(self.last.objective) else np.inf


class Race:
    """`leader` is always worth keeping, and `stepped` hears of every step."""

    def __init__(self, climber: Climber, starts: Starts, stepped: Callable[[], None]) -> None:
        self.climber, self.starts, self.stepped = climber, starts, stepped
        self.options, self.notes = climber.objective.compilation.options, list[str]()
        self.is_given = starts.are_states_given
        first, may_be_symmetric = starts.start(0), self.is_given and len(starts.unstarted) < len(starts.learning)
        self.leader = Ascent(climber.past_saddles(first) if may_be_symmetric else climber.steps(first))
        self.finished: Ascent | None = None  # the best so far that has converged

    def run(self) -> None:
        first, options = self.leader, self.options
        total = options.starts or (DEFAULT_STARTS if self.starts.emissions and not options.steps else 1)
        total = total if self.climber.has_hidden else 1
        if self.is_given or total == 1:
            self._finish(first)
        field = [] if first.is_over else [first]
        for number in range(1, total):
            field.append(Ascent(self.climber.steps(self.starts.start(number))))
            self._advance(field[-1], FIRST_ROUND[self.climber.by_em])
        for ascent in self._ranked(field):
            to_beat = self.finished.last.objective if self.finished else -np.inf
            self._finish(ascent)
            if not ascent.last.doubt or options.steps or -np.inf < ascent.last.objective <= to_beat:
                break
        if self.finished and self.finished is not first and self.is_given and self.starts.emissions:
            self.notes.append("a start from the data did better than the given values; `starts=1` keeps to those")

    def _ranked(self, field: list[Ascent]) -> list[Ascent]:
        """Those that lasted longest come first."""
        out: list[Ascent] = []
        for doubling in count():
            for ascent in field:
                self._advance(ascent, FIRST_ROUND[self.climber.by_em] * (2 ** (doubling + 1) - 1))
            field.sort(key=lambda ascent: ascent.rank)
            if len(field) < 3:
                break
            field, out = field[: -(len(field) // 2)], field[-(len(field) // 2) :] + out
        return field + out

    def _advance(self, ascent: Ascent, until: float) -> None:
        while not ascent.is_over and len(ascent.curve) < min(until, self.options.steps or np.inf):
            ascent.advance()
            if not self.finished and ascent.rank < self.leader.rank:
                self.leader = ascent
            if not ascent.is_over:
                self.stepped()

    def _finish(self, ascent: Ascent) -> None:
        self._advance(ascent, np.inf)
        ascent.is_over = True
        doubt = ascent.last.doubt or dead_state(self.climber.objective, self.starts.emissions, ascent.last.learned)
        ascent.last = ascent.last._replace(doubt=doubt)
        best = self.finished.last.objective if self.finished else None
        if not doubt and (best is None or ascent.last.objective > best + CONVERGED * max(abs(best), 1)):
            self.finished = self.leader = ascent


def dead_state(objective: Objective, latent: Collection[str], learned: Values) -> str | None:
    """A state that no site takes, though the rules allow it, has emissions that no data has fitted."""
    hidden = {VISITS + v.name: v for v in objective.model.variables if v.name in latent}
    tilts = {name: np.zeros(variable.domain.size) for name, variable in hidden.items()}
    for name, visits in objective.expectations(learned, tilts)[1].items() if tilts else ():
        is_dead = visits * objective.count < DEAD * objective.model.beta
        if is_dead.any():  # at a beta near 0, only the rules keep a state from being taken
            is_dead &= objective.expectations(learned, tilts, beta=1e-200)[1][name] > 0
        if is_dead.any():
            state, variable = member_text(hidden[name].domain.members[is_dead.argmax()]), hidden[name].name
            return f"no site of `{variable}` takes the value {state}, so it needs fewer states or more `starts`"
    return None
