"""PyMaxflow's expansion moves: the cost of an image's labels, with 15 for each two neighbours that differ."""

import json
import sys

import numpy as np
from maxflow.fastmin import aexpansion_grid, energy_of_grid_labeling


def main(file: str, seconds: float) -> None:
    costs = np.load(file)["U"]
    pairs = 15 * (1 - np.eye(costs.shape[-1]))
    print(energy_of_grid_labeling(costs, pairs, aexpansion_grid(costs, pairs)))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
