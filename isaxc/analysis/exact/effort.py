"""A bound on the time that planning may spend on a contraction that may come to nothing.

Each long loop converts the work that it counts into seconds. No clock is read, so the same plan is made every time.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from isaxc.analysis.exact import TooLarge

SHARE_OF_LIMIT, LEAST_SECONDS = 0.1, 2.0
MARGIN, UNCOUNTED_SECONDS = 0.8, 0.55  # for slower machines; for imports, and passes that are linear in the model


class OutOfEffort(TooLarge):
    def __init__(self) -> None:
        super().__init__("planning it would take too much of the time limit")


@dataclass
class Effort:
    allowed: float = math.inf
    spent: float = 0.0

    @property
    def left(self) -> float:
        return self.allowed - self.spent

    def spend(self, seconds: float) -> None:
        """Before the work is done, where its size is known by then."""
        if seconds > self.left:
            raise OutOfEffort
        self.spent += seconds

    @contextmanager
    def share(self, part: float) -> Iterator[None]:
        """Inside, only a part of what is left can be spent."""
        kept = (1 - part) * max(self.left, 0) if self.left < math.inf else 0
        self.spent += kept
        try:
            yield
        finally:
            self.spent -= kept


_current = ContextVar[Effort | None]("effort", default=None)


def effort() -> Effort:
    return _current.get() or Effort()


@contextmanager
def planning(time_limit: float) -> Iterator[Effort]:
    """Everything inside shares one allowance, which is that of the outermost such block."""
    own = _current.get() or Effort(MARGIN * max(SHARE_OF_LIMIT * time_limit, LEAST_SECONDS) - UNCOUNTED_SECONDS)
    token = _current.set(own)
    try:
        yield own
    finally:
        _current.reset(token)
