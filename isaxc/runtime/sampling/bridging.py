"""log Z with no ladder: the chains walk from the model's beta down to 0 and up again, and bridge each step.

Neighbouring betas are joined by Bennett's acceptance ratio (1976). Chains that lag behind beta raise one walk's
estimate and lower the other's, so the two agree only where the chains kept up. At a first-order transition they do not.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from isaxc.analysis.sampling.costs import costs
from isaxc.model.log_z import reads_log_z
from isaxc.model.objects import Floats
from isaxc.results import Estimate
from isaxc.runtime.estimates.answers import Answers, doubt
from isaxc.runtime.estimates.reports import moments_of
from isaxc.runtime.estimates.statistics import SMALLEST_ESS, Verdict, standard_error
from isaxc.runtime.estimates.wanted import MARGIN, MOST_GROWTH, Excess
from isaxc.runtime.sampling.ensemble import Ensemble

SPACING = 1.2  # between betas, in standard deviations of the log weight
MOST_STEPS = 2**14
FULLY_SAMPLED_STEPS = 64  # more share the same effective sample size, as a larger model's log Z is larger too
LEAST_OVERLAP = 0.1
MOST_ERRORS_APART = 3.5
FIRST_DWELL, MEASURED_AT_ONCE = 16, 256


@dataclass(frozen=True)
class Steps:
    """From a trial walk. Each beta is a share of the model's, and the log weight is taken at the model's."""

    shares: Floats
    means: Floats
    deviations: Floats

    @property
    def offsets(self) -> Floats:
        """A guess of how much log Z rises at each step."""
        return np.diff(self.shares) * (self.means[:-1] + self.means[1:]) / 2

    @property
    def length(self) -> float:
        """Over the square root of the number of independent samples, it is the error of log Z."""
        return float(np.trapezoid(self.deviations, self.shares))


class Walker:
    """Makes walks, each longer than the last, until log Z passes its tests and is as precise as `error` needs."""

    def __init__(self, ensemble: Ensemble, thin: int) -> None:
        bare = replace(ensemble.plan, model=replace(ensemble.model, reports=()))
        cost = costs(bare, ensemble.chains * ensemble.copies)
        # Sweeps that measure no reports need compiling, which is worth it only if those are dear.
        self.with_reports = ensemble.costs.measurement < 2 * cost.measurement + cost.sweep
        self.ensemble, self.thin = ensemble, min(thin, -(-cost.thin(None) // ensemble.period) * ensemble.period)
        self.bridges: Bridges | None = None
        self.last_seen = "the chains had not finished their walk to log Z"

    def add_log_z(
        self, found: Answers, is_worth_strengthening: Callable[[float], bool], seconds_left: Callable[[], float]
    ) -> None:
        """It gives up, with a doubt, if stronger moves are worth trying in place of so many more sweeps."""
        ensemble = self.ensemble
        if not ensemble.model.beta:
            found.add_log_z(Estimate(ensemble.plan.support.log_assignments(ensemble.model), 0.0))
            return
        ensemble.each(lambda shard: shard.chains.measure_reports(self.with_reports))
        try:
            self._walk(found, is_worth_strengthening, seconds_left)
        finally:
            ensemble.each(lambda shard: shard.chains.measure_reports(True))

    def _walk(
        self, found: Answers, is_worth_strengthening: Callable[[float], bool], seconds_left: Callable[[], float]
    ) -> None:
        sweeps = self.ensemble.options.sweeps
        bridges = self.bridges or self._start(FIRST_DWELL, sweeps or 0)
        while True:
            log_z, verdicts, kept_up = bridges.estimate()
            found.add_log_z(log_z)
            complaint, worst = max(verdicts.items(), key=lambda item: item[1].shortfall)
            self.last_seen = f"the error of log Z was {log_z.error:.2g}" if worst.converged else complaint
            growth = self._growth(found, bridges, seconds_left) if worst.converged else MARGIN * worst.shortfall
            if sweeps or not growth:
                found.verdicts |= verdicts
                return
            if kept_up:
                bridges.walk(math.ceil((min(growth, MOST_GROWTH) - 1) * bridges.dwell))
            elif is_worth_strengthening(growth * bridges.dwell * bridges.sweeps_per_dwell):
                found.verdicts |= doubt(complaint)
                return
            else:
                bridges = self._start(math.ceil(np.clip(growth, 2, 4) * bridges.dwell), 0)

    def _start(self, dwell: int, least_sweeps: int) -> Bridges:
        self.bridges = bridges = Bridges(self.ensemble, self.thin, dwell // 2)
        bridges.walk(max(dwell, int(least_sweeps / bridges.sweeps_per_dwell)))
        return bridges

    def _growth(self, found: Answers, bridges: Bridges, seconds_left: Callable[[], float]) -> float | None:
        """In a report that has other errors too, log Z may cause half of the variance that `error` allows."""
        is_shared = any(reads_log_z(report) and moments_of(report) for report in self.ensemble.model.reports)
        wanted = (self.ensemble.options.error or math.inf) / math.sqrt(1 + is_shared)
        if not found.error_from_log_z > wanted:
            return None
        return Excess("log Z", found.error_from_log_z, wanted).next_growth(bridges.seconds, seconds_left())


class Bridges:
    """Each method that sweeps raises `OutOfTime` if the run must stop, and leaves the chains as they were."""

    def __init__(self, ensemble: Ensemble, thin: int, dwell: int) -> None:
        """`dwell` is how many measurements the trial walk makes at each beta."""
        self.ensemble, self.thin = ensemble, thin
        self.dwell, self.seconds = 0, 0.0  # of all its walks
        self.steps = self._trial(dwell)
        self._sums = np.zeros((2, len(self.steps.shares), 2, ensemble.chains))  # [walk, beta, onward or back, chain]

    @property
    def sweeps_per_dwell(self) -> float:
        return 2.5 * len(self.steps.shares) * self.thin

    def walk(self, dwell: int) -> None:
        """Down and up, with so many more measurements at each beta."""
        shares, offsets = self.steps.shares, np.pad(self.steps.offsets, 1)
        gaps, places = np.pad(np.diff(shares), 1), range(len(shares))
        began = time.perf_counter()
        with self.ensemble.aside(f"bridges {self.dwell} {dwell}"):
            for done, (way, k) in enumerate([*((0, k) for k in reversed(places)), *((1, k) for k in places)]):
                self.ensemble.watch.progress(done / 2 / len(shares), f"log Z over {len(shares):,} betas")
                weights = self._log_weights(shares[k], dwell)
                rises = np.stack([gaps[k + 1] * weights - offsets[k + 1], offsets[k] - gaps[k] * weights])
                self._sums[way, k] += (1 + np.tanh(rises / 2)).sum(axis=1) / 2
        self.dwell += dwell
        self.seconds += time.perf_counter() - began

    def estimate(self) -> tuple[Estimate, dict[str, Verdict], bool]:
        """With its verdicts, and whether the chains kept up, so that further walks can add to these."""
        own, chains = self._sums / self.dwell, self.ensemble.chains
        means = own.mean(axis=(0, 3))
        with np.errstate(all="ignore"):
            value = self.steps.offsets.sum() + np.log(means[:-1, 0] / means[1:, 1]).sum()
            # How much each chain's stay at each beta moves the estimate, to first order.
            moved = own[:, :, 0] / means[:, 0, None] - own[:, :, 1] / means[:, 1, None]
            scatter = (moved - moved.mean(axis=2, keepdims=True)) * np.sqrt(np.divide(chains, chains - 1))
            error = math.hypot(*(float(standard_error(each)) * len(each) for each in scatter)) / 2
        down, up = moved.mean(axis=2).sum(axis=1)
        error, lag = math.hypot(error, 1 / (2 * chains * self.dwell)), abs(down - up) / 2
        ess = (self.steps.length / error) ** 2 / min(len(means), FULLY_SAMPLED_STEPS) if self.steps.length else math.inf
        shortfalls = {
            f"log Z differed by {2 * lag:.2g} between cooling and heating": (lag / error / MOST_ERRORS_APART) ** 2,
            "the betas on the way to log Z did not overlap": (LEAST_OVERLAP / max(means.min(), 1e-6)) ** 2,
        }
        kept_up = max(shortfalls.values()) <= 1
        shortfalls[f"log Z had an effective sample size of {ess:.0f}"] = SMALLEST_ESS / ess
        verdicts = {name: Verdict(math.nan, math.nan, own <= 1, own, True) for name, own in shortfalls.items()}
        value += self.ensemble.plan.support.log_assignments(self.ensemble.model)
        return (
            Estimate(float(value), max(error, lag / 2 if kept_up else lag), ess=min(ess, 2.0 * chains * self.dwell)),
            verdicts,
            kept_up,
        )

    def _trial(self, dwell: int) -> Steps:
        """Upwards, by steps that at most double beta, so that no sudden change is leapt over while little varies."""
        shares, seen = [0.0], []
        with self.ensemble.aside(f"steps {dwell}"):
            while True:
                self.ensemble.watch.progress(shares[-1], "choosing betas for log Z")
                weights = self._log_weights(share := shares[-1], dwell)
                seen.append((weights.mean(), deviation := weights.std()))
                if share == 1:
                    return Steps(np.array(shares), *np.transpose(seen))
                step = min(SPACING / deviation if deviation else math.inf, share or 0.25)
                shares.append(min(share + step, 1) if len(shares) < MOST_STEPS else 1)

    def _log_weights(self, share: float, dwell: int) -> Floats:
        """[measurements, chains], after a quarter as long to settle at this beta."""
        ensemble, parts = self.ensemble, []
        for shard in ensemble.shards:
            ensemble.scale_beta(shard, share)
        ensemble.each(lambda shard: shard.skip(-(-dwell // 4) * self.thin, ensemble.watch))
        for done in range(0, dwell, MEASURED_AT_ONCE):
            if not ensemble.watch.expired:
                parts.append(
                    ensemble.observe(min(dwell - done, MEASURED_AT_ONCE) * self.thin, self.thin)["energy"][:, 0]
                )
        ensemble.watch.require_time()
        return -ensemble.model.beta * np.concatenate(parts)
