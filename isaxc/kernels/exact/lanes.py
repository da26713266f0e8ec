"""Many chains side by side, each in one lane of the vector unit. Arrays are [sites, values, lanes]."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from isaxc.kernels.common.arrays import Tensor, namespace
from isaxc.kernels.common.compiling import held
from isaxc.kernels.common.host import core_count

BLOCK_LANES = 32
BLOCK_NUMBERS = 2**18  # on a CPU, the lanes go in blocks that stay in the cache
THREAD_NUMBERS = 2**16  # less is not worth a thread
MOST_UNROLLED = 24  # values; with more, a step is a matrix product


class Lanes(NamedTuple):
    """For each lane, the number of its first site, and those of the sites where its row starts and stops."""

    first: Tensor
    start: Tensor
    stop: Tensor


def kept(array: Tensor) -> Tensor:
    return held(array) if isinstance(array, jax.Array) else array


def in_lanes(fields: Tensor, lanes: Lanes, first: int, stop: int) -> tuple[Tensor, Tensor, Tensor]:
    """The fields of a stretch of each lane, which of its sites are real, and which have a bond to the site before."""
    sites = lanes.first + namespace(fields).arange(first, stop, dtype=np.int32)[:, None]
    found = namespace(fields).take(fields, sites, axis=0, mode="clip").swapaxes(1, 2)
    real, joined = (((lanes.start + k <= sites) & (sites < lanes.stop))[:, None] for k in (0, 1))
    return kept(found), real, joined


def is_unrolled(array: Tensor) -> bool:
    """XLA vectorises a short sum that is written out, but not a reduction."""
    return isinstance(array, jax.Array) and array.shape[-2] <= MOST_UNROLLED


def stepped(matrix: Tensor, message: Tensor) -> Tensor:
    return sum(matrix[:, k, None] * row for k, row in enumerate(message)) if is_unrolled(message) else matrix @ message


def over_values(name: str, array: Tensor) -> Tensor:
    """The `sum` or the `max`."""
    if not is_unrolled(array):
        return getattr(array, name)(axis=-2, keepdims=True)
    return reduce({"sum": jnp.add, "max": jnp.maximum}[name], jnp.split(array, array.shape[-2], axis=-2))


def larger(a: Tensor, b: Tensor) -> Tensor:
    """One instruction, where `maximum` needs several to pass a NaN on."""
    return jnp.where(a > b, a, b)


def first_largest(options: Tensor) -> Tensor:
    if not is_unrolled(options):
        return options.argmax(axis=0)
    top, place = options[0], jnp.zeros(options.shape[1], int)
    for k in range(1, len(options)):
        top, place = larger(options[k], top), jnp.where(options[k] > top, k, place)
    return place


def best_paths(fields: Tensor, pair: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """The best score of each row, and [sites, rows] positions. `fields` has the same room for each row."""
    logs, longest = fields.reshape(len(lengths), -1, len(pair)).transpose(1, 2, 0), lengths.max().astype(np.uint32)
    bonds = jnp.pad(pair, ((0, 1), (0, 0)))  # its last row is for the first site, which has no bond

    def back(count: Tensor, carry: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        (after, messages), site = carry, longest - 1 - count
        if is_unrolled(after):
            best = reduce(larger, (pair[:, k, None] + row for k, row in enumerate(after)))
        else:
            best = (pair[:, :, None] + after).max(axis=1)
        message = kept(jnp.where(site + 1 < lengths, best, 0) + messages[site])
        return message, lax.dynamic_update_index_in_dim(messages, message, site, 0)

    def walk(site: Tensor, carry: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        rows = bonds.at[carry[0]].get(mode="promise_in_bounds")
        chosen = first_largest(kept(kept(rows).T + messages[site]))
        return chosen, lax.dynamic_update_index_in_dim(carry[1], chosen.astype(np.int32), site, 0)

    first, messages = lax.fori_loop(np.uint32(0), longest, back, (jnp.zeros_like(logs[0]), logs))
    start = jnp.full(len(lengths), len(pair), int), jnp.zeros((len(logs), len(lengths)), np.int32)
    is_defined = ~(jnp.isnan(messages).any(axis=(0, 1)) | jnp.isnan(pair).any())
    return jnp.where(is_defined, first.max(axis=0), jnp.nan), lax.fori_loop(np.uint32(0), longest, walk, start)[1]


@cache
def helpers(count: int) -> ThreadPoolExecutor:
    """Kept between calls, since starting a thread takes as long as a short chain does."""
    return ThreadPoolExecutor(count)


def block_width(numbers: int) -> int:
    """The lanes in a block, if each has so many numbers."""
    return max(BLOCK_NUMBERS // numbers // BLOCK_LANES, 1) * BLOCK_LANES


def in_blocks(run: Callable[[Lanes], Any], lanes: Lanes, shape: tuple[int, int], dtype: Any) -> list[Any]:
    """What `run` gives for all lanes, as NumPy arrays. The first has `shape` for each lane, and the others are small.

    Each core takes its share of the blocks. NumPy's fresh memory costs far less than XLA's.
    """
    count, numbers, x64 = len(lanes.first), shape[0] * shape[1], jax.enable_x64.value
    cores = core_count()
    threads = max(min(cores, count * numbers // THREAD_NUMBERS, count // BLOCK_LANES), 1)
    width = min(block_width(numbers), -(-count // threads))
    if width == count or jax.default_backend() != "cpu":
        return [np.asarray(part) for part in run(lanes)]
    large, firsts = np.empty((count, *shape), dtype), [*range(0, count - width, width), count - width]

    def work(share: list[int]) -> list[Any]:
        found = []
        with jax.enable_x64(x64), np.errstate(all="ignore"):  # both are each thread's own
            for first in share:
                large[first : first + width], *small = run(Lanes(*(part[first : first + width] for part in lanes)))
                found.append([np.asarray(part)[-first % width :] for part in small])
        return found

    own, *others = (share.tolist() for share in np.array_split(firsts, threads))
    waiting = helpers(cores).map(work, others)
    blocks = [*work(own), *(block for share in waiting for block in share)]
    return [large, *map(np.concatenate, zip(*blocks, strict=True))]
