"""PyMaxflow on an image, by one cut for two labels and by expansion moves for more: the cost, and the seconds."""

import json
import sys
import time

import maxflow
import numpy as np
from maxflow.fastmin import aexpansion_grid, energy_of_grid_labeling


def cut(costs: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(costs.shape[:2])
    graph.add_grid_edges(nodes, pairs[0, 1], structure=[[0, 0, 0], [0, 0, 1], [0, 1, 0]], symmetric=True)
    graph.add_grid_tedges(nodes, costs[..., 1], costs[..., 0])
    graph.maxflow()
    return graph.get_grid_segments(nodes).astype(int)


def main(file: str, seconds: float) -> None:
    costs, pairs = (np.load(file)[name] for name in "UV")
    began = time.perf_counter()
    labels = (cut if len(pairs) == 2 else aexpansion_grid)(costs, pairs)
    solving = time.perf_counter() - began
    print(json.dumps([energy_of_grid_labeling(costs, pairs, labels), solving]))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
