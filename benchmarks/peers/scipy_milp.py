"""HiGHS, through SciPy: the least c x over bits x with A x >= b."""

import json
import os
import sys

import numpy as np
from scipy.optimize import milp


def main(file: str, seconds: float) -> None:
    data, options = np.load(file), {"time_limit": seconds, "mip_rel_gap": 0}
    print(
        milp(data["c"], integrality=1, bounds=(0, 1), constraints=(data["A"], data["b"], np.inf), options=options).fun
    )


if __name__ == "__main__":
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # HiGHS writes lines of its own
    main(**json.loads(sys.argv[1]))
