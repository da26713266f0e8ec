"""The best score of an open square glass, by PyMatching: the cheapest bonds that pair up the frustrated plaquettes."""

import json
import sys

import numpy as np
from pymatching import Matching
from scipy.sparse import csc_matrix


def main(file: str) -> None:
    couplings = np.load(file)
    bonds = np.arange(couplings.size).reshape(couplings.shape)
    sides = np.stack([bonds[:-1, :-1, 0], bonds[:-1, 1:, 0], bonds[:-1, :-1, 1], bonds[1:, :-1, 1]]).reshape(4, -1)
    used, columns = np.unique(sides, return_inverse=True)
    plaquettes = csc_matrix((np.ones(sides.size, np.uint8), (np.indices(sides.shape)[1].ravel(), columns.ravel())))
    strengths = np.abs(couplings.ravel()[used])
    frustrated = (couplings.ravel()[sides] < 0).sum(axis=0) % 2
    broken = Matching(plaquettes, weights=strengths).decode(frustrated)
    print(strengths.sum() - 2 * strengths @ broken)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
