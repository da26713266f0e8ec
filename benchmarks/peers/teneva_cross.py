"""teneva's rank-adaptive cross of the root of the likelihood, with its cache on. Only the fit is timed."""

import json
import sys
import time

import numpy as np
import teneva

import isaxc
from benchmarks.cross import MOST_ERROR
from benchmarks.harness import PATIENCE
from benchmarks.likelihoods import PROBLEMS, STEP

MOST_EVALUATIONS = 2_000_000
CHANGE = 0.01  # from one sweep to the next, at which it stops


def main(kind: str, sites: int, sharpness: float, repeats: int) -> None:
    problem = PROBLEMS[kind](sites, sharpness)

    def error(cores: list[np.ndarray]) -> float | None:
        try:
            return problem.error(isaxc.tt.born_contract(cores, pair=STEP).marginals)
        except isaxc.ModelError, isaxc.InferenceError:  # it found only zeros
            return None

    def is_right(cores: list[np.ndarray], *_: object) -> bool:
        found = error(cores)
        return found is not None and found <= MOST_ERROR

    def run(**options: object) -> dict[str, float | None]:
        info, started = {}, time.perf_counter()
        cores = teneva.cross(
            lambda x: np.exp(problem.log_likelihood(x) / 2),
            teneva.rand([3] * sites, 2, seed=0),
            m=MOST_EVALUATIONS,
            e=CHANGE,
            nswp=30,
            dr_min=1,
            dr_max=2,
            info=info,
            cache={},
            **options,
        )
        return {"seconds": time.perf_counter() - started, "evaluations": info["m"], "error": error(cores)}

    with np.errstate(all="ignore"):
        runs = [run()]
        runs += [run() for _ in range(repeats - 1) if runs[0]["seconds"] < PATIENCE]
        print(json.dumps(min(runs, key=lambda found: found["seconds"]) | {"fewest": run(cb=is_right)["evaluations"]}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
