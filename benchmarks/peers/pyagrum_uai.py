"""pyAgrum's junction tree on a UAI file. The whole process is timed, so it imports nothing else."""

import json
import sys

import pyagrum


def main(model: str, evidence: str) -> None:
    field = pyagrum.loadMRF(model)
    with open(evidence) as file:
        numbers = [int(token) for token in file.read().split()]
    pairs = numbers[2 - len(numbers) % 2 :]  # after a count, and in older files a number of samples
    inference = pyagrum.ShaferShenoyMRFInference(field)
    inference.setEvidence({str(site): value for site, value in zip(pairs[::2], pairs[1::2], strict=True)})
    inference.makeInference()
    print(json.dumps([inference.posterior(str(site)).tolist() for site in range(field.size())]))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
