"""A sampler with native loops is still a pure JAX function, and its loops are compiled once."""

import jax
import jax.numpy as jnp
import numpy as np

import isaxc
from isaxc.backend.native.source import native_module
from isaxc.backend.specialising import specialised

GAS = "param J = 0.4 param n = 12 bit x[n] periodic edge J on x over grid require sum(x) == 5"


def test_sweeps_agree_under_jit_vmap_and_a_host_callback(monkeypatch):
    program = isaxc.loads(GAS).compile(method="sample")
    start, couplings = program.init(jax.random.key(0), program.params, 3), jnp.array([0.25, -1.0])

    def swept(coupling):
        return program.sweep(jax.random.key(1), start, program.params | {"J": coupling})["x"]

    mapped = jax.jit(jax.vmap(swept))(couplings)
    assert (mapped[0] != mapped[1]).any() and (mapped[0] != start["x"]).any()
    np.testing.assert_array_equal(jax.jit(swept)(couplings[1]), mapped[1])
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_array_equal(jax.jit(lambda coupling: swept(coupling))(couplings[0]), mapped[0])


def test_models_of_one_kind_share_their_loops():
    sources = (isaxc.loads(GAS, n=n).compile(method="sample").source for n in (12, 500))
    assert len(set(map(native_module, sources))) == 1


def test_only_a_program_with_loops_imports_numba():
    assert "numba" not in isaxc.loads("spin s[8] edge 1 on s over grid").compile(method="gibbs").source


def test_known_branches_are_resolved_without_losing_a_call():
    first, last = "def f():\n    if A and g():\n        x()\n", "    if not B:\n        return 1\n    z()"
    found = specialised(f"{first}    if g() and B:\n        y()\n{last}", {"A": True, "B": False})
    assert found == "def f():\n    if g():\n        x()\n    if g() and B:\n        y()\n    return 1"
