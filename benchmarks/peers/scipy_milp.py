"""HiGHS, through SciPy: the least c x over bits x with A x >= b."""

import json
import sys

import numpy as np
from scipy.optimize import milp


def main(file: str, seconds: float) -> None:
    data, options = np.load(file), {"time_limit": seconds, "mip_rel_gap": 0}
    print(milp(data["c"], integrality=1, bounds=(0, 1), constraints=(data["A"], data["b"]), options=options).fun)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
