"""Tensor trains from Python, on the same code that runs `data A: tt` and `method=cross`."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from isaxc.analysis.exact.given import core_product
from isaxc.data import as_train, read_train
from isaxc.diagnostics import ModelError, UsageError
from isaxc.kernels.common import streams
from isaxc.kernels.exact.hybrid import Swept, Transitions, as_probabilities, line_of, padded_rows
from isaxc.kernels.exact.ranked import entries_of
from isaxc.model.externs import Extern
from isaxc.model.objects import Floats, Ints
from isaxc.options import read_options
from isaxc.runtime.approximate.stages import Limits, TemperedCross
from isaxc.runtime.approximate.target import Target
from isaxc.runtime.exact.kernels import refusing_signs
from isaxc.stored.files import write_train

__all__ = [
    "Contraction",
    "Cross",
    "Train",
    "automaton_tt",
    "born_contract",
    "chain_contract",
    "counting_tt",
    "tempered_cross",
]


class Train:
    """Cores shaped (r, n, r'). The entry at x is the product of the matrices `cores[k][:, x[k]]`."""

    def __init__(self, cores: Any) -> None:
        self.cores = as_train(cores)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Train:
        return Train(read_train(Path(path), Path()))

    def save(self, path: str | os.PathLike[str]) -> None:
        """As an `.npz` file that `data A: tt` reads."""
        write_train(Path(path), self.cores)

    @property
    def ranks(self) -> tuple[int, ...]:
        """At each bond, the two ends included."""
        return (1, *(core.shape[2] for core in self.cores))

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(core.shape[1] for core in self.cores)

    def __repr__(self) -> str:
        return f"Train(sizes={self.sizes}, ranks={self.ranks})"

    def __call__(self, positions: ArrayLike) -> Any:
        """The entry at some positions, or at each row of them."""
        points = np.asarray(positions)
        if (
            points.shape[-1:] != (len(self.cores),)
            or not ((points >= 0) & (points < self.sizes) & (points % 1 == 0)).all()
        ):
            raise UsageError(f"an entry of this train needs {len(self.cores)} positions, each from 0 to below its size")
        signs, logs = entries_of(self.cores, points.reshape(-1, len(self.cores)).astype(int))
        return (signs * np.exp(logs)).reshape(points.shape[:-1])[()]

    __getitem__ = __call__

    def __mul__(self, other: Train | float) -> Train:
        """Entry by entry, which multiplies the ranks; or by a number."""
        if not isinstance(other, Train):
            return Train([self.cores[0] * float(other), *self.cores[1:]])
        if other.sizes != self.sizes:
            raise UsageError(f"trains of sizes {self.sizes} and {other.sizes} cannot be multiplied")
        return Train(list(map(core_product, self.cores, other.cores, strict=True)))

    __rmul__ = __mul__

    def round(self, tolerance: float = 1e-12, rank: int | None = None) -> Train:
        """The smallest ranks that keep it within a relative Frobenius distance, and at most `rank`."""
        cores, log_norm = list(self.cores), 0.0
        for k in range(len(cores) - 1, -1, -1):
            if not (size := abs(cores[k]).max()):
                return Train([np.zeros((1, size, 1)) for size in self.sizes])
            cores[k], log_norm = cores[k] / size, log_norm + math.log(size)
            if k:
                basis, rest = np.linalg.qr(cores[k].reshape(len(cores[k]), -1).T)
                cores[k], cores[k - 1] = basis.T.reshape(-1, *cores[k].shape[1:]), cores[k - 1] @ rest.T
        for k in range(len(cores) - 1):
            left, singular, right = np.linalg.svd(cores[k].reshape(-1, cores[k].shape[2]), full_matrices=False)
            tails = np.sqrt(np.cumsum(singular[::-1] ** 2))[::-1]
            kept = max(
                1, min(int((tails > tolerance * tails[0] / math.sqrt(len(cores) - 1)).sum()), rank or len(tails))
            )
            cores[k] = left[:, :kept].reshape(*cores[k].shape[:2], kept)
            cores[k + 1] = np.tensordot(singular[:kept, None] * right[:kept], cores[k + 1], 1)
        # Spread out, since the norm of a long train need not be a float.
        return Train([core * math.exp(log_norm / len(cores)) for core in cores])


class Contraction(NamedTuple):
    log_z: float
    marginals: Floats  # [sites, values], padded with 0 where sizes differ


@dataclass(frozen=True)
class Cross:
    """`train ** 2 * exp(shift)` approximates `exp(beta * log_f)`. The answers are corrected by weighted draws."""

    train: Train
    shift: float
    log_z: float
    log_z_error: float
    marginals: Floats
    marginal_errors: Floats
    stages: list[dict[str, Any]]
    evaluations: int


def automaton_tt(delta: ArrayLike, accept: ArrayLike, length: int, start: int = 0) -> Train:
    """1 for the words that an automaton accepts, else 0.

    `delta` is [states, values] or [length, states, values], and -1 rejects. `accept` is 0 or 1 for each state.
    """
    moves, accepting = np.asarray(delta), np.asarray(accept, float)
    if moves.ndim not in (2, 3) or moves.shape[:-2] not in ((), (length,)) or length < 1:
        raise UsageError("`delta` must be shaped [states, values] or [length, states, values], for a length above 0")
    states = np.arange(moves.shape[-2])
    if accepting.shape != states.shape or not np.isin(accepting, (0, 1)).all():
        raise UsageError(f"`accept` must hold a 0 or a 1 for each of the {len(states)} states")
    if not np.isin(moves, [-1, *states]).all() or start not in states:
        raise UsageError(f"states run from 0 to {len(states) - 1}, and -1 in `delta` rejects")
    cores = list(np.broadcast_to((moves[..., None] == states).astype(float), (length, *moves.shape[-2:], len(states))))
    cores[0] = cores[0][start, None]
    cores[-1] = cores[-1] @ accepting[:, None]
    return Train(cores)


def counting_tt(mask: ArrayLike, length: int, K: int) -> Train:
    """1 for the words with at most K of the values that `mask` marks, else 0. It is [values] or [length, values]."""
    marked = np.asarray(mask)
    if marked.ndim not in (1, 2) or not np.isin(marked, (0, 1)).all() or K < 0:
        raise UsageError("`mask` must hold a 0 or a 1 for each value, and `K` must be at least 0")
    counts = np.arange(min(K, length) + 1)[:, None] + marked[..., None, :].astype(int)
    return automaton_tt(np.where(counts <= min(K, length), counts, -1), np.ones(counts.shape[-2]), length)


def chain_contract(train: Any, unary: Any = None, pair: Any = None) -> Contraction:
    """For the weights `train(x) * prod(unary[t][x[t]]) * prod(pair[t][x[t], x[t + 1]])`.

    `unary` and `pair` are weights, not logarithms: one array for all, or one for each site or bond.
    """
    return _contract(Train(train), unary, pair, born=False)


def born_contract(train: Any, unary: Any = None, pair: Any = None) -> Contraction:
    """As `chain_contract`, with the square of the train."""
    return _contract(Train(train), unary, pair, born=True)


def tempered_cross(
    log_f: Callable[[Ints], ArrayLike],
    sizes: Sequence[int],
    betas: Sequence[float] | None = None,
    *,
    unary: Any = None,
    pair: Any = None,
    **options: Any,
) -> Cross:
    """A train for `exp(beta * log_f / 2)` at each of the rising `betas` in turn, or at stages of its own up to 1.

    `log_f` maps [rows, sites] positions to [rows] numbers. `unary` and `pair` give a prior, as in `chain_contract`.
    The options are `rank`, `tolerance`, `seed`, `time_limit` and `memory_limit`.
    """
    if unknown := options.keys() - {"rank", "tolerance", "seed", "time_limit", "memory_limit"}:
        raise UsageError(f"`tempered_cross` has no option `{min(unknown)}`")
    chosen, function = read_options(options | {"schedule": betas}), Extern("log_f", log_f)
    if not isinstance(chosen.schedule, tuple | None):
        raise UsageError("`betas` must be a list of numbers")
    last = chosen.schedule[-1] if chosen.schedule else 1.0
    if not last or not len(sizes) or min(sizes) < 1:
        raise UsageError("`betas` must end above 0, and `sizes` must list sizes of at least 1")

    def log_likelihood(points: Ints) -> Floats:
        if np.isposinf(logs := function(len(points), points.astype(np.int64))).any():
            raise ModelError("`log_f` returned +inf", None, "it must be finite, or -inf to forbid")
        return last * logs

    schedule = [beta / last for beta in chosen.schedule] if chosen.schedule else None
    limits = Limits(chosen.rank, chosen.tolerance, schedule, chosen.time_limit or 60, chosen.memory)
    with np.errstate(all="ignore"), refusing_signs():
        line = _chain(sizes, unary, pair)
        _swept(line, [np.ones((1, size, 1)) for size in sizes], born=False)
        target = Target(line, log_likelihood, chosen.memory / 4)
        cross = TemperedCross(target, limits, streams.generator("cross", chosen.seed), lambda *_: None)
        fit, check = cross.run()
        log_z, error = check.log_z
        marginals, errors = map(padded_rows, check.marginals)
    stages = [stage | {"beta": stage["beta"] * last} for stage in cross.stages]
    return Cross(Train(fit.cores), fit.shift, log_z, error, marginals, errors, stages, target.evaluations)


def _contract(train: Train, unary: Any, pair: Any, born: bool) -> Contraction:
    with np.errstate(all="ignore"), refusing_signs():
        swept = _swept(_chain(train.sizes, unary, pair), train.cores, born)
        return Contraction(
            float(swept.log_z), as_probabilities(padded_rows([flow.sum(axis=0) for flow in swept.flows()]))
        )


def _swept(line: Sequence[Transitions], cores: Sequence[Floats], born: bool) -> Swept:
    if (swept := Swept.of(line, cores, born)).log_z == -np.inf:
        raise ModelError("no assignment is possible (Z = 0)")
    return swept


def _chain(sizes: Sequence[int], unary: Any, pair: Any) -> list[Transitions]:
    """A state is the value of the site before, if pairs need it."""
    fields = _logs("unary", unary, [(size,) for size in sizes])
    bonds = [np.zeros((1, 1))] * (len(sizes) - 1) if pair is None else _logs("pair", pair, list(pairwise(sizes)))
    tables = []
    for k, logs in enumerate(bond + field for bond, field in zip([np.zeros((1, 1)), *bonds], fields, strict=True)):
        remembered = pair is not None and k + 1 < len(sizes)
        tables.append((np.broadcast_to(np.arange(sizes[k]) * remembered, logs.shape), logs))
    return line_of(tables)


def _logs(name: str, weights: Any, shapes: Sequence[tuple[int, ...]]) -> list[Floats]:
    if weights is None or not shapes:
        return [np.zeros(shape) for shape in shapes]
    shared = np.ndim(weights[0]) < len(shapes[0])
    arrays = [np.asarray(each, float) for each in ([weights] * len(shapes) if shared else weights)]
    if [array.shape for array in arrays] != list(shapes):
        raise UsageError(
            f"`{name}` must be one array of shape {list(shapes[0])}, or {len(shapes)} that fit their sites"
        )
    if not all(((array >= 0) & (array < np.inf)).all() for array in arrays):
        raise UsageError(f"`{name}` must hold finite weights of at least 0", None, "it takes weights, not logarithms")
    return list(map(np.log, arrays))
