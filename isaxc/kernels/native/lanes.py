"""Vectors for compiled code, with one number for each of several chains. Arithmetic on them has no branches.

numba has no such type, and LLVM does not vectorise a loop over chains that has a loop over neighbours inside it.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from isaxc.kernels.native.compiling import inlined

LANES = 8
LANE_COMPARISONS = {operator.eq: "==", operator.lt: "<", operator.gt: ">"}
LANE_ARITHMETIC = {  # LLVM's instructions, for whole numbers and for fractions
    (operator.add, operator.iadd): ("add", "fadd"),
    (operator.sub, operator.isub): ("sub", "fsub"),
    (operator.mul, operator.imul): ("mul", "fmul"),
    (operator.truediv,): (None, "fdiv"),
    (operator.and_, operator.iand): ("and_", None),
    (operator.or_, operator.ior): ("or_", None),
    (operator.xor, operator.ixor): ("xor", None),
    (operator.lshift, operator.ilshift): ("shl", None),
    (operator.rshift, operator.irshift): ("lshr", None),
}


def from_items(builder: Any, items: Any) -> Any:
    found = ir.Constant(ir.VectorType(items[0].type, len(items)), ir.Undefined)
    for lane, item in enumerate(items):
        found = builder.insert_element(found, item, ir.IntType(32)(lane))
    return found


def in_every_lane(on: Any, builder: Any, value: Any, kind: Any, like: Any) -> Any:
    return value if kind == like else from_items(builder, [on.cast(builder, value, kind, like.dtype)] * like.count)


def lanes_type() -> Any:
    """A number beside a vector takes the vector's type. `>>` brings in zeros."""

    class LaneVector(types.Type):
        def __init__(self, dtype: Any, count: int = LANES) -> None:
            self.dtype, self.count = dtype, count
            super().__init__(f"LaneVector({dtype}, {count})")

    def typer(is_comparison: bool, _: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            kinds = {each for each in (left, right) if isinstance(each, LaneVector)}
            if len(kinds) != 1:
                return None
            return LaneVector(types.boolean, kinds.pop().count) if is_comparison else kinds.pop()

        return result

    def lower(how: Any, on: Any, builder: Any, signature: Any, given: Any) -> Any:
        like = next(each for each in signature.args if isinstance(each, LaneVector))
        sides = [in_every_lane(on, builder, *each, like) for each in zip(given, signature.args, strict=True)]
        if isinstance(how, str):
            return (builder.fcmp_ordered if isinstance(like.dtype, types.Float) else builder.icmp_signed)(how, *sides)
        return getattr(builder, how[isinstance(like.dtype, types.Float)])(*sides)

    def model(manager: Any, kind: Any) -> Any:
        return models.PrimitiveModel(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.count))

    register_model(LaneVector)(model)
    arithmetic = {function: how for functions, how in LANE_ARITHMETIC.items() for function in functions}
    for function, how in (LANE_COMPARISONS | arithmetic).items():
        type_callable(function)(partial(typer, function in LANE_COMPARISONS))
        for kinds in (LaneVector, LaneVector), (LaneVector, types.Number), (types.Number, LaneVector):
            lower_builtin(function, *kinds)(partial(lower, how))
    return LaneVector


LaneVector = lanes_type()


