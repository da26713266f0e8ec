"""METIS, with one seed after another: the fewest edges between two equal halves of 2,000 nodes."""

import itertools
import json
import sys
import time

import numpy as np
import pymetis


def main(file: str, seconds: float) -> None:
    edges, neighbours, cuts = np.load(file)["E"], [[] for _ in range(2000)], []
    for a, b in edges.tolist():
        neighbours[a].append(b)
        neighbours[b].append(a)
    end = time.perf_counter() + seconds
    for seed in itertools.takewhile(lambda _: time.perf_counter() < end, itertools.count()):
        cut, sides = pymetis.part_graph(2, neighbours, options=pymetis.Options(seed=seed, ufactor=1))
        cuts += [cut] * (sum(sides) == 1000)
    print(min(cuts))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
