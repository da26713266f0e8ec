"""Modes that the chains do not visit: a search for them, and a test of whether they would hold a chain.

Chains that agree may all have missed a mode that is narrow but deep. So before a run counts as converged, its chains
are put in the best state that a short search finds, and must soon come back to the energies that were sampled.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from isaxc.analysis.terms.simplify import met_undefined
from isaxc.model.expr import Energy
from isaxc.model.objects import Floats, Ints
from isaxc.runtime.chains.shards import Codes, concatenated
from isaxc.runtime.estimates.statistics import Batches, standard_error
from isaxc.runtime.sampling.chains import SampleShard
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.rounds import Round

# Schedules, as multiples of the model's beta.
COOLING = (1.25, 1.5, 2, 4, 16, 2**14)
ANNEAL = (1 / 16, 1 / 4, 1 / 2, 3 / 4, 1, *COOLING)
QUENCH = (0, 2**14)
SLOW_ANNEAL = (0, *np.linspace(0.3, 1, 15))

SEARCH_SHARE = 1 / 8  # of the round that passed
MOST_STAGE_SWEEPS, MOST_QUENCHES, MOST_UNIFORM_STARTS = 100, 64, 256
QUENCH_SWEEPS, QUENCH_NANOSECONDS = 3, 1e6  # the calls cost that much, however small the model
VISIT = 24  # measurements
TRAPPED_LOG_ODDS, TRAPPED_ERRORS = 15, 5  # a trapped chain's mean energy is above the best by the sum of both
DEPTH = 2  # a mode counts as another one this many standard deviations below the mean energy


@dataclass(frozen=True)
class Sightings:
    """Some chains' last states, and their marginals as [chains, sites, values from 1 up]."""

    states: Codes
    marginals: dict[str, Floats]

    @staticmethod
    def of(states: Codes, counts: Mapping[str, Ints], measurements: int) -> Sightings:
        flat = {name: own.reshape(*own.shape[:2], math.prod(own.shape[2:])) for name, own in counts.items()}
        return Sightings(
            states, {name: np.moveaxis(own, 0, -1) / np.float32(measurements) for name, own in flat.items()}
        )

    @staticmethod
    def joined(parts: Sequence[Sightings]) -> Sightings:
        return Sightings(
            concatenated([part.states for part in parts]), concatenated([part.marginals for part in parts])
        )

    def most_distinct(self, count: int) -> Sightings:
        """Each next one is the farthest from those before it, so that every mode comes before any comes twice."""
        points = np.hstack([own.reshape(len(own), -1) for own in self.marginals.values()])
        points = points - points.mean(axis=0)
        products = points @ points.T
        squares = products.diagonal()
        distances = squares[:, None] + squares - 2 * products
        chosen = [int(squares.argmax())]
        while len(chosen) < min(count, len(points)):
            nearest = distances[chosen].min(axis=0)
            nearest[chosen] = -np.inf
            chosen.append(int(nearest.argmax()))
        return self.rows(np.resize(chosen, count))

    def rows(self, chosen: np.ndarray) -> Sightings:
        states, marginals = (
            {name: own[chosen] for name, own in part.items()} for part in (self.states, self.marginals)
        )
        return Sightings(states, marginals)

    def probabilities(self) -> dict[str, Floats]:
        """Of every value."""
        firsts = {name: np.maximum(1 - own.sum(axis=-1, keepdims=True), 0) for name, own in self.marginals.items()}
        return {name: np.concatenate([firsts[name], own], axis=-1) for name, own in self.marginals.items()}


def sightings(ensemble: Ensemble, this: Round) -> Sightings:
    """Of the coldest chains, at the end of a round."""
    records = [log.records[-1] for log in this.logs]
    return Sightings.of(ensemble.states(), concatenated([record.counts for record in records], 1), records[0].taken)


def search(ensemble: Ensemble, sweeps: int) -> Codes:
    """The best state that some anneals and quenches find, as a single chain. `sweeps` is the length of the round."""
    effort, cost = SEARCH_SHARE * sweeps / 2, ensemble.costs.sweep
    stage = int(np.clip(effort / (len(COOLING) + len(ANNEAL)), 1, MOST_STAGE_SWEEPS))
    quenches = int(np.clip(effort * cost / (3 * QUENCH_SWEEPS * cost + QUENCH_NANOSECONDS), 1, MOST_QUENCHES))
    trials = [(COOLING, stage), (ANNEAL, stage), *[(QUENCH, QUENCH_SWEEPS)] * quenches]

    def tried(shard: SampleShard, start: Codes | None, factors: Sequence[float], length: int) -> tuple[Floats, Codes]:
        if start:
            shard.chains.put_states(start)
        for factor in factors:
            ensemble.scale_beta(shard, factor)
            shard.skip(length, ensemble.watch)
        # At the model's own beta, the bottom of a wide mode soon thaws, and a narrow one stays low.
        ensemble.scale_beta(shard, 1)
        shard.skip(QUENCH_SWEEPS - 1, ensemble.watch)
        return shard.energies(), shard.chains.states()

    def best_of(shard: SampleShard) -> tuple[Floats, Codes]:
        best, states = tried(shard, None, *trials[0])
        uniform = ((start, (), 0) for start in _uniform_starts(ensemble, shard))
        for trial in (*((None, *trial) for trial in trials[1:]), *uniform):
            if ensemble.watch.expired:
                break
            energies, found = tried(shard, *trial)
            better = ~(energies >= best)
            best = np.where(better & ~np.isnan(best), energies, best)
            states = {name: np.where(better, own.T, states[name].T).T for name, own in found.items()}
        return best, states

    with ensemble.aside("search"):
        energies, states = zip(*ensemble.each(best_of), strict=True)
    if not (np.concatenate(energies) > -np.inf).all():
        raise met_undefined(ensemble.plan.terms)
    return {name: own[[np.concatenate(energies).argmin()]] for name, own in concatenated(states).items()}