def item_at(on: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """The address of an entry of an array, or of a bare pointer."""
    return builder.gep(
        array if isinstance(kind, types.CPointer) else on.make_array(kind)(on, builder, array).data, [index]
    )


def zero_lanes(count: int) -> Any:
    """A function that gives this many zeros. Code that takes them as `like` is compiled for that many lanes."""
    kind = LaneVector(types.float32, count)
    return intrinsic(lambda _: (kind(), lambda on, *_: on.get_value_type(kind)(None)))


narrow_zeros = zero_lanes(LANES)


@intrinsic
def lanes_at(_: Any, array: Any, at: Any, like: Any) -> Any:
    """The entries from `at` on, as many as `like` has lanes."""
    kind = LaneVector(array.dtype, like.count)

    def code(on: Any, builder: Any, _: Any, given: Any) -> Any:
        first = item_at(on, builder, array, *given[:2])
        return builder.load(builder.bitcast(first, on.get_value_type(kind).as_pointer()), align=1)

    return kind(array, types.int64, like), code


@intrinsic
def set_lanes(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def code(on: Any, builder: Any, _: Any, given: Any) -> None:
        first = item_at(on, builder, array, *given[:2])
        builder.store(given[2], builder.bitcast(first, given[2].type.as_pointer()), align=1)

    return types.none(array, types.int64, LaneVector(array.dtype, lanes.count)), code


@inlined
def row_at(array: Any, row: int) -> Any:
    """Of an array with one column for each lane."""
    return lanes_at(array, LANES * row, narrow_zeros())


@inlined
def set_row(array: Any, row: int, lanes: Any) -> None:
    set_lanes(array, LANES * row, lanes)


@intrinsic
def lane_count(_: Any, lanes: Any) -> Any:
    return types.int64(lanes), lambda on, *_: on.get_constant(types.int64, lanes.count)


def rows_on_stack(dtype: Any, count: int) -> Any:
    """A function that makes room for rows. They stay in registers if every loop over them has a constant length."""

    def code(on: Any, builder: Any, *_: Any) -> Any:
        item = on.get_value_type(dtype)
        rows = cgutils.alloca_once(builder, ir.ArrayType(ir.VectorType(item, LANES), count))
        return builder.bitcast(rows, item.as_pointer())

    return intrinsic(lambda _: (types.CPointer(dtype)(), code))


stacked_rows = rows_on_stack(types.float32, 128)
stacked_words = rows_on_stack(types.int32, 8)


@intrinsic
def picked_lanes(_: Any, lanes: Any, places: Any) -> Any:
    """For each place, that lane. LLVM makes this one instruction, where the processor has it."""

    def code(on: Any, builder: Any, _: Any, given: Any) -> Any:
        indices = (builder.extract_element(given[1], ir.IntType(32)(lane)) for lane in range(LANES))
        return from_items(builder, [builder.extract_element(given[0], k) for k in indices])

    return lanes(lanes, places), code


@intrinsic
def multiply_add(_: Any, lanes: Any, factor: Any, addend: Any) -> Any:
    """One instruction, where the processor has it."""

    def code(on: Any, builder: Any, _: Any, given: Any) -> Any:
        parts = [in_every_lane(on, builder, *each, lanes) for each in zip(given, (lanes, factor, addend), strict=True)]
        return builder.fadd(builder.fmul(*parts[:2], flags=["contract"]), parts[2], flags=["contract"])

    return lanes(lanes, factor, addend), code


@intrinsic
def entries_at(_: Any, array: Any, places: Any) -> Any:
    def code(on: Any, builder: Any, _: Any, given: Any) -> Any:
        indices = (builder.extract_element(given[1], ir.IntType(32)(lane)) for lane in range(LANES))
        return from_items(builder, [builder.load(item_at(on, builder, array, given[0], k)) for k in indices])

    return LaneVector(array.dtype)(array, places), code


@intrinsic
def lanes_of(_: Any, number: Any) -> Any:
    return LaneVector(number)(number), lambda _, builder, __, given: from_items(builder, [given[0]] * LANES)


@intrinsic
def lanes_where(_: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    def code(on: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.select(given[0], given[1], in_every_lane(on, builder, given[2], otherwise, then))

    return then(condition, then, otherwise), code


@intrinsic
def scaled_below(_: Any, words: Any, count: Any) -> Any:
    """Random words, as whole numbers below `count`."""

    def code(on: Any, builder: Any, _: Any, given: Any) -> Any:
        shift = (wide := ir.VectorType(ir.IntType(64), LANES))([32] * LANES)
        factor = builder.zext(in_every_lane(on, builder, given[1], count, words), wide)
        return builder.trunc(builder.lshr(builder.mul(builder.zext(given[0], wide), factor), shift), given[0].type)

    return words(words, count), code


def conversion(dtype: Any, instruction: str) -> Callable[[Any], Any]:
    def typed(_: Any, lanes: Any) -> Any:
        def code(on: Any, builder: Any, signature: Any, given: Any) -> Any:
            return getattr(builder, instruction)(given[0], on.get_value_type(signature.return_type))

        return LaneVector(dtype, lanes.count)(lanes), code

    return intrinsic(typed)


truths_as_ints = conversion(types.int32, "zext")
bytes_as_ints = conversion(types.int32, "sext")
ints_as_bytes = conversion(types.int8, "trunc")
ints_as_singles = conversion(types.float32, "sitofp")
ints_as_doubles = conversion(types.float64, "sitofp")
singles_as_doubles = conversion(types.float64, "fpext")
rounded_to_zero = conversion(types.int32, "fptosi")
bits_of_singles = conversion(types.int32, "bitcast")
singles_of_bits = conversion(types.float32, "bitcast")


@inlined
def next_words(state: Any, first: int, chains: int, like: Any) -> Any:
    """xoshiro128++ (Blackman and Vigna, 2021), for the chains from `first` on. `state` is [4, chains]."""
    a, b = lanes_at(state, first, like), lanes_at(state, first + chains, like)
    c, d = lanes_at(state, first + 2 * chains, like), lanes_at(state, first + 3 * chains, like)
    set_lanes(state, first, a ^ b ^ d)
    set_lanes(state, first + chains, a ^ b ^ c)
    set_lanes(state, first + 2 * chains, a ^ c ^ b << 9)
    set_lanes(state, first + 3 * chains, (b ^ d) << 11 | (b ^ d) >> 21)
    return ((a + d) << 7 | (a + d) >> 25) + a


@inlined
def two_to_the(powers: Any) -> Any:
    """To 7 digits, for powers from -126 to 127. Adding 1.5 * 2**23 leaves the nearest whole number in the last bits."""
    shifted = powers + 1.5 * 2**23
    rest = powers - (shifted - 1.5 * 2**23)
    series = multiply_add(multiply_add(rest, 0.0013264727, 0.0096715127), rest, 0.055507337)  # fitted within 1/2 of 0
    series = multiply_add(multiply_add(multiply_add(series, rest, 0.24022242), rest, 0.69314698), rest, 1.0)
    return singles_of_bits(bits_of_singles(series) + (bits_of_singles(shifted) << 23))


@inlined
def logistic_variates(words: Any) -> Any:
    """log2(u / (1 - u)) for a uniform u. The sign has its own bit, so that both tails are as fine."""
    rare = ints_as_singles(words & 0x7FFF_FFFF) + 0.5
    common = 2.0**32 - rare
    whole = bits_of_singles(common) - bits_of_singles(rare) + 0x40_0000 & -0x80_0000  # about the log, times 2**23
    near = singles_of_bits(bits_of_singles(rare) + whole)
    ratio = (common - near) / (common + near)
    square = ratio * ratio
    series = multiply_add(multiply_add(square, 0.44421683, 0.57604947), square, 0.96180883)  # fitted within 0.2 of 0
    series = multiply_add(series, square, 2.88539004)
    size = multiply_add(series, ratio, ints_as_singles(whole >> 23))
    return singles_of_bits(bits_of_singles(size) ^ words & -0x8000_0000)


@inlined
def log_of_singles(x: Any) -> Any:
    """To 7 digits. It is a power of 2 times a number near 1, whose log is a short series."""
    shifted = bits_of_singles(x) + (0x3F800000 - 0x3F3504F3)  # the bits of 1, and of the root of 1/2
    near = singles_of_bits((shifted & 0x7FFFFF) + 0x3F3504F3)
    ratio = (near - 1) / (near + 1)
    square = ratio * ratio
    series = 2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7)))
    return ints_as_singles((shifted >> 23) - 127) * np.log(2) + ratio * series
