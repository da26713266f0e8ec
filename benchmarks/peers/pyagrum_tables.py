"""pyAgrum's counting or EM for the tables of a Bayesian network, with a tiny pseudo-count."""

import json
import sys
import time
from pathlib import Path

import pyagrum


def main(folder: str, steps: int) -> None:
    network = pyagrum.loadBN(str(Path(folder, "network.bif")))
    started = time.perf_counter()
    learner = pyagrum.BNLearner(str(Path(folder, "cases.csv")), network, ["NA"])
    learner.useSmoothingPrior(1e-3)  # with a large one it stops as soon as the likelihood falls
    if learner.hasMissingValues():
        learner.useEMWithDiffCriterion(1e-12, 0.0)  # with no noise, so that it starts from the file's tables
        learner.EMsetMaxIter(steps)
    fitted = learner.learnParameters(network, False)
    print(json.dumps({"seconds": time.perf_counter() - started, "chance": fitted.cpt("n1").toarray().flat[0]}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
