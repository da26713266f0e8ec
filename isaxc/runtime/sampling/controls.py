"""Chains that start elsewhere, against which a round is tested before it counts as converged."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from isaxc.analysis.sampling.moves.jumps import MODES, ModeJumps, mixture, mode_jumps
from isaxc.analysis.sampling.moves.patches import PatchRedraws, cumulative_odds, odds_of_slow_sites
from isaxc.model.objects import Floats
from isaxc.results import Estimate
from isaxc.runtime.estimates.answers import Answers, doubt
from isaxc.runtime.sampling import modes
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.modes import Sightings
from isaxc.runtime.sampling.rounds import Round

SMALL = 100  # sites


@dataclass
class Controls:
    """What a run knows about its modes and its slow sites. It outlives each plan."""

    shares_start: bool  # whether every chain descends from `init`
    missed: list[Sightings] = field(default_factory=list)  # modes that a search found and the chains did not
    modes: list[Sightings] = field(default_factory=list)  # those that jumps go between, once there are any
    patch_odds: Floats | None = None  # [site, value], once a round has shown where the chains are slow
    _others: Sightings | None = None  # what the last test saw, if it failed

    def test(self, ensemble: Ensemble, this: Round, found: list[Answers]) -> None:
        """Adds verdicts to the answers at each beta."""
        self._others = self._from_far_apart(ensemble, this, found) if self.shares_start else None
        if self._others or not max(ensemble.betas):
            return
        ensemble.watch.progress(1, "searching for other modes")
        sweeps = this.schedule.sweeps
        tau = max(sweeps * ensemble.chains / (2 * found[-1].least_ess), this.schedule.thin / 2)
        tau = min(tau, max(sweeps / 100, 1))  # R-hat would have failed otherwise, and the worst of many is noisy
        for state in (*(mode.states for mode in self.missed), modes.search(ensemble, sweeps)):
            if visit := modes.escape(ensemble, this, state, tau):
                _allow_for_visit(ensemble, this, visit, found[-1])
            else:
                self._others = modes.mode_of(ensemble, state)
                self.missed = [*(mode for mode in self.missed if mode.states is not state), self._others][-MODES:]
                for each in found:
                    each.verdicts |= doubt("a search found a mode of higher score that the chains missed")
                return

    def next_starts(self, ensemble: Ensemble, this: Round, is_new_plan: bool) -> Sightings | None:
        """Notes the modes of a round that failed. Gives the states to go on from, unless they are the chains' own."""
        others, self._others, jumps = self._others, None, mode_jumps(ensemble.model)
        self.shares_start &= not others
        if is_new_plan and jumps and not others:
            # A chain that left a narrow mode during the round shows only a blend of it with another.
            others = modes.mode_of(ensemble, modes.search(ensemble, this.schedule.sweeps))
        if not (is_new_plan or others or jumps):
            return None
        seen = Sightings.joined([modes.sightings(ensemble, this), *([others] if others else [])])
        if jumps:
            self.modes = [Sightings.joined([seen, *self.modes]).most_distinct(MODES)]
        return seen if is_new_plan or others else None

    def note_slow_sites(self, found: Answers) -> None:
        if len(found.marginals) == 1:
            (shares,), (errors,) = found.marginals.values(), found.marginal_errors.values()
            self.patch_odds = odds_of_slow_sites(shares, errors, self.patch_odds)

    def aim_moves(self, ensemble: Ensemble) -> None:
        if self.patch_odds is not None and ensemble.plan.uses(PatchRedraws):
            ensemble.aim({"patches.aims": cumulative_odds(self.patch_odds)})
        if self.modes and ensemble.plan.uses(ModeJumps):
            ensemble.aim(mixture(ensemble.plan, self.modes[0].probabilities()))

    def _from_far_apart(self, ensemble: Ensemble, this: Round, found: list[Answers]) -> Sightings | None:
        """Chains that all start from `init` can agree for that reason alone, so as many more start as usual."""
        control = ensemble.round_of(replace(this.schedule, draws=0))
        with ensemble.aside("control", restart=True):
            is_done = not ensemble.find_legal(this.schedule.end) and ensemble.run(control, math.inf)
            others = modes.sightings(ensemble, control) if is_done else None
        if not is_done or control.met_illegal:
            for each in () if ensemble.watch.expired else found:
                each.verdicts |= doubt("chains that did not start from `init` found no legal assignment")
            return None
        both = replace(this, schedule=replace(this.schedule, chains=2 * ensemble.chains), logs=this.logs + control.logs)
        for each, joint in zip(found, ensemble.answers(both), strict=True):
            each.verdicts |= {f"beside chains from other starts, {name}": own for name, own in joint.verdicts.items()}
        return None if all(each.converged for each in found) else others


def _allow_for_visit(ensemble: Ensemble, this: Round, visit: dict[str, Floats], found: Answers) -> None:
    """A mode that chains soon leave may be rare and yet so deep that the visits which a run lacks would show.

    Errors then grow by what two visits would change. In a large model, any untypical state is that deep and none has
    weight, so the change counts for less.
    """
    weight = 2 * SMALL / max(ensemble.plan.free_sites, SMALL) / ensemble.chains
    change = (visit["energy"] - found.energy.value).sum() / (this.logs[0].records[-1].taken * ensemble.chains)
    if not weight * abs(change) > found.energy.error:
        return
    logs = []
    for log, shard in zip(this.logs, ensemble.shards, strict=True):
        record = log.records[-1].copy()
        record.add(
            {name: rows[:, shard.first : shard.first + shard.kept] for name, rows in visit.items()}, this.observed
        )
        logs.append(replace(log, records=[*log.records[:-1], record]))
    visited = ensemble.answers(replace(this, logs=logs))[-1]

    def widened(own: Estimate, other: Estimate) -> Estimate:
        if own.support != other.support:  # a histogram's shares change by less than one sighting
            return own
        error = np.hypot(own.error, weight * np.nan_to_num(other.value - own.value))
        return replace(own, error=error if error.ndim else float(error))

    found.energy = widened(found.energy, visited.energy)
    found.reports = {name: widened(own, visited.reports[name]) for name, own in found.reports.items()}
