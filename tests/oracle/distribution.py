"""Every legal state of a model, with its probability."""

import math
from itertools import product

from oracle.values import Random, reader


def total_score(terms, state, number):
    # Every term is read even after one forbids, so that a NaN anywhere is noticed.
    total = sum([number(term.read(state)) for term in terms], number(0.0))
    if not total < math.inf:
        raise ValueError("a term is NaN or +inf")
    return total


def weights(scores, beta):
    """exp(beta * score) relative to the best score, which must be finite."""
    best = max(scores)
    return [0.0 if score == -math.inf else math.exp(beta * (score - best)) for score in scores]


class Distribution:
    def __init__(self, model):
        self._site_count = len(model.sites)
        self.states, scores = [], []
        for state in product(*(site.domain for site in model.sites)):
            score = total_score(model.terms, state, model.number)
            if score > -math.inf:
                self.states.append(state)
                scores.append(score)
        if not scores:
            self.best_score = self.log_z = -math.inf
            self.probabilities = []
            return
        signed = [
            math.copysign(weight, math.prod(reader(factor)(state) for factor in model.signed_factors))
            for weight, state in zip(weights(scores, model.beta), self.states, strict=True)
        ]
        total = math.fsum(signed)
        self.best_score = max(scores)
        self.log_z = model.beta * self.best_score + math.log(total)
        self.probabilities = [weight / total for weight in signed]

    def outcomes(self, value):
        """Pairs of a value and a probability, one per state or, with `twin`, per pair of states."""
        if not isinstance(value, Random):
            return [(value, 1.0)]
        if not self.states:
            raise ValueError("Z = 0, so nothing has a probability")
        weighted = list(zip(self.states, self.probabilities, strict=True))
        if any(site >= self._site_count for site in value.sites):
            return ((value.read(a + b), p * q) for a, p in weighted for b, q in weighted)
        return ((value.read(state), p) for state, p in weighted)
