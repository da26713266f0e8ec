"""The stand-in for JAX's arrays, against JAX."""

import jax.numpy as jnp
import numpy as np
import pytest

from isaxc.runtime.exact.numpy_arrays import Functions

STRAYS = np.array([-7, -1, 0, 2, 2, 5])


def changed_in_place(xp, table):
    total = table
    total += table[0]
    return xp.stack([table, total])


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, table: table[xp.asarray(STRAYS)],
        lambda xp, table: table[:, None, xp.asarray(STRAYS)],
        lambda xp, table: table[..., xp.asarray(STRAYS)[:, None]][9],
        lambda xp, table: table.at[xp.asarray(STRAYS)].add(xp.arange(4.0)),
        lambda xp, table: table.at[xp.asarray(STRAYS), 1].add(xp.arange(6.0)),
        lambda xp, table: xp.stack([row.at[1].set(0) for row in table]),
        changed_in_place,
    ],
)
def test_it_reads_and_adds_as_jax_does(function):
    found, expected = (function(xp, xp.arange(12.0).reshape(3, 4)) for xp in (Functions(), jnp))
    np.testing.assert_array_equal(np.asarray(found), expected)
