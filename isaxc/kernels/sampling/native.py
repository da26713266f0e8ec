"""The native loops, called from JAX as a pure function of the chains' codes."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from isaxc.kernels.common.compiling import is_on_cpu
from isaxc.kernels.common.host import on_host
from isaxc.kernels.common.noise import noise
from isaxc.kernels.common.variables import CLAMPED, PART, Variable, codes_of, positions_of, side_by_side
from isaxc.kernels.native.chain import SLOT, Chain, HostStructure, dtype_of
from isaxc.kernels.native.compiling import compiled
from isaxc.kernels.native.sampling import ASSESS, PROPOSE, SWEEP, run_sweep
from isaxc.kernels.sampling.conditionals import Temperature
from isaxc.kernels.sampling.moves.metropolis import Assess, Codes, metropolis


@cache
def compiled_loops(entry: Callable[[int], int]) -> tuple[str, Any]:
    """The name by which XLA knows the function, and the function."""
    function = compiled(entry)
    return f"isaxc_loops_{function.address}", function


def call_loops(
    entry: Callable[[int], int],
    structure: type,
    given: Mapping[str, Any],
    sizes: Mapping[str, int],
    wanted: Sequence[str],
) -> dict[str, Array]:
    """The `wanted` arrays, among those that the loops write. `given` has all the fields that they only read."""
    (target, function), fields = compiled_loops(entry), list(structure.__annotations__)
    given = {name: jnp.asarray(given[name], dtype_of(structure, name)) for name in fields if name in given}
    written = {
        name: jax.ShapeDtypeStruct((sizes[name],), dtype_of(structure, name)) for name in fields if name in sizes
    }
    if not is_on_cpu():
        written = {name: written[name] for name in wanted}

        def call(*arrays: Any) -> list[Any]:
            chain = HostStructure(
                structure, dict(zip(given, arrays, strict=True)) | {f"{name}.size": n for name, n in sizes.items()}
            )
            function.ctypes(chain.words.ctypes.data)
            return [chain.arrays[name] for name in written]

        return dict(
            zip(written, on_host(call, list(written.values()), *given.values(), mapped="sequential"), strict=True)
        )
    jax.ffi.register_ffi_target(target, jax.ffi.pycapsule(function.ctypes), platform="cpu")
    slots = np.array([fields.index(name) for name in (*given, *written)], np.int64)
    results = (*written.values(), jax.ShapeDtypeStruct((SLOT * len(fields),), np.int64))
    found = jax.ffi.ffi_call(target, results, vmap_method="sequential")(*lax.stop_gradient(list(given.values())), slots)
    return dict(zip(written, found, strict=False))


def under_prefix(tables: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """The tables whose names start with it, by the rest of their names."""
    return {name.removeprefix(prefix): table for name, table in tables.items() if name.startswith(prefix)}


def with_numbers(inputs: Mapping[str, Array], numbers: Array) -> dict[str, Array]:
    """What the loops read, once the tables that depend on the parameters are in `numbers`."""
    found = {"native.numbers": numbers}
    if "native.link_numbers" in inputs:
        found["native.link_weights"] = numbers[inputs["native.link_numbers"]]
    if "native.field_cells" in inputs:
        added = numbers[inputs["native.field_numbers"]]
        found["native.fields"] = inputs["native.fields"].at[inputs["native.field_cells"]].add(added)
    return {f"{name}.tuned": array for name, array in found.items()}


def native_arrays(tables: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of the loops' fields."""
    own = under_prefix(tables, "native.")
    return own | {key.removesuffix(".tuned"): each for key, each in own.items() if key.endswith(".tuned")}


class Loops:
    """`counts` has the numbers that the loops read, and `sizes` the lengths of one chain's work arrays."""

    def __init__(self, variables: Mapping[str, Variable], counts: Mapping[str, int], sizes: Mapping[str, int]) -> None:
        self.variables, self.counts, self.sizes = variables, counts, sizes

    def run(
        self, task: int, words: Any, codes: Codes, fixed: Any, tables: Mapping[str, Any], temperature: Any
    ) -> tuple[Codes, Array]:
        """The new codes, and each chain's score and violations before the task."""
        values = side_by_side(self.variables, {name: positions_of(own) for name, own in codes.items()})
        chains, own = len(values), native_arrays(tables)
        with jax.enable_x64(True):
            given = {
                "task": task,
                "chain_count": chains,
                "seeds": lax.bitcast_convert_type(jnp.stack(words, axis=1), jnp.int32).ravel(),
                "temperatures": jnp.stack(temperature, axis=1).ravel(),
                "given_values": values.ravel(),
                "all_fixed": jnp.broadcast_to(fixed, values.shape).ravel(),
            }
            wanted = {"new_values": values.size, "assessed": 2 * chains}
            found = call_loops(
                run_sweep, Chain, {**own, **self.counts, **given}, {**self.sizes, **wanted}, list(wanted)
            )
        return codes_of(self.variables, found["new_values"].reshape(values.shape)), found["assessed"].reshape(-1, 2)

    def assess(self, codes: Codes, tables: Mapping[str, Any]) -> tuple[Array, Array]:
        nothing = jnp.zeros((2, len(next(iter(codes.values())))), jnp.uint32)
        score, violations = self.run(ASSESS, nothing, codes, False, tables, nothing)[1].T
        return score, violations

    def fixed_sites(self, state: Mapping[str, Any], tables: Mapping[str, Any]) -> Array:
        clamped, kept = state.get(CLAMPED, {}), {}
        for name in self.variables:
            is_fixed = (tables.get(f"{name}.observed", -1) >= 0) | (clamped.get(name, 0) != 0)
            kept[name] = jnp.broadcast_to(is_fixed, state[name].shape)
        return side_by_side(self.variables, kept)

    def sweep(
        self,
        key: Array,
        state: dict[str, Any],
        tables: Mapping[str, Any],
        temperature: Temperature,
        others: Assess | None = None,
    ) -> dict[str, Any]:
        """`others` assesses the terms that the loops cannot. The sites of those move only with its consent."""
        codes, chain, fixed = (
            {name: state[name] for name in self.variables},
            state["chain"],
            self.fixed_sites(state, tables),
        )
        words = noise(key, 0, jnp.uint32(0), chain)
        if others is None:
            return state | self.run(SWEEP, words, codes, fixed, tables, temperature)[0]
        read = tables["native.proposed_sites"]
        codes = self.run(SWEEP, words, codes, fixed.at[:, read].set(True), tables, temperature)[0]
        codes = self.run(ASSESS, words, codes, fixed, tables, temperature)[0]  # which leaves any barred values

        def move(number: Array, current: Any) -> Any:
            proposal = self.run(PROPOSE, noise(key, 1, number, chain), current[0], fixed, tables, temperature)[0]
            return metropolis(noise(key, 2, number, chain)[0], temperature, current, proposal, others)

        (part, parts), count = state.get(PART, (0, 1)), 3 * len(read)
        moved: Codes = lax.fori_loop(count * part // parts, count * (part + 1) // parts, move, (codes, *others(codes)))[
            0
        ]
        return state | moved
