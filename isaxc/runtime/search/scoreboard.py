"""The best legal score so far, as every thread reports it."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from isaxc.model.objects import Floats


@dataclass
class Scoreboard:
    sign: int  # of the model's objective
    offset: float  # the constant that the kernel's scores lack
    began: float = field(default_factory=time.perf_counter)
    improvements: list[tuple[float, float]] = field(default_factory=list)  # seconds and score
    is_undefined: bool = False  # whether a score was NaN or +inf
    clock: Callable[[], float] | None = None  # in place of the seconds since it began
    lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def best(self) -> float:
        return self.improvements[-1][1] if self.improvements else -math.inf

    @property
    def seconds(self) -> float:
        return self.clock() if self.clock else time.perf_counter() - self.began

    def note(self, scores: Floats, violations: Floats) -> None:
        with self.lock:
            self.is_undefined |= not (scores < np.inf).all()
            if (best := float(scores[violations == 0].max(initial=-np.inf)) + self.offset) > self.best:
                self.improvements.append((self.seconds, best))

    def trace(self, final: float) -> dict[str, Floats]:
        """It ends at the score that was worked out afresh, from which the kernel's may differ by rounding."""
        seconds, scores = np.array(self.improvements or [(self.seconds, final)]).T
        return {"seconds": seconds, "objective": 0.0 + self.sign * np.append(np.minimum(scores[:-1], final), final)}

    def __str__(self) -> str:
        return f"best {0.0 + self.sign * self.best:.12g}" if self.improvements else "nothing legal yet"
