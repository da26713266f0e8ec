"""isaxc's side of a restricted Boltzmann machine on scikit-learn's digits."""

import json
import sys

import isaxc
from benchmarks.peers.sklearn_rbm import digits, log_likelihood


def main(model: str, hidden: int, seconds: float, method: str) -> None:
    v = digits()
    try:
        result = isaxc.load(model, V=v.shape[1], H=hidden).fit(examples={"v": v}, time_limit=seconds, method=method)
    except isaxc.InferenceError as error:  # the time ran out, and these are the values so far
        result = error.results[0]
    steps = len(result.trace["log_probability"])
    print(json.dumps({"log_likelihood": log_likelihood(v, **result.learned), "method": result.method, "steps": steps}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
