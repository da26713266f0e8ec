"""Loopy belief propagation: damped sum-product with the Bethe approximation of log Z (Yedidia, Freeman and Weiss,
2005), and max-product with reinforcement (Bayati and others, 2008). Both are exact on a tree.

A *sweep* updates every message at once. A site's `beliefs` are its field plus its messages, as [values, sites].
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from isaxc.kernels.common.arrays import (
    Tensor,
    add_at,
    compiled_for_one_core,
    largest,
    log_sum,
    namespace,
    shares,
    times_beta,
)
from isaxc.kernels.common.compiling import staged
from isaxc.kernels.messages.factors import log_add, log_max

LOWEST_MESSAGE = -1e150  # round loops of rules, a message can grow without end
SETTLED_CHANGE = 1e-13  # of any message, relative to its size
SETTLED_BELIEFS = 1e-9  # how far a factor and a site may differ about the probability of a value
DAMPINGS = (0.3, 0.6, 0.8, 0.9)  # each is tried while it makes progress
CHECK_PERIOD = 5  # sweeps, as are the next three
PATIENCE = 40
PLAIN_SWEEPS = 200
REINFORCED_SWEEPS = 800
TIE_BREAKING = 1e-7  # of a typical score


def kept_apart(array: Tensor) -> Tensor:
    return array if isinstance(array, np.ndarray) else staged(array)


def cells_of(block: Any, by_site: Tensor) -> Tensor:
    return block.sites + by_site.shape[1] * namespace(by_site).arange(block.value_count)[:, None, None]


def at_sites(by_site: Tensor, block: Any) -> Tensor:
    return by_site.ravel().take(cells_of(block, by_site), mode="clip")


def cavities_of(block: Any, messages: Tensor, beliefs: Tensor) -> Tensor:
    """A value that some factor has ruled out stays so, which is sound, and spares us subtracting infinities."""
    return kept_apart(at_sites(beliefs, block) - namespace(beliefs).maximum(messages, LOWEST_MESSAGE))


@compiled_for_one_core
def message_sweep(
    blocks: Sequence[Any], fields: Tensor, messages: Sequence[Tensor], beliefs: Tensor, damping: float, *, sums: bool
) -> tuple[list[Tensor], Tensor, Tensor]:
    """New messages, new beliefs, and the largest change."""
    xp, updated, change = namespace(fields), [], 0.0
    totals = fields.ravel().copy()
    for block, old in zip(blocks, messages, strict=True):
        cavities = cavities_of(block, old, beliefs)
        new = xp.where(
            cavities == -np.inf, cavities, kept_apart(block.messages(cavities, log_add if sums else log_max))
        )
        is_barred, new = new == -np.inf, xp.maximum(new - xp.maximum(log_max(new, 0), LOWEST_MESSAGE), LOWEST_MESSAGE)
        step = new - xp.maximum(old, LOWEST_MESSAGE)
        change = xp.maximum(change, (abs(step) / (1 - new)).max())
        updated.append(kept_apart(xp.where(is_barred, -np.inf, new - damping * step)))
        totals = add_at(totals, cells_of(block, fields).ravel(), updated[-1].ravel())
    return updated, totals.reshape(fields.shape), change


@compiled_for_one_core
def disagreement(blocks: Sequence[Any], messages: Sequence[Tensor], beliefs: Tensor) -> Tensor:
    """The most that a factor and one of its sites differ about the probability of a value. It is 0 at a fixed point."""
    worst, marginals = 0.0, shares(beliefs, 0)
    for block, own in zip(blocks, messages, strict=True):
        cavities = cavities_of(block, own, beliefs)
        gaps = shares(kept_apart(cavities + block.messages(cavities, log_add)), 0) - at_sites(marginals, block)
        worst = namespace(beliefs).maximum(worst, abs(gaps).max())
    return worst


@compiled_for_one_core
def outcome_weights(block: Any, messages: Tensor, beliefs: Tensor) -> Tensor:
    return block.priors(cavities_of(block, messages, beliefs)) + block.logs.reshape(-1, block.logs.shape[-1])


class Propagation:
    """The last site is a pad, which has one value. It is best run under `np.errstate(all="ignore")`."""

    def __init__(self, blocks: Sequence[Any], arrays: Any, beta: float) -> None:
        self.is_forest, self.scale = bool(arrays["bp.is_forest"]), float(arrays["bp.scale"])
        self.place = jnp.asarray if arrays["bp.is_compiled"] else np.asarray
        self.raw_blocks, self.raw_fields, self.constant = blocks, arrays["bp.fields"], float(arrays["bp.constant"])
        self.blocks = jax.tree.map(self.place, [each._replace(logs=times_beta(each.logs, beta)) for each in blocks])
        self.fields, self.beta, self.sweeps = self.place(times_beta(self.raw_fields, beta)), beta, 0
        self.restart(self.fields)

    def restart(self, fields: Tensor) -> None:
        self.messages = [self.place(np.zeros((each.value_count, *each.sites.shape))) for each in self.blocks]
        self.beliefs = fields

    def sweep(self, fields: Tensor, damping: float, sums: bool) -> float:
        """Gives the largest change. Damping would only slow a tree down."""
        self.messages, self.beliefs, change = message_sweep(
            self.blocks, fields, self.messages, self.beliefs, 0.0 if self.is_forest else damping, sums=sums
        )
        self.sweeps += 1
        return float(change)

    def is_impossible(self) -> bool:
        """Whether the messages have proved that no assignment is legal."""
        return self.constant == -np.inf or bool((np.asarray(self.beliefs) == -np.inf).all(axis=0).any())

    def sum_product(self, should_stop: Callable[[], bool]) -> bool:
        """Gives whether it came to a fixed point."""
        level, gaps = 0, list[float]()
        while self.sweep(self.fields, DAMPINGS[level], True) > SETTLED_CHANGE and not self.is_impossible():
            if not (self.is_forest or self.sweeps % CHECK_PERIOD):
                gaps.append(self.disagreement())
                if gaps[-1] <= SETTLED_BELIEFS:
                    break
                if len(gaps) > (recent := PATIENCE // CHECK_PERIOD) and min(gaps[-recent:]) > 0.9 * min(gaps[:-recent]):
                    # Beliefs that swing need more damping. Those that drift away steadily do not.
                    swings = int(np.count_nonzero(np.diff(gaps[-recent:]) < 0)) > 1 or gaps[-1] > 0.1
                    level, gaps = min(level + swings, len(DAMPINGS) - 1), []
            if should_stop():
                return False
        return True

    def disagreement(self) -> float:
        return float(disagreement(self.blocks, self.messages, self.beliefs))

    def marginals(self) -> Any:
        """[sites, values]"""
        return shares(np.asarray(self.beliefs), 0).T[:-1]

    def cavities(self) -> Iterator[Any]:
        for block, messages in zip(self.raw_blocks, self.messages, strict=True):
            yield cavities_of(block, np.asarray(messages), np.asarray(self.beliefs))

    def bethe(self) -> tuple[float, float]:
        """Its approximations of log Z and of the mean score."""
        sites, marginals = log_sum(np.asarray(self.beliefs), 0), shares(np.asarray(self.beliefs), 0)
        log_z = self.beta * self.constant + sites.sum()
        score = self.constant + (marginals * np.nan_to_num(self.raw_fields, neginf=0)).sum()
        for raw, block, messages in zip(self.raw_blocks, self.blocks, self.messages, strict=True):
            logs, weights = (
                raw.logs.reshape(-1, raw.logs.shape[-1]),
                np.asarray(outcome_weights(block, messages, self.beliefs)),
            )
            log_z += (log_sum(weights, 0) - sites[raw.sites].sum(axis=0)).sum()
            score += (shares(weights, 0) * np.nan_to_num(logs, neginf=0)).sum()
        return float(log_z), float(score)

    def max_product(self, random: np.random.Generator, should_stop: Callable[[], bool]) -> Any:
        """The best positions that it saw. It starts again for as long as none is legal."""
        best, best_rank = np.asarray(self.beliefs).argmax(axis=0), (-np.inf, -np.inf)
        sums = False
        while best_rank[0] < 0:
            for positions in self.decisions(random, sums):
                if (rank := self.rank(positions)) > best_rank:
                    best, best_rank = positions, rank
                if should_stop() or self.is_impossible():
                    return best[:-1]
            sums = not sums
        return best[:-1]

    def decisions(self, random: np.random.Generator, sums: bool) -> Iterator[Any]:
        """Each site's favourite after each sweep. Where they do not settle, fields take on a growing share of the
        beliefs. Sums guide that better than maxima do, if rules are hard to meet."""
        noise = (0.1 if sums else TIE_BREAKING * self.scale) * random.random(self.fields.shape)
        fields, positions, unchanged = self.fields + self.place(noise), None, 0
        self.restart(fields)
        for done in range(len(fields.T) + PLAIN_SWEEPS + REINFORCED_SWEEPS):  # enough to cross any tree
            share = 0 if self.is_forest else max(done - (0 if sums else PLAIN_SWEEPS), 0) / REINFORCED_SWEEPS
            pull = share * (self.beliefs - largest(self.beliefs, 0)).clip(LOWEST_MESSAGE) if share else 0
            change = self.sweep(fields + pull, 0.5, sums)
            before, positions = positions, np.asarray(self.beliefs).argmax(axis=0)
            yield positions
            unchanged = (unchanged + 1) * np.array_equal(before, positions)  # type: ignore[arg-type]
            is_steady = unchanged > PATIENCE and not self.is_forest and self.rank(positions)[0] == 0
            if is_steady or share >= 1 or (change <= SETTLED_CHANGE and not sums):
                return

    def rank(self, positions: Any) -> tuple[float, float]:
        """Minus the number of terms that forbid an assignment, and the score of the others."""
        scores = [np.take_along_axis(self.raw_fields, positions[None], 0)]
        for block in self.raw_blocks:
            outcomes = block.outcomes(positions[block.sites])
            scores.append(np.take_along_axis(block.logs.reshape(-1, block.logs.shape[-1]), outcomes[None], 0))
        every = np.concatenate(scores, axis=None)
        return -float(np.count_nonzero(every == -np.inf)), float(every[every > -np.inf].sum())
