"""Forward and backward in plain weights, with no exponential in the loop. It says when it cannot be trusted.

Each row of sites is cut into pieces, and each piece is a lane of the vector unit. A piece starts from a guess, run
in on its neighbour. That is exact to rounding if the neighbour then ends on the same message.
"""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from isaxc.kernels.common.arrays import Tensor, compiled_for_one_core, largest, namespace, scan
from isaxc.kernels.exact.lanes import BLOCK_LANES, BLOCK_NUMBERS, Lanes, in_blocks, in_lanes, kept, over_values, stepped

AGREEMENT = 450  # roundings, which is 1e-13 in float64
RUN_INS = (40, 56, 72, 128, 256, 512, 1024, 4096, 2**14)  # few, since each is a compilation


class Passed(NamedTuple):
    """What each lane found, along the first axis."""

    marginals: Tensor  # [lanes, sites, values]
    log_z: Tensor
    uses: Tensor  # [lanes, values, values], if they were asked for
    messages: Tensor  # [lanes, 4, values]: forward and backward as guessed, and then as handed on
    lossless: Tensor  # whether nothing can have underflowed, if that was watched


def next_run_in(pair: np.ndarray, sites: int, tried: int = 0, gap: float = 1.0) -> int:
    """How many sites a message needs to forget its start: from the gap that was left by a run-in `tried`, if any was.

    The first guess comes from the matrix alone. Fields mostly hasten forgetting, the more so with few values, and a
    short chain loses little by counting on that.
    """
    eps, worth_trying = np.finfo(pair.dtype).eps, max(min(14 * len(pair), 72), min(sites // 2000, 512))
    most = 8 * tried or worth_trying
    if not tried:
        later = np.linalg.matrix_power(np.exp(pair - pair.max()), tried := 16)
        later = later / later.sum(axis=1, keepdims=True)
        gap = (later.max(axis=0) - later.min(axis=0)).max()
    # A longer chain has more pieces, and the slowest of them counts.
    needed = tried * np.log(AGREEMENT * eps / sites) / np.log(gap + 1e-300) if gap < 1 else most
    return next((run_in for run_in in RUN_INS if run_in >= min(needed, most)), sites)


@compiled_for_one_core
def scaled_pass(
    fields: Tensor, pair: Tensor, lanes: Lanes, *, length: int, run_in: int, watched: bool, with_tables: bool
) -> Passed:
    """A message includes the weights of its own site. Lanes reach `run_in` sites past each of their ends."""
    xp, own = namespace(fields), slice(run_in, run_in + length)
    logs, real, joined = in_lanes(fields, lanes, -run_in, length + run_in)
    tops, top = over_values("max", logs.real), largest(pair.ravel(), 0)[0]
    tops = kept(xp.where(abs(tops) < np.inf, tops, 0))
    weights, step = kept(xp.exp(logs - tops)), xp.exp(pair - top)

    def move(matrix: Tensor, message: Tensor, site: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        message = xp.where(site[1], stepped(matrix, message) * (1 / over_values("sum", message)), 1) * site[0]
        return message, message

    ones, leads_on = xp.ones_like(weights[0]), xp.roll(joined, -1, axis=0)
    ahead = scan(partial(move, step.T), ones, (weights[: own.stop], joined[: own.stop]))[1][run_in - 1 :]
    behind = scan(partial(move, step), ones, (weights[run_in:], leads_on[run_in:]), reverse=True)[1][: length + 1]
    # The site's weights come out first, since their square could underflow.
    totals, joint = over_values("sum", ahead), kept(ahead[1:] * (behind[:-1] / xp.where(weights == 0, 1, weights)[own]))
    scales = kept(xp.where(real[own], 1 / over_values("sum", joint), 0))
    log_z = xp.where(real[own], xp.log(totals[1:]) + tops[own] + top * joined[own], 0).sum(axis=(0, 1))
    uses = xp.zeros((len(log_z), 0, 0))
    if with_tables:
        previous = xp.where(joined[own], (ahead / totals)[:-1], 0)
        uses = step * xp.einsum("til,tjl->lij", previous, behind[:-1] * scales)
    lossless = xp.zeros(len(log_z), bool)
    if watched:  # then every product was either a true 0 or far from underflow
        reaching = ((ahead, real[run_in - 1 : own.stop]), (behind, real[run_in : own.stop + 1]))
        low = xp.log(xp.minimum(*(xp.where(at & (each != 0), each.real, 1).min(axis=(0, 1)) for each, at in reaching)))
        floor = xp.where(real & (logs.real > -np.inf), logs.real - tops, 0).min(axis=(0, 1))
        floor = floor + xp.where(pair.real == -np.inf, 0, (pair - top).real).min()
        lossless = low + xp.minimum(low, floor) > -0.92 * log_range(pair)
    messages = xp.stack([ahead[0], behind[-1], ahead[-1], behind[0]]).transpose(2, 0, 1)
    return Passed((joint * scales).transpose(2, 0, 1), log_z, uses, messages, lossless)


def mixes(pair: Tensor) -> Tensor:
    """Where any value can follow any other, what underflows can never matter again."""
    return pair.real.min() > pair.real.max() - 0.28 * log_range(pair)


def log_range(array: Tensor) -> float:
    """How far below 0 a logarithm underflows: 708 in float64."""
    return -float(np.log(np.finfo(array.dtype).tiny))


def is_trusted(found: Passed, pair: Tensor) -> Tensor:
    return (abs(found.log_z) < np.inf).all() & (mixes(pair) | found.lossless.all())


def trusted_rows(fields: Tensor, pair: np.ndarray, lengths: np.ndarray, with_tables: bool) -> Passed | None:
    """What each whole row gives, or None if only logarithms can give it. `fields` has the same room for each row."""
    sites = len(fields) // len(lengths)
    run_in = next_run_in(pair.real, sites)
    while True:
        found, gap = scaled_rows(fields, pair, lengths, run_in, watched=not mixes(pair), with_tables=with_tables)
        if gap <= AGREEMENT * np.finfo(pair.dtype).eps:
            return found if is_trusted(found, pair) else None
        run_in = next_run_in(pair.real, sites, run_in, gap)


def scaled_rows(fields: Tensor, pair: Tensor, lengths: Tensor, run_in: int, **options: bool) -> tuple[Passed, float]:
    """What each whole row gives, and by how much its pieces disagree at most."""
    rows, size = len(lengths), fields.shape[1]
    sites, cached = len(fields) // rows, BLOCK_NUMBERS // (BLOCK_LANES * size) if jax.default_backend() == "cpu" else 0
    to_fill = min(2 * BLOCK_LANES // rows, sites // (2 * run_in)) if rows < BLOCK_LANES else 1
    pieces = max(to_fill, sites // max(cached, 6 * run_in), 1)
    length, starts = -(-sites // pieces), np.arange(0, len(fields), sites, dtype=np.int32).repeat(pieces)
    firsts = starts + np.arange(len(starts), dtype=np.int32) % pieces * length
    run = partial(scaled_pass, fields, pair, length=length, run_in=run_in if pieces > 1 else 1, **options)
    found = Passed(
        *in_blocks(run, Lanes(firsts, starts, starts + lengths.repeat(pieces)), (length, size), fields.dtype)
    )
    if pieces == 1:
        return found, 0.0
    messages = found.messages.reshape(rows, pieces, 4, size)
    guessed = np.stack([messages[:, 1:, 0], messages[:, :-1, 1]])
    handed = np.stack([messages[:, :-1, 2], messages[:, 1:, 3]])
    gap = (abs(guessed.real - handed.real) / np.maximum(handed.real, np.finfo(handed.dtype).tiny)).max()
    if np.iscomplexobj(handed) and handed.imag.any():
        gap = np.maximum(gap, abs(guessed.imag - handed.imag).max() / abs(handed.imag).max())
    log_z, uses = (part.reshape(rows, pieces, *part.shape[1:]).sum(axis=1) for part in (found.log_z, found.uses))
    return found._replace(marginals=found.marginals.reshape(rows, -1, size)[:, :sites], log_z=log_z, uses=uses), gap
