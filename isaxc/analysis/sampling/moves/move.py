"""What a sampler needs to know of a move."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

from isaxc.model.objects import Input, Variable


@dataclass(frozen=True)
class Prices:
    """What moves are made of, in nanoseconds for one chain."""

    score: float  # of a whole assignment
    redraw: Callable[[Variable], float]  # of each of a variable's sites once


@dataclass(frozen=True)
class Cost:
    nanoseconds: float  # for one chain, each time that the move is made
    calls: int = 0  # compiled loops, which all chains share
    memory: int = 0  # bytes for one chain


class Move:
    """A kind that is made in each sweep is the native engine's. Any other has a writer in `backend.sampling.moves`."""

    name: ClassVar[str]
    when: ClassVar[Literal["in each sweep", "after each period"]]
    reads_scores: ClassVar[bool] = True  # whether it compares the scores of whole assignments
    is_sequential: ClassVar[bool] = False  # whether it goes site by site, which is no work for a GPU
    replaces_sweeps: bool = False  # whether it redraws single sites too, so that the native engine need not

    def cost(self, prices: Prices) -> Cost:
        raise NotImplementedError

    @property
    def period(self) -> int | None:
        """The sweeps in a period, if this move needs that many. Otherwise the costs decide."""
        return None

    @property
    def structure(self) -> set[Input]:
        """The inputs whose values it was planned from."""
        return set()
