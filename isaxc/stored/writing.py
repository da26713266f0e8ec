"""A result as JSON, and as the arrays that go beside it."""

import json
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isaxc.format_number import FORMAT
from isaxc.model.objects import Domain, Variable
from isaxc.results import Best, Estimate, Result, members_of
from isaxc.stored.files import write_arrays

MOST_JSON_NUMBERS = 100_000
ARRAY_GROUPS = (
    "marginals",
    "marginal_errors",
    "unconverged_marginals",
    "failed_sites",
    "draws",
    "final",
    "learned",
    "trace",
    "traced",
    "by_sample",
    "schedule",
    "density_of_states",
)


def as_json(result: Result) -> dict[str, Any]:
    """One entry of `result.json`."""
    marginals = {name: array for name, array in result.marginals.items() if array.size <= MOST_JSON_NUMBERS}
    return _plain(
        {
            "params": {
                name: int(value) if value.is_integer() and name != "beta" and abs(value) < 2**53 else value
                for name, value in result.params.items()
            },
            "variables": {name: _described(result, name, MOST_JSON_NUMBERS) for name in result.variables} or None,
            "method": result.method,
            "exact": result.exact,
            "converged": result.converged,
            "approximate": result.approximate or None,
            "unfinished": result.unfinished or None,
            "log_z": result.log_z and _estimate(result.log_z),
            "count": result.count,
            "energy": result.energy and _estimate(result.energy),
            "reports": {name: _estimate(estimate) for name, estimate in result.reports.items()} or None,
            "marginals": marginals or None,
            "marginal_errors": {name: e for name, e in result.marginal_errors.items() if name in marginals} or None,
            "failed_sites": {name: own.sum() for name, own in result.failed_sites.items()} or None,
            "best": result.best and _best(result.best, result.variables),
            "top": _top(result) or None,
            "query": list(result.query) or None,
            "learned": {name: a for name, a in result.learned.items() if a.size <= MOST_JSON_NUMBERS} or None,
            "examples": result.examples,
            "times": result.times if np.size(result.times) <= MOST_JSON_NUMBERS else None,  # type: ignore[arg-type]
            "schedule": {name: a for name, a in result.schedule.items() if a.size <= MOST_JSON_NUMBERS} or None,
            "average": result.average or None,
            "sampling": result.sampling or None,
            "tempering": result.tempering or None,
            "density_of_states": result.density_of_states or None,
            "stages": result.stages or None,
            "updates": result.updates,
            "seconds": result.seconds,
            "notes": result.notes or None,
            "refusal": result.refusal and result.refusal.message,
            "hint": result.refusal and result.refusal.hint,
            "refusals": [{"example": k, "refusal": r.message, "hint": r.hint} for k, r in result.refusals.items()]
            or None,
        }
    )


def as_members(result: Result) -> dict[str, NDArray[Any]]:
    """What goes in `result-K.npz`."""
    top = result.top
    groups = {
        **{group: getattr(result, group) for group in ARRAY_GROUPS},
        "best": result.best.state if result.best else {},
        "top": {name: np.stack([each.state[name] for each in top]) for name in top[0].state} if top else {},
        "reports": {name: estimate.value for name, estimate in result.reports.items()},
        "errors": {name: estimate.error for name, estimate in result.reports.items()},
        "examples": _by_example(result) if result.examples or result.times is not None else {},
    }
    named = {f"{group}/{name}": array for group, arrays in groups.items() for name, array in arrays.items()}
    if top:
        named["top_objectives"] = [each.objective for each in top]
    if result.times is not None:
        named["times"] = result.times
    about = {
        "params": dict(result.params),
        "variables": {name: _described(result, name) for name in result.variables},
        "supports": {name: estimate.support for name, estimate in result.reports.items() if estimate.support},
        "report_axes": {name: [_listed(axis) for axis in axes] for name, axes in result.report_axes.items()},
    }
    header = {"format": FORMAT, "about": json.dumps(about).encode()}
    if result.best and result.best.bound is not None:
        named["bound"] = result.best.bound  # JSON has no infinity
    return {name: np.asarray(array) for name, array in (header | named).items()}


def write_unfinished(folder: Path, point: int, result: Result) -> None:
    """The file holds its own entry of `result.json`, since two files cannot be replaced at one instant."""
    entry = json.dumps(as_json(replace(result, unfinished=True))).encode()
    write_arrays(folder / f"unfinished-{point}.npz", as_members(result) | {"entry": entry})


def _by_example(result: Result) -> dict[str, Any]:
    """These may be too many for the JSON."""
    estimates = {name: each for name, each in {"log_z": result.log_z, "energy": result.energy}.items() if each}
    found = {f"{name}.{part}": getattr(each, part) for name, each in estimates.items() for part in ("value", "error")}
    return found | ({"objective": result.best.objective} if result.best else {})


def _estimate(estimate: Estimate) -> dict[str, Any]:
    small = np.size(estimate.value) <= MOST_JSON_NUMBERS
    support = estimate.support if len(estimate.support or ()) <= MOST_JSON_NUMBERS else None
    parts = {"support": support, **({"value": estimate.value, "error": estimate.error} if small else {})}
    return _plain(parts | {"r_hat": estimate.r_hat, "ess": estimate.ess, "tau": estimate.tau})


def _state(state: Mapping[str, NDArray[Any]], variables: Mapping[str, Variable], most: float) -> dict[str, Any]:
    return {
        name: np.array([*domain.members, None], object)[domain.positions_of(array), ...].tolist()
        if name in variables and (domain := variables[name].domain).labelled
        else array
        for name, array in state.items()
        if array.size <= most
    }


def _top(result: Result) -> list[dict[str, Any]]:
    most = 10 * MOST_JSON_NUMBERS / max(len(result.top), 10)
    return [{"objective": each.objective, "state": _state(each.state, result.variables, most)} for each in result.top]


def _best(best: Best, variables: Mapping[str, Variable]) -> dict[str, Any]:
    state = _state(best.state, variables, MOST_JSON_NUMBERS)
    numbers = {"objective": best.objective, "bound": best.bound} if np.size(best.objective) <= MOST_JSON_NUMBERS else {}
    return _plain(numbers | {"optimal": best.optimal, "state": state})


def _listed(domain: Domain | None, most: float = math.inf) -> dict[str, Any] | None:
    if domain is None:
        return None
    return ({"name": domain.name} if domain.name else {}) | (
        {"values": members_of(domain)} if domain.size <= most else {}
    )


def _described(result: Result, name: str, most: float = math.inf) -> dict[str, Any]:
    variable = result.variables[name]
    axes = [_listed(axis, most) for axis in variable.axis_domains]
    along: dict[str, list[Any]] = {"axes": axes, "periodic": list(variable.periodic)}
    found = {"shape": list(variable.shape), "domain": _listed(variable.domain, most)}
    found |= {"coordinate": _listed(variable.coordinate, most)} if variable.coordinate and not result.examples else {}
    return found | {key: parts for key, parts in along.items() if any(parts)}


def _plain(parts: Mapping[str, Any]) -> dict[str, Any]:
    """For JSON: absent parts are left out, and a number that is not finite is null."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            finite = np.isfinite(np.asarray(value))
            return (value if finite.all() else np.where(finite, value, np.array(None))).tolist()
        if isinstance(value, Mapping):
            return {name: convert(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return list(map(convert, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return {name: convert(value) for name, value in parts.items() if value is not None}
