"""The loss of a linear-chain CRF and its gradient, by the forward algorithm in `lax.scan`. The faster of two forms."""

import json
import sys
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def by_logsumexp(alpha: Any, transition: Any) -> Any:
    return jax.nn.logsumexp(alpha[:, :, None] + transition, axis=1)


def by_product(alpha: Any, transition: Any) -> Any:
    top = jax.lax.stop_gradient(alpha.max(axis=1, keepdims=True))
    return jnp.log(jnp.exp(alpha - top) @ jnp.exp(transition)) + top


def loss(move: Callable[..., Any], mask: Any, emission: Any, transition: Any, tags: Any, lengths: Any) -> Any:
    is_real, emission = jnp.arange(tags.shape[1]) < lengths[:, None], emission.at[:, 0].add(mask[0])
    transition = transition + mask

    def step(alpha: Any, site: Any) -> Any:
        return jnp.where(site[1][:, None], move(alpha, transition) + site[0], alpha), None

    alpha, _ = jax.lax.scan(step, emission[:, 0], (emission.swapaxes(0, 1)[1:], is_real.T[1:]))
    emitted = jnp.where(is_real, jnp.take_along_axis(emission, tags[..., None], axis=2)[..., 0], 0).sum(axis=1)
    moved = jnp.where(is_real[:, 1:], transition[tags[:, :-1], tags[:, 1:]], 0).sum(axis=1)
    return (jax.nn.logsumexp(alpha, axis=1) - emitted - moved).mean()


def timed(function: Callable[..., Any], data: Any, repeats: int) -> dict[str, float]:
    arguments = [jnp.asarray(data[name]) for name in ("emission", "transition", "tags", "lengths")]
    step = jax.jit(jax.value_and_grad(function, argnums=(0, 1)))
    value, (_, slopes) = step(*arguments)
    seconds = min(timeit.repeat(lambda: jax.block_until_ready(step(*arguments)), number=1, repeat=repeats))
    return {"seconds": seconds, "loss": float(value), "slope": float(jnp.linalg.norm(slopes))}


def main(file: str, repeats: int) -> None:
    data = np.load(file)
    answers = [timed(partial(loss, move, data["mask"]), data, repeats) for move in (by_logsumexp, by_product)]
    print(json.dumps(min(answers, key=lambda answer: answer["seconds"])))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
