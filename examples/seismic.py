"""A forward model for `seismic.isx`: rock types to impedances, to reflections, to a trace.

Run alone, it writes the synthetic `seismic.csv` from a column of rock that it then prints.
"""

from pathlib import Path

import numpy as np

IMPEDANCE = np.array([7.5, 6.3, 5.2])  # of sand, silt and clay
PHASE = (np.pi * 0.2 * np.arange(-4, 5)) ** 2
WAVELET = (1 - 2 * PHASE) * np.exp(-PHASE)  # Ricker's, at a fifth of the sampling rate


def forward(rocks):
    """[rows, depths] rock types to [rows, depths - 1] amplitudes."""
    impedance = IMPEDANCE[rocks]
    reflections = np.diff(impedance) / (impedance[:, 1:] + impedance[:, :-1])
    return reflections @ np.array([np.convolve(spike, WAVELET, "same") for spike in np.eye(reflections.shape[1])])


def loglik(rocks, trace, noise):
    return -0.5 * (((forward(rocks) - trace) / noise) ** 2).sum(axis=1)


if __name__ == "__main__":
    column = np.repeat([0, 1, 2, 1, 0, 1, 2, 1, 0], [6, 4, 6, 3, 7, 5, 4, 2, 3])
    trace = forward(column[None])[0] + np.random.default_rng(0).normal(0, 0.04, len(column) - 1)
    np.savetxt(Path(__file__).with_name("seismic.csv"), trace, "%.4f", header="amplitude", comments="")
    print(*column)
