"""pyAgrum's lazy propagation, for every marginal of a Bayesian network of bits. The whole process is timed."""

import json
import math
import sys

import numpy as np
import pyagrum


def main(data: str, seen: list[int]) -> None:
    arrays, network = np.load(data), pyagrum.BayesNet()
    nodes = [network.add(str(node), 2) for node in range(len(arrays["p"]) + len(arrays["up"]))]
    for node, chance in enumerate(arrays["p"].tolist()):
        network.cpt(node).fillWith([1 - chance, chance])
    for node, parents, table in zip(nodes[len(arrays["p"]) :], arrays["up"].tolist(), arrays["T"], strict=True):
        for parent in reversed(parents):  # a table's first variable varies fastest
            network.addArc(parent, node)
        network.cpt(node).fillWith(table.ravel().tolist())
    found = []
    for node in nodes:  # with one target at a time, it drops barren nodes too
        inference = pyagrum.LazyPropagation(network)
        inference.setEvidence({str(each): 1 for each in seen})
        inference.setTargets({node})
        found.append(inference.posterior(node).tolist()[1])
    print(json.dumps(math.fsum(found)))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
