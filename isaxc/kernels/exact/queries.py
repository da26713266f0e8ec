"""Marginal MAP by branch and bound, where the other sites cannot all be eliminated first.

Fixing some queried sites and summing over the rest bounds every way to go on, so any contraction will do.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from isaxc.kernels.common.variables import Variable
from isaxc.kernels.exact.contraction import Factors, by_variable, contracting, values_at


def most_probable(
    schedule: Any, factors: Factors, queried: np.ndarray, count: int, must_stop: Callable[[], bool] = bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """The largest log weights of the queried sites' values, their [sites, count] positions, and a bound on any that
    the search had no time for.
    """
    found: list[tuple[float, np.ndarray]] = []
    nodes = [(np.inf, np.full(len(queried), -1))]  # each with its bound; -1 is a site that is still open
    while nodes:
        bound, picks = nodes[-1]
        worst = found[-1][0] if len(found) == count else -np.inf
        if bound > worst and picks.min() < 0 and must_stop():
            break
        nodes.pop()
        if bound <= worst:
            continue
        if picks.min() >= 0:
            found = sorted([*found, (bound, picks)], key=lambda each: -each[0])[:count]
            continue
        log_z, marginals = given_picks(schedule, factors, queried, picks)
        is_settled = np.count_nonzero(marginals, axis=1) == 1
        picks = np.where(is_settled, marginals.argmax(axis=1), picks)
        site = np.where(is_settled, np.inf, marginals.max(axis=1)).argmin()  # the least sure gives the lowest bound
        for value in np.argsort(marginals[site])[-np.count_nonzero(marginals[site]) :] if log_z > -np.inf else ():
            nodes.append(
                (log_z + np.log(marginals[site, value]), np.where(np.arange(len(picks)) == site, value, picks))
            )
    positions = np.zeros((len(factors.sites), len(found)), int)
    positions[queried] = np.reshape([picks for _, picks in found], (len(found), len(queried))).T
    left = max((each for each, _ in nodes), default=-np.inf)
    return np.array([weight for weight, _ in found]), positions, float(left)


def queried_values(variables: Mapping[str, Variable], positions: np.ndarray, queried: np.ndarray) -> dict[str, Any]:
    """An [assignments, *shape] array for each variable that has a queried site, with NaN at its other sites."""
    masks = by_variable(variables, np.isin(np.arange(len(positions)), queried))
    found = values_at(variables, positions)
    return {name: np.where(mask, found[name], np.nan) for name, mask in masks.items() if mask.any()}


def given_picks(schedule: Any, factors: Factors, queried: np.ndarray, picks: np.ndarray) -> tuple[float, np.ndarray]:
    """log Z and the queried sites' marginals, with each fixed to its pick, unless that is -1."""
    sites = np.array(factors.sites)
    sites[queried] += np.where((picks[:, None] < 0) | (picks[:, None] == np.arange(sites.shape[1])), 0, -np.inf)
    with contracting(schedule, factors._replace(sites=sites)) as ready:
        beliefs = schedule.beliefs(ready)
    return float(beliefs.log_z), np.asarray(beliefs.sites)[queried]
