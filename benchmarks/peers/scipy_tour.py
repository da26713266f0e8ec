"""HiGHS, through SciPy: the length of the shortest tour, by forbidding subtours until none is left."""

import json
import os
import sys

import numpy as np
from scipy.optimize import milp
from scipy.sparse import csgraph, csr_array, vstack


def main(file: str, seconds: float) -> None:
    """It takes as long as the proof needs."""
    distances = np.load(file)["D"]
    first, second = np.triu_indices(len(distances), 1)
    rows = [csr_array([(first == stop) | (second == stop)]) for stop in range(len(distances))]
    most = [2] * len(rows)
    while True:
        limits = vstack(rows).astype(float), 2 * (np.arange(len(rows)) < len(distances)), most
        found = milp(
            distances[first, second], integrality=1, bounds=(0, 1), constraints=limits, options={"mip_rel_gap": 0}
        )
        used = found.x > 0.5
        count, labels = csgraph.connected_components(
            csr_array((found.x[used], (first[used], second[used])), distances.shape)
        )
        if count == 1:
            print(round(found.fun))
            return
        rows += [csr_array([(labels[first] == label) & (labels[second] == label)]) for label in range(count)]
        most += (np.bincount(labels) - 1).tolist()


if __name__ == "__main__":
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # HiGHS writes lines of its own
    main(**json.loads(sys.argv[1]))
