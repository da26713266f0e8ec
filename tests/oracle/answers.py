"""The oracle's interface. An assignment maps each variable's name to an array of positions in its domain."""

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from oracle.arithmetic import rational, unchanged
from oracle.arrays import Array
from oracle.distribution import total_score, weights
from oracle.model import Model
from oracle.values import sites_of


class Oracle:
    """Only `score` and `conditional` work on models too big to enumerate."""

    number = staticmethod(unchanged)

    def __init__(self, text, /, **bindings):
        self._model = Model(text, bindings, self.number)
        self.variables = self._model.variables
        self.beta = self._model.beta
        self._places = [(name, at) for name, variable in self.variables.items() for at in variable.sites.cells]

    def score(self, assignment):
        """Without beta; -inf if forbidden."""
        return total_score(self._model.terms, self._state(assignment, range(len(self._places))), self.number)

    def conditional(self, assignment, name, site):
        """Reads only the terms that touch the site; all NaN if they forbid its every value."""
        target = self.variables[name].sites.cells[tuple(site)]
        terms = self._terms_by_site[target.number]
        state = self._state(assignment, sites_of(terms))
        scores = [total_score(terms, state | {target.number: value}, self.number) for value in target.domain]
        if max(scores) == -math.inf:
            return np.full(len(scores), np.nan)
        relative = np.array(weights(scores, self.beta))
        return relative / relative.sum()

    @property
    def log_z(self):
        return self._model.distribution.log_z

    @property
    def best_score(self):
        return self._model.distribution.best_score

    @cached_property
    def marginals(self):
        return {
            name: np.reshape([self._marginal(site) for site in v.sites.flat], (*v.shape, len(v.values)))
            for name, v in self.variables.items()
        }

    @cached_property
    def reports(self):
        return {name: _exported(report.value) for name, report in self._model.reports.items()}

    def assignments(self):
        """Each legal assignment, with its probability."""
        distribution = self._model.distribution
        for state, probability in zip(distribution.states, distribution.probabilities, strict=True):
            yield {name: _positions(v, state) for name, v in self.variables.items()}, probability

    @cached_property
    def _terms_by_site(self):
        terms = defaultdict(list)
        for term in self._model.terms:
            for site in term.sites:
                terms[site].append(term)
        return terms

    def _state(self, assignment, site_numbers):
        arrays = {name: np.asarray(positions) for name, positions in assignment.items()}
        state = {}
        for number in site_numbers:
            name, at = self._places[number]
            state[number] = self._model.sites[number].domain[arrays[name][at]]
        return state

    def _marginal(self, site):
        probabilities = dict.fromkeys(site.domain, 0.0)
        for value, probability in self._model.distribution.outcomes(site):
            probabilities[value] += probability
        return list(probabilities.values())


class RationalOracle(Oracle):
    """Slower, but its sums, products and comparisons are exact. So are its scores, which are fractions."""

    number = staticmethod(rational)


def _positions(variable, state):
    positions = [site.domain.index(site.read(state)) for site in variable.sites.flat]
    return np.array(positions, dtype=int).reshape(variable.shape)


def _exported(answer):
    if isinstance(answer, Array):
        return np.array([_exported(cell) for cell in answer.flat]).reshape(answer.shape)
    return answer if isinstance(answer, dict) else float(answer)
