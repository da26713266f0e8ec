"""The posterior of a hidden Markov model's two levels, by NumPyro's NUTS. isaxc sums out the hidden states.

python examples/nuts.py
"""

import jax
import numpy as np
import numpyro
from numpyro import distributions, infer

import isaxc

MODEL = """
data y[T]
data level[2] = [0, 0]
var z[T] in range(2)
factor 0.9 if z[t] == z[t+1] else 0.1 for t
score normal_lpdf(y[t], level[z[t]], 1) for t
"""
READINGS = np.random.default_rng(0).normal(np.repeat([-1, 2, -1, 2], [12, 8, 6, 14]))


def main(draws=1000):
    log_z = jax.jit(isaxc.loads(MODEL, y=READINGS).compile(method="exact").log_z)

    def posterior():
        level = numpyro.sample("level", distributions.Normal(np.array([-2.0, 2.0]), 1))
        numpyro.factor("readings", log_z({"level": level}))

    mcmc = infer.MCMC(infer.NUTS(posterior), num_warmup=300, num_samples=draws, progress_bar=False)
    mcmc.run(jax.random.key(0))
    levels = np.asarray(mcmc.get_samples()["level"])
    print(f"levels {levels.mean(axis=0)}, with standard deviations of {levels.std(axis=0)}")
    return levels


if __name__ == "__main__":
    main()
