"""SciPy's assignment solver, called directly: the least cost, and the seconds."""

import json
import sys
import time

import numpy as np
from scipy.optimize import linear_sum_assignment


def main(file: str, seconds: float) -> None:
    costs, began = np.load(file)["C"], time.perf_counter()
    print(json.dumps([costs[linear_sum_assignment(costs)].sum(), time.perf_counter() - began]))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
