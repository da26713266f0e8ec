"""A network with barren sites, such as the unobserved descendants in a Bayesian network.

They cannot change Z, and they are drawn after their parents. A barren site's marginal needs only its own ancestors.
"""

from typing import Any, NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor, namespace, set_at, unpacked
from isaxc.kernels.exact.conditioned import Conditioned
from isaxc.kernels.exact.contraction import Beliefs, Factors

DRAWS_AT_ONCE = 2**23  # sites times draws


class Pruned(NamedTuple):
    core: Conditioned
    parts: list[Conditioned]  # each has the core, some barren sites and their ancestors
    part_of: np.ndarray  # for each site: the part that gives its marginal, -1 for the core, or -2 if none could

    @staticmethod
    def read(arrays: Any) -> Pruned:
        (part_of,) = unpacked(arrays, "pruned.steps")
        parts = [Conditioned.read(arrays, f"part{k}") for k in range(part_of.max() + 1)]
        return Pruned(Conditioned.read(arrays), parts, part_of)

    @property
    def suits_numpy(self) -> bool:
        return True

    def log_z(self, factors: Factors) -> Tensor:
        return self.core.log_z(factors)

    def beliefs(self, factors: Factors, with_tables: bool = False) -> Beliefs:
        """A site that is in no part has 0 for every value."""
        found = self.core.beliefs(factors, with_tables)
        for k, part in enumerate(self.parts):
            sites = namespace(found.sites).where(self.part_of[:, None] == k, part.beliefs(factors).sites, found.sites)
            found = found._replace(sites=sites)
        return found

    def assignments(self, factors: Factors, uniforms: Tensor | None) -> tuple[Tensor, Tensor]:
        """log Z and [sites, draws] positions."""
        return self.core.assignments(factors, uniforms)

    def solutions(self, factors: Factors, dtype: Any) -> int:
        return self.core.solutions(factors, dtype)

    def filled(self, beliefs: Beliefs, factors: Factors, random: Any, draws: int) -> Beliefs:
        """With the marginals that no part gives, estimated from independent draws."""
        left, xp = np.flatnonzero(self.part_of == -2), namespace(factors.sites)
        counts, step = 0, max(DRAWS_AT_ONCE // len(self.part_of), 1)
        for done in range(0, draws, step):
            positions = self.assignments(
                factors, xp.asarray(random.random((len(self.part_of), min(step, draws - done))))
            )
            counts = counts + (positions[1][left, :, None] == np.arange(factors.sites.shape[1])).sum(axis=1)
        return beliefs._replace(sites=set_at(xp.array(beliefs.sites), left, counts / draws))
