"""What a sampler's chains and its last round put into a `Result`."""

from collections.abc import Sequence

import numpy as np

from isaxc.analysis.sampling.policy import method_of
from isaxc.analysis.terms.simplify import HUGE
from isaxc.model.objects import Floats
from isaxc.results import Result, widened
from isaxc.runtime.chains.shards import concatenated
from isaxc.runtime.dynamics.traces import traces_by_report
from isaxc.runtime.estimates.answers import Answers
from isaxc.runtime.estimates.precision import compares_fractions, require_legal, require_weighable
from isaxc.runtime.sampling.chains import energies_of
from isaxc.runtime.sampling.ensemble import Ensemble
from isaxc.runtime.sampling.rounds import Round
from isaxc.runtime.sampling.tempering import ladder_summary

MOST_ROUGH_MARGINALS = 2**23  # more would hold up a run that was told to stop


def add_answers(result: Result, ensemble: Ensemble, this: Round, found: Answers, target: int) -> None:
    records, program, plan = [log.records[target] for log in this.logs], ensemble.program, ensemble.plan
    if plan.reads_scores or plan.largest_sum > HUGE:
        require_weighable(max(ensemble.betas), float(found.energy.value))
    if records[0].draws:
        draws = _joined([record.stacked_draws() for record in records])
        energies = energies_of(program, draws)
        require_legal(-energies)
        result.draws, result.trace["draw_energy"] = draws, energies
    if any(map(compares_fractions, plan.support.rules)):
        require_legal(-energies_of(program, {name: own[:, None] for name, own in _final(ensemble, target).items()}))
    result.converged, result.energy, result.log_z = found.converged, found.energy, found.log_z
    result.reports, result.marginals, result.marginal_errors = found.reports, found.marginals, found.marginal_errors
    if not found.converged:
        result.failed_sites = found.failed_sites
        result.notes.append("one chain is never converged" if ensemble.chains == 1 else found.complaint())
    if ensemble.ladder:
        result.tempering = ladder_summary(ensemble, this, ensemble.ladder)


def add_history(result: Result, ensemble: Ensemble, this: Round | None, finished: Round | None, target: int) -> None:
    """What a refused run keeps too. The trace of the `finished` round stands in while this one has none."""
    result.method = method_of(ensemble.plan)
    result.notes[:0] = [f"added {reason}" for reason in ensemble.plan.reasons]
    if ensemble.shards:
        result.final = _final(ensemble, target)
    if this:
        result.sampling = this.schedule.summary()
    if trace := (this and this.trace(target)) or (finished and finished.trace(target)):
        sweeps, measured = trace
        result.trace |= {"energy": measured["energy"], "sweep": sweeps}
        result.traced = traces_by_report(ensemble.model, measured) if ensemble.options.trace else {}


def rough_marginals(ensemble: Ensemble, this: Round, target: int) -> dict[str, Floats]:
    """From the present states, and whatever an unfinished round has counted."""
    variables, records, found = ensemble.model.variables, [log.records[target] for log in this.logs], {}
    if sum(v.size * v.domain.size for v in variables) > MOST_ROUGH_MARGINALS or this.met_illegal:
        return {}
    final = _final(ensemble, target)
    for variable in variables:
        name, domain, count = variable.name, variable.domain, ensemble.chains
        positions = domain.positions_of(final[name])
        totals = np.array([(positions == k).sum(axis=0) for k in range(domain.size)])
        for record in (record for record in records if name in record.counts):
            totals[1:] += record.counts[name].sum(axis=1)
            count += record.taken * record.counts[name].shape[1]
        totals[0] = count - totals[1:].sum(axis=0)
        found[name] = np.moveaxis(totals, 0, -1) / count
    return found


def _final(ensemble: Ensemble, target: int) -> dict[str, np.ndarray]:
    return _joined([{name: own[target] for name, own in shard.chains.values().items()} for shard in ensemble.shards])


def _joined(by_shard: Sequence[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: widened(array) for name, array in concatenated(by_shard).items()}
