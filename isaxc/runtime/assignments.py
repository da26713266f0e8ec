"""Whole assignments: as values by variable, as the positions of all sites side by side, and their reports."""

from collections.abc import Mapping
from typing import Any

import numpy as np
lazy import jax

from isaxc.analysis.terms.observables import observables, uses_twin
from isaxc.compilation import Compilation
from isaxc.model import Model
from isaxc.model.objects import Floats, Ints
from isaxc.results import Estimate
from isaxc.runtime.estimates.reports import weighted_report
from isaxc.runtime.program import call


def site_positions(model: Model, values: Mapping[str, Any]) -> Ints:
    """[assignments, sites], with -1 wherever no value is given."""
    parts = (v.domain.positions_of(values.get(v.name, np.full(v.size, np.nan))) for v in model.variables)
    return np.hstack([own.reshape(-1, v.size) for own, v in zip(parts, model.variables, strict=True)])


def site_values(model: Model, positions: Ints) -> dict[str, Any]:
    """The sites lie along the last axis of `positions`."""
    found, first = {}, 0
    for variable in model.variables:
        numbers, own = variable.domain.numbers, positions[..., first : (first := first + variable.size)]
        numbers = numbers.astype(np.int64) if (numbers % 1 == 0).all() and abs(numbers).max() < 2**31 else numbers
        found[variable.name] = numbers[own].reshape((*own.shape[:-1], *variable.shape))
    return found


def measurements_at(compilation: Compilation, values: Mapping[str, Any], number: int) -> dict[str, Floats]:
    """Of one of some assignments, which is also its own twin."""
    own = {name: array[np.full(1 + uses_twin(compilation.model), number)] for name, array in values.items()}
    with jax.enable_x64(True):
        return {name: np.asarray(array) for name, array in call(compilation.emitted, "measure", own).items()}


def reports_at(compilation: Compilation, values: Mapping[str, Any], number: int) -> dict[str, Estimate]:
    if not (reports := compilation.model.reports):
        return {}
    series, observed = measurements_at(compilation, values, number), observables(compilation.model)
    return {report.name: weighted_report(report, series, np.ones(1), observed) for report in reports}
