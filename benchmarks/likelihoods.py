"""Black-box likelihoods under a Markov prior, each with a form that can be contracted for the true marginals."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

import isaxc

STEP = np.array([[0.8, 0.2, 0], [0.15, 0.7, 0.15], [0, 0.2, 0.8]])
IMPEDANCE = np.array([7.5, 6.3, 5.2])
REFLECTION = (IMPEDANCE - IMPEDANCE[:, None]) / (IMPEDANCE + IMPEDANCE[:, None])
WAVELET = (-0.45, 0.3, 1, 0.3, -0.45)


@dataclass(frozen=True)
class Problem:
    sites: int
    log_likelihood: Callable[[np.ndarray], np.ndarray]
    written_out: str
    data: dict[str, Any] = field(default_factory=dict)

    def model(self, likelihood: str, **bindings: Any) -> isaxc.LoadedModel:
        prior = f"data step[3, 3]  var x[{self.sites}] in range(3)  chain step on x"
        return isaxc.loads(f"{prior}  {likelihood}", step=STEP, **bindings)

    @cached_property
    def truth(self) -> np.ndarray:
        return self.model(self.written_out, **self.data).infer(method="exact").marginals["x"]

    def error(self, marginals: np.ndarray) -> float:
        return float(abs(marginals - self.truth).max())


def _column(sites: int, random: np.random.Generator) -> np.ndarray:
    column = [1]
    while len(column) < sites:
        column.append(random.choice(3, p=STEP[column[-1]]))
    return np.array(column)


def trace(sites: int, sharpness: float) -> Problem:
    """Reflections convolved with a wavelet, under noise of 1 / sharpness."""
    random, count = np.random.default_rng(0), sites - len(WAVELET)

    def forward(x: np.ndarray) -> np.ndarray:
        reflections = REFLECTION[x[:, :-1], x[:, 1:]]
        return sum(weight * reflections[:, k : k + count] for k, weight in enumerate(WAVELET))

    y = forward(_column(sites, random)[None])[0] + random.normal(0, 1 / sharpness, count)
    wave = " + ".join(f"{weight} * R[x[t + {k}], x[t + {k + 1}]]" for k, weight in enumerate(WAVELET))
    text = f"data y[n]  data R[3, 3]  score -0.5 * ({sharpness} * (y[t] - ({wave})))**2 for t in range(n)"
    return Problem(
        sites, lambda x: -0.5 * ((sharpness * (y - forward(x))) ** 2).sum(axis=1), text, {"y": y, "R": REFLECTION}
    )


def total(sites: int, sharpness: float) -> Problem:
    wanted = round(1.4 * sites)
    text = f"score -0.5 * ({sharpness} * (sum(x) - {wanted}))**2"
    return Problem(sites, lambda x: -0.5 * (sharpness * (x.sum(axis=1) - wanted)) ** 2, text)


def needle(sites: int, sharpness: float) -> Problem:
    word = _column(sites, np.random.default_rng(0))
    text = f"data word[n]  score -{sharpness} * (x[t] != word[t]) for t"
    return Problem(sites, lambda x: -2000 - sharpness * (x != word).sum(axis=1), text, {"word": word})


PROBLEMS = {"trace": trace, "total": total, "needle": needle}
