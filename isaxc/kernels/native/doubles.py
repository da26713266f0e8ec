"""Vectors of doubles whose lanes are the values of one site."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from isaxc.kernels.native.compiling import inlined
from isaxc.kernels.native.lanes import (
    LANES,
    LaneVector,
    conversion,
    from_items,
    item_at,
    lanes_of,
    lanes_where,
    multiply_add,
)

STATE_COUNT = 2
STATE_VECTORS = -(-STATE_COUNT // LANES)
TAYLOR_TERMS = tuple(1 / math.factorial(k) for k in range(13))
bits_of_doubles = conversion(types.int64, "bitcast")
doubles_of_bits = conversion(types.float64, "bitcast")


def call_llvm(builder: Any, name: str, result: Any, *given: Any, **flags: Any) -> Any:
    kind = ir.FunctionType(result, [each.type for each in given])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), given, **flags)


def first_lanes(builder: Any, count: Any) -> Any:
    numbers = ir.VectorType(count.type, LANES)(list(range(LANES)))
    return builder.icmp_signed("<", numbers, from_items(builder, [count] * LANES))


@intrinsic
def first_doubles(_: Any, array: Any, at: Any, count: Any, fill: Any) -> Any:
    """At most `count` entries from one on. The other lanes read no memory."""

    def code(on: Any, builder: Any, _: Any, given: Any) -> Any:
        first, fills = item_at(on, builder, array, *given[:2]), from_items(builder, [given[3]] * LANES)
        arguments = first, ir.IntType(32)(8), first_lanes(builder, given[2]), fills
        return call_llvm(builder, f"llvm.masked.load.v{LANES}f64.p0", fills.type, *arguments)

    return LaneVector(types.float64)(array, types.int64, types.int64, types.float64), code


@intrinsic
def set_first_doubles(_: Any, array: Any, at: Any, count: Any, lanes: Any) -> Any:
    def code(on: Any, builder: Any, _: Any, given: Any) -> None:
        arguments = given[3], item_at(on, builder, array, *given[:2]), ir.IntType(32)(8), first_lanes(builder, given[2])
        call_llvm(builder, f"llvm.masked.store.v{LANES}f64.p0", ir.VoidType(), *arguments)

    return types.none(array, types.int64, types.int64, lanes), code


def lane_reduction(name: str, *start: float) -> Callable[[Any], Any]:
    def typed(_: Any, lanes: Any) -> Any:
        def code(on: Any, builder: Any, _: Any, given: Any) -> Any:
            function, double = f"llvm.vector.reduce.{name}.v{LANES}f64", ir.DoubleType()
            return call_llvm(builder, function, double, *map(double, start), given[0], fastmath=["reassoc"])

        return types.float64(lanes), code

    return intrinsic(typed)


lanes_sum = lane_reduction("fadd", -0.0)
lanes_max = lane_reduction("fmax")


@inlined
def exp_of_doubles(x: Any) -> Any:
    """To rounding, for x <= 0. It is a power of 2 times a Taylor series, or 0 below 3e-308."""
    shifted = x * (1 / np.log(2)) + 1.5 * 2.0**52  # the power is now in the last bits
    power = shifted - 1.5 * 2.0**52
    r = x - power * 0.693145751953125 - power * 1.4286068203094173e-06  # log 2, in two parts
    odd, even, square = lanes_of(0.0), lanes_of(0.0), r * r
    for k in range(6):
        even = multiply_add(even, square, lanes_of(TAYLOR_TERMS[12 - 2 * k]))
        odd = multiply_add(odd, square, lanes_of(TAYLOR_TERMS[11 - 2 * k]))
    series = multiply_add(multiply_add(even, r, odd), r, 1)
    return lanes_where(x < -708, lanes_of(0.0), series * doubles_of_bits((bits_of_doubles(shifted) + 1023) << 52))
