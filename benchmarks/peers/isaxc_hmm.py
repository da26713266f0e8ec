"""isaxc's side of forward-backward, through Python."""

import json
import sys
import time

import numpy as np

import isaxc


def main(model: str, file: str, repeats: int) -> None:
    loaded = isaxc.load(model, **np.load(file))
    loaded.infer(method="exact")  # compiles
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = loaded.infer(method="exact")
        marginals = np.asarray(result.marginals["z"])
        timings.append((time.perf_counter() - started, result.seconds["run"]))
    seconds, run = min(timings)
    mean_state = np.mean(marginals @ np.arange(marginals.shape[-1]))
    answer = {"log_likelihood": float(result.log_z.value), "mean_state": float(mean_state)}
    print(json.dumps({"seconds": seconds, "run": run} | answer))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