def anneal_trapped(ensemble: Ensemble, this: Round) -> bool:
    """Anneals each chain whose energy stayed far above the best chain's, and says whether there was one.

    Such a chain is trapped by its start, unless entropy makes up for its energy, and an anneal favours such modes.
    """
    seen = Batches.joined([log.records[-1].moments[Energy()].result() for log in this.logs])
    means = np.average(seen.means, 0, seen.sizes)
    noise = np.median(standard_error(seen.means[:, None]))
    is_trapped = max(ensemble.betas) * (means - means.min() - TRAPPED_ERRORS * noise) > TRAPPED_LOG_ODDS
    if not is_trapped.any():
        return False
    length = max(this.schedule.sweeps // (2 * len(SLOW_ANNEAL)), 1)

    def anneal(shard: SampleShard) -> None:
        for factor in SLOW_ANNEAL:
            ensemble.scale_beta(shard, factor)
            shard.skip(length, ensemble.watch)

    with ensemble.aside("search"):
        ensemble.each(anneal)
        annealed = ensemble.states()
    ensemble.place({name: np.where(is_trapped, annealed[name].T, own.T).T for name, own in ensemble.states().items()})
    return True


def _uniform_starts(ensemble: Ensemble, shard: SampleShard) -> Iterator[Codes]:
    """Every site at one value, for each value, where the chains were too few to have started from them all."""
    variables, observed = ensemble.model.variables, ensemble.plan.support.observed
    values = min(max(variable.domain.size for variable in variables), MOST_UNIFORM_STARTS)
    for first in range(0, values if 2 * values > ensemble.chains else 0, ensemble.chains):
        start, chosen = {}, first + shard.first + np.arange(shard.kept)[:, None]
        for variable in variables:
            known = observed.get(variable, np.full(variable.size, -1))
            positions = np.where(known >= 0, known, chosen % variable.domain.size).reshape(-1, *variable.shape)
            start[variable.name] = 2 * positions - 1 if variable.domain.is_spin else positions
        yield start


def escape(ensemble: Ensemble, this: Round, state: Codes, tau: float) -> dict[str, Floats] | None:
    """The measurements of chains that start in a state, until most have left its mode. None if that takes too long.

    The time allowed grows with the autocorrelation time `tau`, and with the root of the run's length.
    """
    sampled = Batches.joined([log.records[-1].moments[Energy()].result() for log in this.logs])
    level = sampled.mean() - DEPTH * np.sqrt(sampled.variance()) - 1e-13 * abs(sampled.mean())
    thin, independent = this.schedule.thin, ensemble.chains * this.schedule.sweeps / (2 * tau)
    allowed, taken, parts = tau * (24 + math.sqrt(independent) / 4) / thin, 0, []
    with _started_from(ensemble, state):
        while taken < allowed:
            count = max(2, taken // 2)
            parts.append({name: rows[:, -1] for name, rows in ensemble.observe(count * thin, thin).items()})
            is_low, taken = parts[-1]["energy"] < level, taken + count
            if ensemble.watch.expired or 2 * is_low.sum() < is_low.size:
                return concatenated(parts)
    return None


def mode_of(ensemble: Ensemble, state: Codes) -> Sightings:
    """The marginals about a state, from many chains that have too little time to leave its mode."""
    with _started_from(ensemble, state):
        ensemble.observe(VISIT * ensemble.period, ensemble.period)
        counts = {name: own[:, -1].sum(axis=1, keepdims=True) for name, own in ensemble.take_counts().items()}
    return Sightings.of(state, counts, VISIT * ensemble.chains)


@contextmanager
def _started_from(ensemble: Ensemble, state: Codes) -> Iterator[None]:
    with ensemble.aside("release"):
        ensemble.place({name: own.repeat(ensemble.chains, axis=0) for name, own in state.items()})
        yield
