"""A noisy picture whose contrast is unknown. A sweep of its pixels alternates with a conjugate draw of the contrast.

python examples/gibbs_steps.py
"""

import jax
import jax.numpy as jnp
import numpy as np

import isaxc

MODEL = """
data y[rows, columns]
param contrast = 1
spin s[rows, columns]
edge 0.4 on s over grid
score normal_lpdf(y[i, j], contrast * s[i, j], 1) for i, j
"""
PRIOR_MEAN, PRIOR_SD = 1.0, 0.5
PICTURE = np.random.default_rng(0).normal(1.5 * np.where(np.hypot(*np.ogrid[-12:12, -12:12]) < 8, 1, -1))


def main(y=PICTURE, steps=2000):
    program = isaxc.loads(MODEL, y=y).compile(method="gibbs")
    precision = PRIOR_SD**-2 + y.size

    def step(carry, key):
        (state, contrast), (pixel_key, contrast_key) = carry, jax.random.split(key)
        state = program.sweep(pixel_key, state, {"contrast": contrast})
        pixels = program.values(state)["s"][0]
        mean = (PRIOR_MEAN / PRIOR_SD**2 + jnp.sum(y * pixels)) / precision
        contrast = mean + jax.random.normal(contrast_key) / precision**0.5
        return (state, contrast), contrast

    @jax.jit
    def run(start_key, key):
        start = program.init(start_key, program.params, chains=1), jnp.array(PRIOR_MEAN)
        return jax.lax.scan(step, start, jax.random.split(key, steps))[1]

    contrasts = np.asarray(run(*jax.random.split(jax.random.key(0))))[steps // 10 :]
    print(f"contrast {contrasts.mean():.3f}, with a standard deviation of {contrasts.std():.3f}")
    return contrasts


if __name__ == "__main__":
    main()
