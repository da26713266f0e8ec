import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32

from isaxc.kernels.common.expressions import add_up
from isaxc.kernels.common.noise import noise, sweep_key, threefry, uniform
from isaxc.kernels.sampling import lattice
from isaxc.kernels.sampling.conditionals import Bernoulli, Categorical, Potts, power_of_two

SIDE = 1024
# Every pair of a fine grid of first and second words: a draw's frequencies are then its probabilities.
GRID = ((np.arange(SIDE) + 0.5) / SIDE * 2**32).astype(np.uint32)
WORDS = tuple(jnp.asarray(words) for words in np.meshgrid(GRID, GRID, indexing="ij"))
EXTREMES = (jnp.array([0, 2**32 - 1], jnp.uint32),) * 2


def frequencies(drawn, size):
    return np.bincount(np.asarray(drawn).ravel(), minlength=size) / SIDE**2


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [  # Random123's published answers for 13 rounds
        ((0, 0), (0, 0), (0x9D1C5EC6, 0x8BD50731)),
        ((0xFFFFFFFF,) * 2, (0xFFFFFFFF,) * 2, (0xFD36D048, 0x2D17272C)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xBA3E4725, 0xF27D669E)),
    ],
)
def test_threefry_known_answers(key, counter, expected):
    key, counter = jnp.array(key, jnp.uint32), jnp.array(counter, jnp.uint32)
    assert tuple(map(int, threefry(key, *counter))) == expected
    np.testing.assert_array_equal(threefry(key, *counter, rounds=20), threefry_2x32(key, counter))


def test_sweep_keys_do_not_wrap_at_32_bits():
    with jax.enable_x64(True):
        keys = {tuple(sweep_key(jax.random.key(0), jnp.array(sweep)).tolist()) for sweep in (1, 2**32 + 1, 2**33 + 1)}
    assert len(keys) == 3


def test_sites_chains_and_streams_are_uncorrelated():
    sites, chains = jnp.arange(2**16)[:, None], jnp.arange(4)
    columns = [
        uniform(word) for stream in (0, 1, -1) for word in noise(sweep_key(jax.random.key(3), 0), stream, sites, chains)
    ]
    table = np.hstack(columns)
    correlations = np.corrcoef(np.hstack([table[1:], table[:-1]]).T) - np.eye(2 * table.shape[1])
    assert np.abs(correlations).max() < 5 / 2**8


@pytest.mark.parametrize("log_odds", [0.0, 0.7, -2.5])
def test_coin(log_odds):
    drawn = Bernoulli(jnp.float32(log_odds), 0).draw(WORDS)
    np.testing.assert_allclose(frequencies(drawn, 2)[1], 1 / (1 + np.exp(-log_odds)), atol=1 / SIDE)


@pytest.mark.parametrize("log_odds", [30.0, 1e30, np.inf])
def test_a_certain_coin_never_fails(log_odds):
    assert Bernoulli(jnp.float32(log_odds), -1).draw(EXTREMES).tolist() == [1, 1]
    assert Bernoulli(jnp.float32(-log_odds), -1).draw(EXTREMES).tolist() == [-1, -1]


@pytest.mark.parametrize("size", [1, 3, 16, 17, 40, 131, 300])
def test_choice(size):
    logits = np.random.default_rng(size).normal(500, 1, size).astype(np.float32)
    logits[[0, -1]] = -np.inf if size > 1 else 0
    drawn = Categorical(jnp.asarray(logits)[:, None]).draw((WORDS[0][:, 0], None))
    np.testing.assert_allclose(frequencies(drawn, size) * SIDE, jax.nn.softmax(logits), atol=1.01 / SIDE)
    assert np.isfinite(logits[Categorical(jnp.asarray(logits)[:, None]).draw(EXTREMES)]).all()


@pytest.mark.parametrize("neighbours", [(0, 0, 0, 0), (2, 0, 2, 1), (3, 1, 0, 2), (1, 3, 3, 1)])
@pytest.mark.parametrize(
    ("draw", "couplings"),
    [
        (Potts.draw_attractive, (1.4, 0.2, 0.0, 0.9)),
        (Potts.draw, (1.4, -0.7, 0.0, -2.0)),
        (Potts.draw, (300.0, 300.5, -300.0, 299.0)),
        (Potts.draw, (-200.0, -200.5, -201.0, -199.0)),
    ],
)
@pytest.mark.parametrize("colours", [4, 7])
def test_potts(neighbours, draw, couplings, colours):
    given = Potts([jnp.int8(colour) for colour in neighbours], [jnp.float32(j) for j in couplings], colours)
    logits = np.bincount(neighbours, couplings, minlength=colours)
    np.testing.assert_allclose(frequencies(draw(given, WORDS), colours), jax.nn.softmax(logits), atol=3 / SIDE)


@pytest.mark.parametrize("length", [0, 1, 8, 9, 65, 1000])
def test_add_up(length):
    items = np.random.default_rng(length).integers(0, 9, (3, length, 2)).astype(np.float32)
    np.testing.assert_array_equal(add_up(items, (1,)), items.sum(axis=1))
    np.testing.assert_array_equal(add_up(items, (0, 2)), items.sum(axis=(0, 2)))


@pytest.mark.parametrize(("shape", "period"), list(itertools.product([(6, 9), (7, 5)], [(1, 2), (2, 3)])))
def test_join_undoes_split(shape, period):
    grid = lattice.Lattice(shape, (True, False), period, reach=(1, 2))
    array = np.arange(2 * np.prod(shape)).reshape(2, *shape)
    np.testing.assert_array_equal(jax.jit(lambda own: lattice.join(grid, lattice.split(grid, own)))(array), array)


def test_powers_of_two():
    powers = np.linspace(-100, 64, 100_001, dtype=np.float32)
    np.testing.assert_allclose(power_of_two(powers), 2 ** powers.astype(float), rtol=2.0**-22)
    assert power_of_two(np.float32([0, 64])).tolist() == [1, 2.0**64]
