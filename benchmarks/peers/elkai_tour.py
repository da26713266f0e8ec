"""LKH, through elkai: the length of a short tour. It stops by itself."""

import json
import sys

import elkai
import numpy as np


def main(file: str, seconds: float) -> None:
    distances = np.load(file)["D"].astype(int)
    stops = elkai.DistanceMatrix(distances.tolist()).solve_tsp(runs=3)
    print(distances[stops[:-1], stops[1:]].sum())


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
