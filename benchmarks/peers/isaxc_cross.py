"""isaxc's side of cross, with every evaluation counted: the fit, the checks and the weighted draws."""

import json
import sys
import time

import numpy as np

from benchmarks.likelihoods import PROBLEMS


def main(kind: str, sites: int, sharpness: float, repeats: int) -> None:
    problem, calls, timings = PROBLEMS[kind](sites, sharpness), [], []

    def counted(x: np.ndarray) -> np.ndarray:
        calls.append(len(x))
        return problem.log_likelihood(x)

    model = problem.model("extern loglik  score loglik(x)", loglik=counted)
    for _ in range(1 + repeats):  # the first compiles
        calls.clear()
        started = time.perf_counter()
        result = model.infer(method="cross")
        timings.append(time.perf_counter() - started)
    print(
        json.dumps({"seconds": min(timings), "evaluations": sum(calls), "error": problem.error(result.marginals["x"])})
    )


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
