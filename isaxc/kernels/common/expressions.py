"""The parts of the language's expressions that are more than one call of `jax.numpy`."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import prod

lazy import jax
lazy import jax.numpy as jnp
lazy from jax import Array, lax

from isaxc.kernels.common.compiling import staged


def add_up(items: Array, axis: tuple[int, ...] = (0,), longest: int = 4) -> Array:
    """A sum in short chunks. On a CPU, XLA unrolls those and vectorises them along the other axes.

    Items that are cheap to work out unroll in chunks of 8 too.
    """
    first = axis[0]
    items = lax.collapse(jnp.moveaxis(items, axis, range(first, first + len(axis))), first, first + len(axis))
    length, total = items.shape[first], partial(jnp.sum, dtype=items.dtype)
    if length <= longest:
        return total(items, first)
    # Padding would stop the vectors, so what does not fill a chunk is added apart.
    chunk = next((size for size in range(longest, 1, -1) if length % size == 0), longest)
    whole, rest = jnp.split(items, [length - length % chunk], first)
    sums = total(whole.reshape(*items.shape[:first], length // chunk, chunk, *items.shape[first + 1 :]), first + 1)
    found = add_up(staged(sums), (first,), 8)
    return found + total(rest, first) if length % chunk else found


def deviation(samples: Array) -> Array:
    return samples - samples.mean(axis=0)


def position_of(value: Array, numbers: Array) -> Array:
    """Where each value stands among `numbers`, or -1."""
    if len(numbers) <= 16:
        return jnp.select([value == number for number in numbers], list(range(len(numbers))), -1)
    order = jnp.argsort(numbers)
    nearest = order[jnp.searchsorted(numbers[order], value)]
    return jnp.where(numbers[nearest] == value, nearest, -1)


def entry_or_nan(array: Array, *subscripts: Array) -> Array:
    """For subscripts that no check could bound. JAX would clamp one that strays; NaN gets reported."""
    valid = jnp.array(True)
    for subscript, length in zip(subscripts, array.shape, strict=True):
        valid &= (subscript >= 0) & (subscript < length) & (subscript % 1 == 0)
    return jnp.where(valid, array[tuple(jnp.int32(subscript) for subscript in subscripts)], jnp.nan)


def pick(position: Array, *options: Array) -> Array:
    return jnp.select([position == k for k in range(len(options))], options)


def tilted_sum(subscripts: str, statistic: Array, tilt: Array) -> Array:
    """`einsum`, for a tilt. That is 0 and serves only for its gradient, so the sum itself is never worked out."""
    product = partial(jnp.einsum, subscripts)
    nothing = jax.custom_jvp(lambda *operands: jnp.zeros(jax.eval_shape(product, *operands).shape))
    nothing.defjvps(None, lambda change, _, statistic, __: product(statistic, change))
    return jnp.asarray(nothing(statistic, tilt))


def covariance_inverse(matrices: Array) -> Array:
    return jnp.asarray(jnp.linalg.inv(1.0 * matrices))


def covariance_log_determinant(matrices: Array) -> Array:
    """In every cell of each matrix. It is NaN unless the matrix is positive definite."""
    roots = jnp.diagonal(jnp.linalg.cholesky(1.0 * matrices), axis1=-2, axis2=-1)
    return jnp.broadcast_to(2 * jnp.log(roots).sum(axis=-1)[..., None, None], matrices.shape)


def stack_inputs(inputs: Mapping[str, Array], keys: Sequence[str]) -> Array:
    return jnp.stack([inputs[key] for key in keys], dtype=float)


def selected(table: Array, positions: Sequence[Array]) -> Array:
    """`table[positions]` by selects, which vectorise as no look-up does."""
    if not positions:
        return table
    found, *options = (selected(part, positions[1:]) for part in table)
    for position, option in enumerate(options, 1):
        found = jnp.where(positions[0] == position, option, found)
    return found


def distinct(items: Array, axis: tuple[int, ...]) -> Array:
    """Whether all the items differ. NaN differs from everything."""
    items = jnp.moveaxis(items, axis, range(len(axis)))
    items = jnp.sort(items.reshape(prod(items.shape[: len(axis)]), *items.shape[len(axis) :]), axis=0)
    return ~(items[1:] == items[:-1]).any(axis=0)


def mismatches(moves: Array, start: int, accepting: Array, line: Array, axis: int) -> Array:
    """0 for each line that an automaton accepts: how often it must start afresh, and 1 if it ends badly.

    `moves` is [1 or length, states, values], and -1 rejects.
    """

    def step(carry: tuple[Array, Array], place: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        following = moves[place[0] % len(moves), carry[0], place[1]]
        return (jnp.where(following < 0, start, following), carry[1] + (following < 0)), None

    line = jnp.moveaxis(line, axis, 0)
    first = jnp.full(line.shape[1:], start, moves.dtype), jnp.zeros(line.shape[1:])
    (state, count), _ = lax.scan(step, first, (jnp.arange(len(line)), line))
    return count + (accepting[state] == 0)


def signed_log_entry(cores: Array, line: Array, axis: int) -> tuple[Array, Array]:
    """The sign and the log of the size of each line's entry. `cores` is [sites, values, rank, rank], padded with 0.

    Each rank has its own exponent, since the one that is smallest halfway along may be the only one to last.
    """

    def step(row: tuple[Array, Array], place: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        (signs, logs), (core, values) = row, place
        terms = logs[..., None] + jnp.log(abs(core))[values]
        top = terms.max(axis=-2, keepdims=True)
        top = jnp.where(top == -jnp.inf, 0, top)
        sums = (signs[..., None] * jnp.sign(core)[values] * jnp.exp(terms - top)).sum(axis=-2)
        return (jnp.sign(sums), top[..., 0, :] + jnp.log(abs(sums))), None

    line = jnp.moveaxis(line, axis, 0)
    first = jnp.zeros((*line.shape[1:], cores.shape[-1])).at[..., 0].set(1)
    (signs, logs), _ = lax.scan(step, (first, jnp.log(first)), (cores.astype(float), line))
    return signs[..., 0], logs[..., 0]


def train_entry(cores: Array, line: Array, axis: int) -> Array:
    sign, size = signed_log_entry(cores, line, axis)
    return sign * jnp.exp(size)


def log_train_entry(cores: Array, line: Array, axis: int, power: int = 1) -> Array:
    """The logarithm of a power of an entry, which may itself be far too large or small for a float."""
    sign, size = signed_log_entry(cores, line, axis)
    return jnp.where(sign**power < 0, jnp.nan, power * size)
