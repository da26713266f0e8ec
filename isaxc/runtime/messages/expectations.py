"""The means that belief propagation gives: of sums of terms on one site, or on sites that share a factor."""

from itertools import permutations
from typing import Any

import numpy as np

from isaxc.analysis.exact.tables import Numbering
from isaxc.analysis.messages.graph import MOST_ENTRIES, tabulated
from isaxc.analysis.messages.moments import NotLocal, summands
from isaxc.analysis.messages.tables import MOST_ABSORBING, Factors, matches, sorted_by_site
from isaxc.analysis.terms.observables import Observable
from isaxc.kernels.common.arrays import shares, times_beta
from isaxc.kernels.messages.factors import PottsFactors, TableFactors
from isaxc.kernels.messages.propagation import Propagation
from isaxc.model import Report
from isaxc.model.expr import volume
from isaxc.model.objects import Floats

MOST_CHOICES = 2**16


def mean(graph: Propagation, numbering: Numbering, report: Report, observable: Observable) -> Floats:
    found = np.zeros(volume(observable.axes))
    for term, entries in summands(report, observable):
        if not (family := tabulated(term, numbering, MOST_CHOICES)):
            raise NotLocal
        for block, own in sorted_by_site(family):
            if block.flat().shape[1] * len(own) > MOST_ENTRIES:
                raise NotLocal
            joint = _joint(graph, block)
            means = np.where(joint > 0, joint * block.flat()[block.rows], 0).sum(axis=1)
            found += np.bincount(entries[own], means, len(found))
    return found.reshape([axis.size for axis in observable.axes])


def _joint(graph: Propagation, wanted: Factors) -> Floats:
    """[terms, entries]"""
    count, arity = len(wanted.rows), len(wanted.sizes)
    if arity < 2:
        return np.asarray(graph.marginals()[wanted.sites[0], : wanted.sizes[0]]) if arity else np.ones((count, 1))
    found, is_known = np.zeros((count, *wanted.sizes)), np.zeros(count, bool)
    for block, cavities in zip(graph.raw_blocks, graph.cavities(), strict=True):
        if not isinstance(block, TableFactors | PottsFactors) or len(block.sites) > MOST_ABSORBING:
            continue
        for places in permutations(range(len(block.sites)), arity):
            hosts = matches(wanted.sites, block.sites[list(places)])
            if (own := hosts >= 0).any():
                beliefs = _beliefs(block, cavities, hosts[own], graph.beta)
                joint = np.einsum(beliefs, range(beliefs.ndim), [len(block.sites), *places])
                if joint.shape[1:] == wanted.sizes:
                    found[own], is_known[own] = joint, True
    if not is_known.all():
        raise NotLocal
    return found.reshape(count, -1)


def _beliefs(block: TableFactors | PottsFactors, cavities: Floats, terms: Any, beta: float) -> Floats:
    """[*sizes, terms]"""
    logs = block.logs[..., terms % block.logs.shape[-1]]
    logs = logs[np.eye(len(cavities), dtype=int)] if isinstance(block, PottsFactors) else logs
    priors = TableFactors(block.sites[:, terms], logs).priors(cavities[..., terms])
    return np.asarray(shares(priors + times_beta(logs, beta).reshape(priors.shape), 0).reshape(logs.shape))
