"""The best few assignments. Messages give each partial one its best ending, so a beam of that width misses none."""

from typing import NamedTuple

import numpy as np

from isaxc.kernels.common.arrays import Tensor


class Beam(NamedTuple):
    picks: np.ndarray  # [sites, width]
    losses: np.ndarray  # how far each column falls short of the best; infinite while it is unused

    @staticmethod
    def start(sites: int, width: int) -> Beam:
        return Beam(np.zeros((sites, width), np.int32), np.append(0, np.full(width - 1, np.inf)))

    def branch(self, sites: np.ndarray, logs: Tensor) -> np.ndarray:
        """Picks values for sites that are independent given the picks so far, from [sites, width, values] log weights.

        Each column takes its best values. A second best replaces the worst column if it loses less.
        Gives the column that each one came from.
        """
        picks, losses, width = self.picks, self.losses, len(self.losses)
        picks[sites] = best = logs.argmax(axis=-1)
        regrets = np.where(logs > -np.inf, logs.max(axis=-1, keepdims=True) - logs, np.inf)
        np.put_along_axis(regrets, best[..., None], np.inf, axis=-1)
        origins, least = np.arange(width), (regrets.min(axis=-1) + losses).min(axis=-1)
        for k in np.argsort(least):
            if not least[k] < losses.max():
                break
            totals = np.append(losses, losses[:, None] + regrets[k, origins])
            ranking = np.argsort(totals, kind="stable")
            new, dropped = ranking[:width][ranking[:width] >= width], ranking[width:][ranking[width:] < width]
            parents, values = np.divmod(new - width, logs.shape[-1])
            picks[:, dropped], origins[dropped], losses[dropped] = picks[:, parents], origins[parents], totals[new]
            picks[sites[k], dropped] = values
        return origins

    def finished(self, best: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The scores from the best down, and their picks. There are fewer if few assignments are legal."""
        scores = float(best) - self.losses
        ranking = np.argsort(self.losses, kind="stable")[: np.count_nonzero(scores != -np.inf)]
        return scores[ranking], self.picks[:, ranking]
