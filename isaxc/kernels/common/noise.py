"""Random bits that fuse into whatever consumes them."""

lazy import jax
lazy import jax.numpy as jnp
lazy from jax import Array
lazy from jax.typing import ArrayLike

Noise = tuple[Array, Array]


def threefry(key: Array | Noise, first: ArrayLike, second: ArrayLike, rounds: int = 13) -> Noise:
    """Threefry-2x32, which passes BigCrush from 13 rounds (Salmon et al., 2011).

    It is spelt out because XLA does not fuse `jax.random` into a sweep.
    """
    schedule = (key[0], key[1], key[0] ^ key[1] ^ jnp.uint32(0x1BD11BDA))
    x, y = jnp.broadcast_arrays(schedule[0] + jnp.uint32(first), schedule[1] + jnp.uint32(second))
    for count in range(1, rounds + 1):
        shift = (24, 13, 15, 26, 6, 17, 29, 16)[count % 8]
        x = x + y
        y = x ^ ((y << shift) | (y >> (32 - shift)))
        if count % 4 == 0:
            x, y = x + schedule[count // 4 % 3], y + (schedule[(count // 4 + 1) % 3] + count // 4)
    return x, y


def key_words(key: Array) -> Array:
    """Two words from any JAX key."""
    return jax.random.key_data(key)[-2:] if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else key


def salted(key: Array) -> Array:
    """A key whose numbers are not those that the caller may have drawn from this one."""
    return jax.random.fold_in(key, 0x15A8C)


def sweep_key(key: Array, sweep: ArrayLike) -> Array:
    """The key of one sweep, so that a run can stop and go on anywhere.

    It is a hash, because callers' keys can differ in as few bits as the streams of one key do.
    """
    number = jnp.asarray(sweep)
    return jnp.stack(threefry(key_words(key), number.astype(jnp.uint32), (number >> 16 >> 16).astype(jnp.uint32), 20))


@jax.jit
def noise(key: Array, stream: int, site: Array, chain: Array) -> Noise:
    """Two words for each site of each chain. Each use of one sweep's key has its own stream."""
    return threefry((key[0], key[1] ^ jnp.asarray(stream).astype(jnp.uint32)), site, chain)


def numerator(word: Array, bits: int) -> Array:
    return (word >> (32 - bits)).astype(jnp.int32).astype(jnp.float32) + 0.5


def uniform(word: Array, bits: int = 23) -> Array:
    """The middle of one of 2**bits equal parts of (0, 1). Past 23 bits it may round up to 1."""
    return numerator(word, bits) * 2.0**-bits


def uniform_below(word: Array, count: Array | int) -> Array:
    """A whole number from 0 to `count` - 1."""
    return jnp.minimum((uniform(word, 31) * count).astype(jnp.int32), count - 1)
