"""Graphs whose edges each join two nodes on the same side, or on opposite sides."""

from typing import Any

import numpy as np
lazy from scipy.sparse import coo_array, csgraph

from isaxc.model.objects import Ints


def side_labels(ends: Ints, opposes: Any, count: int) -> Ints:
    """[2, nodes]: a label for each node's own side, and one for the opposite side. Frustration makes the two equal."""
    first, second = 2 * ends[0].astype(np.int64), 2 * ends[1].astype(np.int64) + opposes
    links = np.r_[first, first ^ 1], np.r_[second, second ^ 1]
    doubled = coo_array((np.ones(2 * len(first), bool), links), shape=(2 * count, 2 * count))
    return np.asarray(csgraph.connected_components(doubled, directed=False)[1].reshape(count, 2).T)
