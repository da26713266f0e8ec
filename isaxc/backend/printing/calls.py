"""Patterns, trains and externs as Python."""

from typing import TYPE_CHECKING

import numpy as np

from isaxc.backend.printing.code import CHAIN, Code, as_tuple
from isaxc.backend.printing.names import quoted
from isaxc.model.bounds import bounds
from isaxc.model.expr import Block, ExternCall, Match, TrainEntry
from isaxc.model.objects import Floats, Train

if TYPE_CHECKING:
    from isaxc.backend.printing.printer import Printer


def mismatches(match: Match, printer: Printer) -> Code:
    automaton, (line, axes, (axis,)) = match.automaton, printer.items(match, match.body)
    moves, accepting = (
        printer.array(printer.inputs.made((automaton, part), f"{automaton.name}_{part}", getattr(automaton, part))).text
        for part in ("moves", "accepting")
    )
    return Code(f"mismatches({moves}, {automaton.start}, {accepting}, {line.cast('int').text}, axis={axis})", axes)


def train_entry(entry: TrainEntry, printer: Printer, log_of_power: int | None = None) -> Code:
    line, axes, (axis,) = printer.items(entry, entry.body)
    cores = printer.array(printer.inputs.made(entry.train, entry.train.name, _stacked(entry.train)))
    arguments = f"{cores.text}, {line.cast('int').text}, axis={axis}"
    if log_of_power is None:
        return Code(f"train_entry({arguments})", axes)
    return Code(f"log_train_entry({arguments}{f', power={log_of_power}' * (log_of_power > 1)})", axes)


def extern_call(call: ExternCall, printer: Printer) -> Code:
    printer.inputs.bind(call.extern)
    arguments = [quoted(call.extern.name), printer.source]
    for block in call.arguments:
        assert isinstance(block, Block)
        code, known = printer.print(block.body, block.axes), bounds(block.body)
        if block.random and known.whole and known.finite and known.magnitude < 2**31:
            code = code.cast("int")
        arguments.append(code.spread((CHAIN,) * block.random + block.axes).text)
    if fixed := [k for k, block in enumerate(call.arguments) if not block.random]:
        arguments.append(f"fixed={as_tuple(fixed)}")
    return Code(f"call_extern({', '.join(arguments)})", (CHAIN,))


def _stacked(train: Train) -> Floats:
    rank, values = (max(core.shape[axis] for core in train.cores) for axis in (0, 1))
    stacked = np.zeros((len(train.cores), values, rank, rank))
    for padded, core in zip(stacked, train.cores, strict=True):
        padded[: core.shape[1], : core.shape[0], : core.shape[2]] = core.swapaxes(0, 1)
    return stacked
