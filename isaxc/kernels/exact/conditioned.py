"""Cutset conditioning: one smaller elimination for each choice of a few sites' values."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor, chosen, is_traced, log_sum, namespace, shares, unpacked
from isaxc.kernels.exact.contraction import Beliefs, Factors
from isaxc.kernels.exact.elimination import Elimination


class Conditioned(NamedTuple):
    rest: Elimination  # it lists the entries of all cases
    cutset: np.ndarray
    sizes: np.ndarray  # the values that each site of the cutset has left
    needs: np.ndarray  # [cutset, listed entries]: which of those values an entry is for, or -1 for all

    @staticmethod
    def read(arrays: Any, name: str = "elimination") -> Conditioned:
        return Conditioned(Elimination.read(arrays, name), *unpacked(arrays, f"{name}.steps.cases"))

    @property
    def suits_numpy(self) -> bool:
        return True

    def cases(self) -> Iterator[Elimination]:
        rest = self.rest
        for picks in map(np.array, np.ndindex(*self.sizes.tolist())):
            kept, choices = ((self.needs < 0) | (self.needs == picks[:, None])).all(axis=0), rest.choices.copy()
            choices[self.cutset, 0] = choices[self.cutset, picks.astype(int)]
            yield rest._replace(sources=rest.sources[kept], targets=rest.targets[kept], choices=choices)

    def log_z(self, factors: Factors) -> Tensor:
        return log_sum(namespace(factors.sites).stack([case.log_z(factors) for case in self.cases()]), 0)

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        def merged(first: Any, second: Any) -> Beliefs:
            logs = namespace(factors.sites).stack([first.log_z, second.log_z])
            a, b = shares(logs, 0)
            return Beliefs(log_sum(logs, 0), a * first.sites + b * second.sites, a * first.tables + b * second.tables)

        return reduce(merged, (case.beliefs(factors, with_tables) for case in self.cases()))

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions or, without `uniforms`, the best score and its positions."""
        if not len(self.cutset):
            return self.rest.assignments(factors, uniforms)
        xp = namespace(factors.sites)
        if uniforms is None:
            totals, found = zip(*(case.assignments(factors, None) for case in self.cases()), strict=True)
            return xp.stack(totals).max(), xp.stack(found)[xp.stack(totals).argmax()]
        logs = xp.stack([case.log_z(factors) for case in self.cases()])
        picks, positions = chosen(logs, uniforms[self.cutset[0]]), xp.zeros(uniforms.shape, int)
        for number, case in enumerate(self.cases()):
            if is_traced(picks) or number in picks:
                positions = xp.where(picks == number, case.assignments(factors, uniforms)[1], positions)
        return log_sum(logs, 0), positions

    def best_few(self, factors: Factors, count: int) -> tuple[Tensor, Tensor]:
        scores, positions = np.zeros(0), np.zeros((len(factors.sites), 0), int)
        for case in self.cases():
            own, found = case.best_few(factors, count)
            scores, positions = np.append(scores, own), np.hstack([positions, found])
            kept = np.argsort(-scores, kind="stable")[:count]
            scores, positions = scores[kept], positions[:, kept]
        return scores, positions

    def solutions(self, factors: Factors, dtype: Any) -> int:
        return sum(int(case.solutions(factors, dtype)) for case in self.cases())
